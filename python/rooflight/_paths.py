"""Monte Carlo simulations whose state never leaves the registers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from . import _core
from ._dispatch import DType
from ._moments import Moments
from ._tracing import Trace, Value, is_number

Progress: TypeAlias = Callable[[float], object] | None


class Draw:
    """What is new in each step of `Paths`, which hands one to its ``step``.

    >>> step = lambda s, draw: (s[0] + draw.step,)
    >>> rl.Paths(init=(0.0,), steps=4, step=step, result=lambda s: s[0]).values(count=1, seed=0)
    array([6.], dtype=float32)
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def normal(self) -> Any:
        """A fresh number of mean 0 and variance 1."""
        return self._trace.record("normal", [])

    def uniform(self) -> Any:
        """A fresh number in (0, 1)."""
        return self._trace.record("uniform", [])

    @property
    def step(self) -> Any:
        """The index of the step, from 0, as a float."""
        return self._trace.record("index", [])


def _part(name: str, function: Callable[..., Any], size: int, *, draws: bool) -> tuple[Trace, bool]:
    """The trace of a function of the state, and whether it gave a sequence of values."""
    trace = Trace()
    state = tuple(trace.record("state", [], [number]) for number in range(size))
    given = trace.run(function, state, *([Draw(trace)] if draws else []))
    several = isinstance(given, (tuple, list))
    values = given if several else [given]
    for value in values:
        if not isinstance(value, Value) and not is_number(value):
            raise TypeError(f"{name} must give numbers or traced values, got {type(value).__name__}")
    trace.record("result", values)
    return trace, several


class Paths:
    """A simulation: an initial state, a step that is taken ``steps`` times, and what a state yields.

    ``step(state, draw)`` gives the next state, from a tuple of the present one and from ``draw.normal()``,
    ``draw.uniform()`` and ``draw.step``. ``result(state)`` gives a value, or a tuple of them, for which each
    method then returns a tuple. Both are traced once, as by `fuse`. ``dtype`` is float32 or, but not on wgpu,
    float64. There may be 16 values in the state, 16 draws in a step, 8 results and 2^24 steps.

    Path p draws from Philox stream p of the seed, so ``first`` and ``count`` pick any range with the same
    values. A long run is cut into short launches. After each it calls ``progress`` with the share that is
    done, and Ctrl-C stops it. The arrays are NumPy's on the CPU, and a `Tensor` elsewhere.

    >>> step = lambda s, draw: (s[0] + draw.normal() / 16,)
    >>> walk = rl.Paths(init=(0.0,), steps=256, step=step, result=lambda s: s[0])
    >>> round(walk.moments(count=100_000, seed=1).variance, 1)
    1.0
    """

    def __init__(
        self,
        *,
        init: Sequence[float],
        steps: int,
        step: Callable[[tuple[Any, ...], Draw], Any],
        result: Callable[[tuple[Any, ...]], Any],
        dtype: DType = "float32",
    ) -> None:
        if is_number(init) or not all(map(is_number, init)):
            raise TypeError(f"init must be a sequence of numbers, such as (0.0,), got {init!r}")
        next_state, _ = _part("step", step, len(init), draws=True)
        results, self._several = _part("result", result, len(init), draws=False)
        tapes = [(trace.ops, trace.evaluate([])) for trace in (next_state, results)]
        self._paths = _core.Paths([float(value) for value in init], steps, tapes[0], tapes[1], dtype)

    def _each(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self._several else results[0]

    def values(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """Each path's result after the last step, as ``[count]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.values(count=2, seed=0)
        array([8., 8.], dtype=float32)
        """
        return self._each(self._paths.stored((seed, first, count), device, progress, False))

    def trajectories(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """Each path's result before the first step and after each, as ``[count, steps + 1]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.trajectories(count=2, seed=0)
        array([[1., 2., 4., 8.],
               [1., 2., 4., 8.]], dtype=float32)
        """
        return self._each(self._paths.stored((seed, first, count), device, progress, True))

    def moments(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """The `Moments` of the values, in memory that does not grow with ``count``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.moments(count=2, seed=0).mean
        8.0
        """
        return self._each(
            [Moments.from_parts(*own) for own in self._paths.moments((seed, first, count), device, progress)]
        )
