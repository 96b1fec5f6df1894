"""Monte Carlo simulations whose state never leaves the registers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from numbers import Number
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._core import Trace, Value
from ._covariance import Covariance
from ._dispatch import DType
from ._moments import Moments
from ._moments_array import MomentsArray
from ._progress import Progress, Report, reporting
from ._tracing import uncompiled

Generator: TypeAlias = Literal["philox", "sobol"]


class Draw:
    """What is new in each step of `Paths`, which hands one to its ``step``.

    >>> step = lambda s, draw: (s[0] + draw.step,)
    >>> rl.Paths(init=(0.0,), steps=4, step=step, result=lambda s: s[0]).values(count=1, seed=0)
    array([6.])
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def normal(self) -> Any:
        """A fresh normally distributed number of mean 0 and variance 1."""
        return self._trace.simulated("normal")

    def normals(self, factor: ArrayLike) -> tuple[Any, ...]:
        """The matrix ``factor`` times a vector of fresh normals, one for each of its columns.

        Their covariance is ``factor @ factor.T``, so a Cholesky factor gives the one that it came from.
        A step's matrices may have 64 rows in all.
        """
        matrix = np.asarray(factor.tolist() if hasattr(factor, "tolist") else factor)
        if matrix.dtype.kind not in "biuf":
            raise TypeError(f"normals: the factor has dtype {matrix.dtype}, expected real numbers")
        if matrix.ndim != 2:
            raise ValueError(f"normals: the factor has shape {matrix.shape}, expected a matrix")
        return tuple(self._trace.mixed_normals(matrix.astype(np.float64).tolist()))

    def uniform(self) -> Any:
        """A fresh uniformly distributed number in (0, 1)."""
        return self._trace.simulated("uniform")

    def exponential(self) -> Any:
        """A fresh exponentially distributed number of mean 1."""
        return self._trace.distributed("exponential")

    def gamma(self, alpha: Any) -> Any:
        """A fresh gamma draw of scale 1. A shape ``alpha`` that is traced gives NaN unless it is above 0."""
        return self._trace.distributed("gamma", alpha)

    def poisson(self, rate: Any) -> Any:
        """A fresh count of events, as a float. A mean ``rate`` that is traced gives NaN below 0."""
        return self._trace.distributed("poisson", rate)

    def stable(self, alpha: float, beta: float = 0.0) -> Any:
        """A fresh draw from the stable distribution, with the parameters of `random.stable`."""
        return self._trace.distributed("stable", *_untraced("stable", alpha=alpha, beta=beta))

    def integers(self, low: int, high: int) -> Any:
        """A fresh int64 from ``low`` to before ``high``."""
        return self._trace.distributed("integers", *_untraced("integers", low=low, high=high))

    @property
    def step(self) -> Any:
        """The index of the step, from 0, as a float."""
        return self._trace.simulated("step")


def _is_number(value: object) -> bool:
    return isinstance(value, (Number, np.bool_))


def _untraced(draw: str, **parameters: object) -> Iterable[object]:
    for name, value in parameters.items():
        if not _is_number(value):
            raise TypeError(f"{draw}: {name} must be a number, got {type(value).__name__}")
    return parameters.values()


def _start(value: Any) -> Any:
    """An entry of ``init``, as a float or an array."""
    if isinstance(value, (list, tuple, range)):
        return np.asarray(value, np.float64)
    if not _is_number(value) and not hasattr(value, "__dlpack__"):
        raise TypeError(f"an entry of init must be a number or an array, got {type(value).__name__}")
    return float(value) if _is_number(value) or getattr(value, "ndim", None) == 0 else value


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


def _range(
    seed: int, first: int, count: int, generator: str, replicates: int | None
) -> tuple[int | None, ...]:
    if generator == "sobol":
        return seed, first, count, 16 if replicates is None else replicates
    if generator != "philox":
        raise ValueError(f"generator is {generator!r}, expected 'philox' or 'sobol'")
    if replicates is not None:
        raise ValueError("replicates are scrambles of Sobol points, and need generator='sobol'")
    return seed, first, count, None


def _apart(stored: _core.Tensor) -> list[Any]:
    """A row-major array for each result."""
    views = [stored[..., result] for result in range(stored.shape[-1])]
    return [own.numpy() if own.device == "cpu" else own.copy() if len(views) > 1 else own for own in views]


