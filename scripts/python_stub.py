"""The ops' types, for generate_python.py: an op gives the kind of array that its operands are."""

from collections.abc import Callable, Iterator

from rooflight._signatures import SIGNATURES, Parameter, Signature

# A NumPy array's type has `Any` in it, and mypy gives up on such an argument if it fits several overloads
# under different types. A variable for each operand gives it the same type in all of them.
HEADER = """\
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# ruff: noqa: E501

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from ._arrays import Array, Host, Torch
from ._core import Tensor
from ._dispatch import DType

_T = TypeVar("_T")
_Host0 = TypeVar("_Host0", bound=Host)
_Host1 = TypeVar("_Host1", bound=Host)
_Host2 = TypeVar("_Host2", bound=Host)
_Any0 = TypeVar("_Any0", bound=Array)
_Any1 = TypeVar("_Any1", bound=Array)
_Any2 = TypeVar("_Any2", bound=Array)
Operand: TypeAlias = Array
"""

# Some parameters' declarations, by their names, and the type of each result.
Overload = tuple[dict[str, str], str]


def by_operands(names: list[str]) -> Iterator[Overload]:
    """PyTorch's tensors win over other libraries' arrays, those over `Tensor`, and that over NumPy's."""
    anything = {name: f"_Any{place}" for place, name in enumerate(names)}
    host = {name: f"_Host{place}" for place, name in enumerate(names)}
    for name in names:
        yield anything | {name: "Torch[_T]"}, "_T"
    for place, name in enumerate(names):
        later = {own: f"{host[own]} | Tensor" for own in names[place + 1 :]}
        yield host | later | {name: "Tensor"}, "Tensor"
    yield host, "NDArray[Any]"
    yield anything, "Any"


FILLS: list[Overload] = [
    ({"out": "Torch[_T]"}, "_T"),
    ({"out": "Tensor"}, "Tensor"),
    ({"out": "_Host0"}, "NDArray[Any]"),
    ({"device": 'Literal["cpu"] | None = None', "out": "None = None"}, "NDArray[Any]"),
    ({"device": 'Literal["cuda", "cuda:0", "wgpu", "wgpu:0"]', "out": "None = None"}, "Tensor"),
    ({"out": "_Any0 | None = None"}, "Any"),
]


def by_results(signature: Signature) -> Iterator[tuple[dict[str, str], int]]:
    """The option that adds a result, if there is one, and how many there then are. 0 is for not known."""
    count, needed = len(signature.results), signature.results[-1].needs
    if needed is None:
        yield {}, count
    elif any(own.name == needed and own.kind == "Switch" for own in signature.parameters):
        yield from (({needed: "Literal[False] = False"}, count - 1), ({needed: "Literal[True]"}, count))
        yield {needed: "bool"}, 0
    else:
        yield from (({needed: "None = None"}, count - 1), ({needed: "int"}, count))


def overloads(signature: Signature, declared: Callable[[Parameter], str]) -> Iterator[str]:
    placed = signature.parameters[: signature.positional]
    # Weights, masks and indices are usually of the operands' kind, and would multiply the overloads.
    operands = [own.name for own in placed if own.default is None and own.detail in ("Operand", "Condition")]
    for options, count in by_results(signature):
        for arrays, kind in by_operands(operands) if operands else FILLS:
            outs = ", ".join(["Array | None"] * count)
            result = f"tuple[{', '.join([kind] * count)}]" if count > 1 else kind if count else "Any"
            out = f"tuple[{outs}] | None" if count > 1 else outs or "Any"
            special = {"out": f"{out} = None"} | arrays | options
            parameters = [
                f"{own.name}: {special[own.name]}" if own.name in special else declared(own)
                for own in signature.parameters
            ]
            parameters.insert(signature.positional, "*")
            name = signature.name.rpartition(".")[2]
            yield f"@overload\ndef {name}({', '.join(parameters)}, out: {special['out']}) -> {result}: ...\n"


def stub(declared: Callable[[Parameter], str]) -> str:
    """With one line for each overload, which the formatter would spread over many."""
    names = sorted(name for name in SIGNATURES if "." not in name)
    functions = "\n".join("".join(overloads(own, declared)) for own in SIGNATURES.values())
    return f"{HEADER}\n# fmt: off\n__all__ = {names}\n\n{functions}"
