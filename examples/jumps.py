"""Prices a call under Merton's jumps, and finds a fractional moment of a stable walk, beside exact values."""

import argparse
import math
from typing import Any

import rooflight as rl
from models import SPOT, black


def merton(dtype: str) -> tuple[rl.Paths, float]:
    """Besides its diffusion, the price takes lognormal jumps at the times of a Poisson process."""
    steps, strike, volatility = 32, 95.0, 0.15
    rate, jump_mean, jump_deviation = 1.5, -0.1, 0.2
    jump_growth = math.exp(jump_mean + jump_deviation**2 / 2)
    drift = -(volatility**2) / 2 - rate * (jump_growth - 1)

    def step(state: tuple[Any, ...], draw: rl.Draw) -> tuple[Any]:
        jumps = draw.poisson(rate / steps)
        deviation = rl.sqrt(volatility**2 / steps + jump_deviation**2 * jumps)
        return (state[0] + drift / steps + jump_mean * jumps + deviation * draw.normal(),)

    def payoff(state: tuple[Any, ...]) -> Any:
        return rl.maximum(SPOT * rl.exp(state[0]) - strike, 0)

    def after(jumps: int) -> float:
        forward = SPOT * math.exp(-rate * (jump_growth - 1)) * jump_growth**jumps
        return black(forward, strike, volatility**2 + jumps * jump_deviation**2)

    exact = sum(math.exp(-rate) * rate**jumps / math.factorial(jumps) * after(jumps) for jumps in range(30))
    return rl.Paths(init=(0.0,), steps=steps, step=step, result=payoff, dtype=dtype), exact


def stable_walk(dtype: str) -> tuple[rl.Paths, float]:
    """Its end has no variance. A power below alpha / 2 of its size does, and so has a standard error."""
    steps, alpha, beta, power = 32, 1.5, 0.5, 0.3
    paths = rl.Paths(
        init=(0.0,),
        steps=steps,
        step=lambda state, draw: (state[0] + draw.stable(alpha, beta),),
        result=lambda state: abs(state[0]) ** power,
        dtype=dtype,
    )
    skew, share = math.atan(beta * math.tan(math.pi * alpha / 2)), power / alpha
    symmetric = math.gamma(1 - share) / (math.gamma(1 - power) * math.cos(math.pi * power / 2))
    return paths, symmetric * math.cos(share * skew) * math.pow(steps / math.cos(skew), share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    parser.add_argument("--count", type=int, default=1 << 20)
    arguments = parser.parse_args()
    for model in (merton, stable_walk):
        paths, exact = model("float32" if arguments.device.startswith("wgpu") else "float64")
        found = paths.moments(count=arguments.count, seed=1, device=arguments.device)
        print(f"{model.__name__}: {found.mean:.4f} ± {1.96 * found.std_error:.4f}, and exactly {exact:.4f}")


if __name__ == "__main__":
    main()
