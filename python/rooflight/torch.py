"""Runs the norms, rope, gated activations and loss of one transformers model on rooflight.

>>> import rooflight.torch, torch
>>> model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
>>> print(rooflight.torch.patch(model))
swapped 1 layer_norm
>>> rooflight.torch.unpatch(model)
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from torch import nn

# A saved program finds the custom ops by their names, so importing this module must define them.
from . import _custom_ops, _forwards, _replay  # noqa: F401
from ._forwards import Forward, Unsuited
from ._linear import linear_cross_entropy, linear_token_logprobs

__all__ = ["Report", "linear_cross_entropy", "linear_token_logprobs", "patch", "unpatch"]

# Makes the forward of a class.
Maker = Callable[[Any], Forward]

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
# True in a module that is patched. Its class cannot say, since a wrapper may keep that or its forward.
_MARK = "_rooflight_patched"
# Where transformers looks first for a model's loss.
_LOSS = "_loss_function"
# In a class that `patch` made, the class that it stands in for.
_ORIGINAL = "_rooflight_original"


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

    It knows the RMS norms, rope and gated MLPs of Llama, Mistral, Mixtral, Qwen 2 and 3 and Gemma 1 to 3, every
    ``nn.LayerNorm``, as in BERT and GPT-2, and the usual loss of a causal language model.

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
            if swap := _swap_for(module):
                kind: Any = type(module)
                op, forward_for = swap
                _check_stock(module, forward_for)
                module.__class__ = _patched_class(kind, forward_for)
                vars(module)[_MARK], report.swapped[name] = True, op
            elif _forwards.has_causal_loss(module):
                vars(module)[_LOSS], report.swapped[name] = _forwards.causal_loss, "cross_entropy"
        except Unsuited as why:
            report.skipped[name] = str(why)
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`. Whatever has wrapped a module since stays, and now wraps the original."""
    for module in model.modules():
        vars(module).pop(_MARK, None)
        if vars(module).get(_LOSS) is _forwards.causal_loss:
            del vars(module)[_LOSS]
        if original := vars(type(module)).get(_ORIGINAL):
            module.__class__ = original


def _swap_for(module: Any) -> tuple[str, Maker] | None:
    """The op, and what makes the forward. Classes must match exactly, since a subclass may differ."""
    kind = type(module)
    if kind is nn.LayerNorm:
        if len(module.normalized_shape) != 1:
            raise Unsuited("it normalises several axes")
        return "layer_norm", _forwards.layer_norm
    prefix = _PREFIXES.get(kind.__module__)
    if prefix is None:
        return None
    match kind.__name__.removeprefix(prefix):
        case "RMSNorm":
            return "rms_norm", _forwards.gemma_norm if prefix.startswith("Gemma") else _forwards.rms_norm
        case "Attention":
            return "rope_qk", _forwards.attention
        case "MLP":
            if type(module.act_fn) not in _forwards.stock_activations():
                raise Unsuited(f"glu has no {type(module.act_fn).__name__}")
            return "glu", _forwards.gated_mlp
    return None


def _check_stock(module: nn.Module, forward_for: Maker) -> None:
    """Raises if something has replaced a function that the op would stand in for."""
    if "forward" in vars(module):
        raise Unsuited("something else has replaced its forward")
    _forwards.stock(type(module), "forward")
    forward_for(type(module))


@cache
def _patched_class(kind: Any, forward_for: Maker) -> Any:
    """A subclass of the same name.

    A forward that was set on the module would have to refer to it. That would keep its weights alive, and its
    copies and replicas would run on them.
    """
    original = _forwards.stock(kind, "forward")
    ours = forward_for(kind)

    @wraps(original)
    def forward(self: Any, *arguments: Any, **named: Any) -> Any:
        if _MARK in self.__dict__ and kind.forward is original:
            return ours(self, *arguments, **named)
        return kind.forward(self, *arguments, **named)

    def reduce(self: Any, protocol: int) -> Any:
        # Pickle would look the class up by its name, and find the original.
        make, arguments, *state = kind.__reduce_ex__(self, max(protocol, 2))
        return (_blank, (kind, forward_for), *state) if type(self) is patched else (make, arguments, *state)

    names = {"__module__": kind.__module__, "__doc__": kind.__doc__, _ORIGINAL: kind}
    methods = {"forward": forward, "__reduce_ex__": reduce, "__prepare_scriptable__": _refuse_script}
    patched = type(kind.__name__, (kind,), names | methods)
    return patched


def _refuse_script(module: nn.Module) -> None:
    raise RuntimeError("torch.jit.script cannot compile a patched module; call rooflight.torch.unpatch first")


def _blank(kind: Any, forward_for: Maker) -> Any:
    """A patched module with no state yet. Pickles name this function and the maker."""
    with suppress(Unsuited):
        kind = _patched_class(kind, forward_for)
    return kind.__new__(kind)
