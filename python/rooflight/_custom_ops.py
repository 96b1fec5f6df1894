"""``torch.ops.rooflight``: a custom op for each signature, for PyTorch's tracers. None writes to an input."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.library import custom_op

from . import _core, _fakes, _gradients
from ._autograd import save, saved
from ._signatures import SIGNATURES, Parameter, Signature

# An op that reads a number from a tensor on the host must not be replayed. Versions without this tag put no
# graph that has such a tensor in a CUDA graph.
UNCAPTURED: dict[str, Any] = (
    {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
)

# A fill's shape comes as a tensor that is like its result, and so brings the device too.
SCHEMA_TYPES = {
    "Input": "Tensor?",
    "Shape": "Tensor",
    "Switch": "bool",
    "Integer": "SymInt?",
    "Axes": "SymInt[]?",
    "Interval": "float[]",
    "DType": "ScalarType?",
    "Choice": "str",
}


def refuse_tangents() -> None:
    """`torch.func.jvp` strips a custom op's inputs of their tangents, and takes its result's for zero."""
    if forward_ad._current_level >= 0:
        raise ValueError("a forward gradient is being computed, which a traced op of rooflight would lose")


class Slots(NamedTuple):
    """The arguments of a custom op that one parameter becomes."""

    parameter: Parameter
    # How many are numbers. Those are signed, so a word takes two: its high half and its low half.
    numbers: int
    # The type of the one that is no number, if there is one.
    other: str | None


def _slots(parameter: Parameter, shaping: Sequence[str]) -> Slots:
    numbers = 2 if parameter.detail == "Word" else 1
    if parameter.kind in ("Switch", "Float", "Integer") and parameter.name not in shaping:
        return Slots(parameter, numbers, None)
    may_be_number = parameter.takes_scalar or parameter.detail in ("Condition", "Indices")
    return Slots(parameter, numbers if may_be_number else 0, SCHEMA_TYPES.get(parameter.kind))


def _may_give_floats(signature: Signature) -> bool:
    has_input = any([own.kind == "Input" for own in signature.parameters])
    return has_input and any([rule.dtype not in ("bool", "int64") for rule in signature.results])


def _differentiate(op: Any, backward_op: Any) -> None:
    """`backward_op` takes the arguments of `op`, the upstream gradients, and which arguments need theirs."""
    backward_op.register_fake(lambda *every: _gradients.unfilled(every[:-2], every[-1]))
    backward_op.register_autograd(_gradients.refuse_second_derivative)

    def setup(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.needed = [isinstance(own, torch.Tensor) and own.requires_grad for own in inputs]
        save(ctx, inputs)

    def backward(ctx: Any, *upstreams: Any) -> Any:
        return tuple(_gradients.spread(backward_op(*saved(ctx), list(upstreams), ctx.needed), ctx.needed))

    op.register_autograd(backward, setup_context=setup)


class CustomOp:
    """``plain`` takes the numbers, then the others, and last the dtype that an output asks of the result.

    PyTorch compiles a float into the graph. So ``held`` first takes one more argument for each number: None,
    or a tensor on the host that holds it.

    One that `is_short` lacks the results that need an option.
    Each op with gradients has a second that gives them.
    """

    def __init__(self, signature: Signature, *, is_short: bool = False):
        results = tuple(rule for rule in signature.results if not (is_short and rule.needs))
        self.signature, self.waits = signature._replace(results=results), is_short and signature.waits
        self._name = signature.name.replace(".", "_") + "_short" * is_short
        shaping = [name for rule in signature.results for name in _fakes.READ_BY.get(rule.shape, ())]
        self.slots = tuple(_slots(parameter, shaping) for parameter in signature.parameters)
        numbers = [f"{own.parameter.name}_{half}" for own in self.slots for half in range(own.numbers)]
        self._count = len(numbers)

        schema = [f"Scalar? {name}" for name in numbers]
        schema += [f"{own.other} {own.parameter.name}" for own in self.slots if own.other]
        schema += ["ScalarType? wanted"]
        self.plain = self._define(schema, holders=0)
        if numbers:
            self.held = self._define(
                [f"Tensor? held_{name}" for name in numbers] + schema, holders=len(numbers)
            )

    def _define(self, schema: list[str], holders: int) -> Any:
        name, results = self._name + "_held" * bool(holders), self.signature.results
        options = {"mutates_args": (), **(UNCAPTURED if holders or self.waits else {})}
        returned = "Tensor" if len(results) == 1 else f"({', '.join(['Tensor'] * len(results))})"
        run = partial(self._run, holders)
        op = custom_op(f"rooflight::{name}", run, schema=f"({', '.join(schema)}) -> {returned}", **options)
        op.register_fake(lambda *every: _fakes.unfilled(self.signature, self._others(every), every[-1]))
        if _may_give_floats(self.signature):
            schema = [*schema, "Tensor?[] upstreams", "bool[] needed"]
            run = partial(self._run_backward, holders)
            backward_op = custom_op(
                f"rooflight::{name}_backward", run, schema=f"({', '.join(schema)}) -> Tensor[]", **options
            )
            _differentiate(op, backward_op)
        return getattr(torch.ops.rooflight, name).default

    def _others(self, arguments: Sequence[Any]) -> dict[str, Any]:
        names = [own.parameter.name for own in self.slots if own.other]
        return dict(zip(names, arguments[-1 - len(names) : -1], strict=True))

    def _values(self, holders: int, arguments: Sequence[Any]) -> list[Any]:
        """One for each of the signature's parameters."""
        held = [None if holder is None else holder.item() for holder in arguments[:holders]] or [
            None
        ] * self._count
        numbers = (
            own if value is None else value for own, value in zip(arguments[holders:], held, strict=False)
        )
        others, values = self._others(arguments), []
        for parameter, count, _ in self.slots:
            high = next(numbers) if count == 2 else 0
            number = next(numbers) if count else None
            value = (
                others.get(parameter.name) if number is None else high * 2**32 + number if high else number
            )
            values.append(others[parameter.name].shape if parameter.kind == "Shape" else value)
        return values

    def _run(self, holders: int, *arguments: Any) -> Any:
        refuse_tangents()
        signature, others, wanted = self.signature, self._others(arguments), arguments[-1]
        is_unusual = wanted is not None and wanted != _fakes.dtype_by(signature.results[0], others)
        out = _fakes.unfilled(signature, others, wanted) if is_unusual or "shape" in others else None
        return _core.call(signature.name, tuple(self._values(holders, arguments)), out)

    def _run_backward(self, holders: int, *every: Any) -> Any:
        *arguments, upstreams, needed = every
        values, flags = self._values(holders, arguments), self._others(needed)
        wanted = [flags.get(own.name, False) for own in self.signature.parameters]
        return _gradients.materialised(
            _gradients.of_op(self.signature.name, values, upstreams, wanted), values, wanted
        )


OPS = {name: CustomOp(signature) for name, signature in SIGNATURES.items()}
SHORT_OPS = {
    name: CustomOp(signature, is_short=True)
    for name, signature in SIGNATURES.items()
    if any(rule.needs for rule in signature.results)
}
