"""The moments along an axis."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._moments import Moments


def _statistic(number: int, name: str) -> NDArray[np.float64]:
    def of(own: "MomentsArray") -> NDArray[np.float64]:
        return _core.array_statistics(own._flat())[number::5].reshape(own.shape).copy()

    return cast(NDArray[np.float64], property(of, doc=f"`Moments.{name}` of each, as an array."))


def _rows(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    return parts.ravel().reshape(-1, parts.shape[-1])


class MomentsArray:
    """An array of `Moments` with one count, whose statistics are NumPy arrays. An index picks some, or one.

    They can be pickled, and those of separate samples merge. ``MomentsArray(shape)`` are those of no values.

    >>> columns = rl.moments([[1.0, 10.0], [3.0, 30.0]], axis=0)
    >>> columns.mean, columns[1].variance
    (array([ 2., 20.]), 200.0)
    """

    __slots__ = ("_count", "_parts")

    def __init__(self, shape: int | tuple[int, ...]) -> None:
        self._count, self._parts = 0, np.zeros((*np.broadcast_shapes(shape), 4))

    @classmethod
    def from_parts(cls, count: int, parts: ArrayLike) -> "MomentsArray":
        """Rebuilds them from what `to_parts` gave, perhaps on another machine."""
        given = np.asarray(parts, np.float64)
        if given.shape[-1:] not in ((4,), (6,)):
            raise ValueError(f"parts has shape {given.shape}, expected a last axis of 4 or 6")
        own = cls(given.shape[:-1])
        _, checked = _core.merge_moments_arrays((count, _rows(given)), own._flat())
        own._count, own._parts = count, checked.reshape(*own.shape, checked.shape[1])
        return own

    def to_parts(self) -> tuple[int, NDArray[np.float64]]:
        """The count, and along a last axis the other parts that `Moments.to_parts` gives."""
        return self._count, self._parts.copy()

    def _flat(self) -> tuple[int, NDArray[np.float64]]:
        return self._count, _rows(self._parts)

    def merge(self, other: "MomentsArray") -> "MomentsArray":
        """The moments of both samples together, one by one."""
        if not isinstance(other, MomentsArray):
            raise TypeError(f"merge takes a MomentsArray, got {type(other).__name__}")
        if other.shape != self.shape:
            raise ValueError(f"moments of shape {self.shape} cannot merge with those of shape {other.shape}")
        count, parts = _core.merge_moments_arrays(self._flat(), other._flat())
        return self.from_parts(count, parts.reshape(*self.shape, parts.shape[1]))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each statistic's array."""
        return self._parts.shape[:-1]

    @property
    def count(self) -> int:
        """The number of values behind each entry."""
        return self._count

    mean = _statistic(0, "mean")
    variance = _statistic(1, "variance")
    std_error = _statistic(2, "std_error")
    skewness = _statistic(3, "skewness")
    kurtosis = _statistic(4, "kurtosis")

    def __len__(self) -> int:
        return len(self._parts[..., 0])

    def __getitem__(self, index: Any) -> Any:
        parts = np.stack([part[index] for part in np.moveaxis(self._parts, -1, 0)], -1)
        if parts.ndim == 1:
            return Moments.from_parts(self._count, tuple(parts))
        return self.from_parts(self._count, parts)

    def __iter__(self) -> Iterator[Any]:
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"MomentsArray(count={self.count}, mean={self.mean!r}, std_error={self.std_error!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MomentsArray):
            return False
        return self._count == other._count and np.array_equal(self._parts, other._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_parts, (self._count, self._parts)
