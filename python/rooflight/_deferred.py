"""Stand-ins for tensors, on which a module's own code runs.

They put off the steps that rooflight can fuse. Anything else computes what it needs, and goes to PyTorch.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from . import _ops
from ._passes import planned
from ._rules import FLOATS, NEVER_WIDENED, RULES, VIEWS, device_of
from ._scripts import Script, mapped
from ._steps import WIDE, Step, hollowed, known, walk

WRITES = {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "div", "floordiv", "mod", "pow")}
WRITES |= {"__setitem__", "__set__"}
# Native code that looks past a stand-in finds no memory, and fails.
_HOLLOW = torch.empty(0, device="meta")


class Unfollowable(Exception):
    """What a module does that stand-ins cannot follow."""


def is_plain(value: Any) -> bool:
    return type(value) in (Tensor, nn.Parameter) and not value.is_nested


def autocast_state() -> tuple[Any, ...]:
    is_on, dtype_on = torch.is_autocast_enabled, torch.get_autocast_dtype
    return is_on("cpu"), is_on("cuda"), dtype_on("cpu"), dtype_on("cuda")


def _stand_ins_in(values: Iterable[Any]) -> list["Deferred"]:
    found = []
    for own in values:
        if type(own) is Deferred:
            found.append(own)
        elif isinstance(own, (tuple, list, dict)):
            found += _stand_ins_in(own.values() if isinstance(own, dict) else own)
    return found


def _base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _step_of(value: Any) -> Any:
    """The rules take only floats."""
    kind = type(value)
    if kind is Deferred:
        return value._step if value._step.dtype in FLOATS else NotImplemented
    return kind(map(_step_of, value)) if kind in (tuple, list) else value


def _top_k(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    try:
        return torch.return_types.topk(_ops.top_k(input, k, axis=dim, largest=largest))
    except (TypeError, ValueError):
        return torch.topk(input, k, dim, largest, sorted)


class Session:
    """One call of a module."""

    def __init__(self, device: str, script: Script) -> None:
        self.script = script
        self.device, self.has_gradients, self.autocast = device, torch.is_grad_enabled(), autocast_state()
        self.stand_ins: list[weakref.ref[Deferred]] = []
        self.has_split_cast = False

    def compute(self, steps: Sequence[Step], tensors: Sequence[Tensor]) -> Any:
        """Of hollow steps."""
        return self.script.run(planned(steps), *tensors)

    def top_k(self, *arguments: Any, **named: Any) -> Any:
        return self.script.run(_top_k, *arguments, **named)

    def _deferred(self, step: Step) -> "Deferred":
        made = Tensor._make_subclass(Deferred, _HOLLOW)
        made._step, made._session = step, self
        self.stand_ins.append(weakref.ref(made))
        return made

    def stand_in(self, value: Any) -> Any:
        return self._deferred(known(value)) if is_plain(value) else value

    def check_mode(self) -> None:
        # An autograd function would take the stand-ins for constants.
        if torch.is_grad_enabled() != self.has_gradients:
            raise Unfollowable("it turns gradients on or off, or calls an autograd function")
        # A script would repeat the step outside that block.
        if autocast_state() != self.autocast:
            raise Unfollowable("it turns autocast on or off")

    def settle(self, steps: Sequence[Step]) -> None:
        self.check_mode()
        if steps:
            for step, tensor in zip(steps, self.compute(*hollowed(steps)), strict=True):
                step.settle(tensor)

    def real(self, value: Any) -> Any:
        """With a tensor for each stand-in."""
        if type(value) is Deferred:
            self.settle([value._step] if value._step.tensor is None else ())
            return value._step.tensor
        self.settle(list({own._step: None for own in _stand_ins_in([value]) if own._step.tensor is None}))
        return mapped(lambda own: own._step.tensor if type(own) is Deferred else own, value)

    def pending(self) -> list[Step]:
        held = [own for reference in self.stand_ins if (own := reference()) is not None]
        return [own._step for own in held if own._step.tensor is None]

    def readers_of(self, values: Sequence[Any]) -> list[Step]:
        """The pending steps that read any of these, or another view of the same tensor."""
        bases = {id(_base_of(own)) for own in values if isinstance(own, Tensor)}
        return [
            step
            for step in self.pending()
            if bases & {id(_base_of(own.tensor)) for own in walk([step]) if own.op == "tensor"}
        ]

    def _settle_all(self) -> None:
        if self.has_split_cast:
            raise Unfollowable("it writes to a tensor after taking part of a cast")
        for step in self.pending():
            self.settle([step] if step.tensor is None else ())

    def _by_rule(self, name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        try:
            given = [*[self.script.run] * (name in VIEWS), *map(_step_of, arguments)]
            made = RULES[name](*given, **{key: _step_of(own) for key, own in named.items()})
        except (TypeError, AttributeError):
            return None
        if type(made) is not Step:
            return tuple([self._deferred(own) for own in made]) if type(made) is tuple else None
        may_widen = made.op not in NEVER_WIDENED and made.dtype not in WIDE and self.device != "meta"
        if may_widen and torch.is_autocast_enabled(self.device):
            return None
        self.has_split_cast |= name == "__getitem__" and made.op == "astype"
        return self._deferred(made)

    def call(self, name: str, function: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        self.check_mode()
        if name in RULES and (made := self._by_rule(name, arguments, named)) is not None:
            return made
        is_write = name in WRITES or (name.endswith("_") and not name.endswith("__"))
        if is_write or named.get("inplace") or named.get("out") is not None:
            self._settle_all()
        arguments, named = self.real((arguments, named))
        run = self.top_k if name == "topk" else partial(self.script.run, function)
        return mapped(self.stand_in, run(*arguments, **named))


def _method(name: str) -> Callable[..., Any]:
    function = getattr(Tensor, name)
    return lambda *arguments, **named: arguments[0]._session.call(name, function, arguments, named)


class Deferred(Tensor):
    _step: Step
    _session: Session

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), named: Any = None) -> Any:
        found = _stand_ins_in([*arguments, *(named or {}).values()])
        # Only PyTorch's own functions mean what their names do.
        is_stock = (getattr(function, "__module__", None) or "torch").partition(".")[0] == "torch"
        return found[0]._session.call(function.__name__ if is_stock else "", function, arguments, named or {})


# These spare the usual calls a detour through PyTorch, and the questions a pass.
_DIRECT = {
    **{name: _method(name) for name in RULES if hasattr(Tensor, name)},
    "dtype": property(lambda x: x._step.dtype),
    "shape": property(lambda x: x._step.shape),
    "ndim": property(lambda x: len(x._step.shape)),
    "device": property(lambda x: device_of(x._step)),
    "dim": lambda x: len(x._step.shape),
    "size": lambda x, dim=None: x._step.shape if dim is None else x._step.shape[dim],
}
for _name, _member in _DIRECT.items():
    setattr(Deferred, _name, _member)
