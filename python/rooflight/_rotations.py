"""Finds rotary embeddings among steps, and runs them as `rope`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _ops
from ._layouts import as_before, in_order, order_of
from ._steps import Step, either_way, is_step, op_of, uncast


class Rotation(NamedTuple):
    x: Step
    cos: Step
    sin: Step
    interleaved: bool
    # Whether the tables have an entry for each feature, and not for each pair.
    per_feature: bool
    # Whether it turns the other way.
    is_clockwise: bool = False


def _whole_of(first: Any, second: Any, dtype: torch.dtype) -> tuple[Step, bool] | None:
    """What these are the first and second of each pair of, and whether its pairs are interleaved."""
    parts = [own.part if is_step(own := uncast(value, dtype)) else None for value in (first, second)]
    if parts[0] is None or parts[1] is None or parts[0][0] is not parts[1][0]:
        return None
    whole, ranges = parts[0][0], [parts[0][1], parts[1][1]]
    features = range(whole.shape[-1])
    if len(ranges[0]) != len(ranges[1]):
        return None
    if ranges == [features[: len(features) // 2], features[len(features) // 2 :]]:
        return whole, False
    return (whole, True) if ranges == [features[::2], features[1::2]] else None


def _turned(value: Any, dtype: torch.dtype) -> tuple[Step, bool, bool] | None:
    """As `_whole_of`, if this has each pair (a, b) as (-b, a) or (b, -a), and whether it is the latter."""
    value = uncast(value, dtype)
    is_stacked = op_of(value) == "flatten"
    joined = value.inputs[0] if is_stacked else value
    negated = [own.op == "negative" for own in joined.inputs] if op_of(joined) in ("cat", "stack") else []
    if sorted(negated) != [False, True]:
        return None
    b, a = [own.inputs[0] if own.op == "negative" else own for own in joined.inputs]
    found = _whole_of(a, b, dtype)
    return (*found, negated[1]) if found and found[1] == is_stacked == (joined.op == "stack") else None


def _terms(step: Any, op: str, dtype: torch.dtype) -> list[tuple[Any, ...]]:
    """Each way to read it as `a * b op c * d`, where b and d are tensors."""
    step = uncast(step, dtype)
    orders = either_way(step, op)[: 2 if op == "add" else 1]
    readings = [
        tuple([uncast(own, dtype) for own in (*left, *right)])
        for first, second in orders
        for left in either_way(uncast(first, dtype), "multiply")
        for right in either_way(uncast(second, dtype), "multiply")
    ]
    return [own for own in readings if op_of(own[1]) == op_of(own[3]) == "tensor"]


def pairwise(step: Step, dtype: torch.dtype) -> Rotation | None:
    """If it joins `a cos - b sin` and `b cos + a sin`, wherever a and b came from."""
    if step.op != "cat" or len(step.inputs) != 2:
        return None
    others = [list(map(id, own)) for own in _terms(step.inputs[1], "add", dtype)]
    for a, cos, b, sin in _terms(step.inputs[0], "subtract", dtype):
        if [id(b), id(cos), id(a), id(sin)] in others and (found := _whole_of(a, b, dtype)):
            return Rotation(found[0], cos, sin, found[1], per_feature=False)
    return None


def _of_all_features(step: Step, dtype: torch.dtype) -> Rotation | None:
    for x, cos, turned, sin in _terms(step, "add", dtype):
        if (found := _turned(turned, dtype)) and found[0] is x:
            return Rotation(x, cos, sin, found[1], per_feature=True, is_clockwise=found[2])
    found_by_pairs = pairwise(uncast(step, dtype), dtype)
    return None if found_by_pairs is None or found_by_pairs.interleaved else found_by_pairs


def rotation_of(step: Step) -> Rotation | None:
    dtype, inner = step.dtype, uncast(step, step.dtype)
    found = _of_all_features(inner, dtype)
    whole = found and found.x
    if found is None and inner.op == "cat" and len(inner.inputs) == 2:
        found, passed = _of_all_features(inner.inputs[0], dtype), uncast(inner.inputs[1], dtype).part
        if found is None or passed is None:
            return None
        whole, turning = passed[0], range(found.x.shape[-1])
        # All the features may turn, and none be passed.
        is_first_part = found.x is whole or found.x.part == (whole, turning)
        if not is_first_part or passed[1] != range(len(turning), whole.shape[-1]):
            return None
    if found is None or whole is None or (whole.dtype, whole.shape) != (dtype, step.shape):
        return None
    entries = found.x.shape[-1] // (1 if found.per_feature else 2)
    has_tables = found.cos.shape == found.sin.shape and found.cos.shape[-1] == entries
    return found._replace(x=whole) if has_tables else None


def rotating(rotations: Sequence[Rotation]) -> Callable[..., Sequence[Tensor]] | None:
    """For one, or for queries and keys that differ in nothing but x. None if `rope` cannot broadcast so."""
    first, like = rotations[0], rotations[0].x.shape
    *extents, entries = [*[1] * (len(like) - len(first.cos.shape)), *first.cos.shape]
    varied = [axis for axis, extent in enumerate(extents) if extent != 1]
    tokens = varied[-1] if varied else like.index(1) if 1 in like[:-1] else None
    if tokens is None or varied[:-1] not in ([], [0]):
        return None
    shape = (*[extents[axis] for axis in varied[:-1]], extents[tokens], entries)
    options = {"interleaved": first.interleaved, "per_feature": first.per_feature}
    op: Any = _ops.rope_qk if rotations[1:] else lambda *arguments, **named: [_ops.rope(*arguments, **named)]

    def rotate(*tensors: Tensor) -> Sequence[Tensor]:
        cos, sin = tensors[first.cos.tensor], tensors[first.sin.tensor]
        if cos.requires_grad or sin.requires_grad:
            raise ValueError("rope has no gradient for its tables")
        tables = cos.view(shape), (-sin if first.is_clockwise else sin).view(shape)
        turned = [tensors[own.x.tensor] for own in rotations]
        # A table for each of a batch goes with the first axis.
        if (order := order_of(turned[0])) is None or order[0] != 0:
            return list(op(*turned, *tables, seq_axis=tokens, **options))
        turned = [in_order(x, order) for x in turned]
        return as_before(op(*turned, *tables, seq_axis=order.index(tokens), **options), order)

    return rotate


def go_together(a: Rotation, b: Rotation) -> bool:
    same_tables = a.cos is b.cos and a.sin is b.sin and a[3:] == b[3:]
    return same_tables and a.x.dtype == b.x.dtype and len(a.x.shape) == len(b.x.shape)
