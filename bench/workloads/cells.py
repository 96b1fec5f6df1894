"""The grid: each cell's inputs, and how each contender computes it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import rooflight as rl
import torch
from torch import Tensor
from torch.nn import functional

Op = Callable[..., Any]
M = 1 << 20
EPS = 1e-5
# On normals, this is a temperature of 0.8 on logits with a deviation of 3.
TEMPERATURE, TOP_K, TOP_P = 0.8 / 3, 50, 0.9
DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "u8": torch.uint8,
}


@dataclass(frozen=True)
class Ways:
    """One computation, as each library spells it."""

    rooflight: Op
    torch: Op
    numpy: Op | None
    # What an error is measured against besides the result, from the inputs in f64. A tuple has one for each.
    terms: Op = lambda *inputs: 0
    # In place of `torch` on the inputs in f64, for an op that rounds on the way.
    reference: Op | None = None
    # In place of `torch` under torch.compile, for an op that only the compiler can run.
    for_compiler: Op | None = None
    # The share of the first input that must be read.
    reads: float = 1
    # For a random op, a test of its inputs and result, in place of a reference.
    plausible: Op | None = None
    # Whether PyTorch's way waits for the GPU, so that no graph can capture it.
    waits: bool = False


@dataclass(frozen=True)
class Cell:
    name: str
    inputs: Callable[[], Sequence[Tensor]]
    ways: Ways
    # Bound by latency, and so not compared with a copy.
    small: bool = False


def each_of(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def widened(x: Tensor) -> Tensor:
    """Halves as f32. The f64 of a reference stays."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def normals_on(device: str) -> Callable[[Sequence[int]], Tensor]:
    """A maker of f32 normals, new ones at each call."""
    seeds = count()
    return lambda shape: rl.random.normal(shape, seed=next(seeds), out=torch.empty(shape, device=device))


def alike(name: str, torch_name: str | None = None) -> Ways:
    return Ways(getattr(rl, name), getattr(torch, torch_name or name), getattr(np, name))


def along(name: str, axis: Any) -> Ways:
    theirs = getattr(torch, "amax" if name == "max" else name)

    def ways(library: Op, key: str) -> Op:
        if name == "cumsum":  # Left alone, all three would widen i32.
            return lambda x: library(x, **{key: axis}, dtype=x.dtype)
        return lambda x: library(x, **{key: axis})

    terms = (lambda x: theirs(x.abs(), axis)) if name in ("sum", "cumsum") else lambda x: 0
    return Ways(ways(getattr(rl, name), "axis"), ways(theirs, "dim"), ways(getattr(np, name), "axis"), terms)


def numpy_softmax(x: Any) -> Any:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return np.divide(exponentials, exponentials.sum(-1, keepdims=True), out=exponentials)


def causal_softmax(x: Tensor) -> Tensor:
    future = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return (x * 0.125).masked_fill(future, -math.inf).softmax(-1)


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    h = x + residual
    return functional.rms_norm(h, weight.shape, weight, EPS), h


