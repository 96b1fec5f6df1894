"""``torch.ops.rooflight``: a custom op for each signature, for PyTorch's tracers. None writes to an input."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.library import custom_op

from . import _core, _fakes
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


class CustomOp:
    """``plain`` takes the numbers, then the others, and last the dtype that an output asks of the result.

    PyTorch compiles a float into the graph. So ``held`` first takes one more argument for each number: None,
    or a tensor on the host that holds it.

    An op that `waits` is the form in which the data decide a shape. It lacks the results that need an option.
    """

    def __init__(self, signature: Signature, *, waits: bool = False):
        results = tuple(rule for rule in signature.results if not (waits and rule.needs))
        self.signature, self.waits = signature._replace(results=results), waits
        shaping = [name for rule in signature.results for name in _fakes.READ_BY.get(rule.shape, ())]
        self.slots = tuple(_slots(parameter, shaping) for parameter in signature.parameters)
        numbers = [f"{own.parameter.name}_{half}" for own in self.slots for half in range(own.numbers)]
        self._count = len(numbers)

        schema = [f"Scalar? {name}" for name in numbers]
        schema += [f"{own.other} {own.parameter.name}" for own in self.slots if own.other]
        schema += ["ScalarType? wanted"]
        self.plain = self._define("", schema, self._run, **(UNCAPTURED if waits else {}))
        if numbers:
            holders = [f"Tensor? held_{name}" for name in numbers]
            self.held = self._define("_held", holders + schema, self._run_held, **UNCAPTURED)

    def _define(self, suffix: str, schema: list[str], run: Callable[..., Any], **options: Any) -> Any:
        name = self.signature.name.replace(".", "_") + ("_waiting" if self.waits else "") + suffix
        results = len(self.signature.results)
        returned = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
        op = custom_op(
            f"rooflight::{name}",
            run,
            mutates_args=(),
            schema=f"({', '.join(schema)}) -> {returned}",
            **options,
        )
        op.register_fake(lambda *every: _fakes.unfilled(self.signature, self._others(every), every[-1]))
        return getattr(torch.ops.rooflight, name).default

    def _others(self, arguments: Sequence[Any]) -> dict[str, Any]:
        names = [own.parameter.name for own in self.slots if own.other]
        return dict(zip(names, arguments[-1 - len(names) : -1], strict=True))

    def _run_held(self, *arguments: Any) -> Any:
        holders, rest = arguments[: self._count], list(arguments[self._count :])
        for place, holder in enumerate(holders):
            if holder is not None:
                rest[place] = holder.item()
        return self._run(*rest)

    def _run(self, *arguments: Any) -> Any:
        refuse_tangents()
        signature, others, wanted = self.signature, self._others(arguments), arguments[-1]
        numbers, values = iter(arguments), []
        is_unusual = wanted is not None and wanted != _fakes.dtype_by(signature.results[0], others)
        for parameter, count, _ in self.slots:
            high = next(numbers) if count == 2 else 0
            number = next(numbers) if count else None
            value = (
                others.get(parameter.name) if number is None else high * 2**32 + number if high else number
            )
            if parameter.kind == "Shape":
                value, is_unusual = others[parameter.name].shape, True
            values.append(value)
        out = _fakes.unfilled(signature, others, wanted) if is_unusual else None
        return _core.call(signature.name, tuple(values), out)


OPS = {name: CustomOp(signature) for name, signature in SIGNATURES.items()}
WAITING_OPS = {
    name: CustomOp(signature, waits=True)
    for name, signature in SIGNATURES.items()
    if any(rule.needs for rule in signature.results)
}
