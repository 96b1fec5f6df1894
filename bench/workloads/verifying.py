"""No result is timed before it has been verified."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from .cells import Cell, each_of


def agrees(got: Tensor, want: Tensor, terms: Tensor | float) -> bool:
    if not got.is_floating_point():
        return torch.equal(got, want)
    info = torch.finfo(got.dtype)
    allowed = 1e-5 * (want.abs() + terms) + info.eps / 2 * (want.abs() + info.tiny)
    return got.shape == want.shape and bool(((got - want).abs() <= allowed).all())


def verify(cell: Cell, inputs: Sequence[Tensor], got: Any, who: str) -> None:
    """Against PyTorch in f64."""
    ways = cell.ways
    if ways.plausible:
        right = ways.plausible(*inputs, got)
    else:
        doubles = [x.double() if x.is_floating_point() else x for x in inputs]
        pairs = zip(each_of(got), each_of((ways.reference or ways.torch)(*doubles)), strict=True)
        terms = ways.terms(*doubles)
        each = terms if isinstance(terms, tuple) else repeat(terms)
        right = all(agrees(result, want, own) for (result, want), own in zip(pairs, each, strict=False))
    if not right:
        raise SystemExit(f"{who} gave a wrong result for {cell.name}")
