"""A call of a swapped method or function: from its script if it has one, and else on stand-ins."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from . import _core
from ._deferred import Unfollowable, autocast_state
from ._deferring import Call, PartFailed, on_stand_ins
from ._scripts import Diverged, Script
from ._watching import Unwatchable, Watch

PLAIN_VALUES = (type(None), bool, int, float, str)
# Of one module. Each shape has its own, and the oldest goes first.
MOST_SCRIPTS = 16

# For each module or function, by the looks of the arguments.
_scripts: WeakKeyDictionary[Any, dict[Any, tuple[Script, Watch]]] = WeakKeyDictionary()


def forget(module: nn.Module) -> None:
    _scripts.pop(module, None)


def _record(device: str, key: Any, function: Any, module: Any, arguments: Any, named: dict[str, Any]) -> Any:
    call = Call(device, script := Script([*arguments, *named.values()]))
    result = on_stand_ins(call, function, module, arguments, named)
    script.end(result)
    if script.is_whole:
        with suppress(Unwatchable):
            own = _scripts.setdefault(function if module is None else module, {})
            own[key] = script, Watch(call.followed)
            for oldest in list(own)[:-MOST_SCRIPTS]:
                own.pop(oldest, None)
    return result


def _followed(function: Any, module: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    values, device = (*arguments, *named.values()), None
    looks: list[Any] = []
    for own in values:
        if type(own) is Tensor or type(own) is nn.Parameter:
            device = device or ("cuda" if own.is_cuda else "cpu" if own.is_cpu else None)
            looks.append((own.dtype, own.shape, own.device))
        elif type(own) in PLAIN_VALUES:
            looks.append((type(own), own, None))
        else:
            raise Unfollowable
    # A tracer or a mode gets PyTorch's own ops, which ONNX has too.
    if device is None or _core.is_recorded() or torch._C._get_tracing_state():
        raise Unfollowable
    key = (*looks, *named, function, torch.is_grad_enabled(), autocast_state())
    owner = function if module is None else module
    if found := _scripts.get(owner, {}).get(key):
        if found[1].holds() and found[0].holds():
            return found[0].replay(values)
        forget(owner)
    return _record(device, key, function, module, arguments, named)


# The compiler must not take up these frames where it has given up on the module's.
_uncompiled = torch.compiler.disable(_followed)


def swapped(function: Any, module: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """What the function gives. Where that cannot be followed, it runs again for its own result or error."""
    if not torch.compiler.is_compiling():
        try:
            return _uncompiled(function, module, arguments, named)
        except PartFailed as failure:
            raise failure.__cause__ or failure from None
        except Diverged:
            forget(function if module is None else module)
        except (Unfollowable, TypeError, ValueError, AttributeError, RuntimeError) as error:
            if isinstance(error, torch.cuda.OutOfMemoryError):
                raise
    return function(*arguments, **named) if module is None else function(module, *arguments, **named)
