"""``torch.ops.rooflight``: a custom op for each family, for PyTorch's compiler. None writes to an input."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.library import custom_op

from . import _core

COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}

# Each operand is a tensor, a number, or absent.
MAP_SCHEMA = (
    "(str name, Tensor? a, Tensor? b, Tensor? c, Scalar? p, Scalar? q, Scalar? r, ScalarType dtype) -> Tensor"
)
# Older versions of PyTorch cannot infer these from a `Sequence`.
REDUCE_SCHEMA = (
    "(str name, Tensor x, SymInt[]? axes, bool keepdims, ScalarType? dtype, SymInt ddof) -> Tensor"
)
RANDOM_SCHEMA = "(str name, Tensor like, SymInt[] signed_words, str generator) -> Tensor"
# Each setting is a tensor, or else its number stands among the floats and then the words.
SAMPLE_SCHEMA = (
    "(Tensor logits, Tensor?[] stored, float[] floats, SymInt[] signed_words, ScalarType dtype) -> Tensor"
)


@custom_op("rooflight::map", mutates_args=(), schema=MAP_SCHEMA)
def elementwise(name: str, *arguments: Any) -> Any:
    tensors, numbers, dtype = arguments[:3], arguments[3:6], arguments[6]
    a, b, c = (number if tensor is None else tensor for tensor, number in zip(tensors, numbers, strict=True))
    match name:
        case "where":
            return _core.select(a, b, c, _map_result(name, *arguments))
        case "clip":
            return _core.clip(a, b, c, None)
        case "astype":
            return _core.astype(a, dtype, None)
        case "powi":
            return _core.powi(a, b, None)
    return _core.unary(name, a, None) if b is None else _core.binary(name, a, b, None)


def _map_result(name: str, *arguments: Any) -> Tensor:
    tensors: list[Tensor] = [tensor for tensor in arguments[:3] if tensor is not None]
    return tensors[0].new_empty(
        torch.broadcast_shapes(*(tensor.shape for tensor in tensors)), dtype=arguments[6]
    )


elementwise.register_fake(_map_result)


@custom_op("rooflight::glu", mutates_args=())
def glu(activation: str, gate: Tensor, up: Tensor | None) -> Tensor:
    return cast(Tensor, _core.glu(activation, gate, up, None))


@glu.register_fake
def _(activation: str, gate: Tensor, up: Tensor | None) -> Tensor:
    if up is None:
        return gate.new_empty((*gate.shape[:-1], gate.shape[-1] // 2))
    return gate.new_empty(torch.broadcast_shapes(gate.shape, up.shape))


def fold_dtype(name: str, x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    if dtype is not None:
        return dtype
    if name in ("argmin", "argmax"):
        return torch.int64
    if name in ("sum", "prod") and not x.dtype.is_floating_point:
        return torch.int64 if x.dtype == torch.bool or x.dtype.is_signed else torch.uint64
    return x.dtype


@custom_op("rooflight::reduce", mutates_args=(), schema=REDUCE_SCHEMA)
def reduce(
    name: str, x: Tensor, axes: Sequence[int] | None, keepdims: bool, dtype: torch.dtype | None, ddof: int
) -> Tensor:
    return cast(Tensor, _core.reduce(name, x, axes, keepdims, dtype, ddof, None))


@reduce.register_fake
def _(
    name: str, x: Tensor, axes: Sequence[int] | None, keepdims: bool, dtype: torch.dtype | None, ddof: int
) -> Tensor:
    reduced = [axes is None or axis in axes or axis - x.ndim in axes for axis in range(x.ndim)]
    shape = [
        1 if gone else extent for extent, gone in zip(x.shape, reduced, strict=True) if keepdims or not gone
    ]
    return x.new_empty(shape, dtype=fold_dtype(name, x, dtype))


@custom_op("rooflight::scan", mutates_args=())
def scan(
    name: str, x: Tensor, axis: int, exclusive: bool, reverse: bool, dtype: torch.dtype | None
) -> Tensor:
    return cast(Tensor, _core.scan(name, x, axis, exclusive, reverse, dtype, None))


@custom_op("rooflight::softmax", mutates_args=())
def softmax(
    log: bool,
    x: Tensor,
    axis: int,
    scale: float,
    mask: Tensor | None,
    causal: bool,
    window: int | None,
    softcap: float | None,
    dtype: torch.dtype | None,
) -> Tensor:
    return cast(Tensor, _core.softmax(log, x, axis, scale, mask, causal, window, softcap, dtype, None))


@custom_op("rooflight::norm", mutates_args=())
def norm(
    centred: bool, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, weight_offset: float
) -> Tensor:
    return cast(Tensor, _core.norm(centred, x, weight, bias, eps, weight_offset, None))


@custom_op("rooflight::added_norm", mutates_args=())
def added_norm(
    centred: bool,
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    weight_offset: float,
) -> tuple[Tensor, Tensor]:
    return _core.added_norm(centred, x, residual, weight, bias, eps, weight_offset, None)


@custom_op("rooflight::rope", mutates_args=())
def rope(
    x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, positions: Tensor | None, seq_axis: int
) -> Tensor:
    return cast(Tensor, _core.rope(x, cos, sin, interleaved, positions, seq_axis, None))


@custom_op("rooflight::rope_qk", mutates_args=())
def rope_qk(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, positions: Tensor | None, seq_axis: int
) -> tuple[Tensor, Tensor]:
    return _core.rope_qk(q, k, cos, sin, interleaved, positions, seq_axis, None)


@custom_op("rooflight::random", mutates_args=(), schema=RANDOM_SCHEMA)
def random(name: str, like: Tensor, signed_words: Sequence[int], generator: str) -> Tensor:
    words = [word % 2**64 for word in signed_words]
    return cast(
        Tensor, _core.random(name, like.shape, words, generator, None, None, like.new_empty(like.shape))
    )


@custom_op("rooflight::sample", mutates_args=(), schema=SAMPLE_SCHEMA)
def sample(
    logits: Tensor,
    stored: Sequence[Tensor | None],
    floats: Sequence[float],
    signed_words: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    numbers = [*floats, *(word % 2**64 for word in signed_words)]
    settings = [number if tensor is None else tensor for tensor, number in zip(stored, numbers, strict=True)]
    return cast(Tensor, _core.sample(logits, settings, logits.new_empty(logits.shape[:-1], dtype=dtype)))


sample.register_fake(lambda logits, *options: logits.new_empty(logits.shape[:-1], dtype=options[-1]))
scan.register_fake(
    lambda name, x, axis, exclusive, reverse, dtype: x.new_empty(x.shape, dtype=fold_dtype(name, x, dtype))
)
softmax.register_fake(lambda log, x, *options: x.new_empty(x.shape, dtype=options[-1]))
norm.register_fake(lambda centred, x, *options: x.new_empty(x.shape))
added_norm.register_fake(lambda centred, x, *options: (x.new_empty(x.shape), x.new_empty(x.shape)))
rope.register_fake(lambda x, *options: x.new_empty(x.shape))
rope_qk.register_fake(lambda q, k, *options: (q.new_empty(q.shape), k.new_empty(k.shape)))
random.register_fake(lambda name, like, *options: like.new_empty(like.shape))
