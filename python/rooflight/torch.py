"""Runs the norms, rope, gated activations and loss of one transformers model on rooflight.

>>> import rooflight.torch, torch
>>> model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
>>> print(rooflight.torch.patch(model))
swapped 1 layer_norm
>>> rooflight.torch.unpatch(model)
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from torch import nn

# A saved program finds the custom ops by their names, so importing this module must define them.
from . import _custom_ops, _replay  # noqa: F401
from ._attention import rotations_called_by, with_our_rotations
from ._causal_loss import causal_loss, has_causal_loss
from ._deferred import Unfollowable
from ._linear import linear_cross_entropy, linear_token_logprobs
from ._swapped import forget, swapped
from ._trials import Finding, of_method
from ._warming import Warmer

__all__ = ["Report", "linear_cross_entropy", "linear_token_logprobs", "patch", "unpatch"]

# The report explains each module of such a class that is left. Nothing else goes by names.
_EXPECTED = re.compile(
    r"(?P<norm>(RMS|Layer|L2)_?Norm|Norm(\dd)?$)|(?P<attention>Attention$)"
    r"|(?P<mlp>(MLP|Mlp|FFN|FeedForward|GLU|Experts|ActDense)$)|(?P<router>(Router|TopKGat(e|ing))$)"
)
# Where transformers' experts gate, whichever way they multiply.
_GATE = "_apply_gate"
# In place of a method's name: the forward, in which only the rotary embedding is ours.
_ROTATING = "rotating forward"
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
    """Why each other norm, MLP, router or attention was left alone."""

    def __str__(self) -> str:
        swapped = ", ".join(f"{count} {op}" for op, count in Counter(self.swapped.values()).items())
        skipped = [f"skipped {count}: {why}" for why, count in Counter(self.skipped.values()).items()]
        return "; ".join([f"swapped {swapped or 'nothing'}", *skipped])


def patch(model: nn.Module, *, strict: bool = False) -> Report:
    """Swaps the ops of this model alone, and leaves its weights and their names as they are.

    It tries each module's own code on shapes alone, and swaps those that compute a norm, a gated activation,
    a rotary embedding or a top-k, whatever they are called. It also swaps a causal language model's loss.
    With ``strict``, a module that would be skipped is a ``ValueError``, and nothing is swapped.

    If the model is on a GPU, its kernels are compiled here, side by side, with their gradients' if it is in
    training mode. So move it there first.

    >>> model = torch.nn.Sequential(torch.nn.LayerNorm(2, eps=0)).requires_grad_(False)
    >>> report = rl.torch.patch(model)
    >>> model(torch.tensor([8000.0, 8002.0]))
    tensor([-1.,  1.])
    >>> rl.torch.unpatch(model)
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch: model is a {type(model).__name__}, expected a torch.nn.Module")
    unpatch(model)
    report, warmer = Report(), Warmer(model)
    for name, module in model.named_modules():
        kind: Any = type(module)
        try:
            if has_causal_loss(module):
                vars(module)[_LOSS], report.swapped[name] = causal_loss, "cross_entropy"
                warmer.add_loss(module)
                continue
            entry, finding = _entry_of(module)
            if finding.op is not None:
                method = getattr(kind, _method_name(entry))
                module.__class__ = _patched_class(kind, entry, method)
                vars(module)[_MARK], report.swapped[name] = True, finding.op
                if entry == _ROTATING:
                    warmer.add_attention(module, method)
                else:
                    warmer.add_method(module, method, finding)
            elif _needs_a_reason(module):
                report.skipped[name] = finding.why
        except Unfollowable as why_not:
            report.skipped[name] = str(why_not)
    if strict and report.skipped:
        unpatch(model)
        name, why = next(iter(report.skipped.items()))
        raise ValueError(f"patch: {len(report.skipped)} modules cannot be swapped, such as {name!r}: {why}")
    warmer.run()
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`. Whatever has wrapped a module since stays, and now wraps the original."""
    for module in model.modules():
        vars(module).pop(_MARK, None)
        forget(module)
        if vars(module).get(_LOSS) is causal_loss:
            del vars(module)[_LOSS]
        if original := vars(type(module)).get(_ORIGINAL):
            module.__class__ = original


def _needs_a_reason(module: nn.Module) -> bool:
    """One that wraps another of its kind is explained by that."""
    found = [_EXPECTED.search(type(own).__name__) for own in module.modules()]
    kind, *of_parts = [match and match.lastgroup for match in found]
    return kind is not None and kind not in of_parts


def _entry_of(module: nn.Module) -> tuple[str, Finding]:
    """The method through which it would be swapped, and what that computes."""
    kind: Any = type(module)
    entry = _GATE if hasattr(kind, _GATE) else "forward"
    if entry in vars(module):
        return entry, Finding(None, f"something else has replaced its {entry}")
    for _, finding in rotations_called_by(kind.forward).values():
        return _ROTATING, finding
    if kind.__name__.endswith("Attention"):
        return entry, Finding(None, "it calls no function that is a rotary embedding of real numbers")
    is_layer = kind.forward.__module__.startswith("torch.nn.") and not kind.forward.__module__.endswith(
        "normalization"
    )
    if is_layer or any([isinstance(part, (nn.ModuleList, nn.Embedding)) for part in module.modules()]):
        return entry, Finding(None, "it leaves the work to its parts")
    return entry, of_method(module, getattr(kind, entry))


def _method_name(entry: str) -> str:
    return "forward" if entry == _ROTATING else entry


@cache
def _patched_class(kind: Any, entry: str, original: Any) -> Any:
    """A subclass of the same name.

    A forward that was set on the module would have to refer to it. That would keep its weights alive, and its
    copies and replicas would run on them.
    """
    name, rotating = _method_name(entry), with_our_rotations(original) if entry == _ROTATING else None

    @wraps(original)
    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        if _MARK not in self.__dict__ or getattr(kind, name) is not original:
            return getattr(kind, name)(self, *arguments, **named)
        return rotating(self, *arguments, **named) if rotating else swapped(original, self, arguments, named)

    def reduce(self: Any, protocol: int) -> Any:
        # Pickle would look the class up by its name, and find the original.
        make, arguments, *state = kind.__reduce_ex__(self, max(protocol, 2))
        return (_blank, (kind, entry), *state) if type(self) is patched else (make, arguments, *state)

    names = {"__module__": kind.__module__, "__doc__": kind.__doc__, _ORIGINAL: kind}
    methods = {name: method, "__reduce_ex__": reduce, "__prepare_scriptable__": _refuse_script}
    patched = type(kind.__name__, (kind,), names | methods)
    return patched


def _refuse_script(module: nn.Module) -> None:
    raise RuntimeError("torch.jit.script cannot compile a patched module; call rooflight.torch.unpatch first")


def _blank(kind: Any, entry: str) -> Any:
    """A patched module with no state yet. Pickles name this function."""
    with suppress(Unfollowable):
        kind = _patched_class(kind, entry, getattr(kind, _method_name(entry)))
    return kind.__new__(kind)
