"""Computes steps in as few passes as it can: as a named op, as a fused function, or else as PyTorch would."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _ops
from ._layouts import as_before, in_order, order_of
from ._patterns import is_gated, named
from ._rotations import go_together, pairwise, rotating, rotation_of
from ._steps import JOINS, Step, is_step, uncast, walk
from ._tracing import run

# From the tensors that some steps read to their results.
Plan = Callable[..., Sequence[Tensor]]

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


def _interpreted(steps: Sequence[Step], apply: Callable[[Step, list[Any]], Any]) -> Plan:
    every = list(walk(steps))

    def interpret(*tensors: Any) -> list[Any]:
        values: dict[Step, Any] = {}
        for step in every:
            inputs = [values[own] if is_step(own) else own for own in step.inputs]
            values[step] = tensors[step.tensor] if step.op == "tensor" else apply(step, inputs).to(step.dtype)
        return [values[step] for step in steps]

    return interpret


def _in_torch(step: Step, inputs: list[Any]) -> Any:
    return (IN_TORCH.get(step.op) or getattr(torch, step.op))(*inputs, **step.options)


def _in_rooflight(step: Step, inputs: list[Any]) -> Any:
    if step.op not in NAMED:
        inputs = [
            value.to(step.dtype) if is_step(own) else value
            for own, value in zip(step.inputs, inputs, strict=True)
        ]
    return (IN_ROOFLIGHT.get(step.op) or getattr(_ops, step.op))(*inputs, **step.options)


def _simplified(value: Any, made: dict[Step, Step]) -> Any:
    """With a named op wherever one fits."""
    if not is_step(value) or value.op == "tensor":
        return value
    if value not in made:
        step = named(value) or value
        inputs = tuple([_simplified(own, made) for own in step.inputs])
        made[value] = Step(step.op, inputs, step.dtype, step.shape, **step.options)
    return made[value]


def as_function(step: Step) -> Plan:
    """Of a step with no join in it, for a fused function's stand-ins."""
    return _interpreted([_simplified(step, {})], _in_rooflight)


def _in_one_pass(steps: Sequence[Step]) -> Plan:
    """Of steps with no join among them."""
    made: dict[Step, Step] = {}
    simple = [_simplified(step, made) for step in steps]
    first, ops = simple[0], [step.op for step in walk(simple) if step.op != "tensor"]
    if len(simple) == len(ops) == 1 and first.op in NAMED:
        op, places = (
            partial(getattr(_ops, first.op), **first.options),
            [own and own.tensor for own in first.inputs],
        )
        return lambda *tensors: [op(*[None if place is None else tensors[place] for place in places])]
    if len(ops) <= FEW_STEPS * len(steps) and not set(ops) & set(NAMED):
        return _interpreted(steps, _in_torch)
    function = _interpreted(simple, _in_rooflight)
    return lambda *tensors: run(function, tensors, {}, None)


def _turns_a_part(step: Step) -> bool:
    return step.op == "cat" and any(map(rotation_of, step.inputs))


def _in_memory_order(step: Step, plan: Plan) -> Plan:
    """PyTorch's own norms give dense results."""
    every = list(walk([step]))
    places = [own.tensor for own in every if own.op == "tensor"]
    leader = next((own.tensor for own in every if own.op == "tensor" and own.shape == step.shape), None)
    if leader is None or len(step.shape) < 3 or any([own.op in NAMED for own in every]):
        return plan

    def compute(*tensors: Tensor) -> Sequence[Tensor]:
        if (order := order_of(tensors[leader])) is None:
            return plan(*tensors)
        ordered = [in_order(own, order) if place in places else own for place, own in enumerate(tensors)]
        return as_before(plan(*ordered), order)

    return compute


def _for_one(step: Step) -> Plan:
    if not step.joins:
        return _in_memory_order(step, _in_one_pass([step]))
    if (rotation := rotation_of(step)) and (rotate := rotating([rotation])):
        return rotate
    if step.op in JOINS and not any([own.joins or own.op == "tensor" for own in step.inputs]):
        parts = _in_one_pass(step.inputs)
        return lambda *tensors: [_in_torch(step, list(parts(*tensors)))]
    if _turns_a_part(step):
        plans = list(map(_for_one, step.inputs))
        return lambda *tensors: [_in_torch(step, [plan(*tensors)[0] for plan in plans])]
    return _interpreted([step], _in_torch)


def planned(steps: Sequence[Step]) -> Plan:
    """Of hollow steps, so that it holds no tensor."""
    q, k = map(rotation_of, steps) if len(steps) == 2 and steps[0].joins else (None, None)
    both = rotating([q, k]) if q and k and go_together(q, k) else None
    plans, fallback = [both] if both else list(map(_for_one, steps)), _interpreted(steps, _in_torch)

    def compute(*tensors: Tensor) -> Sequence[Tensor]:
        try:
            return [result for plan in plans for result in plan(*tensors)]
        # An op refuses what it does not take, such as sparse tensors and those of `vmap`.
        except (TypeError, ValueError):
            return fallback(*tensors)

    return compute


def recognised(steps: Sequence[Step]) -> list[str]:
    """The ops of rooflight's that hollow steps hold."""
    if all(
        [
            rotation_of(own) or pairwise(uncast(own, own.dtype), own.dtype) or _turns_a_part(own)
            for own in steps
        ]
    ):
        return ["rope_qk" if len(steps) == 2 else "rope"]
    made: dict[Step, Step] = {}
    every = list(walk([_simplified(step, made) for step in steps]))
    return [own.op for own in every if own.op in NAMED] + ["glu" for own in every if is_gated(own)]
