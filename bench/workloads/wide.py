"""The wide grid: users' whole jobs, each written as a user would write or fuse it.

A new cell is its `Ways` and one line in `wide`. A library that has a kernel for it goes in libraries/.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import rooflight as rl
import torch
from torch import Tensor
from torch.nn import functional

from .cells import DTYPES, EPS, TOP_K, TOP_P, Cell, M, Op, Ways, each_of, normals_on, sampling, widened
from .quantised import ADD_RMS_NORM_TO_FP8, GLU_TO_FP8
from .sequences import LOGCUMSUMEXP, PACKED_CUMSUM, PACKED_SUM, recurrence, with_offsets
from .training import (
    CROSS_ENTROPY,
    GLU_BACKWARD,
    LAYER_NORM_BACKWARD,
    LOG_PROB,
    RMS_NORM_BACKWARD,
    SOFTMAX_BACKWARD,
)

ROW = {"axis": -1, "keepdims": True}


def in_both(function: Op, terms: Op) -> Ways:
    """For a function whose first argument is the library. PyTorch too computes it in f32, and rounds once."""

    def in_torch(*inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.to(inputs[0].dtype) for x in each_of(function(torch, *map(widened, inputs))))

    return Ways(rl.fuse(lambda *inputs: function(rl, *inputs)), in_torch, None, terms)


def adamw(library: Any, p: Any, g: Any, m: Any, v: Any) -> Any:
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return p * 0.9999 - 1e-3 * m / (library.sqrt(v) + 1e-8), m, v


def adamw_terms(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Any:
    return p.abs() + 1e-3 * (m.abs() + g.abs()) / (v + 0.01 * g * g).sqrt(), m.abs() + g.abs(), 0


@rl.fuse
def gated_rms_norm(x: Any, gate: Any, weight: Any) -> Any:
    return rl.rms_norm(x, weight, eps=EPS) * rl.silu(gate)


def torch_gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    normed = functional.rms_norm(widened(x), weight.shape, widened(weight), EPS)
    return (normed * functional.silu(widened(gate))).to(x.dtype)


def delta_step(library: Any, state: Any, q: Any, k: Any, v: Any, decay: Any, beta: Any) -> Any:
    """One token of Gated DeltaNet. All broadcast to the state, which is [batch, heads, values, keys]."""
    state = state * decay
    state = state + (v - library.sum(state * k, **ROW)) * beta * k
    return library.sum(state * q, axis=-1), state


def delta_terms(state: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> Any:
    terms = state.abs() + (v.abs() + (state * k).abs().sum(-1, keepdim=True)) * k.abs()
    return (terms * q.abs()).sum(-1), terms


def stable_top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """PyTorch's own leaves open which of two ties comes first."""
    values, indices = x.sort(descending=True, stable=True)
    return values[:, :k], indices[:, :k]


def top(k: int) -> Ways:
    return Ways(
        partial(rl.top_k, k=k), lambda x: tuple(x.topk(k)), None, reference=partial(stable_top_k, k=k)
    )


def route(top_k: Op, softmax: Op) -> Op:
    """Each token's 8 experts, and their shares of it."""

    def run(scores: Tensor) -> tuple[Tensor, Tensor]:
        best, experts = top_k(scores, 8)
        return softmax(best), experts

    return run


