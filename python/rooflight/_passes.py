"""Computes steps in as few passes as it can: as a named op, as a fused function, or else as PyTorch would."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _ops
from ._patterns import is_gated, named
from ._rotations import go_together, pairwise, rotate, rotation_of
from ._steps import JOINS, Step, is_step, known, uncast, walk
from ._tracing import run

NAMED = ("rms_norm", "layer_norm", "glu")
# PyTorch launches this many ops in about the time that it takes to trace them.
FEW_STEPS = 2

IN_TORCH: dict[str, Callable[..., Any]] = {
    "subtract": lambda a, b: a - b,
    "divide": lambda a, b: a / b,
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "astype": lambda x: x,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "mean": lambda x, **_: x.mean(-1, keepdim=True),
    "sum": lambda x, **_: x.sum(-1, keepdim=True),
    "var": lambda x, ddof, **_: x.var(-1, correction=ddof, keepdim=True),
    "cat": lambda *parts: torch.cat(parts, -1),
    "stack": lambda *parts: torch.stack(parts, -1),
    "flatten": lambda x: x.flatten(-2),
    "rms_norm": lambda x, weight, eps: torch.rms_norm(x, x.shape[-1:], weight, eps),
    "layer_norm": lambda x, weight, bias, eps: torch.layer_norm(x, x.shape[-1:], weight, bias, eps),
}
IN_ROOFLIGHT: dict[str, Callable[..., Any]] = {
    "astype": lambda x: x,
    "relu": lambda x: x.relu(),
    "pow": lambda x, power: x**power,
}


def _interpret(
    steps: Sequence[Step], values: dict[int, Any], apply: Callable[[Step, list[Any]], Any]
) -> list[Any]:
    for step in walk(steps):
        if id(step) not in values:
            inputs = [values[id(own)] if is_step(own) else own for own in step.inputs]
            values[id(step)] = step.tensor if step.op == "tensor" else apply(step, inputs).to(step.dtype)
    return [values[id(step)] for step in steps]


def _in_torch(step: Step, inputs: list[Any]) -> Any:
    return (IN_TORCH.get(step.op) or getattr(torch, step.op))(*inputs, **step.options)


def _in_rooflight(step: Step, inputs: list[Any]) -> Any:
    if step.op not in NAMED:
        inputs = [
            value.to(step.dtype) if is_step(own) else value
            for own, value in zip(step.inputs, inputs, strict=True)
        ]
    return (IN_ROOFLIGHT.get(step.op) or getattr(_ops, step.op))(*inputs, **step.options)


def _simplified(value: Any, made: dict[int, tuple[Step, Step]]) -> Any:
    """With a named op wherever one fits. `made` keeps each step alive, so that its id stays its own."""
    if not is_step(value) or value.op == "tensor":
        return value
    if id(value) not in made:
        step = named(value) or value
        inputs = tuple([_simplified(own, made) for own in step.inputs])
        made[id(value)] = value, Step(step.op, inputs, step.dtype, step.shape, **step.options)
    return made[id(value)][1]


def _in_one_pass(steps: Sequence[Step]) -> Sequence[Tensor]:
    """Of steps with no join among them."""
    made: dict[int, tuple[Step, Step]] = {}
    simple = [_simplified(step, made) for step in steps]
    first = simple[0]
    if (
        len(simple) == 1
        and first.op in NAMED
        and all([own is None or own.op == "tensor" for own in first.inputs])
    ):
        return [getattr(_ops, first.op)(*[own and own.tensor for own in first.inputs], **first.options)]
    every = list(walk(simple))
    read = [step for step in every if step.op == "tensor"]
    if len(every) - len(read) <= FEW_STEPS * len(steps) and not any([step.op in NAMED for step in every]):
        return _interpret(steps, {}, _in_torch)

    def function(*stand_ins: Any) -> list[Any]:
        return _interpret(simple, dict(zip(map(id, read), stand_ins, strict=True)), _in_rooflight)

    results: list[Tensor] = run(function, tuple([step.tensor for step in read]), {}, None)
    return results


def _fast(step: Step) -> Any:
    if step.op == "tensor":
        return step.tensor
    if not step.joins:
        return _in_one_pass([step])[0]
    if rotation := rotation_of(step):
        with suppress(TypeError, ValueError):
            return rotate([rotation])[0]
    if step.op in JOINS and not any([own.joins for own in step.inputs]):
        parts = iter(
            _in_one_pass(pending) if (pending := [own for own in step.inputs if own.op != "tensor"]) else ()
        )
        inputs = [own.tensor if own.op == "tensor" else next(parts) for own in step.inputs]
        return _in_torch(step, inputs)
    return _interpret([step], {}, _in_torch)[0]


def computed(steps: Sequence[Step]) -> Sequence[Tensor]:
    """An op refuses what it does not take, such as sparse tensors and those of `vmap`."""
    if len(steps) == 2 and steps[0].joins and (q := rotation_of(steps[0])) and (k := rotation_of(steps[1])):
        with suppress(TypeError, ValueError):
            return rotate([q, k]) if go_together(q, k) else [*rotate([q]), *rotate([k])]
    results = []
    for step in steps:
        try:
            results.append(_fast(step))
        except (TypeError, ValueError):
            results += _interpret([step], {}, _in_torch)
    return results


def on_tensors(step: Step) -> tuple[Callable[..., Tensor], list[Tensor]]:
    """The step as a function of the tensors that it reads, and those. The function holds none of them."""
    every = list(walk([step]))
    places = {id(own): place for place, own in enumerate(every)}
    recipe = [
        (
            own.op,
            [[places[id(value)]] if is_step(value) else value for value in own.inputs],
            own.dtype,
            own.shape,
            own.options,
        )
        for own in every
    ]

    def function(*tensors: Tensor) -> Tensor:
        given = iter(tensors)
        made: list[Step] = []
        for op, inputs, dtype, shape, options in recipe:
            own = tuple([made[value[0]] if type(value) is list else value for value in inputs])
            made.append(known(next(given)) if op == "tensor" else Step(op, own, dtype, shape, **options))
        return computed(made[-1:])[0]

    return function, [own.tensor for own in every if own.op == "tensor"]


def recognised(steps: Sequence[Step]) -> list[str]:
    """The ops of rooflight's that they hold."""
    if all([rotation_of(step) or pairwise(uncast(step, step.dtype), step.dtype) for step in steps]):
        return ["rope_qk" if len(steps) == 2 else "rope"]
    made: dict[int, tuple[Step, Step]] = {}
    every = list(walk([_simplified(step, made) for step in steps]))
    return [own.op for own in every if own.op in NAMED] + ["glu" for own in every if is_gated(own)]
