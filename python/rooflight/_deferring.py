"""Runs a module's method, or a function, on stand-ins. What it calls of other modules gets real tensors."""

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules import module as all_modules
from torch.utils.checkpoint import checkpoint

from . import _core
from ._deferred import Deferred, Session, Unfollowable, is_plain, mapped
from ._passes import on_tensors

PLAIN_VALUES = (type(None), bool, int, float, str)


def _only_runs_forward(module: nn.Module) -> bool:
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


def _is_plain_linear(module: nn.Module) -> bool:
    is_stock = nn.Linear.forward.__globals__["__name__"] == nn.Linear.__module__
    return type(module) is nn.Linear and is_stock and _only_runs_forward(module) and is_plain(module.weight)


class Call(Session):
    """Adds the parts of a module to its session."""

    # An error that one of them raised is no fault of the stand-ins.
    is_in_part = False

    may_skip_call = staticmethod(_only_runs_forward)

    def run_part(self, part: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
        return part(*arguments, **named)

    def enter(self, part: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        is_module = isinstance(part, nn.Module)
        if (
            is_module
            and not (part._parameters or part._buffers or part._modules)
            and self.may_skip_call(part)
        ):
            # An activation, whose steps join those around it.
            return type(part).forward(twin_of(part, self), *arguments, **named)
        if is_module and _is_plain_linear(part):
            if not named and len(arguments) == 1 and self._would_store(arguments[0], part):
                return self.stand_in(_projected(arguments[0], part))
            arguments, named = self.real((arguments, named))
        else:
            arguments, named = self.real((arguments, named))
            self.settle_readers([*arguments, *named.values()])
        self.is_in_part = True
        result = self.run_part(part, arguments, named)
        self.is_in_part = False
        return mapped(self.stand_in, result)

    def _would_store(self, x: Any, layer: nn.Linear) -> bool:
        """Whether a layer that is trained would save an input that one pass can make again."""
        return (
            self.has_gradients
            and self.device != "meta"
            and layer.weight.requires_grad
            and type(x) is Deferred
            and x._step.tensor is None
            and not torch._C._are_functorch_transforms_active()
        )

    def part(self, value: Any) -> Any:
        return Part(value, self) if isinstance(value, (nn.Module, MethodType)) else self.stand_in(value)


def _projected(x: Deferred, layer: nn.Linear) -> Any:
    """The backward pass computes x again, and stops short of the product."""
    function, tensors = on_tensors(x._step)

    def project(weight: Tensor, bias: Tensor | None, *tensors: Tensor) -> Tensor:
        return functional.linear(function(*tensors), weight, bias)

    return checkpoint(
        project, layer.weight, layer.bias, *tensors, use_reentrant=False, preserve_rng_state=False
    )


class Part:
    """Stands in for another module, or for a method of one."""

    __slots__ = ("_call", "_own")

    def __init__(self, own: Any, call: Call) -> None:
        object.__setattr__(self, "_own", own)
        object.__setattr__(self, "_call", call)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._call.enter(self._own, arguments, named)

    def __getattr__(self, name: str) -> Any:
        return self._call.part(getattr(self._own, name))

    def __getitem__(self, key: Any) -> Any:
        return self._call.part(self._own[key])

    def __setattr__(self, name: str, value: Any) -> None:
        raise Unfollowable("it changes another module")

    __class__ = property(lambda self: type(self._own))


@cache
def _twin_class(kind: Any) -> Any:
    def get(twin: Any, name: str) -> Any:
        return twin._rooflight_call.part(kind.__getattr__(twin, name))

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
    if isinstance(function, nn.Module):
        return call.real(call.enter(function, tuple(own), mapped(call.stand_in, named)))
    return call.real(function(*own, **{key: call.stand_in(value) for key, value in named.items()}))


# The compiler must not take up these frames where it has given up on the module's.
_uncompiled = torch.compiler.disable(on_stand_ins)


def _device_to_defer_on(values: Any) -> str | None:
    """A tracer or a mode gets PyTorch's own ops. The compiler fuses those, and ONNX has them."""
    device = None
    for value in values:
        if type(value) is Tensor or type(value) is nn.Parameter:
            device = device or ("cuda" if value.is_cuda else "cpu" if value.is_cpu else None)
        elif type(value) not in PLAIN_VALUES:
            return None
    return None if _core.is_recorded() or torch._C._get_tracing_state() else device


def deferring(function: Any, module: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """What the function gives. Where the stand-ins fail, it runs again for its own result or error."""
    if not torch.compiler.is_compiling() and (device := _device_to_defer_on((*arguments, *named.values()))):
        call = Call(device)
        try:
            return _uncompiled(call, function, module, arguments, named)
        except (Unfollowable, TypeError, ValueError, AttributeError, RuntimeError) as error:
            if call.is_in_part or isinstance(error, torch.cuda.OutOfMemoryError):
                raise
    return function(*arguments, **named) if module is None else function(module, *arguments, **named)