def rope(interleaved: bool, seq_axis: int) -> Ways:
    def in_torch(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        if seq_axis == -3:
            cos, sin = cos[:, None], sin[:, None]
        pair_axis = -1 if interleaved else -2
        a, b = x.to(cos.dtype).unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(pair_axis)
        return torch.stack([a * cos - b * sin, a * sin + b * cos], pair_axis).flatten(-2).to(x.dtype)

    ours = partial(rl.rope, interleaved=interleaved, seq_axis=seq_axis)
    return Ways(ours, in_torch, None, lambda x, cos, sin: 1)


def fill(name: str) -> Ways:
    """The input only gives the shape, dtype and device."""
    generator, ours = np.random.default_rng(), getattr(rl.random, name)
    uniform = name == "uniform"
    in_numpy: Op = generator.random if uniform else generator.standard_normal
    return Ways(
        lambda like: ours(like.shape, seed=1, out=torch.empty_like(like)),
        torch.rand_like if uniform else torch.randn_like,
        lambda like: in_numpy(like.shape, like.dtype),
        reads=0,
        plausible=has_moments(1 / 2, 1 / 12) if uniform else has_moments(0, 1),
    )


def sampling(top_k: int, top_p: float) -> Ways:
    """A `top_k` of 0 and a `top_p` of 1 are off, and then PyTorch skips their steps."""

    def kept(x: Tensor) -> tuple[Tensor, Tensor | None]:
        """The probabilities that stay and, if they have been sorted, their tokens."""
        if not top_k and top_p == 1:
            return (x / TEMPERATURE).softmax(-1), None
        best, order = x.topk(top_k) if top_k else x.sort(-1, descending=True)
        p = (best / TEMPERATURE).softmax(-1)
        return p.masked_fill(p.cumsum(-1) - p >= top_p, 0) if top_p < 1 else p, order

    def draw(x: Tensor) -> Tensor:
        p, order = kept(x)
        places = (p / torch.empty_like(p).exponential_()).argmax(-1, keepdim=True)
        return places if order is None else order.gather(-1, places)

    def is_kept(x: Tensor, got: Tensor | tuple[Tensor]) -> bool:
        (tokens,) = each_of(got)
        if tokens.is_floating_point():
            return False
        (p, order), tokens = kept(x.double()), tokens.long().view(-1, 1)
        chances = p.gather(-1, tokens) if order is None else (p * (order == tokens)).sum(-1)
        # Less would be a fluke. With no cut, a token taken blindly has a median chance of 7e-9.
        return bool(chances.min() > 1e-11 and chances.median() > 2e-8)

    ours = partial(rl.sample, seed=1, offset=0, temperature=TEMPERATURE, top_k=top_k, top_p=top_p)
    return Ways(ours, draw, None, plausible=is_kept)


def has_moments(mean: float, variance: float) -> Op:
    return lambda like, got: (
        abs(got.double().mean() - mean) < 2e-3 and abs(got.double().var() - variance) < 2e-3
    )


SAMPLE = sampling(0, TOP_P)
ADD = alike("add")
POWI = Ways(lambda x: rl.powi(x, 5), lambda x: x**5, lambda x: x**5)
SWIGLU = Ways(rl.glu, swiglu, None)
SOFTMAX = Ways(rl.softmax, lambda x: x.softmax(-1), numpy_softmax)
MASKED = Ways(
    lambda x, mask: rl.softmax(x, scale=0.125, mask=mask),
    lambda x, mask: (x * 0.125 + mask).softmax(-1),
    None,
)
CAUSAL = Ways(partial(rl.softmax, scale=0.125, causal=True), causal_softmax, None, reads=0.5)
RMS_NORM = Ways(
    rl.rms_norm,
    lambda x, w: functional.rms_norm(x, w.shape, w, EPS),
    lambda x, w: x / np.sqrt(np.mean(x * x, -1, keepdims=True) + EPS) * w,
)
ADD_RMS_NORM = Ways(
    rl.add_rms_norm,
    add_rms_norm,
    None,
    reference=lambda x, residual, w: add_rms_norm((x + residual).bfloat16().double(), x * 0, w),
)
LAYER_NORM = Ways(
    rl.layer_norm,
    lambda x, w, b: functional.layer_norm(x, w.shape, w, b, EPS),
    lambda x, w, b: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPS) * w + b,
    lambda x, w, b: w.abs() + b.abs(),
)


def label(shape: Sequence[int]) -> str:
    def extent(n: int) -> str:
        return f"{n // M}M" if n % M == 0 else f"{n >> 10}K" if n % 65536 == 0 and n == shape[0] else str(n)

    return f"[{','.join(map(extent, shape))}]"


