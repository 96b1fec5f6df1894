"""Prices calls on a basket, under local volatility and under Heston's model, beside their exact values."""

import argparse
import math
from statistics import NormalDist
from typing import Any

import numpy as np
import rooflight as rl

# Every call runs for a year at a rate of 0, from this price.
SPOT = 100.0


def black(forward: float, strike: float, variance: float) -> float:
    """The price of a call on a lognormal value, whose logarithm has this variance."""
    below, deviation = NormalDist().cdf, math.sqrt(variance)
    z = math.log(forward / strike) / deviation
    return forward * below(z + deviation / 2) - strike * below(z - deviation / 2)


def basket(dtype: str) -> tuple[rl.Paths, list[float]]:
    """A call on the geometric mean of 50 correlated assets. The state is the logarithms of their growths."""
    assets, months = 50, 12
    volatilities, places = np.linspace(0.1, 0.4, assets), np.arange(assets)
    correlations = 0.3 + 0.7 * 0.8 ** abs(places[:, None] - places)
    covariance = np.outer(volatilities, volatilities) * correlations
    factor, drifts = np.linalg.cholesky(covariance / months), -(volatilities**2) / 2

    def step(logs: tuple[Any, ...], draw: rl.Draw) -> list[Any]:
        shocks = draw.normals(factor)
        return [logs[i] + drifts[i] / months + shocks[i] for i in range(assets)]

    def payoff(logs: tuple[Any, ...]) -> tuple[Any]:
        return (rl.maximum(SPOT * rl.exp(sum(logs) / assets) - SPOT, 0),)

    exact = black(SPOT * math.exp(drifts.mean() + covariance.mean() / 2), SPOT, covariance.mean())
    return rl.Paths(init=[0.0] * assets, steps=months, step=step, result=payoff, dtype=dtype), [exact]


def local_volatility(dtype: str) -> tuple[rl.Paths, list[float]]:
    """A call under a table of volatilities by time and price. These make the price plus a shift lognormal."""
    steps, shift, strike = 128, 50.0, 110.0
    knots, terms = 0.3 * np.sinh(np.linspace(-2.5, 2.5, 64)), np.linspace(0.1, 0.2, steps)
    surface = np.outer(terms, 1 + shift / (SPOT * np.exp(knots)))

    def step(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any]:
        (log,) = state
        deviation = rl.interp(log, knots, rl.take(surface, draw.step)) / math.sqrt(steps)
        return (log + deviation * (draw.normal() - deviation / 2),)

    def payoff(state: tuple[Any, ...]) -> tuple[Any]:
        return (rl.maximum(SPOT * rl.exp(state[0]) - strike, 0),)

    exact = black(SPOT + shift, strike + shift, float(np.mean(terms**2)))
    return rl.Paths(init=(0.0,), steps=steps, step=step, result=payoff, dtype=dtype), [exact]


# The variance starts at LEVEL, and follows dv = PULL (LEVEL - v) dt + NOISE sqrt(v) dW.
LEVEL, PULL, NOISE, CORRELATION = 0.04, 2.0, 0.6, -0.7


def exact_heston(strike: float) -> float:
    """By Lewis's integral of the characteristic function."""
    width = 0.05
    u = np.arange(width / 2, 400, width)
    damping = PULL - CORRELATION * NOISE * (0.5 + 1j * u)
    root = np.sqrt(damping**2 + NOISE**2 * (u**2 + 0.25))
    ratio, decay = (damping - root) / (damping + root), np.exp(-root)
    from_start = (damping - root) * (1 - decay) / (1 - ratio * decay)
    from_pull = PULL * (damping - root - 2 * np.log((1 - ratio * decay) / (1 - ratio)))
    wave = np.exp(LEVEL * (from_start + from_pull) / NOISE**2 + 1j * u * math.log(SPOT / strike))
    return SPOT - math.sqrt(SPOT * strike) / math.pi * width * float(np.sum(wave.real / (u**2 + 0.25)))


def heston(dtype: str) -> tuple[rl.Paths, list[float]]:
    """Calls at 20 strikes on the same paths, by Andersen's quadratic-exponential scheme."""
    steps, strikes = 64, np.linspace(80, 118, 20)
    decay = math.exp(-PULL / steps)

    def next_variance(variance: Any, draw: rl.Draw) -> Any:
        mean = LEVEL + (variance - LEVEL) * decay
        spread = NOISE**2 * (1 - decay) / PULL * (variance * decay + LEVEL * (1 - decay) / 2) / mean**2
        square = 2 / spread - 1 + rl.sqrt(2 / spread * (2 / spread - 1))
        quadratic = mean / (1 + square) * (rl.sqrt(square) + draw.normal()) ** 2
        # The chance that it is not 0.
        chance = 2 / (spread + 1)
        exponential = mean / chance * rl.maximum(rl.log(chance / draw.uniform()), 0)
        return rl.where(spread < 1.5, quadratic, exponential)

    def step(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any, ...]:
        log, before = state
        after = next_variance(before, draw)
        integral = (before + after) / (2 * steps)
        shared = CORRELATION / NOISE * (after - before + PULL * (integral - LEVEL / steps))
        own = rl.sqrt((1 - CORRELATION**2) * integral) * draw.normal()
        return log - integral / 2 + shared + own, after

    def payoffs(state: tuple[Any, ...]) -> list[Any]:
        price = SPOT * rl.exp(state[0])
        return [rl.maximum(price - strike, 0) for strike in strikes]

    paths = rl.Paths(init=(0.0, LEVEL), steps=steps, step=step, result=payoffs, dtype=dtype)
    return paths, [exact_heston(strike) for strike in strikes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    parser.add_argument("--count", type=int, default=1 << 20)
    arguments = parser.parse_args()
    for model in (basket, local_volatility, heston):
        paths, prices = model("float32" if arguments.device.startswith("wgpu") else "float64")
        calls = paths.moments(count=arguments.count, seed=1, device=arguments.device, progress=True)
        for call, exact in zip(calls, prices, strict=True):
            print(f"{model.__name__}: {call.mean:.4f} ± {1.96 * call.std_error:.4f}, and exactly {exact:.4f}")


if __name__ == "__main__":
    main()
