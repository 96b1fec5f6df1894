"""What the public functions share: their types, and the way to the native `call` or round it."""

import sys
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _core

# A NumPy array, a PyTorch tensor, a `Tensor`, a DLPack producer or a list. Naming them would import them all.
Array: TypeAlias = Any
# An array or a number.
Operand: TypeAlias = Any
# A name such as "float32", or NumPy's or PyTorch's object.
DType: TypeAlias = Any

# `torch.compiler`, once the compiler itself has been imported.
_compiler: Any = None


class Recording(threading.local):
    def __init__(self) -> None:
        # While PyTorch traces a fused function in this thread, what records it.
        self.recorder: Any = None


recording = Recording()


def lacks_compiler() -> bool:
    """Whether PyTorch's compiler has yet to be imported. This is all that a usual call asks in Python."""
    global _compiler
    if _compiler is not None:
        return False
    if "torch._dynamo" not in sys.modules:
        return True
    if hasattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling"):  # Or else PyTorch is too old.
        _compiler = sys.modules["torch.compiler"]
    return _compiler is None


# As `torch.compiler.assume_constant_result` marks it. To trace it, the compiler would walk `sys.modules`,
# and fail if any thread imported meanwhile.
vars(lacks_compiler)["_dynamo_marked_constant"] = True


def is_compiling() -> bool:
    return not lacks_compiler() and _compiler.is_dynamo_compiling()


def beside_compiler() -> Callable[..., Any]:
    """`call`, or its stand-in while the compiler traces, which cannot follow a native function."""
    if (recorder := recording.recorder) is not None:
        return recorder.call  # type: ignore[no-any-return]
    if not _compiler.is_dynamo_compiling():
        return _core.call
    from . import _traced

    return _traced.call
