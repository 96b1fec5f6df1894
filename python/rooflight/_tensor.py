"""Makes `Tensor` an array. Its operators and methods are a stand-in's, each as a fused function."""

import math
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from ._core import Tensor, Value, current_trace
from ._fuse import fuse
from ._spellings import FOLDS, IN_PLACE, NUMPY, OPERATORS, length, rows
from ._values import NO_WRITES, extend, is_basic

# NumPy's methods that it has, and their docstrings.
METHODS = {
    **{name: f"NumPy's ``{name}`` as a `Tensor`, over ``axis`` or all, with ``keepdims``." for name in FOLDS},
    "astype": "Its elements in another dtype, converted as by `rooflight.astype`.",
    "copy": "A row-major copy on the same device.",
    "clip": "Its elements, kept between a lower bound and an upper one. Either may be None.",
    "round": "The nearest whole numbers, with ties to even.",
    "take": "The slices at ``indices`` along ``axis``, or with no axis its elements in row-major order.",
}


def _is_operand(other: object) -> bool:
    kind = type(other)
    return kind is Value or issubclass(kind, (Number, np.bool_, list, tuple)) or hasattr(kind, "__dlpack__")


def _writable(x: Any) -> Any:
    if current_trace() is not None:
        raise TypeError(NO_WRITES)
    return x


def _operator(op: Callable[..., Any], *, in_place: bool = False) -> Callable[..., Any]:
    fused = fuse(op)

    def apply(x: Tensor, *other: Any) -> Any:
        if not all(map(_is_operand, other)):
            return NotImplemented
        return fused(x, *other, out=_writable(x) if in_place else None)

    return apply


def _method(name: str, doc: str) -> Callable[..., Any]:
    method = fuse(NUMPY[name])
    method.__name__, method.__qualname__, method.__doc__ = name, f"Tensor.{name}", doc
    return method


class Ways:
    """The members that `Tensor` gets, beside its operators and NumPy's methods."""

    ndim = property(lambda self: len(self.shape), doc="The number of axes.")
    size = property(lambda self: math.prod(self.shape), doc="The number of elements.")
    T = property(lambda self: self.transpose(), doc="A view with the axes in reverse order.")
    # NumPy's numbers then leave their operators to it, and NumPy's arrays do not.
    __array_priority__ = -1.0
    __len__ = length
    __iter__ = rows

    def __getitem__(self: Any, index: Any) -> Any:
        is_array = not is_basic(index) and hasattr(index, "dtype") and str(index.dtype) != "bool"
        return self.take(index, 0) if is_array else self._picked(index)

    def __setitem__(self: Any, index: Any, values: Any) -> None:
        _writable(self)._picked(index)._assign(values)

    def reshape(self: Any, *shape: Any, order: str = "C") -> Any:
        """The same elements in row-major order, as a view where the strides allow. One extent may be -1."""
        if order != "C":
            raise ValueError(f"cannot reshape in order {order!r}")
        extents = np.broadcast_to(0, self.shape).reshape(*shape).shape
        try:
            return self._reshaped(extents)
        except ValueError:
            return self._copied()._reshaped(extents)

    def squeeze(self: Any, axis: Any = None) -> Any:
        """A view without the axes of extent 1, or without those that ``axis`` names."""
        return NUMPY["squeeze"](self, axis)

    def transpose(self: Any, *axes: Any) -> Any:
        """A view with the axes in this order, as in NumPy, or by default reversed."""
        order = axes[0] if len(axes) == 1 and np.ndim(axes[0]) == 1 else axes
        return self._permuted(range(self.ndim)[::-1] if not axes or axes[0] is None else order)

    def item(self: Any) -> Any:
        """Waits for its device, and gives its one element as a number of Python's."""
        if self.size != 1:
            raise TypeError(
                f"a Tensor of shape {self.shape} has no truth value and is no number; it needs one element"
            )
        lacks_dtype = self.dtype.startswith(("bfloat", "float8"))
        return (self.astype("float32") if lacks_dtype else self).numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())


extend(Tensor, {name: _operator(op) for name, op in OPERATORS.items()}, vars(Ways))
extend(Tensor, {name: _operator(op, in_place=True) for name, op in IN_PLACE.items()})
extend(Tensor, {name: _method(name, doc) for name, doc in METHODS.items()})
