"""Prices a European call as one fused expression and an Asian call as paths, and plots how they converge."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from statistics import NormalDist
from typing import Any

import rooflight as rl

SPOT, STRIKE, RATE, VOLATILITY = 100.0, 100.0, 0.05, 0.2
# Of the logarithm of the price, over the options' one year.
DRIFT = RATE - VOLATILITY**2 / 2
FIXINGS = 256
DT = 1 / FIXINGS


def discounted_payoff(price: Any) -> Any:
    return rl.maximum(price - STRIKE, 0) * math.exp(-RATE)


@rl.fuse
def european(count: int, seed: int, device: str) -> rl.Moments:
    shock = rl.random.normal(count, seed=seed, dtype="float32", device=device)
    return rl.moments(discounted_payoff(SPOT * rl.exp(DRIFT + VOLATILITY * shock)))


def fix(state: tuple[Any, ...], draw: Any) -> tuple[Any, ...]:
    """The logarithm of the growth so far, and the sums of the growths and of their logarithms."""
    log = state[0] + DRIFT * DT + VOLATILITY * math.sqrt(DT) * draw.normal()
    return log, state[1] + rl.exp(log), state[2] + log


def settle(state: tuple[Any, ...]) -> tuple[Any, ...]:
    """The calls on the arithmetic and on the geometric mean of the fixings."""
    return discounted_payoff(SPOT * DT * state[1]), discounted_payoff(SPOT * rl.exp(DT * state[2]))


# Every device has float32. It is enough for a logarithm, which stays near 0, but not for the price itself.
ASIAN = rl.Paths(init=(0.0, 0.0, 0.0), steps=FIXINGS, step=fix, result=settle, dtype="float32")


def lognormal_call(mean: float, variance: float) -> float:
    """The exact price of a call on SPOT * e^x, where x is normal."""
    below, deviation = NormalDist().cdf, math.sqrt(variance)
    z = (math.log(SPOT / STRIKE) + mean) / deviation
    return math.exp(-RATE) * (SPOT * math.exp(mean + variance / 2) * below(z + deviation) - STRIKE * below(z))


EXACT_EUROPEAN = lognormal_call(DRIFT, VOLATILITY**2)
EXACT_GEOMETRIC = lognormal_call(DRIFT * (1 + DT) / 2, VOLATILITY**2 * (1 + DT) * (2 + DT) / 6)


def controlled(calls: rl.Covariance) -> tuple[float, float]:
    """The arithmetic call less the error that the geometric one explains, and the standard error left."""
    (own, shared), (_, control) = calls.covariance
    slope = shared / control
    price = calls.mean[0] - slope * (calls.mean[1] - EXACT_GEOMETRIC)
    return price, math.sqrt((own - slope * shared) / calls.count)


def interval(payoffs: rl.Moments) -> str:
    return f"{payoffs.mean:.5f} ± {1.96 * payoffs.std_error:.5f}"


def plot(options: dict[str, tuple[Callable[[int], rl.Moments], float, int]], path: Path) -> None:
    """Each option has its estimate from a count of paths, its price, and the log2 of its most paths."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for column, (name, (estimate, price, most)) in enumerate(options.items()):
        counts = [1 << power for power in range(8, most + 1)]
        means, errors = zip(*((own.mean, 1.96 * own.std_error) for own in map(estimate, counts)), strict=True)
        axes = figure.add_subplot(
            1, len(options), column + 1, title=name, xscale="log", xlabel="paths", ylabel="price"
        )
        axes.errorbar(counts, means, errors, fmt="o", markersize=3, label="estimate and 95% interval")
        axes.axhline(price, color="black", linewidth=0.8, label=f"{price:.5f}")
        axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    parser.add_argument("--plot", type=Path, default=Path("convergence.png"))
    arguments = parser.parse_args()
    device = arguments.device

    call = european(1 << 27, 1, device)
    print(f"European: {interval(call)}, and exactly {EXACT_EUROPEAN:.9f}")
    arithmetic, geometric = ASIAN.moments(count=1 << 20, seed=1, device=device)
    print(f"Geometric Asian: {interval(geometric)}, and exactly {EXACT_GEOMETRIC:.9f}")
    price, error = controlled(ASIAN.covariance(count=1 << 20, seed=1, device=device))
    print(f"Arithmetic Asian: {interval(arithmetic)}", end=", ")
    print(f"and with the geometric one as a control: {price:.5f} ± {1.96 * error:.5f}")

    estimates: dict[str, tuple[Callable[[int], rl.Moments], float, int]] = {
        "European call": (lambda count: european(count, 1, device), EXACT_EUROPEAN, 26),
        "Asian call": (lambda count: ASIAN.moments(count=count, seed=1, device=device)[0], price, 20),
    }
    plot(estimates, arguments.plot)
    print(f"{arguments.plot} shows how they converge")


if __name__ == "__main__":
    main()
