"""Four call options, for rooflight and on the arrays of NumPy and PyTorch.

libraries/options.cu has the same on cuRAND. A call pays what its price at the end has over 100.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rooflight as rl
import torch

FIXINGS = 256
DRIFT, DEVIATION = 0.03 / FIXINGS, 0.2 / math.sqrt(FIXINGS)

ASSETS, MONTHS = 50, 12
_VOLATILITIES, _PLACES = np.linspace(0.1, 0.4, ASSETS), np.arange(ASSETS)
_CORRELATIONS = 0.3 + 0.7 * 0.8 ** abs(_PLACES[:, None] - _PLACES)
FACTOR = np.linalg.cholesky(np.outer(_VOLATILITIES, _VOLATILITIES) * _CORRELATIONS / MONTHS)
DRIFTS = -(_VOLATILITIES**2) / 2 / MONTHS

# The deviation of each step, at knots in the logarithm of the growth that crowd about 0.
STEPS = 128
KNOTS = 0.3 * np.sinh(np.linspace(-2.5, 2.5, 64))
SURFACE = np.outer(np.linspace(0.1, 0.2, STEPS), 1 + 0.5 * np.exp(-KNOTS)) / math.sqrt(STEPS)

TABLES = {"basket": (FACTOR, DRIFTS), "local_volatility": (KNOTS, SURFACE)}


@rl.fuse
def _european(count: int, dtype: str, device: str) -> rl.Moments:
    shock = rl.random.normal(count, seed=1, dtype=dtype, device=device)
    return rl.moments(rl.maximum(100 * rl.exp(0.03 + 0.2 * shock) - 100, 0))


def _fix(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any, ...]:
    log = state[0] + (DRIFT + DEVIATION * draw.normal())
    return log, state[1] + rl.exp(log)


def _move_assets(logs: tuple[Any, ...], draw: rl.Draw) -> list[Any]:
    return [
        log + (shock + drift) for log, drift, shock in zip(logs, DRIFTS, draw.normals(FACTOR), strict=True)
    ]


def _move_locally(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any, ...]:
    deviation = rl.interp(state[0], KNOTS, rl.take(SURFACE, draw.step))
    return (state[0] + deviation * (draw.normal() - 0.5 * deviation),)


def in_rooflight(name: str, count: int, dtype: str, device: str) -> Callable[[], rl.Moments]:
    if name == "european":
        return partial(_european, count, dtype, device)
    models: dict[str, tuple[int, int, Callable[..., Any], Callable[..., Any]]] = {
        "asian": (2, FIXINGS, _fix, lambda s: 100 / FIXINGS * s[1]),
        "basket": (ASSETS, MONTHS, _move_assets, lambda s: 100 * rl.exp(sum(s) / ASSETS)),
        "local_volatility": (1, STEPS, _move_locally, lambda s: 100 * rl.exp(s[0])),
    }
    state, steps, step, price = models[name]
    paths = rl.Paths(
        init=[0.0] * state,
        steps=steps,
        step=step,
        result=lambda s: rl.maximum(price(s) - 100, 0),
        dtype=dtype,
    )
    return partial(paths.moments, count=count, seed=1, device=device)


class InNumPy:
    """Each call's method gives the prices of a batch of paths, whose temporaries stay in cache."""

    library: Any = np

    def __init__(self, dtype: str) -> None:
        self.dtype, self.generator = getattr(self.library, dtype), np.random.default_rng(1)
        self.factor, self.drifts, self.knots, self.surface = (
            self.library.asarray(table, dtype=self.dtype) for table in (FACTOR, DRIFTS, KNOTS, SURFACE)
        )

    def normals(self, *shape: int) -> Any:
        return self.generator.standard_normal(shape, self.dtype)

    def interp(self, x: Any, heights: Any) -> Any:
        return np.interp(x, self.knots, heights).astype(self.dtype, copy=False)

    def european(self) -> Any:
        return 100 * self.library.exp(0.03 + 0.2 * self.normals(1 << 16))

    def asian(self) -> Any:
        log, growths = 0, 0
        for _ in range(FIXINGS):
            log += DRIFT + DEVIATION * self.normals(1 << 16)
            growths += self.library.exp(log)
        return 100 / FIXINGS * growths

    def basket(self) -> Any:
        logs: Any = 0
        for _ in range(MONTHS):
            logs += self.normals(1 << 11, ASSETS) @ self.factor.T + self.drifts
        return 100 * self.library.exp(logs.mean(1))

    def local_volatility(self) -> Any:
        log = self.library.zeros(1 << 16, dtype=self.dtype)
        for heights in self.surface:
            deviation = self.interp(log, heights)
            log += deviation * (self.normals(len(log)) - 0.5 * deviation)
        return 100 * self.library.exp(log)


class InPyTorch(InNumPy):
    library = torch

    def normals(self, *shape: int) -> Any:
        return torch.randn(shape, dtype=self.dtype)

    def interp(self, x: Any, heights: Any) -> Any:
        """PyTorch has none of its own."""
        x, slopes = x.clamp(self.knots[0], self.knots[-1]), heights.diff() / self.knots.diff()
        segments = torch.searchsorted(self.knots[1:-1], x)
        return (heights[:-1] - slopes * self.knots[:-1]).take(segments).addcmul_(slopes.take(segments), x)
