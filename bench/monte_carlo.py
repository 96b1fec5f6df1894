"""Times the prices of four calls and fills of Sobol points, beside cuRAND or else NumPy and PyTorch.

For a call, each contender gives the mean of the payoffs and its standard error on the host.
"""

import argparse
import ctypes
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import rooflight as rl
import simulations
import sobol_fills
import timing
import torch
from peers import warm_the_heap
from vendor import Library

# Each call's dtypes, and the log2 of its paths on each device.
CALLS = {
    "european": (["float32"], {"cuda": 30, "cpu": 26}),
    "asian": (["float32"], {"cuda": 22, "cpu": 18}),
    "basket": (["float32", "float64"], {"cuda": 24, "cpu": 16}),
    "local_volatility": (["float32", "float64"], {"cuda": 24, "cpu": 17}),
}

Estimate = tuple[float, float]


def estimate(count: int, total: float, squares: float) -> Estimate:
    return total / count, math.sqrt((squares - total**2 / count) / (count - 1) / count)


def of_moments(run: Callable[[], rl.Moments]) -> Estimate:
    moments = run()
    return moments.mean, moments.std_error


def of_batches(prices: Callable[[], Any], count: int) -> Estimate:
    done, total, squares = 0, 0.0, 0.0
    while done < count:
        payoffs = (prices() - 100).clip(0)
        done += len(payoffs)
        total, squares = total + float(payoffs.sum()), squares + float((payoffs * payoffs).sum())
    return estimate(done, total, squares)


def in_curand(library: Library, name: str, count: int, dtype: str) -> Callable[[], Estimate]:
    """Its tables are on the device before it is timed."""
    tables = [
        torch.tensor(table, dtype=getattr(torch, dtype), device="cuda")
        for table in simulations.TABLES.get(name, ())
    ]

    def run() -> Estimate:
        sums = torch.zeros(2, dtype=torch.float64, device="cuda")
        library.call(f"{name}_{dtype}", count, *(ctypes.c_void_p(own.data_ptr()) for own in (sums, *tables)))
        return estimate(count, *sums.tolist())

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--only", choices=["calls", "sobol"])
    arguments = parser.parse_args()
    device = arguments.device
    if arguments.only != "calls":
        sobol_fills.report(device)
    if arguments.only == "sobol":
        return
    library = Library("options.cu") if device == "cuda" else None
    if not library:
        warm_the_heap()

    peers = ["cuRAND"] if library else ["NumPy", "PyTorch"]
    print("| Call | Dtype | Paths |", *(f"{who}, ms |" for who in ["rooflight", *peers]))
    print("| --- | --- |" + " ---: |" * (2 + len(peers)))
    for name, dtype in [(call, own) for call in arguments.calls for own in CALLS[call][0]]:
        power = CALLS[name][1][device]
        count = 1 << power
        runs: dict[str, Callable[[], Estimate]] = {
            "rooflight": partial(of_moments, simulations.in_rooflight(name, count, dtype, device))
        }
        if library:
            runs["cuRAND"] = in_curand(library, name, count, dtype)
        else:
            for who, kind in zip(peers, (simulations.InNumPy, simulations.InPyTorch), strict=True):
                runs[who] = partial(of_batches, getattr(kind(dtype), name), count)
        (mean, error), *others = (run() for run in runs.values())
        if any(
            abs(mean - other) > 6 * error or abs(error / its_error - 1) > 0.04 for other, its_error in others
        ):
            raise SystemExit(f"the contenders disagree on the {name} call: {mean}, {error} and {others}")
        times = timing.on_host({who: timing.Batch(run, 1) for who, run in runs.items()})
        cells = (f"{time / 1e3:.4g} |" for time in times.values())
        print(f"| {name.replace('_', ' ').capitalize()} | f{dtype[-2:]} | 2^{power} |", *cells, flush=True)


if __name__ == "__main__":
    main()
