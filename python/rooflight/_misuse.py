"""Notices, under PyTorch's tracers, what would make a fused function differ from the plain one."""

import os
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import torch
import torch._dynamo
from torch import Tensor
from torch._dynamo.comptime import comptime
from torch.utils.weak import WeakTensorKeyDictionary

ASKED = "isinstance cannot be asked of a traced Tensor; ask before the call"
WRITTEN = "a fused function cannot write to an array that one of its ops has read; write after the call"
# What these ask is no concern of the function's.
LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (__file__, torch.__file__))
# Each tensor's count of writes when an op read it. Under the compiler they are its fake tensors.
_writes: Any = WeakTensorKeyDictionary()
# The code that the compiler has followed so far. Versions before 2.8 do not tell.
_followed = getattr(torch._dynamo.utils, "get_traced_code", list)


def asks_for_tensor(code: CodeType) -> bool:
    names = code.co_names
    asks = "is_tensor" in names or ("isinstance" in names and "Tensor" in names)
    return asks and not code.co_filename.startswith(LIBRARIES)


def _count_followed() -> int:
    return len(_followed() or ())


def _has_asked(since: int) -> bool:
    return any(map(asks_for_tensor, (_followed() or [])[since:]))


# As `torch.compiler.assume_constant_result` marks them.
vars(_count_followed)["_dynamo_marked_constant"] = vars(_has_asked)["_dynamo_marked_constant"] = True


def call_unasked(function: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
    """The compiler would take a stand-in for no tensor, and has no way to ask it."""
    names = function.__code__.co_names if isinstance(function, FunctionType) else ()
    if "is_tensor" in names or ("isinstance" in names and "Tensor" in names):
        raise TypeError(ASKED)
    since = _count_followed()
    result = function(*arguments, **named)
    if _has_asked(since):
        raise TypeError(ASKED)
    return result


def _note(tensor: Any) -> None:
    if not tensor.is_inference():
        _writes[tensor] = tensor._version


def _check(tensor: Any, refuse: Callable[[str], None]) -> None:
    if tensor in _writes and _writes.pop(tensor) != tensor._version:
        refuse(WRITTEN)


def _raise(message: str) -> None:
    raise ValueError(message)


def note_read(tensor: Tensor) -> None:
    comptime(lambda compiler: _note(compiler.get_local("tensor").as_fake()), lambda: _note(tensor))


def check_unwritten(tensor: Tensor) -> None:
    """After a break of its graph, the compiler runs the function as it is, which raises."""
    comptime(
        lambda compiler: _check(compiler.get_local("tensor").as_fake(), compiler.graph_break),
        lambda: _check(tensor, _raise),
    )
