"""Runs the norms, rope and gated activations of one transformers model on rooflight, for inference.

>>> import rooflight.torch, torch
>>> model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
>>> print(rooflight.torch.patch(model))
swapped 1 layer_norm
>>> rooflight.torch.unpatch(model)
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from types import CellType, FunctionType
from typing import Any

from torch import Tensor, nn

from ._dispatch import kernels

__all__ = ["Report", "patch", "unpatch"]

Forward = Callable[..., Any]

# The packages of `transformers.models` whose modules are known, and how the names of their classes start.
_FAMILIES = {
    "gemma": "Gemma",
    "gemma2": "Gemma2",
    "gemma3": "Gemma3",
    "llama": "Llama",
    "mistral": "Mistral",
    "mixtral": "Mixtral",
    "qwen2": "Qwen2",
    "qwen2_moe": "Qwen2Moe",
    "qwen3": "Qwen3",
    "qwen3_moe": "Qwen3Moe",
}
_PREFIXES = {f"transformers.models.{name}.modeling_{name}": prefix for name, prefix in _FAMILIES.items()}
_ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "Sigmoid": "sigmoid",
}
_ROPE = "apply_rotary_pos_emb"
# Holds the forward that `patch` set, to tell it from anyone else's.
_MARK = "_rooflight_forward"


@dataclass(frozen=True)
class Report:
    """What `patch` did, by the names of the modules."""

    swapped: dict[str, str] = field(default_factory=dict)
    """The op that each now calls."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of a known kind was left alone."""

    def __str__(self) -> str:
        swapped = ", ".join(f"{count} {op}" for op, count in Counter(self.swapped.values()).items())
        skipped = [f"skipped {count}: {why}" for why, count in Counter(self.skipped.values()).items()]
        return "; ".join([f"swapped {swapped or 'nothing'}", *skipped])


def patch(model: nn.Module) -> Report:
    """Swaps the ops of this model alone, and leaves its weights and their names as they are.

    It knows the RMS norms, rope and gated MLPs of Llama, Mistral, Mixtral, Qwen 2 and 3 and Gemma 1 to 3, and
    every ``nn.LayerNorm``, as in BERT and GPT-2. The model must then run with no gradients.

    >>> model = torch.nn.Sequential(torch.nn.LayerNorm(2, eps=0)).requires_grad_(False)
    >>> report = rl.torch.patch(model)
    >>> model(torch.tensor([8000.0, 8002.0]))
    tensor([-1.,  1.])
    >>> rl.torch.unpatch(model)
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch: model is a {type(model).__name__}, expected a torch.nn.Module")
    unpatch(model)
    report = Report()
    for name, module in model.named_modules():
        try:
            swap = _swap_for(module)
            if swap and "forward" in vars(module):
                raise _Unsuited("something else has replaced its forward")
        except _Unsuited as why:
            report.skipped[name] = str(why)
            continue
        if swap:
            report.swapped[name], function = swap
            vars(module)["forward"] = vars(module)[_MARK] = partial(function, module)
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`."""
    for module in model.modules():
        attributes = vars(module)
        if _MARK in attributes and attributes.get("forward") is attributes[_MARK]:
            del attributes["forward"], attributes[_MARK]


class _Unsuited(Exception):
    pass


def _swap_for(module: nn.Module) -> tuple[str, Forward] | None:
    """The op and the new forward. Classes must match exactly, since a subclass may compute something else."""
    kind = type(module)
    if kind is nn.LayerNorm:
        if len(module.normalized_shape) != 1:  # type: ignore[arg-type]
            raise _Unsuited("it normalises several axes")
        return "layer_norm", _layer_norm
    prefix = _PREFIXES.get(kind.__module__)
    if prefix is None:
        return None
    match kind.__name__.removeprefix(prefix):
        case "RMSNorm":
            return "rms_norm", _gemma_norm if prefix.startswith("Gemma") else _rms_norm
        case "Attention":
            return "rope_qk", _with_our_rope(kind.forward)
        case "MLP":
            activation = type(module.act_fn).__name__
            if activation not in _ACTIVATIONS:
                raise _Unsuited(f"glu has no {activation}")
            return "glu", partial(_gated_mlp, _ACTIVATIONS[activation])
    return None


def _layer_norm(module: Any, input: Tensor) -> Any:
    return kernels().norm(True, input, module.weight, module.bias, module.eps, 0.0, None)


def _rms_norm(module: Any, hidden_states: Tensor) -> Any:
    return kernels().norm(False, hidden_states, module.weight, None, module.variance_epsilon, 0.0, None)


def _gemma_norm(module: Any, x: Tensor) -> Any:
    return kernels().norm(False, x, module.weight, None, module.eps, 1.0, None)


def _gated_mlp(activation: str, module: Any, x: Tensor) -> Any:
    return module.down_proj(kernels().glu(activation, module.gate_proj(x), module.up_proj(x), None))


def _rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    # transformers repeats each table along its last axis.
    pairs = cos.shape[-1] // 2
    return kernels().rope_qk(q, k, cos[..., :pairs], sin[..., :pairs], False, None, -2, None)


@cache
def _with_our_rope(forward: Any) -> Forward:
    """A copy of an attention's forward that finds `_rope` among its globals, inside copies of its decorators.

    Setting the global itself would change every model of the family.
    """
    names, cells = forward.__globals__, forward.__closure__
    if inner := getattr(forward, "__wrapped__", None):
        if not any(cell.cell_contents is inner for cell in cells or ()):
            raise _Unsuited("its forward has a decorator of an unknown kind")
        cells = tuple(
            CellType(_with_our_rope(inner)) if cell.cell_contents is inner else cell for cell in cells
        )
    elif _ROPE in forward.__code__.co_names:
        # Under their module's name, PyTorch's compiler would look them up there.
        names = {name: value for name, value in names.items() if name != "__name__"} | {_ROPE: _rope}
    else:
        raise _Unsuited(f"its forward does not call {_ROPE}")
    copy = FunctionType(forward.__code__, names, forward.__name__, forward.__defaults__, cells)
    copy.__kwdefaults__ = forward.__kwdefaults__
    return copy
