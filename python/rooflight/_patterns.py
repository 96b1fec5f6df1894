"""Finds the norms and gates among steps, however they are spelled."""

from typing import Any

import torch

from ._steps import Step, alike, broadcast, cast, either_way, is_step, op_of, uncast, walk

ACTIVATIONS = ("silu", "gelu", "sigmoid", "tanh", "erf", "relu")


def _factors(value: Any, dtype: torch.dtype) -> list[Any]:
    value = uncast(value, dtype)
    op = op_of(value)
    if op == "multiply":
        return _factors(value.inputs[0], dtype) + _factors(value.inputs[1], dtype)
    if op == "divide" and op_of(root := uncast(value.inputs[1], dtype)) == "sqrt":
        return [*_factors(value.inputs[0], dtype), Step("rsqrt", root.inputs, root.dtype, root.shape)]
    return [value]


def _without(factors: list[Any], some: list[Any], dtype: torch.dtype) -> list[Any] | None:
    rest = list(factors)
    for wanted in some:
        place = next((place for place, own in enumerate(rest) if alike(own, wanted, dtype)), None)
        if place is None:
            return None
        del rest[place]
    return rest


def _less_number(value: Any, dtype: torch.dtype) -> tuple[Any, float]:
    """A step and the number that is added to it."""
    value = uncast(value, dtype)
    for step, number in either_way(value, "add"):
        if not is_step(number):
            return uncast(step, dtype), number
    return value, 0.0


def _uncentred(value: Step, dtype: torch.dtype) -> Step | None:
    """x, if this is x less its mean."""
    if value.op == "subtract" and op_of(mean := uncast(value.inputs[1], dtype)) == "mean":
        return uncast(mean.inputs[0], dtype) if alike(value.inputs[0], mean.inputs[0], dtype) else None
    return None


def _measured(spread: Step, factors: list[Any], dtype: torch.dtype) -> Step | None:
    """The step whose mean square this is."""
    if spread.op == "var" and spread.options["ddof"] == 0:
        centred = [own for own in factors if is_step(own) and _uncentred(own, dtype) is not None]
        return next((own for own in centred if alike(own.inputs[0], spread.inputs[0], dtype)), None)
    if spread.op != "mean":
        return None
    squares = uncast(spread.inputs[0], dtype)
    is_product = squares.op == "multiply" and alike(squares.inputs[0], squares.inputs[1], dtype)
    x: Step | None = uncast(squares.inputs[0], dtype) if is_product or squares.op == "square" else None
    return x


def _product(first: Step, others: list[Any]) -> Step:
    for other in others:
        dtype, shape = first.dtype, first.shape
        if is_step(other):
            dtype, shape = torch.promote_types(dtype, other.dtype), broadcast(shape, other.shape) or shape
        first = Step("multiply", (first, other), dtype, shape)
    return first


def _norm(factors: list[Any], dtype: torch.dtype) -> Step | None:
    for gain in [own for own in factors if op_of(own) == "rsqrt"]:
        spread, eps = _less_number(gain.inputs[0], dtype)
        x = _measured(spread, factors, dtype)
        rest = None if x is None else _without(factors, [gain, *_factors(x, dtype)], dtype)
        if x is None or rest is None:
            continue
        uncentred, weight, offset = _uncentred(x, dtype), None, 0.0
        for place, own in enumerate(rest):
            table, number = _less_number(own, dtype)
            if op_of(table) == "tensor" and table.shape == x.shape[-1:]:
                weight, offset = table, number
                del rest[place]
                break
        op, x = ("rms_norm", x) if uncentred is None else ("layer_norm", uncentred)
        x = cast(x, torch.promote_types(x.dtype, dtype))
        return _product(Step(op, (x, weight), x.dtype, x.shape, eps=eps, weight_offset=offset), rest)
    return None


def _glu(factors: list[Any], like: Step) -> Step | None:
    for active, up in (factors, factors[::-1]) if len(factors) == 2 else ():
        if op_of(active) in ("silu", "gelu", "sigmoid") and op_of(up) == "tensor":
            gate = uncast(active.inputs[0], like.dtype)
            name = "gelu_tanh" if active.options.get("approximate") == "tanh" else active.op
            if gate.dtype == up.dtype == like.dtype and gate.shape == up.shape and up not in walk([gate]):
                return Step("glu", (gate, up), like.dtype, like.shape, activation=name)
    return None


def named(step: Step) -> Step | None:
    """The same values from a norm or a glu, if it is a product that holds one."""
    inner = uncast(step, step.dtype)
    if inner.op in ("rms_norm", "layer_norm") and inner is not step and inner.inputs:
        x, *tables = [uncast(own, step.dtype) for own in inner.inputs]
        fits = x.dtype == step.dtype
        return Step(inner.op, (x, *tables), step.dtype, step.shape, **inner.options) if fits else None
    factors = _factors(step, step.dtype)
    found = None if len(factors) < 2 else _norm(factors, step.dtype) or _glu(factors, step)
    return None if found is None else cast(found, step.dtype)


def is_gated(step: Step) -> bool:
    """Whether it multiplies an activation of one tensor by another of its shape, among any other steps."""
    if step.op != "multiply" or not any([own.op in ACTIVATIONS for own in walk([step])]):
        return False
    return len([own for own in walk([step]) if own.op == "tensor" and own.shape == step.shape]) > 1
