"""What a patched module runs. Each leaves to the module's own code what an op would do otherwise."""

import sys
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn import functional
from torch.nn.modules import module as all_modules
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary

from . import _core, _ops
from ._traced import fixed

Forward = Callable[..., Any]

# The last two are what an export has in the place of the first two.
PLAIN_TENSORS = (Tensor, nn.Parameter, FakeTensor, FunctionalTensor)
FLOATS = (torch.bfloat16, torch.float32, torch.float16, torch.float64)
ACTIVATIONS = {
    "torch.nn.modules.activation": {"SiLU": "silu", "Sigmoid": "sigmoid"},
    "transformers.activations": {
        "SiLUActivation": "silu",
        "GELUActivation": "gelu",
        "GELUTanh": "gelu_tanh",
        "NewGELUActivation": "gelu_tanh",
    },
}
ROPE, OUR_ROPE = "apply_rotary_pos_emb", "_rooflight_rope"
# Hugging Face's `kernels`, where transformers uses it, wraps some forwards and turns rope into a module.
DECORATING_PACKAGES = ("transformers.", "kernels.")


class Unsuited(Exception):
    """Why a module of a known kind cannot be swapped."""


def _is_stock(function: Any, module_name: str) -> bool:
    """Whether that module defined it. A replacement may have copied the name, but not the globals."""
    if isinstance(function, nn.Module):
        kind = type(function)
        return kind.__module__ == module_name and kind.forward.__globals__["__name__"].startswith("kernels.")
    if not isinstance(function, FunctionType):
        return False
    home = function.__globals__.get("__name__", "")
    if inner := getattr(function, "__wrapped__", None):
        return home.startswith(DECORATING_PACKAGES) and _is_stock(inner, module_name)
    return bool(home == module_name)


def stock(owner: Any, name: str) -> Any:
    """A function of a class or of a Python module, which must be the one that it came with."""
    function = getattr(owner, name)
    if not _is_stock(function, owner.__module__ if isinstance(owner, type) else owner.__name__):
        raise Unsuited(f"something else has replaced {owner.__name__}.{name}")
    return function


def _are_plain(*tensors: Any) -> bool:
    """Whether each is an ordinary tensor of floats. The jit's tracer gets PyTorch's ops, which ONNX has."""
    for tensor in tensors:
        if type(tensor) not in PLAIN_TENSORS or tensor.dtype not in FLOATS or tensor.is_nested:
            return False
    return (tensors[0].is_cuda or tensors[0].is_cpu) and not torch._C._get_tracing_state()


