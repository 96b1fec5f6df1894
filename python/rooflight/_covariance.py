"""The means and covariances of several series of values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core


class Covariance:
    """The count, means and covariances of a simulation's results, in float64.

    What too few values leave undefined is NaN, as is any covariance of a result that is not always finite.
    They can be pickled, and those of separate samples merge. ``Covariance()`` is that of no values.

    >>> step = lambda s, draw: (draw.normal(),)
    >>> pair = rl.Paths(init=(0.0,), steps=1, step=step, result=lambda s: (s[0], -2 * s[0]))
    >>> both = pair.covariance(count=50_000, seed=1).merge(pair.covariance(count=50_000, seed=2))
    >>> both.count, both.covariance.round(1).tolist()
    (100000, [[1.0, -2.0], [-2.0, 4.0]])
    """

    __slots__ = ("_state",)

    def __init__(self) -> None:
        self._state: tuple[int, list[float], list[float]] = (0, [], [])

    @classmethod
    def from_parts(cls, count: int, mean: ArrayLike, sums: ArrayLike) -> "Covariance":
        """Rebuilds it from what `to_parts` gave, perhaps on another machine."""
        own = cls()
        own._state = _core.merge_covariances(own._state, (count, np.ravel(mean), np.ravel(sums)))
        return own

    def to_parts(self) -> tuple[int, list[float], list[float]]:
        """The count, the means, and row by row the sums of the products of the deviations from those."""
        count, mean, sums = self._state
        return count, list(mean), list(sums)

    def merge(self, other: "Covariance") -> "Covariance":
        """The covariance of both samples together."""
        if not isinstance(other, Covariance):
            raise TypeError(f"merge takes a Covariance, got {type(other).__name__}")
        return self.from_parts(*_core.merge_covariances(self._state, other._state))

    @property
    def count(self) -> int:
        """The number of values of each result."""
        return self._state[0]

    @property
    def mean(self) -> NDArray[np.float64]:
        """The mean of each result."""
        return np.array(_core.covariance_statistics(self._state)[0])

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The unbiased estimate, which divides by one less than the count, as ``[results, results]``."""
        mean, rows = _core.covariance_statistics(self._state)
        return np.reshape(rows, (len(mean), len(mean)))

    def __repr__(self) -> str:
        return f"Covariance(count={self.count}, mean={self.mean!r}, covariance={self.covariance!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Covariance) and self._state == other._state

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_parts, self._state
