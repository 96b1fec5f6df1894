"""What the public functions share."""

import sys
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from . import _core, _retried

# A NumPy array, a PyTorch tensor, a `Tensor`, a DLPack producer or a list. Naming them would import them all.
Array: TypeAlias = Any
# The two results of an op, or their outputs.
Two: TypeAlias = tuple[Array, Array]
# An array or a number.
Operand: TypeAlias = Any
# A name such as "float32", or NumPy's or PyTorch's object.
DType: TypeAlias = Any

Function = TypeVar("Function", bound=Callable[..., Any])


# `torch.compiler`, once the compiler itself has been imported.
_compiler: Any = None


def _untraceable() -> Any:
    """The native functions, unless PyTorch's compiler has been imported."""
    global _compiler
    if _compiler is not None:
        return None
    modules = sys.modules
    if "torch._dynamo" not in modules:
        return _retried if "torch" in modules else _core
    if not hasattr(modules.get("torch.compiler"), "is_dynamo_compiling"):  # PyTorch is too old.
        return _core
    _compiler = modules["torch.compiler"]
    return None


# As `torch.compiler.assume_constant_result` marks it. To trace it, the compiler would walk `sys.modules`,
# and fail if any thread imported meanwhile.
vars(_untraceable)["_dynamo_marked_constant"] = True


def kernels() -> Any:
    """The native functions, or their stand-ins while rooflight or PyTorch traces this thread."""
    if (native := _untraceable()) is not None:
        return _core.current_trace() or native
    if not _compiler.is_dynamo_compiling():
        if (trace := _core.current_trace()) is not None:
            return trace
        # A tracer's symbolic numbers must not reach a native function, which would fix their values.
        if not _core.is_recorded():
            return _core
    from . import _traced

    return _traced


def as_tuple(numbers: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(numbers, int):  # Much quicker to test than Integral.
        return (numbers,)
    if isinstance(numbers, Integral):
        return (int(numbers),)
    return tuple(numbers)


def publish(function: Function, name: str, doc: str) -> Function:
    """Gives one of a family's closures its own name and docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function
