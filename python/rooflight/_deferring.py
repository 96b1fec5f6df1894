"""Runs a module's method, or a function, on stand-ins. What it calls of other modules gets real tensors."""

from collections.abc import Callable
from functools import cache, partial
from operator import getitem
from types import MethodType
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as all_modules

from ._deferred import Deferred, Session, Unfollowable, is_plain
from ._projected import Input, projected
from ._scripts import Script, mapped
from ._steps import hollowed


def only_runs_forward(module: nn.Module) -> bool:
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or all_modules._global_backward_hooks
        or all_modules._global_backward_pre_hooks
        or "forward" in module.__dict__
        or module._compiled_call_impl
        or type(module).__call__ is not nn.Module.__call__
    )


def _is_plain_linear(module: Any) -> bool:
    is_stock = nn.Linear.forward.__globals__["__name__"] == nn.Linear.__module__
    return type(module) is nn.Linear and is_stock and only_runs_forward(module) and is_plain(module.weight)


def _is_activation(module: nn.Module) -> bool:
    return not (module._parameters or module._buffers or module._modules)


def _is_trained_linear(part: Any) -> bool:
    is_trained = _is_plain_linear(part) and part.weight.requires_grad
    return is_trained and not torch._C._are_functorch_transforms_active()


class PartFailed(BaseException):
    """Carries an error of another module, which is no fault of the stand-ins, past the code that has them."""


def _call_part(part: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    try:
        return part(*arguments, **named)
    except Exception as error:
        raise PartFailed from error


class Call(Session):
    """Adds the parts of a module to its session."""

    def __init__(self, device: str, script: Script) -> None:
        super().__init__(device, script)
        # The functions that have had stand-ins, and the modules that they ran on.
        self.followed: list[Any] = []

    def may_skip_call(self, module: nn.Module) -> bool:
        return bool(self.script.ask(only_runs_forward, module))

    def run_part(self, part: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
        return self.script.run(_call_part, part, *arguments, **named)

    def enter(self, part: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        self.check_mode()
        # A plain call is always right, so a script rests only on the facts that allow something else.
        ask, is_module = self.script.ask, isinstance(part, nn.Module)
        if is_module and _is_activation(part) and ask(_is_activation, part) and self.may_skip_call(part):
            # Its steps join those around it.
            forward = ask(getattr, ask(type, part), "forward")
            self.followed += [forward, part]
            return forward(twin_of(part, self), *arguments, **named)
        is_pending = (
            len(arguments) == 1 and type(arguments[0]) is Deferred and arguments[0]._step.tensor is None
        )
        if is_pending and self.has_gradients and self.device != "meta" and ask(_is_trained_linear, part):
            (step,), tensors = hollowed([arguments[0]._step])
            return self.stand_in(self.script.run(partial(projected, Input(step), part), *tensors))
        arguments, named = self.real((arguments, named))
        # It may write to its arguments.
        for step in self.readers_of([*arguments, *named.values()]):
            if step.tensor is None and not ask(_is_plain_linear, part):
                self.settle([step])
        return mapped(self.stand_in, self.run_part(part, arguments, named))

    def part(self, question: Callable[..., Any], *about: Any) -> Any:
        value = self.script.ask(question, *about)
        return Part(value, self) if isinstance(value, (nn.Module, MethodType)) else self.stand_in(value)


class Part:
    """Stands in for another module, or for a method of one."""

    __slots__ = ("_call", "_own")

    def __init__(self, own: Any, call: Call) -> None:
        object.__setattr__(self, "_own", own)
        object.__setattr__(self, "_call", call)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._call.enter(self._own, arguments, named)

    def __getattr__(self, name: str) -> Any:
        return self._call.part(getattr, self._own, name)

    def __getitem__(self, key: Any) -> Any:
        return self._call.part(getitem, self._own, key)

    def __setattr__(self, name: str, value: Any) -> None:
        raise Unfollowable("it changes another module")

    __class__ = property(lambda self: type(self._own))


def _member(attributes: dict[str, Any], name: str) -> Any:
    """It takes no module, which a script must not keep alive."""
    for table in ("_parameters", "_modules", "_buffers"):
        if name in attributes[table]:
            return attributes[table][name]
    raise AttributeError(name)


@cache
def _twin_class(kind: Any) -> Any:
    def get(twin: Any, name: str) -> Any:
        return twin._rooflight_call.part(_member, twin.__dict__, name)

    def refuse(twin: Any, name: str, value: Any) -> None:
        raise Unfollowable(f"it sets its own {name}")

    methods = {"__getattr__": get, "__setattr__": refuse, "__slots__": ("_rooflight_call",)}
    return type(kind.__name__, (kind,), methods)


def twin_of(module: Any, call: Call) -> Any:
    """It has the module's very attributes, but gives stand-ins for its weights and its parts."""
    twin = object.__new__(_twin_class(module.__class__))
    object.__setattr__(twin, "__dict__", module.__dict__)
    object.__setattr__(twin, "_rooflight_call", call)
    return twin


def on_stand_ins(call: Call, function: Any, module: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """With no module, it is a plain function."""
    own = [*([] if module is None else [twin_of(module, call)]), *map(call.stand_in, arguments)]
    call.followed += [function] if module is None else [function, module]
    return call.real(function(*own, **{key: call.stand_in(value) for key, value in named.items()}))
