"""``torch.ops.rooflight.fused``: a fused function as one custom op, which takes its program as text.

A program is its steps and its results. A step is an op of rooflight's, a tensor's method or a function of
PyTorch's. On stand-ins the steps record the pass, and on fake tensors they give its shapes.
"""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from . import _core, _gradients, _traced
from ._autograd import save, saved
from ._custom_ops import UNCAPTURED, refuse_tangents
from ._signatures import SIGNATURES
from ._spellings import IN_PLACE, OPERATORS, TORCH, Table
from ._tracing import run

# The steps, and so all that a saved program can ask for, beside rooflight's ops.
OPERATIONS: Table = {
    name: getattr(operator, name)
    for name in (*OPERATORS, *IN_PLACE, "__getitem__")
    if hasattr(operator, name)
}
ON_STAND_INS = OPERATIONS | TORCH
ON_FAKES = OPERATIONS | {
    name: getattr(library, name)
    for library in (torch.nn.functional, Tensor, torch)
    for name in TORCH
    if callable(getattr(library, name, None))
}

BUILDERS: Table = {
    "tuple": lambda *entries: entries,
    "list": lambda *entries: list(entries),
    "slice": slice,
    "ellipsis": lambda: ...,
    "float": float,
    "word": lambda signed: signed + 2**64,
    "dtype": _traced.DTYPES.__getitem__,
}

INPUTS = "str program, Tensor[] tensors, SymInt[] integers, Tensor[] held"

_parsed = lru_cache(ast.literal_eval)


def _replay(program: str, call: Callable[..., Any], functions: Table, **lists: Sequence[Any]) -> list[Any]:
    """`call` does rooflight's ops, and `functions` PyTorch's. `lists` have what the steps refer to."""
    values: list[Any] = []
    lists["values"] = values

    def decoded(own: Any) -> Any:
        if type(own) is not tuple:
            return own
        return lists[own[0]][own[1]] if own[0] in lists else BUILDERS[own[0]](*map(decoded, own[1:]))

    steps, results = _parsed(program)
    for is_op, name, arguments, options in steps:
        arguments, named = tuple(map(decoded, arguments)), {key: decoded(own) for key, own in options}
        values.append(call(name, arguments, None) if is_op else functions[name](*arguments, **named))
    return list(map(decoded, results))


def _run(program: str, tensors: Any, integers: Any, held: Any, outs: Any = None) -> Any:
    refuse_tangents()
    floats = [holder.item() for holder in held]

    def function(*stand_ins: Any) -> Any:
        results = _replay(
            program, _core.call, ON_STAND_INS, tensors=stand_ins, integers=integers, floats=floats
        )
        # A custom op's results must have memory of their own.
        return results if outs else [_core.operate("copy", result) for result in results]

    results = run(function, tuple(tensors), {}, outs)
    return None if outs else results


def _unfilled(program: str, tensors: Any, integers: Any, held: Any) -> list[Tensor]:
    def call(name: str, arguments: tuple[Any, ...], _: None) -> Any:
        signature = SIGNATURES[name]
        given = {own.name: value for own, value in zip(signature.parameters, arguments, strict=True)}
        if "shape" in given:
            return tensors[0].new_empty(
                given["shape"], dtype=given["dtype"] or getattr(torch, signature.results[0].dtype)
            )
        # An op of numbers gives a number, of which only the type matters here.
        return (
            _traced.call(name, arguments, None)
            if _traced.has_tensor(arguments)
            else 1.0
            if float in map(type, arguments)
            else 1
        )

    results = _replay(program, call, ON_FAKES, tensors=tensors, integers=integers, floats=[1.0] * len(held))
    return [result.new_empty(result.shape) for result in results]


def _run_backward(program: str, tensors: Any, integers: Any, held: Any, upstreams: Any, wanted: Any) -> Any:
    floats = [holder.item() for holder in held]

    def function(*stand_ins: Any) -> Any:
        # A view of an argument would be a variable of its own, whose gradient nothing passed on.
        whole = [_core.operate("copy", stand_in) for stand_in in stand_ins]
        return _replay(program, _core.call, ON_STAND_INS, tensors=whole, integers=integers, floats=floats)

    return _gradients.materialised(
        _gradients.of_function(function, tensors, upstreams, wanted), tensors, wanted
    )


def _differentiate(op: Any, name: str, **options: Any) -> None:
    """Gives `op` its autograd, by way of a second op."""
    backward_op = custom_op(
        f"rooflight::{name}_backward",
        _run_backward,
        mutates_args=(),
        schema=f"({INPUTS}, Tensor?[] upstreams, bool[] wanted) -> Tensor[]",
        **options,
    )
    backward_op.register_fake(lambda _, tensors, *rest: _gradients.unfilled(tensors, rest[-1]))
    backward_op.register_autograd(_gradients.refuse_second_derivative)

    def setup(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.program, tensors, ctx.integers, held = inputs
        ctx.wanted = [tensor.requires_grad for tensor in tensors]
        save(ctx, [*tensors, *held])

    def backward(ctx: Any, upstreams: Any) -> Any:
        every, count = saved(ctx), len(ctx.wanted)
        made = backward_op(ctx.program, every[:count], ctx.integers, every[count:], upstreams, ctx.wanted)
        # An empty list counts as one of tensors.
        return (
            None,
            _gradients.spread(made, ctx.wanted),
            None if ctx.integers else [],
            [None] * len(every[count:]),
        )

    op.register_autograd(backward, setup_context=setup)


def _define(*, writes: bool, holds: bool) -> Any:
    """An op that reads floats from the host stays out of CUDA graphs."""
    name = "fused" + "_into" * writes + "_held" * holds
    options = UNCAPTURED if holds else {}
    op = custom_op(
        f"rooflight::{name}",
        _run,
        mutates_args=["outs"] * writes,
        schema=f"({INPUTS}, Tensor(a!)[] outs) -> ()" if writes else f"({INPUTS}) -> Tensor[]",
        **options,
    )
    op.register_fake((lambda *_: None) if writes else _unfilled)
    if not writes:
        _differentiate(op, name, **options)
    return getattr(torch.ops.rooflight, name).default


# By whether they write to outputs, and whether they hold floats.
FUSED = [[_define(writes=writes, holds=holds) for holds in (False, True)] for writes in (False, True)]
