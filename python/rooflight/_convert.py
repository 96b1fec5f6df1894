"""The conversions that the native module leaves to Python, since none is on a fast path."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_numpy(value: object, float_dtype: "np.dtype[Any] | None") -> NDArray[Any]:
    """An aligned copy in native byte order. Lists and numbers, which have no dtype, take `float_dtype`."""
    array = np.asarray(value)
    if float_dtype is not None and array.dtype.kind in "iuf" and not hasattr(value, "dtype"):
        return array.astype(float_dtype)
    return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


def to_kind_of(tensor: object, like: object) -> Any:
    """`tensor` as an array of the library that made `like`, if that has a `from_dlpack`."""
    if hasattr(like, "__array_namespace__"):
        library = like.__array_namespace__()
    else:
        library = sys.modules.get(type(like).__module__.partition(".")[0])
    return library.from_dlpack(tensor) if hasattr(library, "from_dlpack") else tensor
