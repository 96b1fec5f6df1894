"""Applies the rules that a declaration names for its results, to tensors whose extents may be symbolic.

`given` has the arguments by their names, with None for an input that is a number. Wrong ones are for the op
itself to refuse.
"""

from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from ._signatures import ResultRule, Signature

Given: TypeAlias = dict[str, Any]

# The options that a rule reads, which must be known while a graph is traced.
READ_BY = {"Reduced": ("axis", "keepdims"), "Taken": ("axis",), "TakenAlong": ("axis",)}
READ_BY |= {"Kept": ("axis", "size"), "Listed": ("size", "length", "bins"), "Chosen": ("k", "axis")}
READ_BY |= {"Groups": ("group",)}


def _tensors(given: Given) -> list[Tensor]:
    return [value for value in given.values() if isinstance(value, Tensor)]


def _extent(given: Given) -> Any:
    [extent] = [given[name] for name in READ_BY["Listed"] if name in given]
    return torch.library.get_ctx().new_dynamic_size() if extent is None else extent


def _shape_by(rule: str, shape: Sequence[int], given: Given) -> Any:
    axis, indices = given.get("axis"), given.get("indices")
    match rule:
        case "Gated" if len(_tensors(given)) == 1:
            return (*shape[:-1], shape[-1] // 2)
        case "Broadcast" | "Gated":
            return torch.broadcast_shapes(*(tensor.shape for tensor in _tensors(given)))
        case "Reduced":
            rank = len(shape)
            gone = [own for own in range(rank) if axis is None or own in axis or own - rank in axis]
            if (offsets := given.get("offsets")) is not None:
                return [offsets.numel() - 1 if own in gone else shape[own] for own in range(rank)]
            return [
                1 if own in gone else shape[own]
                for own in range(rank)
                if given["keepdims"] or own not in gone
            ]
        case "Kept":
            return (*shape[:axis], _extent(given), *shape[axis:][1:])
        case "Listed":
            return (_extent(given),)
        case "Single" | "Loss" if given.get("reduction") != "none":
            return ()
        case "Rows" | "Loss":
            return shape[:-1]
        case "Groups":
            return (*shape[:-1], shape[-1] // given["group"] if shape and given["group"] else 1)
        case "Chosen":
            return (*shape[:axis], given["k"], *shape[axis:][1:])
        case "Taken":
            return (*shape[:axis], *(() if indices is None else indices.shape), *shape[axis:][1:])
        case "TakenAlong":
            return torch.broadcast_shapes((*shape[:axis], 1, *shape[axis:][1:]), given["indices"].shape)
    return shape


def _is_finer(stride: Any, other: Any) -> bool:
    """Strides that depend on the data cannot be compared, but one divides the other."""
    if is_known(stride % other == 0):
        return False
    return bool(is_known(other % stride == 0) or stride < other)


def _strides_like(shape: Sequence[Any], inputs: Sequence[Tensor]) -> list[Any] | None:
    """The rule of the native `order.rs`. None is row-major."""
    long = [axis for axis, extent in enumerate(shape) if not is_known(extent == 1)]
    full = [
        own.stride()
        for own in inputs
        if own.ndim == len(shape)
        and not any(is_known(own.shape[axis] == 1) or is_known(own.stride(axis) == 0) for axis in long)
    ]
    if not full or any(is_known(extent == 0) for extent in shape):
        return None
    leader: Any = full[0]
    order = sorted(long, key=cmp_to_key(lambda a, b: -_is_finer(leader[b], leader[a])))
    if order == long:
        return None
    strides, stride = [0] * len(shape), 1
    for place in reversed(range(len(shape))):
        axis = order.pop() if place in long else place
        strides[axis], stride = stride, stride * shape[axis]
    return strides


def _source(rule: ResultRule, given: Given) -> Tensor:
    """In place of a number, the last tensor, since a condition comes before the operands."""
    return _tensors(given)[-1] if given[rule.source] is None else given[rule.source]


def dtype_by(rule: ResultRule, given: Given) -> Any:
    if rule.dtype == "Scale":
        return torch.float32
    if given.get("dtype") is not None:
        return given["dtype"]
    if rule.dtype == "Index":
        return given["index_dtype"] or torch.int64
    if rule.dtype not in ("Same", "Widened", "Computed"):
        return getattr(torch, rule.dtype)
    dtype = _source(rule, given).dtype
    if rule.dtype == "Computed":
        return torch.promote_types(dtype, torch.float32)
    if rule.dtype == "Same" or dtype.is_floating_point:
        return dtype
    return torch.int64 if dtype == torch.bool or dtype.is_signed else torch.uint64


def unfilled(signature: Signature, given: Given, wanted: torch.dtype | None) -> Any:
    """The result, or a tuple of several. `wanted` is the dtype that an output asks of the only one."""
    results = []
    for rule in signature.results:
        source = _source(rule, given)
        dtype = dtype_by(rule, given) if wanted is None or given.get("dtype") is not None else wanted
        shape = _shape_by(rule.shape, source.shape, given)
        if rule.shape in ("Broadcast", "Gated") and (strides := _strides_like(shape, _tensors(given))):
            results.append(source.new_empty_strided(shape, strides, dtype=dtype))
        else:
            results.append(source.new_empty(shape, dtype=dtype))
    return results[0] if len(results) == 1 else tuple(results)