ROUTE = Ways(
    route(rl.top_k, lambda best: rl.softmax(best, out=best)),
    route(torch.topk, partial(torch.softmax, dim=-1)),
    None,
    reference=route(stable_top_k, partial(torch.softmax, dim=-1)),
)
SAMPLERS = {
    "sample": sampling(0, 1),
    "sample top-k top-p": sampling(TOP_K, TOP_P),
    "sample top-p": sampling(0, TOP_P),
}
ADAMW = in_both(adamw, adamw_terms)
GATED_RMS_NORM = Ways(gated_rms_norm, torch_gated_rms_norm, None)
DELTA_STEP = in_both(delta_step, delta_terms)
COMPRESS = Ways(
    lambda x, keep: rl.compress(keep, x, size=len(x) // 2)[0],
    lambda x, keep: x[keep],
    lambda x, keep: x.compress(keep),
    waits=True,
)
BINCOUNT = Ways(
    partial(rl.bincount, length=256),
    lambda x: torch.bincount(x, minlength=256),
    partial(np.bincount, minlength=256),
    waits=True,
)


def wide(device: str, shrink: int) -> list[Cell]:
    """Names give the full sizes. `shrink` divides the first extent."""
    normals = normals_on(device)

    def cell(name: str, ways: Ways, shape: list[int], inputs: Callable[[Op], list[Tensor]]) -> Cell:
        """`inputs` gets a maker of normals of the name's dtype, by default of the cell's shape."""
        dtype = next(DTYPES[word] for word in name.split() if word in DTYPES)
        own = [max(shape[0] // shrink, 1), *shape[1:]]
        return Cell(name, lambda: inputs(lambda *shape: normals(shape or own).to(dtype)), ways)

    def two_and_a_weight(new: Op) -> list[Tensor]:
        return [x := new(), new(), new(x.shape[-1])]

    def token(new: Op) -> list[Tensor]:
        state = new()
        *heads, values, keys = state.shape
        gates = [new(*heads, 1, 1).sigmoid() for _ in range(2)]
        return [state, new(*heads, 1, keys), new(*heads, 1, keys), new(*heads, values, 1), *gates]

    def labelled(new: Op) -> list[Tensor]:
        return [x := new(), torch.randint(x.shape[1], (len(x),), device=device)]

    def gated(new: Op) -> list[Tensor]:
        return [new().sigmoid(), new()]

    def packed(segments: int) -> Callable[[Op], list[Tensor]]:
        return lambda new: with_offsets(new(), max(segments // shrink, 1))

    def half_kept(new: Op) -> list[Tensor]:
        return [x := new(), torch.randperm(len(x), dtype=torch.int32, device=device) < len(x) // 2]

    def counted(name: str, low: int, high: int) -> Cell:
        return cell(name, BINCOUNT, [128 * M], lambda new: [new().random_(low, high)])

    def backward(norm: str, ways: Ways, rows: int, length: int) -> Cell:
        def inputs(new: Op) -> list[Tensor]:
            return [*two_and_a_weight(new), *[new(length)] * (norm == "layer_norm")]

        return cell(f"{norm} backward bf16 [{rows},{length}]", ways, [rows, length], inputs)

    def sampled(name: str, ways: Ways, rows: int) -> Cell:
        logits = cell(f"{name} f32 [{rows},128256]", ways, [rows, 128256], lambda new: [new()])
        return replace(logits, small=rows == 1)

    return [
        cell(
            "AdamW, three results f32 [32M]", ADAMW, [32 * M], lambda new: [new(), new(), new(), new().abs()]
        ),
        cell(
            "add_rms_norm to fp8 by row bf16 [16384,4096]",
            ADD_RMS_NORM_TO_FP8,
            [16384, 4096],
            two_and_a_weight,
        ),
        cell("glu to fp8 by 128 bf16 [16384,8192]", GLU_TO_FP8, [16384, 8192], lambda new: [new()]),
        cell("gated rms_norm bf16 [512K,128]", GATED_RMS_NORM, [512 << 10, 128], two_and_a_weight),
        cell("Gated DeltaNet step f32 [128,32,128,128]", DELTA_STEP, [128, 32, 128, 128], token),
        cell("recurrence f32 [16384,4096] axis 1", recurrence(1), [16384, 4096], gated),
        cell("recurrence bf16 [16,4096,1024] axis 1", recurrence(1), [16, 4096, 1024], gated),
        cell("recurrence f32 [64M]", recurrence(0), [64 * M], gated),
        cell("cumsum in 4096 segments f32 [64M]", PACKED_CUMSUM, [64 * M], packed(4096)),
        cell("cumsum in 512 segments f32 [1M,32] axis 0", PACKED_CUMSUM, [M, 32], packed(512)),
        cell("sum of 4096 segments f32 [64K,1024] axis 0", PACKED_SUM, [64 << 10, 1024], packed(4096)),
        cell("logcumsumexp f32 [16384,4096]", LOGCUMSUMEXP, [16384, 4096], lambda new: [new()]),
        cell("compress, half kept f32 [128M]", COMPRESS, [128 * M], half_kept),
        counted("bincount of 256 i32 [128M]", 0, 256),
        counted("bincount of 256, one full i32 [128M]", 7, 8),
        cell("route top-8 f32 [256K,256]", ROUTE, [256 << 10, 256], lambda new: [new()]),
        cell("top-50 f32 [512,128256]", top(50), [512, 128256], lambda new: [new()]),
        cell("top-2048 f32 [512,131072]", top(2048), [512, 131072], lambda new: [new()]),
        *(sampled(name, ways, rows) for rows in (1, 256) for name, ways in SAMPLERS.items()),
        backward("rms_norm", RMS_NORM_BACKWARD, 16384, 4096),
        backward("rms_norm", RMS_NORM_BACKWARD, 524288, 128),
        backward("layer_norm", LAYER_NORM_BACKWARD, 65536, 768),
        backward("layer_norm", LAYER_NORM_BACKWARD, 8192, 8192),
        cell(
            "softmax backward bf16 [16384,4096]",
            SOFTMAX_BACKWARD,
            [16384, 4096],
            lambda new: [new(), new()],
        ),
        cell("glu backward bf16 [8192,8192]", GLU_BACKWARD, [8192, 8192], lambda new: [new(), new(), new()]),
        cell("log-prob and entropy bf16 [2048,151936]", LOG_PROB, [2048, 151936], labelled),
        cell("cross-entropy with gradient bf16 [2048,128256]", CROSS_ENTROPY, [2048, 128256], labelled),
    ]
