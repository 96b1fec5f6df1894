"""Applies the rules that a declaration names for its results, to tensors whose extents may be symbolic.

`given` has the arguments by their names, with None for an input that is a number. Wrong ones are for the op
itself to refuse.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._signatures import ResultRule, Signature

Given: TypeAlias = dict[str, Any]

# The options that a rule reads, which must be known while a graph is traced.
READ_BY = {"Reduced": ("axis", "keepdims"), "Taken": ("axis",), "TakenAlong": ("axis",)}


def _tensors(given: Given) -> list[Tensor]:
    return [value for value in given.values() if isinstance(value, Tensor)]


def _broadcast(_: Sequence[int], given: Given) -> Any:
    return torch.broadcast_shapes(*(tensor.shape for tensor in _tensors(given)))


def _gated(shape: Sequence[int], given: Given) -> Any:
    return _broadcast(shape, given) if len(_tensors(given)) > 1 else (*shape[:-1], shape[-1] // 2)


def _reduced(shape: Sequence[int], given: Given) -> Any:
    axes, rank = given["axis"], len(shape)
    is_gone = [axes is None or axis in axes or axis - rank in axes for axis in range(rank)]
    return [
        1 if gone else own for own, gone in zip(shape, is_gone, strict=True) if given["keepdims"] or not gone
    ]


def _around(shape: Sequence[int], axis: int, middle: Sequence[int]) -> Any:
    """With `middle` in place of one axis."""
    return (*shape[:axis], *middle, *shape[axis:][1:])


def _taken(shape: Sequence[int], given: Given) -> Any:
    return _around(shape, given["axis"], () if given["indices"] is None else given["indices"].shape)


def _taken_along(shape: Sequence[int], given: Given) -> Any:
    return torch.broadcast_shapes(_around(shape, given["axis"], (1,)), given["indices"].shape)


SHAPES: dict[str, Callable[[Sequence[int], Given], Any]] = {
    "Same": lambda shape, _: shape,
    "Broadcast": _broadcast,
    "Gated": _gated,
    "Reduced": _reduced,
    "Rows": lambda shape, _: shape[:-1],
    "Taken": _taken,
    "TakenAlong": _taken_along,
}


def _source(rule: ResultRule, given: Given) -> Tensor:
    """In place of a number, the last tensor, since a condition comes before the operands."""
    return _tensors(given)[-1] if given[rule.source] is None else given[rule.source]


def dtype_by(rule: ResultRule, given: Given) -> Any:
    if given.get("dtype") is not None:
        return given["dtype"]
    if rule.dtype not in ("Same", "Widened"):
        return getattr(torch, rule.dtype)
    dtype = _source(rule, given).dtype
    if rule.dtype == "Same" or dtype.is_floating_point:
        return dtype
    return torch.int64 if dtype == torch.bool or dtype.is_signed else torch.uint64


def unfilled(signature: Signature, given: Given, wanted: torch.dtype | None) -> Any:
    """The result, or a tuple of several. `wanted` is the dtype that an output asks of the only one."""
    results = []
    for rule in signature.results:
        source = _source(rule, given)
        dtype = dtype_by(rule, given) if wanted is None or given.get("dtype") is not None else wanted
        results.append(source.new_empty(SHAPES[rule.shape](source.shape, given), dtype=dtype))
    return results[0] if len(results) == 1 else tuple(results)