class Paths:
    """A simulation: an initial state, a step that is taken ``steps`` times, and what a state yields.

    ``step(state, draw)`` gives the next state, from a tuple of the present one and from a `Draw`.
    ``result(state)`` gives a value, or a tuple of them, for which each method then returns a tuple. Both are
    traced at each run, as by `fuse`, so what they read from outside is current. One trace serves all the
    steps. There may be 64 values in the state, 64 draws in a step, 64 results and 2^24 steps.

    Both may read tables through `take`, whose index may be a whole float, and `interp`. An entry of ``init``
    may be an array, whose element p starts path p. These arrays are on the host or on the run's device,
    and their floats take the simulation's dtype. What one `take` leaves of a table may go to another, or to
    `interp`, whose knots must be finite and must not fall. An index that is not whole counts as out of range.
    Each run copies the tables, up to 4 GiB, and first computes whatever depends on them alone.

    The step and the results may each have 1,024 ops, and 384 different numbers together. A new number almost
    never compiles a kernel.

    ``dtype`` is float64 or float32, which wgpu needs. float32 is faster, but its roundings can bias a mean by
    more than its standard error.

    Path p draws from Philox stream p of the seed, so ``first`` and ``count`` pick any range with the same
    values. A long run is cut into short launches. After each it calls ``progress`` with the share that is
    done, or with ``progress=True`` redraws a bar. An exception from that call stops the run, as Ctrl-C does.
    Values and trajectories are NumPy arrays on the CPU, and a `Tensor` elsewhere.

    With ``generator="sobol"`` the draws are scrambled Sobol points, in up to 21,201 dimensions: one for each
    draw of each step. The paths divide in order among ``replicates`` independent scrambles, 16 by default,
    and ``std_error`` comes from the spread of their means, so with one it is NaN. Each does best with a power
    of two of the paths.

    >>> step = lambda s, draw: (s[0] + draw.normal() / 16,)
    >>> walk = rl.Paths(init=(0.0,), steps=256, step=step, result=lambda s: s[0])
    >>> round(walk.moments(count=100_000, seed=1).variance, 1)
    1.0
    """

    def __init__(
        self,
        *,
        init: Sequence[Any],
        steps: int,
        step: Callable[[tuple[Any, ...], Draw], Any],
        result: Callable[[tuple[Any, ...]], Any],
        dtype: DType = "float64",
    ) -> None:
        if _is_number(init):
            raise TypeError(f"init must be a sequence of numbers or arrays, such as (0.0,), got {init!r}")
        self._init = [_start(value) for value in init]
        self._steps, self._step, self._result, self._dtype = steps, step, result, dtype
        # What is wrong with them shows here, and not at the first run.
        uncompiled(self._traced)()[0].check()

    def _traced(self) -> tuple[_core.Paths, bool]:
        step, _ = _part("step", self._step, len(self._init), draws=True)
        results, several = _part("result", self._result, len(self._init), draws=False)
        return _core.Paths(self._init, self._steps, step, results, self._dtype), several

    def _each(self, progress: Progress, run: Callable[[_core.Paths, Report | None], Iterable[Any]]) -> Any:
        paths, several = uncompiled(self._traced)()
        with reporting(progress) as report:
            results = tuple(run(paths, report))
        return results if several else results[0]

    def values(
        self,
        *,
        count: int,
        seed: int,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Any:
        """Each path's result after the last step, as ``[count]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.values(count=2, seed=0)
        array([8., 8.])
        """
        return self._each(
            progress,
            lambda paths, report: _apart(
                paths.stored(_range(seed, first, count, generator, replicates), device, report, False)
            ),
        )

    def trajectories(
        self,
        *,
        count: int,
        seed: int,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Any:
        """Each path's result before the first step and after each, as ``[count, steps + 1]``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.trajectories(count=2, seed=0)
        array([[1., 2., 4., 8.],
               [1., 2., 4., 8.]])
        """
        return self._each(
            progress,
            lambda paths, report: _apart(
                paths.stored(_range(seed, first, count, generator, replicates), device, report, True)
            ),
        )

    def moments(
        self,
        *,
        count: int,
        seed: int,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Any:
        """The `Moments` of the values, in memory that does not grow with ``count``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.moments(count=2, seed=0).mean
        8.0
        """
        return self._each(
            progress,
            lambda paths, report: starmap(
                Moments.from_parts,
                paths.moments(_range(seed, first, count, generator, replicates), device, report),
            ),
        )

    def trajectory_moments(
        self,
        *,
        count: int,
        seed: int,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Any:
        """The moments of the trajectories at each time, as a `MomentsArray` of ``[steps + 1]``.

        Its memory does not grow with ``count``.

        >>> doubling = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
        >>> doubling.trajectory_moments(count=2, seed=0).mean
        array([1., 2., 4., 8.])
        """

        def run(paths: _core.Paths, report: Report | None) -> Iterable[MomentsArray]:
            found, parts = paths.trajectory_moments(
                _range(seed, first, count, generator, replicates), device, report
            )
            each = parts.reshape(self._steps + 1, -1, parts.shape[1]).swapaxes(0, 1)
            return [MomentsArray.from_parts(found, own) for own in each]

        return self._each(progress, run)

    def covariance(
        self,
        *,
        count: int,
        seed: int,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Covariance:
        """One `Covariance` of all the results, in memory that does not grow with ``count``.

        >>> pair = rl.Paths(init=([1.0, 3.0], [4.0, 0.0]), steps=0, step=lambda s, _: s, result=lambda s: s)
        >>> pair.covariance(count=2, seed=0).covariance
        array([[ 2., -4.],
               [-4.,  8.]])
        """
        paths, _ = uncompiled(self._traced)()
        with reporting(progress) as report:
            return Covariance.from_parts(
                *paths.covariance(_range(seed, first, count, generator, replicates), device, report)
            )

    def histogram(
        self,
        *,
        count: int,
        seed: int,
        bins: int,
        range: ArrayLike,
        first: int = 0,
        generator: Generator = "philox",
        replicates: int | None = None,
        device: object = "cpu",
        progress: Progress = None,
    ) -> Any:
        """The `rooflight.histogram` of the values in NumPy, in memory that does not grow with ``count``.

        ``range`` is (low, high), or one such pair for each result. NaN and what lies outside are left out.
        The counts of separate ranges of paths add up to those of the whole.

        >>> still = rl.Paths(init=([0.5, 1.5, 2, 7],), steps=0, step=lambda s, _: s, result=lambda s: s[0])
        >>> still.histogram(count=4, seed=0, bins=2, range=(0, 2))
        array([1, 2])
        """
        ends = np.array(range, np.float64, ndmin=2)
        if ends.shape[1:] != (2,):
            raise ValueError(f"range must be (low, high), or one such pair for each result, got {range!r}")
        return self._each(
            progress,
            lambda paths, report: paths.histograms(
                _range(seed, first, count, generator, replicates), device, report, bins, ends.tolist()
            ),
        )
