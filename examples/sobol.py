"""Plots the error of an Asian call's price on Sobol points beside that on Philox's numbers."""

import argparse
import math
from pathlib import Path
from typing import Any, Literal

import rooflight as rl
from models import SPOT, black

FIXINGS, VOLATILITY = 16, 0.2
DT = 1 / FIXINGS
GENERATORS: tuple[Literal["philox", "sobol"], ...] = ("philox", "sobol")


def fix(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any, ...]:
    """The logarithm of the growth so far, and the sums of the growths and of their logarithms."""
    log = state[0] - VOLATILITY**2 / 2 * DT + VOLATILITY * math.sqrt(DT) * draw.normal()
    return log, state[1] + rl.exp(log), state[2] + log


def settle(state: tuple[Any, ...]) -> tuple[Any, ...]:
    """The calls on the arithmetic and on the geometric mean of the fixings."""
    return tuple(SPOT * rl.maximum(growth - 1, 0) for growth in (DT * state[1], rl.exp(DT * state[2])))


def asian(dtype: str) -> rl.Paths:
    return rl.Paths(init=(0.0, 0.0, 0.0), steps=FIXINGS, step=fix, result=settle, dtype=dtype)


VARIANCE = VOLATILITY**2 * (1 + DT) * (2 + DT) / 6
EXACT_GEOMETRIC = black(SPOT * math.exp(VARIANCE / 2 - VOLATILITY**2 * (1 + DT) / 4), SPOT, VARIANCE)


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    parser.add_argument("--plot", type=Path, default=Path("sobol.png"))
    parser.add_argument("--power", type=int, default=20, help="the log2 of the most paths")
    arguments = parser.parse_args()
    device, counts = arguments.device, [1 << power for power in range(8, arguments.power + 1)]
    paths = asian("float32" if device.startswith("wgpu") else "float64")

    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title="Geometric Asian call", xscale="log", yscale="log", xlabel="paths")
    for generator in GENERATORS:
        calls = [
            paths.moments(count=count, seed=1, generator=generator, device=device)[1] for count in counts
        ]
        (line,) = axes.plot(counts, [own.std_error for own in calls], label=f"{generator}: standard error")
        errors = [abs(own.mean - EXACT_GEOMETRIC) for own in calls]
        axes.plot(counts, errors, "o", color=line.get_color(), label=f"{generator}: true error")
        print(f"{generator}: {calls[-1].mean:.5f}, with a standard error of {calls[-1].std_error:.5f}")
    axes.legend()
    figure.savefig(arguments.plot)
    print(f"It is exactly {EXACT_GEOMETRIC:.5f}, and {arguments.plot} shows how the errors fall")


if __name__ == "__main__":
    main()
