"""The first four moments of a sample."""

from dataclasses import dataclass

from . import _core


@dataclass(frozen=True, repr=False)
class Moments:
    """The count, mean, spread and shape of some values, in float64. What too few leave undefined is NaN.

    They can be pickled, and those of separate samples merge.

    >>> both = rl.moments([1.0, 3.0]).merge(rl.moments([4.0, 8.0]))
    >>> both.count, both.mean
    (4, 4.0)
    """

    count: int = 0
    # The mean, and the sums of the second, third and fourth powers of the deviations from it.
    parts: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both samples together."""
        if not isinstance(other, Moments):
            raise TypeError(f"merge takes Moments, got {type(other).__name__}")
        return Moments(*_core.merge_moments((self.count, self.parts), (other.count, other.parts)))

    def _statistic(self, number: int) -> float:
        return _core.statistics((self.count, self.parts))[number]

    @property
    def mean(self) -> float:
        return self._statistic(0)

    @property
    def variance(self) -> float:
        """The unbiased estimate, which divides by one less than the count."""
        return self._statistic(1)

    @property
    def std_error(self) -> float:
        """The standard error of the mean."""
        return self._statistic(2)

    @property
    def skewness(self) -> float:
        """The mean of the cubed standardised values."""
        return self._statistic(3)

    @property
    def kurtosis(self) -> float:
        """The mean of their fourth powers, which is 3 for a normal distribution."""
        return self._statistic(4)

    def __repr__(self) -> str:
        names = ("count", "mean", "variance", "std_error", "skewness", "kurtosis")
        return f"Moments({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


# A pickle names the class, and must outlast this file.
Moments.__module__ = "rooflight"
