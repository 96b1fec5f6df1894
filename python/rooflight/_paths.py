"""Monte Carlo simulations whose state never leaves the registers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._core import Trace, Value
from ._dispatch import DType
from ._moments import Moments
from ._tracing import uncompiled

Progress: TypeAlias = Callable[[float], object] | None


class Draw:
    """What is new in each step of `Paths`, which hands one to its ``step``.

    >>> step = lambda s, draw: (s[0] + draw.step,)
    >>> rl.Paths(init=(0.0,), steps=4, step=step, result=lambda s: s[0]).values(count=1, seed=0)
    array([6.])
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def normal(self) -> Any:
        """A fresh number of mean 0 and variance 1."""
        return self._trace.simulated("normal")

    def uniform(self) -> Any:
        """A fresh number in (0, 1)."""
        return self._trace.simulated("uniform")

    @property
    def step(self) -> Any:
        """The index of the step, from 0, as a float."""
        return self._trace.simulated("step")


def _is_number(value: object) -> bool:
    return isinstance(value, (Number, np.bool_))


def _part(name: str, function: Callable[..., Any], size: int, *, draws: bool) -> tuple[Any, bool]:
    """The trace of a function of the state with the places of its values, and whether it gave a sequence."""
    trace = Trace(True)
    try:
        state = tuple(trace.simulated("state", number) for number in range(size))
        given = trace.run(function, (state, Draw(trace)) if draws else (state,), None)
        several = isinstance(given, (tuple, list))
        values = given if several else [given]
        for value in values:
            if type(value) is not Value and not _is_number(value):
                raise TypeError(f"{name} must give numbers or traced values, got {type(value).__name__}")
        return (trace, [trace.place(value) for value in values]), several
    finally:
        trace.end()


def _apart(stored: _core.Tensor) -> list[Any]:
    """A row-major array for each result."""
    views = [stored[..., result] for result in range(stored.shape[-1])]
    return [own.numpy() if own.device == "cpu" else own.copy() if len(views) > 1 else own for own in views]


class Paths:
    """A simulation: an initial state, a step that is taken ``steps`` times, and what a state yields.

    ``step(state, draw)`` gives the next state, from a tuple of the present one and from ``draw.normal()``,
    ``draw.uniform()`` and ``draw.step``. ``result(state)`` gives a value, or a tuple of them, for which each
    method then returns a tuple. Both are traced at each run, as by `fuse`, so what they read from outside is
    current. One trace serves all the steps. There may be 16 values in the state, 16 draws in a step, 8
    results and 2^24 steps.

    ``dtype`` is float64 or float32, which wgpu needs. float32 is faster, but its roundings can bias a mean by
    more than its standard error.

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
        dtype: DType = "float64",
    ) -> None:
        if _is_number(init) or not all(map(_is_number, init)):
            raise TypeError(f"init must be a sequence of numbers, such as (0.0,), got {init!r}")
        self._init = [float(value) for value in init]
        self._steps, self._step, self._result, self._dtype = steps, step, result, dtype
        # What is wrong with them shows here, and not at the first run.
        uncompiled(self._traced)()

    def _traced(self) -> tuple[_core.Paths, bool]:
        step, _ = _part("step", self._step, len(self._init), draws=True)
        results, several = _part("result", self._result, len(self._init), draws=False)
        return _core.Paths(self._init, self._steps, step, results, self._dtype), several

    def _each(self, run: Callable[[_core.Paths], Iterable[Any]]) -> Any:
        paths, several = uncompiled(self._traced)()
        results = tuple(run(paths))
        return results if several else results[0]

    def values(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """Each path's result after the last step, as ``[count]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.values(count=2, seed=0)
        array([8., 8.])
        """
        return self._each(lambda paths: _apart(paths.stored((seed, first, count), device, progress, False)))

    def trajectories(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """Each path's result before the first step and after each, as ``[count, steps + 1]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.trajectories(count=2, seed=0)
        array([[1., 2., 4., 8.],
               [1., 2., 4., 8.]])
        """
        return self._each(lambda paths: _apart(paths.stored((seed, first, count), device, progress, True)))

    def moments(
        self, *, count: int, seed: int, first: int = 0, device: object = "cpu", progress: Progress = None
    ) -> Any:
        """The `Moments` of the values, in memory that does not grow with ``count``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.moments(count=2, seed=0).mean
        8.0
        """
        return self._each(
            lambda paths: starmap(Moments.from_parts, paths.moments((seed, first, count), device, progress))
        )
