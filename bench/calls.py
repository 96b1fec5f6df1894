"""What one call costs Python. Each is timed as a bare statement, since a wrapper's cost would show."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import rooflight as rl
import timing
import torch

CALLS_PER_SAMPLE = 2000

# As rooflight, PyTorch and NumPy spell them.
STATEMENTS = {
    "add": ("rl.add(x, y)", "torch.add(x, y)", "np.add(x, y)"),
    "sum": ("rl.sum(x, axis=1)", "x.sum(1)", "x.sum(1)"),
    "cumsum": ("rl.cumsum(x, axis=1)", "x.cumsum(1)", "x.cumsum(1)"),
    "softmax": ("rl.softmax(x)", "x.softmax(-1)", "e = np.exp(x - x.max()); e / e.sum()"),
    "rms_norm": (
        "rl.rms_norm(x, w)",
        "torch.rms_norm(x, shape, w, 1e-5)",
        "x / np.sqrt((x * x).mean() + 1e-5) * w",
    ),
    "layer_norm": (
        "rl.layer_norm(x, w, w)",
        "torch.layer_norm(x, shape, w, w, 1e-5)",
        "(x - x.mean()) / np.sqrt(x.var() + 1e-5) * w + w",
    ),
    "fused five ops": ("fused(x, y, 0.5)", "five_ops(x, y, 0.5)", "five_ops(x, y, 0.5)"),
}


def five_ops(x: Any, y: Any, rate: float) -> Any:
    return abs(x * rate + y) * x - 1


def compare(x: Any, wait: Callable[[], None] = lambda: None) -> list[dict[str, Any]]:
    """Beside the library that `x` belongs to."""
    names = {"rl": rl, "torch": torch, "np": np, "x": x, "y": -x, "w": x[0], "shape": (x.shape[1],)}
    names |= {"five_ops": five_ops, "fused": rl.fuse(five_ops)}

    def batch(statement: str) -> timing.Batch:
        timer = timeit.Timer(statement, globals=names)
        return timing.Batch(lambda: timer.timeit(CALLS_PER_SAMPLE), CALLS_PER_SAMPLE)

    rows = []
    for name, (ours, in_torch, in_numpy) in STATEMENTS.items():
        peer = {"numpy": batch(in_numpy)} if isinstance(x, np.ndarray) else {"eager": batch(in_torch)}
        rows.append({"name": name, "microseconds": timing.on_host({"rooflight": batch(ours), **peer}, wait)})
    return rows


def measure(device: str) -> dict[str, list[dict[str, Any]]]:
    """Rows under their headings."""
    if device == "cuda":
        x = torch.randn(1, 4096, device=device)
        return {"One call, CUDA tensor f32 [1,4096]": compare(x, torch.cuda.synchronize)}
    x = torch.randn(1, 64)
    return {
        "One call, NumPy array f32 [1,64]": compare(x.numpy()),
        "One call, CPU tensor f32 [1,64]": compare(x),
    }
