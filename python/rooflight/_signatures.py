"""The ops' declarations, as the crate rooflight-signatures has and explains them."""

from typing import NamedTuple

from . import _core


class Parameter(NamedTuple):
    name: str
    # The variant of its type, such as "Input", and what that holds, such as "Operand".
    kind: str
    detail: str
    default: str | None
    takes_none: bool
    takes_scalar: bool


class ResultRule(NamedTuple):
    name: str
    source: str
    shape: str
    # A rule's name, or a dtype's.
    dtype: str


class Signature(NamedTuple):
    name: str
    doc: str
    example: str
    domain: str
    positional: int
    parameters: tuple[Parameter, ...]
    results: tuple[ResultRule, ...]


SIGNATURES = {
    name: Signature._make(
        (name, *rest, tuple(map(Parameter._make, parameters)), tuple(map(ResultRule._make, results)))
    )
    for name, *rest, parameters, results in _core.signatures()
}
