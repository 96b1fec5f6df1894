"""The steps of PyTorch that a patched module has asked for, and that have not run yet."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any, TypeGuard

import torch
from torch import Tensor

WIDE = (torch.float32, torch.float64)
# Along the last axis. No fused function can do these.
JOINS = ("cat", "stack", "flatten")


class Step:
    """An op of rooflight's, by name, on other steps and numbers. Once it has a `tensor` it is just that."""

    __slots__ = ("dtype", "inputs", "joins", "op", "options", "part", "shape", "tensor")

    def __init__(
        self, op: str, inputs: tuple[Any, ...], dtype: torch.dtype, shape: torch.Size, **options: Any
    ) -> None:
        self.op, self.inputs, self.dtype, self.shape, self.options = op, inputs, dtype, shape, options
        self.tensor: Any = None
        self.joins: bool = op in JOINS or any([is_step(own) and own.joins for own in inputs])
        # For a view of some of another's features: that step, and which.
        self.part: tuple[Step, range] | None = None

    def settle(self, tensor: Tensor) -> None:
        self.op, self.inputs, self.joins, self.tensor = "tensor", (), False, tensor


def known(tensor: Tensor) -> Step:
    step = Step("tensor", (), tensor.dtype, tensor.shape)
    step.tensor = tensor
    return step


def is_step(value: Any) -> TypeGuard[Step]:
    return type(value) is Step


def op_of(value: Any) -> str:
    return value.op if is_step(value) else "number"


def cast(step: Step, dtype: torch.dtype) -> Step:
    return step if step.dtype == dtype else Step("astype", (step,), dtype, step.shape)


def uncast(value: Any, result: torch.dtype) -> Any:
    """Past the casts that round no more than a result of this dtype will be."""
    while op_of(value) == "astype" and (value.dtype in WIDE or value.dtype == result):
        value = value.inputs[0]
    return value


def alike(a: Any, b: Any, result: torch.dtype) -> bool:
    """Whether hollow steps are the same ops on the same tensors."""
    a, b = uncast(a, result), uncast(b, result)
    if not (is_step(a) and is_step(b)):
        return not (is_step(a) or is_step(b)) and bool(a == b)
    if a is b:
        return True
    if a.op == "tensor":
        return bool(a.op == b.op and a.tensor == b.tensor)
    is_same_op = (a.op, a.dtype, a.options, len(a.inputs)) == (b.op, b.dtype, b.options, len(b.inputs))
    return is_same_op and all([alike(*pair, result) for pair in zip(a.inputs, b.inputs, strict=True)])


def either_way(step: Any, op: str) -> tuple[tuple[Any, Any], ...]:
    """The two inputs in both orders, if it is that op."""
    return (step.inputs, step.inputs[::-1]) if op_of(step) == op else ()


def _copy(step: Any, copies: dict[Step, Step], tensors: list[Tensor]) -> Any:
    if is_step(step) and step not in copies:
        inputs = tuple([_copy(own, copies, tensors) for own in step.inputs])
        made = copies[step] = Step(step.op, inputs, step.dtype, step.shape, **step.options)
        if step.op == "tensor":
            tensors += [step.tensor] * all([own is not step.tensor for own in tensors])
            made.tensor = list(map(id, tensors)).index(id(step.tensor))
        made.part = step.part and (_copy(step.part[0], copies, tensors), step.part[1])
    return copies[step] if is_step(step) else step


def hollowed(steps: Sequence[Step]) -> tuple[list[Step], list[Tensor]]:
    """Copies in which each tensor is its place in a list, and that list."""
    copies: dict[Step, Step] = {}
    tensors: list[Tensor] = []
    return [_copy(step, copies, tensors) for step in steps], tensors


def walk(steps: Any, seen: set[int] | None = None) -> Iterator[Step]:
    """Each step once, after its inputs."""
    seen = set() if seen is None else seen
    for step in steps:
        if is_step(step) and id(step) not in seen:
            seen.add(id(step))
            yield from walk(step.inputs, seen)
            yield step


@lru_cache(maxsize=1024)
def broadcast(a: torch.Size, b: torch.Size) -> torch.Size | None:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
    if any([x != y and 1 not in (x, y) for x, y in pairs]):
        return None
    return torch.Size([y if x == 1 else x for x, y in reversed(pairs)])