def grid(device: str, shrink: int) -> list[Cell]:
    """Names give the full sizes. `shrink` divides the first extent of each large cell."""
    normals = normals_on(device)

    def tensor(dtype: str, *shape: int) -> Tensor:
        values = normals(shape)
        return (values if dtype[0] in "fb" else values.abs() * 20).to(DTYPES[dtype])

    def rows(dtype: str, first: int, *rest: int) -> Tensor:
        return tensor(dtype, max(first // shrink, 1), *rest)

    def cell(
        op: str, dtype: str, shape: Sequence[int], ways: Ways, note: str = "", more: Op = lambda: ()
    ) -> Cell:
        small = math.prod(shape) < M
        return Cell(f"{op} {dtype} {label(shape)}{note}", lambda: (rows(dtype, *shape), *more()), ways, small)

    def pair(op: str, dtype: str, length: int, ways: Ways) -> Cell:
        return cell(op, dtype, [length], ways, more=lambda: [rows(dtype, length)])

    def folds(op: str, dtype: str, shape: Sequence[int], axis: Any = 0) -> Cell:
        axes = f" axes {','.join(map(str, axis))}" if isinstance(axis, tuple) else f" axis {axis}"
        return cell(op, dtype, shape, along(op, axis), axes if len(shape) > 1 and shape[0] > 1 else "")

    def norm(op: str, dtype: str, *shape: int) -> Cell:
        ways, vectors = (RMS_NORM, 1) if op == "rms_norm" else (LAYER_NORM, 2)
        return cell(op, dtype, shape, ways, more=lambda: [tensor(dtype, shape[1]) for _ in range(vectors)])

    def ropes(kind: str, *shape: int) -> Cell:
        axis = -3 if kind == "thd" else -2
        tables = lambda: [tensor("f32", shape[axis], 64) for _ in range(2)]  # noqa: E731
        return cell(f"rope {kind}", "bf16", shape, rope(kind == "interleaved", axis), more=tables)

    side, length = 8192 // math.isqrt(shrink), 64 * M // shrink
    square, scores = [16384, 4096], [128, 1024, 1024]
    return [
        pair("add", "f32", 64 * M, ADD),
        pair("add", "u8", 256 * M, ADD),
        pair("lt", "f32", 64 * M, alike("less")),
        cell("mul", "bf16", square, alike("multiply"), "*[4096]", lambda: [tensor("bf16", 4096)]),
        cell("div", "f32", square, alike("divide"), "/[16384,1]", lambda: [rows("f32", 16384, 1)]),
        Cell(
            "add f32 [8192,8192]+transposed",
            lambda: (tensor("f32", side, side), tensor("f32", side, side).T),
            ADD,
        ),
        cell(
            "add",
            "bf16",
            [8, 32, 2048, 128],
            ADD,
            "+permuted(0,2,1,3)",
            lambda: [rows("bf16", 8, 2048, 32, 128).transpose(1, 2)],
        ),
        Cell(
            "add bf16 x[1:]+y[:-1] [64M]",
            lambda: (tensor("bf16", length + 1)[1:], tensor("bf16", length + 1)[:-1]),
            ADD,
        ),
        Cell("silu_mul bf16 halves of [16384,8192]", lambda: [rows("bf16", 16384, 8192)], SWIGLU),
        cell("powi(5)", "f32", [64 * M], POWI),
        folds("sum", "f32", [256 * M]),
        folds("sum", "bf16", [32768, 4096], 1),
        folds("sum", "f32", [4 * M, 16], 1),
        folds("sum", "f32", square),
        folds("sum", "f32", [4 * M, 16]),
        folds("sum", "bf16", scores, 1),
        folds("sum", "f32", [64, 256, 56, 56], (0, 2, 3)),
        folds("max", "f16", [32768, 4096], 1),
        folds("argmax", "bf16", [1024, 128256], 1),
        folds("argmax", "f32", [256 * M]),
        folds("cumsum", "i32", [128 * M]),
        folds("cumsum", "f32", [128 * M]),
        folds("cumsum", "f32", [M, 64], 1),
        folds("cumsum", "bf16", square, 1),
        folds("cumsum", "f32", [256, 128256], 1),
        folds("cumsum", "f32", square),
        folds("cumsum", "f32", [M, 32]),
        cell("softmax", "bf16", [M // 2, 128], SOFTMAX),
        cell("softmax", "bf16", square, SOFTMAX),
        cell("softmax", "f32", square, SOFTMAX),
        cell("softmax", "bf16", [4096, 32768], SOFTMAX),
        cell("softmax", "bf16", [2048, 50257], SOFTMAX),
        cell("softmax", "bf16", [1024, 128256], SOFTMAX),
        cell("softmax", "f32", [512, 262144], SOFTMAX),
        cell("softmax scale+mask", "bf16", scores, MASKED, more=lambda: [tensor("bf16", 1024, 1024)]),
        cell("softmax causal", "bf16", scores, CAUSAL),
        norm("rms_norm", "bf16", M // 2, 128),
        norm("rms_norm", "bf16", M // 8, 576),
        norm("rms_norm", "bf16", *square),
        norm("rms_norm", "f32", *square),
        norm("rms_norm", "bf16", 4096, 16384),
        cell(
            "add_rms_norm",
            "bf16",
            square,
            ADD_RMS_NORM,
            more=lambda: [rows("bf16", *square), tensor("bf16", 4096)],
        ),
        norm("layer_norm", "bf16", 65536, 768),
        norm("layer_norm", "f32", *square),
        ropes("half", 8, 32, 2048, 128),
        ropes("interleaved", 8, 32, 2048, 128),
        ropes("thd", 8, 2048, 32, 128),
        cell("uniform", "f32", [256 * M], fill("uniform")),
        cell("normal", "f32", [256 * M], fill("normal")),
        cell("normal", "bf16", [256 * M], fill("normal")),
        folds("argmax", "f32", [1, 128256], 1),
        folds("cumsum", "f32", [1, 128256], 1),
        cell("softmax", "f32", [1, 128256], SOFTMAX),
        norm("rms_norm", "bf16", 1, 4096),
        ropes("half", 1, 32, 1, 128),
        Cell("sample top-p f32 [1,128256]", lambda: [tensor("f32", 1, 128256)], SAMPLE, small=True),
        Cell("sample top-p f32 [64,128256]", lambda: [tensor("f32", 64, 128256)], SAMPLE, small=True),
    ]
