"""The first four moments of a sample."""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

from . import _core

Parts: TypeAlias = tuple[float, ...]


def _statistic(number: int, doc: str) -> float:
    return cast(float, property(lambda moments: _core.statistics(moments._state)[number], doc=doc))


class Moments:
    """The count, mean, spread and shape of some values, in float64. What too few leave undefined is NaN.

    So is a statistic whose powers leave the range of float64. With an infinity among the values, the mean
    keeps it and the rest are NaN. A device sums short runs of values, and the host merges those in float64.

    They can be pickled, and those of separate samples merge. ``Moments()`` are those of no values.

    >>> both = rl.moments([1.0, 3.0]).merge(rl.moments([4.0, 8.0]))
    >>> both.count, both.mean
    (4, 4.0)
    """

    __slots__ = ("_state",)

    def __init__(self) -> None:
        self._state: tuple[int, Parts] = (0, (0.0, 0.0, 0.0, 0.0))

    @classmethod
    def from_parts(cls, count: int, parts: Sequence[float]) -> "Moments":
        """Rebuilds them from what `to_parts` gave, perhaps on another machine."""
        moments = cls()
        count, checked = _core.merge_moments((count, parts), moments._state)
        moments._state = count, tuple(checked)
        return moments

    def to_parts(self) -> tuple[int, Parts]:
        """The count, and then the mean and the sums of powers 2, 3 and 4 of the deviations from it.

        A run on Sobol points has two more: the number of its replicates, and the squares between them.
        """
        return self._state

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both samples together."""
        if not isinstance(other, Moments):
            raise TypeError(f"merge takes Moments, got {type(other).__name__}")
        return self.from_parts(*_core.merge_moments(self._state, other._state))

    @property
    def count(self) -> int:
        """The number of values."""
        return self._state[0]

    mean = _statistic(0, "The sum of the values over their count.")
    variance = _statistic(1, "The unbiased estimate, which divides by one less than the count.")
    std_error = _statistic(2, "The mean's standard error. For Sobol points it is from the replicates.")
    skewness = _statistic(3, "The mean of the cubed standardised values.")
    kurtosis = _statistic(4, "The mean of the standardised values' fourth powers: 3 for a normal.")

    def __repr__(self) -> str:
        names = ("count", "mean", "variance", "std_error", "skewness", "kurtosis")
        return f"Moments({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Moments) and self._state == other._state

    def __hash__(self) -> int:
        return hash(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_parts, self._state
