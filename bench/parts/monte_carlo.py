"""The prices of four call options, and fills of Sobol points, beside cuRAND or else NumPy and PyTorch.

For an option, each contender gives the mean of the payoffs and its standard error on the host.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import rooflight as rl
import torch
from figures.runs import Row
from libraries.vendor import Library, built
from workloads import simulations

from . import timing
from .job import Job, Preparation

DTYPES = {"f32": "float32", "f64": "float64"}
# Each option's label and dtypes, and the log2 of its paths on each device.
OPTIONS = {
    "european": ("European call", ["f32"], {"cuda": 30, "cpu": 26}),
    "asian": ("Asian call", ["f32"], {"cuda": 22, "cpu": 18}),
    "basket": ("Basket", ["f32", "f64"], {"cuda": 24, "cpu": 16}),
    "local_volatility": ("Local volatility", ["f32", "f64"], {"cuda": 24, "cpu": 17}),
}
DIMENSIONS = (50, 1024)
# A fill has about so many elements, and a sample so many fills.
FILLS = {"cuda": (1 << 28, 8), "cpu": (1 << 24, 1)}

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


def price(name: str, dtype: str, count: int, device: str) -> Row:
    runs: dict[str, Callable[[], Estimate]] = {
        "rooflight": partial(of_moments, simulations.in_rooflight(name, count, dtype, device))
    }
    if device == "cuda":
        runs["cuRAND"] = in_curand(Library("options.cu"), name, count, dtype)
    else:
        for who, kind in {"NumPy": simulations.InNumPy, "eager": simulations.InPyTorch}.items():
            runs[who] = partial(of_batches, getattr(kind(dtype), name), count)
    (mean, error), *others = (run() for run in runs.values())
    if any(abs(mean - other) > 6 * error or abs(error / its_error - 1) > 0.04 for other, its_error in others):
        raise SystemExit(f"the contenders disagree on the {name} call: {mean}, {error} and {others}")
    times = timing.on_host({who: timing.Batch(run, 1) for who, run in runs.items()})
    return {"microseconds": times, "count": count}


def fill(dimensions: int, dtype: str, device: str) -> Row:
    elements, calls = FILLS[device]
    points = 1 << (elements // dimensions).bit_length() - 1
    out = torch.empty(points, dimensions, dtype=getattr(torch, dtype), device=device)
    fills: dict[str, Callable[[], object]] = {
        "rooflight": partial(rl.random.sobol, out.shape, seed=1, out=out)
    }
    if device == "cuda":
        library = Library("vendor.cu")
        library.call("start_sobol", dimensions)
        fills["cuRAND"] = partial(
            library.call, f"sobol_{dtype}", ctypes.c_void_p(out.data_ptr()), out.numel()
        )
    else:
        engine = torch.quasirandom.SobolEngine(dimensions, scramble=True)
        fills["eager"] = lambda: engine.reset().draw(points, out=out, dtype=out.dtype)
    for who, run in fills.items():
        out.zero_()
        run()
        if abs(out.mean().item() - 0.5) > 1e-5:
            raise SystemExit(f"{who} gave points whose mean is {out.mean().item()}")
    batches = {who: timing.batch(run, [()], calls) for who, run in fills.items()}
    times = timing.on_host(batches, torch.cuda.synchronize if device == "cuda" else lambda: None)
    return {"microseconds": times, "count": points}


def preparations(job: Job) -> list[Preparation]:
    return [partial(built, file) for file in ("options.cu", "vendor.cu")] if job.device == "cuda" else []


def measure(job: Job) -> Iterator[Row]:
    workloads: dict[str, Callable[[str], Row]] = {
        f"{label} {dtype}": partial(price, name, DTYPES[dtype], 1 << powers[job.device])
        for name, (label, dtypes, powers) in OPTIONS.items()
        for dtype in dtypes
    } | {
        f"Sobol points, {dimensions} dimensions {dtype}": partial(fill, dimensions, DTYPES[dtype])
        for dimensions in DIMENSIONS
        for dtype in DTYPES
    }
    if job.device == "cpu":
        timing.warm_the_heap()
    return ({"name": name, **run(job.device)} for name, run in workloads.items() if job.only in name)
