"""Gives a swapped step's results the layout that PyTorch would: that of its input.

An attention computes on transposed views. Dense queries would cost it copies, forward and backward.
"""

from collections.abc import Sequence

from torch import Tensor


def order_of(x: Tensor) -> list[int] | None:
    """Its axes as they lie in memory, with the last one left last. None if they are in that order already."""
    if x.is_contiguous() or 0 in (strides := x.stride()[:-1]):
        return None
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return None if order == sorted(order) else [*order, len(order)]


def in_order(x: Tensor, order: list[int]) -> Tensor:
    """It may lack leading axes, as one that broadcasts does."""
    if x.ndim < 2:
        return x
    return (x if x.ndim == len(order) else x[(None,) * (len(order) - x.ndim)]).permute(order)


def as_before(results: Sequence[Tensor], order: list[int]) -> list[Tensor]:
    """Undoes `in_order`."""
    back = [order.index(axis) for axis in range(len(order))]
    return [result.permute(back) for result in results]
