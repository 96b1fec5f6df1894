"""What one call costs Python. Each is timed as a bare statement, since a wrapper's cost would show."""

import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np
import rooflight as rl
import torch
from figures.runs import Row

from . import timing
from .job import Job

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


def measure(job: Job) -> Iterator[Row]:
    """Beside the library that the array belongs to."""
    on_gpu, in_numpy = job.device == "cuda", job.part == "numpy-calls"
    tensor = torch.randn(1, 4096 if on_gpu else 64, device=job.device)
    x: Any = tensor.numpy() if in_numpy else tensor
    names = {"rl": rl, "torch": torch, "np": np, "x": x, "y": -x, "w": x[0], "shape": (x.shape[1],)}
    names |= {"five_ops": five_ops, "fused": rl.fuse(five_ops)}

    def batch(statement: str) -> timing.Batch:
        timer = timeit.Timer(statement, globals=names)
        return timing.Batch(lambda: timer.timeit(CALLS_PER_SAMPLE), CALLS_PER_SAMPLE)

    for name, (ours, torchs, numpys) in STATEMENTS.items():
        if job.only in name:
            batches = {
                "rooflight": batch(ours),
                **({"NumPy": batch(numpys)} if in_numpy else {"eager": batch(torchs)}),
            }
            times = timing.on_host(batches, torch.cuda.synchronize if on_gpu else lambda: None)
            yield {"name": name, "microseconds": times}