def _attempt(op: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The result of an op, or None if it refuses the tensors, as it does sparse ones and those of `vmap`."""
    try:
        return op(*arguments, **options)
    except (TypeError, ValueError):
        return None


def _norm_options(eps: float, weight_offset: float = 0.0) -> dict[str, float]:
    """Both are given, since the compiler takes even a default for a variable."""
    return {"eps": fixed(eps), "weight_offset": fixed(weight_offset)}


def _has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
    )


def _absorbs(x: Tensor, other: Tensor) -> bool:
    """Whether their product has the dtype of `x`, as an op's result would."""
    return x.dtype == other.dtype or torch.promote_types(x.dtype, other.dtype) == x.dtype


def layer_norm(kind: Any) -> Forward:
    original, function = kind.forward, stock(functional, "layer_norm")

    def forward(module: Any, input: Tensor) -> Any:
        weight, bias = module.weight, module.bias
        given = [parameter for parameter in (weight, bias) if parameter is not None]
        suits = (
            functional.layer_norm is function
            and _are_plain(input, *given)
            and tuple(module.normalized_shape) == input.shape[-1:]
            # Which dtypes may mix, and whether autocast widens the result, depends on the device.
            and all([parameter.dtype == input.dtype for parameter in given])
            and (input.dtype == torch.float32 or not torch.is_autocast_enabled(input.device.type))
        )
        result = (
            _attempt(_ops.layer_norm, input, weight, bias, **_norm_options(module.eps)) if suits else None
        )
        return original(module, input) if result is None else result

    return forward


def rms_norm(kind: Any) -> Forward:
    original = kind.forward

    def forward(module: Any, hidden_states: Tensor) -> Any:
        x, weight = hidden_states, module.weight
        suits = _are_plain(x, weight) and weight.shape == x.shape[-1:] and _absorbs(x, weight)
        result = (
            _attempt(_ops.rms_norm, x, weight, **_norm_options(module.variance_epsilon)) if suits else None
        )
        return original(module, x) if result is None else result

    return forward


def gemma_norm(kind: Any) -> Forward:
    original, norm = kind.forward, stock(kind, "_norm")

    def forward(module: Any, x: Tensor) -> Any:
        weight = module.weight
        is_stock = type(module)._norm is norm and "_norm" not in module.__dict__
        suits = is_stock and _are_plain(x, weight) and weight.shape == x.shape[-1:]
        result = _attempt(_ops.rms_norm, x, weight, **_norm_options(module.eps, 1.0)) if suits else None
        return original(module, x) if result is None else result

    return forward


def stock_activations() -> dict[type, tuple[str, Forward]]:
    """What `glu` calls each class that it can stand in for, and that class's forward."""
    return {
        kind: (activation, kind.forward)
        for module_name, classes in ACTIVATIONS.items()
        for name, activation in classes.items()
        if (kind := getattr(sys.modules[module_name], name, None)) and _is_stock(kind.forward, module_name)
    }


def _calls_gelu(act: Any, activation: str) -> bool:
    """Two of transformers' classes call whatever their attribute `act` is."""
    if activation == "gelu":
        return act is functional.gelu
    return (
        isinstance(act, partial) and act.func is functional.gelu and act.keywords == {"approximate": "tanh"}
    )


def _activation_of(act_fn: Any, known: dict[type, tuple[str, Forward]]) -> str | None:
    """What `glu` calls it, if calling it would do that and no more."""
    kind = type(act_fn)
    if kind not in known:
        return None
    (activation, forward), own = known[kind], act_fn.__dict__
    differs = (
        kind.forward is not forward
        or "forward" in own
        or ("inplace" in own and act_fn.inplace)
        or ("act" in own and not _calls_gelu(act_fn.act, activation))
        or _has_hooks(act_fn)
    )
    return None if differs else activation


def gated_mlp(kind: Any) -> Forward:
    original, known = kind.forward, stock_activations()
    silu = functional.silu if _is_stock(functional.silu, functional.__name__) else None

    def forward(module: Any, x: Tensor) -> Any:
        activation = _activation_of(module.act_fn, known)
        if activation is None or (activation == "silu" and functional.silu is not silu):
            return original(module, x)
        gate, up = module.gate_proj(x), module.up_proj(x)
        suits = _are_plain(gate, up) and gate.dtype == up.dtype
        glu, down = partial(_ops.glu, activation=activation), module.down_proj
        if suits and _would_save_input(down, gate):
            # The backward pass gates again, and stops short of the product.
            projected = lambda gate, up, *parameters: functional.linear(glu(gate, up), *parameters)  # noqa: E731
            inputs = (gate, up, down.weight, down.bias)
            return checkpoint(projected, *inputs, use_reentrant=False, preserve_rng_state=False)
        gated = _attempt(glu, gate, up) if suits else None
        return down(module.act_fn(gate) * up if gated is None else gated)

    return forward


def _would_save_input(layer: Any, like: Tensor) -> bool:
    """Whether it is a plain linear layer that is being trained, with nothing that watches or transforms it."""
    return (
        torch.is_grad_enabled()
        and not torch.compiler.is_compiling()
        and type(layer) is nn.Linear
        and layer.weight.requires_grad
        and _are_plain(layer.weight)
        and "forward" not in layer.__dict__
        and _is_stock(nn.Linear.forward, nn.Linear.__module__)
        and not _has_hooks(layer)
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad.unpack_dual(like).tangent is None
    )


# The version at which each table was seen to repeat. Layers share theirs, so a GPU waits once a pass.
_repeating = WeakIdKeyDictionary()


def _repeats(table: Tensor) -> bool:
    """Whether its two halves are known to be equal, as transformers makes them."""
    # An inference tensor has no version to tell of a change, and a CUDA graph replays on other values.
    if table.is_inference() or (table.is_cuda and torch.cuda.is_current_stream_capturing()):
        return False
    if _repeating.get(table) != table._version:
        if not torch.equal(*table.chunk(2, -1)):
            return False
        _repeating[table] = table._version
    return True


def _rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    """`rope_qk` has an entry for each pair, where these tables have one for each half of the result."""
    pairs = cos.shape[-1] // 2
    rotated = _attempt(_ops.rope_qk, q, k, cos[..., :pairs], sin[..., :pairs])
    if rotated is not None and not (_repeats(cos) and _repeats(sin)):
        others = _ops.rope_qk(q, k, cos[..., pairs:], sin[..., pairs:])
        for result, other in zip(rotated, others, strict=True):
            result[..., pairs:] = other[..., pairs:]
    return rotated


def _rope_for(source: Any) -> Forward:
    original, rotate_half = stock(source, ROPE), stock(source, "rotate_half")

    def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        # A tracer cannot look at the tables, and the compiler fuses the original.
        if (
            not (torch.compiler.is_dynamo_compiling() or _core.is_recorded())
            and source.apply_rotary_pos_emb is original
            and source.rotate_half is rotate_half
            and not (isinstance(original, nn.Module) and _has_hooks(original))
            and _are_plain(q, k, cos, sin)
            and (q.ndim, k.ndim, cos.ndim) == (4, 4, 3)
            and cos.shape == sin.shape
            and not (cos.requires_grad or sin.requires_grad)
            and q.shape[-1] == k.shape[-1] == cos.shape[-1]
            and cos.shape[-1] % 2 == 0
            and q.dtype == k.dtype
            and _absorbs(q, cos)
            and _absorbs(q, sin)
            and (rotated := _rotate(q, k, cos, sin))
        ):
            return rotated
        return source.apply_rotary_pos_emb(q, k, cos, sin)

    return rope


def attention(kind: Any) -> Forward:
    source = sys.modules[kind.__module__]
    vars(source).setdefault(OUR_ROPE, _rope_for(source))
    return _with_our_rope(kind.forward)


def _with_our_rope(forward: Any) -> Forward:
    """A copy of an attention's forward that calls our rope, inside copies of its decorators.

    Replacing the function itself would change every model of the family. The copy shares the original's
    globals, so it sees whatever else is replaced among them.
    """
    code, cells = forward.__code__, forward.__closure__
    if inner := getattr(forward, "__wrapped__", None):
        if not any(cell.cell_contents is inner for cell in cells or ()):
            raise Unsuited("its forward has a decorator of an unknown kind")
        cells = tuple(
            CellType(_with_our_rope(inner)) if cell.cell_contents is inner else cell for cell in cells
        )
    elif ROPE in code.co_names:
        code = code.replace(co_names=tuple(OUR_ROPE if name == ROPE else name for name in code.co_names))
    else:
        raise Unsuited(f"its forward does not call {ROPE}")
    copy = FunctionType(code, forward.__globals__, forward.__name__, forward.__defaults__, cells)
    copy.__kwdefaults__ = forward.__kwdefaults__
    return copy


LOSSES = "transformers.loss.loss_utils"


def _causal_loss_of_transformers() -> Any:
    """The function that a causal model would call now, and whether it is the one that it came with."""
    module = sys.modules[LOSSES]
    function = module.LOSS_MAPPING["ForCausalLM"]
    return function, _is_stock(function, LOSSES) and _is_stock(module.fixed_cross_entropy, LOSSES)


def has_causal_loss(module: Any) -> bool:
    own = vars(module)
    is_causal = own.get("loss_type", "") == "ForCausalLM" or (
        own.get("loss_type", "") is None and type(module).__name__.endswith("LMHeadModel")
    )
    if is_causal and ("_loss_function" in own or not _causal_loss_of_transformers()[1]):
        raise Unsuited("something else has replaced its loss")
    return is_causal


def causal_loss(
    logits: Tensor,
    labels: Any,
    vocab_size: int,
    num_items_in_batch: Any = None,
    ignore_index: int = -100,
    shift_labels: Any = None,
    **others: Any,
) -> Any:
    """Each token's logits against the next one's label, with no copy of them in float32."""
    theirs, is_stock = (None, True) if torch.compiler.is_compiling() else _causal_loss_of_transformers()
    if not (is_stock and _are_plain(logits) and logits.dtype != torch.float64):
        theirs = theirs or sys.modules[LOSSES].ForCausalLMLoss
        return theirs(logits, labels, vocab_size, num_items_in_batch, ignore_index, shift_labels, **others)
    ids = functional.pad(labels[..., 1:], (0, 1), value=ignore_index) if shift_labels is None else shift_labels
    # PyTorch refuses a negative label, which would count from the end here.
    ids = ids.masked_fill((ids < 0) & (ids != ignore_index), vocab_size).to(logits.device)
    reduction: Any = "mean" if num_items_in_batch is None else "sum"
    loss = _ops.cross_entropy(
        logits.reshape(-1, vocab_size), ids.reshape(-1), ignore_index=ignore_index, reduction=reduction
    )
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch
