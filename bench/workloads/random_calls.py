"""Seeded random calls: an op, a dtype, a shape, an axis, and how each operand lies in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import rooflight as rl
import torch
from torch import Tensor
from torch.nn import functional

from .cells import LAYER_NORM, RMS_NORM, Op, Ways, along, rope, widened

FLOATS = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}
DTYPE_WEIGHTS = {"f32": 4, "bf16": 3, "f16": 1, "f64": 1}
# A slice leaves out up to so many elements of each row.
MOST_LEFT_OUT = 4
TOP = 8


@dataclass(frozen=True)
class Placement:
    """How an operand lies in a stretch of memory."""

    shape: tuple[int, ...]
    # Its axes from the outermost in memory, if they are permuted.
    order: tuple[int, ...] | None = None
    # The elements left out before and after each row.
    margins: tuple[int, int] = (0, 0)
    # An axis along which it takes every other entry.
    skipping: int | None = None

    @property
    def whole(self) -> list[int]:
        """The shape that it is cut from."""
        whole = [extent * (2 if axis == self.skipping else 1) for axis, extent in enumerate(self.shape)]
        return [*whole[:-1], whole[-1] + sum(self.margins)]

    def view(self, memory: Any) -> Any:
        """Of the first elements of a tensor with one axis, PyTorch's or rooflight's."""
        whole, axes = self.whole, range(len(self.shape))
        order = self.order or tuple(axes)
        x = memory[: math.prod(whole)].reshape([whole[axis] for axis in order])
        x = (x.permute if isinstance(x, Tensor) else x.transpose)(*(order.index(axis) for axis in axes))
        x = x[tuple(slice(None, None, 2 if axis == self.skipping else 1) for axis in axes)]
        return x[..., self.margins[0] : self.margins[0] + self.shape[-1]]

    def __str__(self) -> str:
        x = self.view(torch.empty(math.prod(self.whole), device="meta"))
        strides = "" if x.is_contiguous() else f" strides {list(x.stride())}"
        return f"{list(self.shape)}{strides}".replace(", ", ",")


@dataclass(frozen=True)
class Call:
    op: str
    dtype: str
    # x, and the other operands of its dtype.
    operands: tuple[Placement, ...]
    axis: int | None

    @property
    def input_bytes(self) -> int:
        return math.prod(self.operands[0].shape) * FLOATS[self.dtype].itemsize

    def __str__(self) -> str:
        axis = "" if self.axis is None else f" axis {self.axis}"
        return f"{self.op} {self.dtype} {', '.join(map(str, self.operands))}{axis}"


@dataclass(frozen=True)
class Kind:
    """One op's calls."""

    # For an axis.
    ways: Callable[[Any], Ways]
    takes_axis: bool = True
    # The operands after x, from its shape.
    others: Callable[[Random, tuple[int, ...]], list[Placement]] = lambda random, shape: []
    # One more that holds no floats, from x's shape, the axis and a generator.
    selector: Op | None = None
    # How often it is drawn.
    weight: int = 2


def draw_placement(random: Random, shape: tuple[int, ...]) -> Placement:
    axes = tuple(range(len(shape)))
    match random.choice(["dense", "dense", "permuted", "sliced", "every other row"]):
        case "permuted":
            order = axes
            while order == axes:
                order = tuple(random.sample(axes, len(axes)))
            return Placement(shape, order=order)
        case "sliced":
            left_out = random.randint(1, MOST_LEFT_OUT)
            before = random.randint(0, left_out)
            return Placement(shape, margins=(before, left_out - before))
        case "every other row":
            return Placement(shape, skipping=random.choice(axes[:-1]))
    return Placement(shape)


def draw_extent(random: Random) -> int:
    tiny, usual = random.randint(2, 8), random.choice([1, 1, 3, 5]) << random.randint(4, 12)
    return random.choice([tiny, usual, round(math.pow(2, random.uniform(3, 13)))])


def draw_shape(random: Random, elements: int) -> tuple[int, ...]:
    """One extent, mostly the first, makes up the size."""
    rank = random.randint(2, 4)
    while True:
        extents = [draw_extent(random) for _ in range(rank - 1)]
        if (rest := round(elements / math.prod(extents))) >= 2:
            extents.insert(random.choice([0, random.randrange(rank)]), rest)
            return tuple(extents)


def alike(random: Random, shape: tuple[int, ...]) -> list[Placement]:
    return [draw_placement(random, shape)]


def broadcasting(random: Random, shape: tuple[int, ...]) -> list[Placement]:
    kept = random.sample(range(len(shape)), random.randrange(1, len(shape)))
    return [Placement(tuple(extent if axis in kept else 1 for axis, extent in enumerate(shape)))]


def anywhere(ours: Op, theirs: Op, **more: Any) -> Kind:
    return Kind(lambda axis: Ways(ours, theirs, None), takes_axis=False, **more)


def on_axis(name: str, theirs: Op, terms: Op = lambda x, axis: 0, weight: int = 2) -> Kind:
    def ways(axis: int) -> Ways:
        # PyTorch scans down a few long columns in one thread each, which would take seconds.
        def reference(x: Tensor) -> Tensor:
            result: Tensor = theirs(x.movedim(axis, -1).contiguous(), -1)
            return result.movedim(-1, axis) if result.ndim == x.ndim else result

        ours = partial(getattr(rl, name), axis=axis)
        return Ways(ours, lambda x: theirs(x, axis), None, lambda x: terms(x, axis), reference)

    return Kind(ways, weight=weight)


def running_sizes(x: Tensor, axis: int) -> Tensor:
    return x.abs().movedim(axis, -1).contiguous().cumsum(-1).movedim(-1, axis)


def norm(ways: Ways, vectors: int) -> Kind:
    return Kind(lambda axis: ways, False, lambda random, shape: [Placement(shape[-1:])] * vectors)


def top_k(axis: int) -> Ways:
    def k(x: Any) -> int:
        return int(min(TOP, x.shape[axis]))

    def reference(x: Tensor) -> tuple[Tensor, ...]:
        return tuple(own.narrow(axis, 0, k(x)) for own in x.sort(dim=axis, descending=True, stable=True))

    return Ways(
        lambda x: rl.top_k(x, k(x), axis=axis), lambda x: tuple(x.topk(k(x), axis)), None, reference=reference
    )


def take(axis: int) -> Ways:
    return Ways(partial(rl.take, axis=axis), lambda x, indices: x.index_select(axis, indices), None)


def compress(axis: int) -> Ways:
    return Ways(
        lambda x, keep: rl.compress(keep, x, axis=axis, size=(len(keep) + 1) // 2)[0],
        lambda x, keep: x[(slice(None),) * axis + (keep,)],
        None,
        waits=True,
    )


def shuffled(shape: tuple[int, ...], axis: int, generator: torch.Generator) -> Tensor:
    return torch.randperm(shape[axis], generator=generator, device=generator.device)


def tokens(shape: tuple[int, ...], axis: None, generator: torch.Generator) -> Tensor:
    return torch.randint(shape[-1], shape[:-1], generator=generator, device=generator.device)


TOKEN_LOGPROBS = Ways(
    rl.token_logprobs,
    lambda x, ids: widened(x).log_softmax(-1).gather(-1, ids[..., None])[..., 0],
    None,
    lambda x, ids: 1,
)
HISTOGRAM = Ways(
    partial(rl.histogram, bins=64, range=(-4, 4)),
    lambda x: widened(x).histc(64, -4, 4).long(),
    None,
    waits=True,
)
KINDS = {
    "add": anywhere(rl.add, torch.add, others=alike),
    "multiply": anywhere(rl.multiply, torch.multiply, others=broadcasting),
    "gelu": anywhere(rl.gelu, functional.gelu),
    "sum": Kind(partial(along, "sum")),
    "var": on_axis("var", partial(torch.var, correction=0)),
    "max": on_axis("max", torch.amax),
    "argmax": on_axis("argmax", torch.argmax),
    "logsumexp": on_axis("logsumexp", torch.logsumexp, lambda x, axis: 1),
    "cumsum": on_axis("cumsum", torch.cumsum, running_sizes),
    "softmax": on_axis("softmax", torch.softmax),
    "rms_norm": norm(RMS_NORM, 1),
    "layer_norm": replace(norm(LAYER_NORM, 2), weight=1),
    "rope": Kind(
        lambda axis: rope(False, -2),
        False,
        lambda random, shape: [Placement((shape[-2], shape[-1] // 2))] * 2,
        weight=1,
    ),
    "expm1": anywhere(rl.expm1, torch.expm1, weight=1),
    "any": on_axis("any", torch.any, weight=1),
    "logcumsumexp": on_axis("logcumsumexp", torch.logcumsumexp, lambda x, axis: 1, weight=1),
    "top_k": Kind(top_k, weight=1),
    "take": Kind(take, selector=shuffled, weight=1),
    "compress": Kind(compress, selector=lambda *given: shuffled(*given) % 2 == 0, weight=1),
    "histogram": Kind(lambda axis: HISTOGRAM, False, weight=1),
    "token_logprobs": Kind(lambda axis: TOKEN_LOGPROBS, False, selector=tokens, weight=1),
}


def random_calls(seed: int, ops: list[str], dtypes: list[str], sizes: tuple[int, int]) -> Iterator[Call]:
    """Without end. The bytes of x are spread evenly in their logarithm between the two `sizes`."""
    random = Random(seed)
    while True:
        (op,) = random.choices(ops, [KINDS[op].weight for op in ops])
        (dtype,) = random.choices(dtypes, [DTYPE_WEIGHTS[dtype] for dtype in dtypes])
        size = 2 ** random.uniform(*map(math.log2, sizes))
        kind, shape = KINDS[op], draw_shape(random, round(size / FLOATS[dtype].itemsize))
        if op == "rope":
            shape = (*shape[:-1], shape[-1] + shape[-1] % 2)
        operands = (draw_placement(random, shape), *kind.others(random, shape))
        yield Call(op, dtype, operands, random.randrange(len(shape)) if kind.takes_axis else None)
