# The kinds of array, for type checkers. None of them imports PyTorch, which a user may not have.

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_Plain_co = TypeVar("_Plain_co", covariant=True)

# A tensor of PyTorch's. A subclass such as `Parameter` gives a plain one here, as it does in an op.
class Torch(Protocol[_Plain_co]):
    def contiguous(self) -> _Plain_co: ...
    def data_ptr(self) -> int: ...

class _Producer(Protocol):
    def __dlpack__(self, *arguments: Any, **named: Any) -> Any: ...

class _Convertible(Protocol):
    def __array__(self, *arguments: Any, **named: Any) -> Any: ...

# What gives a NumPy array.
Host: TypeAlias = NDArray[Any] | np.generic | float | Sequence[Any]
Array: TypeAlias = Host | _Producer | _Convertible
