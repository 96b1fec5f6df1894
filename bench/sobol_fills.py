"""The fills of scrambled Sobol points that bench/monte_carlo.py times, beside cuRAND's or PyTorch's."""

import ctypes
from collections.abc import Callable
from functools import partial

import rooflight as rl
import timing
import torch
from vendor import Library

DIMENSIONS = (2, 16, 50, 1024)
# About so many elements, and the calls in a sample.
SIZES = {"cuda": (1 << 28, 8), "cpu": (1 << 24, 1)}


def in_curand(library: Library, out: torch.Tensor, dtype: str) -> Callable[[], object]:
    """It writes one dimension after another, and goes on along the sequence from call to call."""
    library.call("start", out.shape[1])
    return partial(library.call, f"fill_{dtype}", ctypes.c_void_p(out.data_ptr()), out.numel())


def in_pytorch(out: torch.Tensor) -> Callable[[], object]:
    engine = torch.quasirandom.SobolEngine(out.shape[1], scramble=True)
    return lambda: engine.reset().draw(len(out), out=out, dtype=out.dtype)


def report(device: str) -> None:
    library, (elements, calls) = Library("sobol.cu") if device == "cuda" else None, SIZES[device]
    wait = torch.cuda.synchronize if library else lambda: None
    print(f"| Sobol points | Dimensions | Dtype | rooflight, ms | {'cuRAND' if library else 'PyTorch'}, ms |")
    print("| ---: | ---: | --- | ---: | ---: |")
    for dimensions, dtype in ((own, dtype) for own in DIMENSIONS for dtype in ("float32", "float64")):
        power = (elements // dimensions).bit_length() - 1
        out = torch.empty(1 << power, dimensions, dtype=getattr(torch, dtype), device=device)
        fills: dict[str, Callable[[], object]] = {
            "rooflight": partial(rl.random.sobol, out.shape, seed=1, out=out),
            "peer": in_curand(library, out, dtype) if library else in_pytorch(out),
        }
        for who, fill in fills.items():
            out.zero_()
            fill()
            if abs(out.mean().item() - 0.5) > 1e-5:
                raise SystemExit(f"{who} gave points whose mean is {out.mean().item()}")
        times = timing.on_host({who: timing.batch(fill, [()], calls) for who, fill in fills.items()}, wait)
        cells = (f"{time / 1e3:.4g} |" for time in times.values())
        print(f"| 2^{power} | {dimensions} | f{dtype[-2:]} |", *cells, flush=True)
