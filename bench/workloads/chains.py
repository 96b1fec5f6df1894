"""Chains of ops from real models, each as one fused function."""

import math
from collections.abc import Callable
from typing import Any

import rooflight as rl
import torch
from torch import Tensor
from torch.nn import functional

from .cells import DTYPES, Cell, Ways, normals_on


def adam_update(library: Any, weight: Any, mean: Any, squares: Any) -> Any:
    return weight * (1 - 1e-5) - 1e-3 * (mean / 0.9) / (library.sqrt(squares / 0.99) + 1e-8)


def clamped_swiglu(library: Any, gate: Any, up: Any) -> Any:
    gate = library.clip(gate, None, 7.0)
    return (library.clip(up, -7.0, 7.0) + 1) * gate * library.sigmoid(1.702 * gate)


def ddim_step(sample: Any, plain: Any, guided: Any) -> Any:
    noise = plain + 7.5 * (guided - plain)
    return math.sqrt(0.8) * ((sample - math.sqrt(0.3) * noise) / math.sqrt(0.7)) + math.sqrt(0.2) * noise


def kl_divergence(library: Any, teacher: Any, student: Any) -> Any:
    return library.sum(library.exp(teacher) * (teacher - student), axis=-1)


def both(chain: Callable[..., Any], terms: Callable[..., Any]) -> Ways:
    """For a chain whose first argument is the library."""
    return Ways(
        rl.fuse(lambda *inputs: chain(rl, *inputs)), lambda *inputs: chain(torch, *inputs), None, terms
    )


def chains(device: str, shrink: int) -> list[Cell]:
    """Names give the full sizes. `shrink` divides the first extent."""
    normals = normals_on(device)

    def cell(
        name: str, dtype: str, shape: list[int], ways: Ways, *shapers: Callable[[Tensor], Tensor]
    ) -> Cell:
        own = [shape[0] // shrink, *shape[1:]]
        label = f"fused {name} {dtype} {str(shape).replace(' ', '')}"
        return Cell(label, lambda: [shaper(normals(own)).to(DTYPES[dtype]) for shaper in shapers], ways)

    def same(x: Tensor) -> Tensor:
        return x

    def log_probabilities(x: Tensor) -> Tensor:
        return functional.log_softmax(x, -1)

    rows = [16384, 4096]
    squared_error = Ways(
        rl.fuse(lambda a, b: rl.mean((a - b) ** 2)), lambda a, b: ((a - b) ** 2).mean(), None
    )
    guided = Ways(rl.fuse(ddim_step), ddim_step, None, lambda *inputs: sum(x.abs() for x in inputs))
    divergence = both(
        kl_divergence, lambda teacher, student: (teacher.exp() * (teacher - student).abs()).sum(-1)
    )
    return [
        cell(
            "AdamW update",
            "f32",
            rows,
            both(adam_update, lambda weight, *_: weight.abs()),
            same,
            same,
            torch.square,
        ),
        cell(
            "gpt-oss clamped SwiGLU",
            "bf16",
            rows,
            both(clamped_swiglu, lambda gate, up: gate.abs()),
            same,
            same,
        ),
        cell("guided DDIM step", "f16", rows, guided, same, same, same),
        cell(
            "KL divergence, by rows", "f32", [512, 128256], divergence, log_probabilities, log_probabilities
        ),
        cell("mean squared error", "f32", rows, squared_error, same, same),
    ]
