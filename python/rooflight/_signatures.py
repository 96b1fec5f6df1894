"""The ops' declarations, as the crate rooflight-signatures has and explains them."""

from collections import namedtuple
from collections.abc import Sequence

from . import _core

# `kind` is the variant of its type, such as "Input", and `detail` what that holds, such as "Operand".
Parameter = namedtuple("Parameter", "name kind detail default takes_none takes_scalar")
# `shape` names a rule, and `dtype` a rule or a dtype. `needs` names an option without which it is absent.
ResultRule = namedtuple("ResultRule", "name source shape dtype needs")
# It `waits` if the data decide a shape where a result is absent.
Signature = namedtuple("Signature", "name doc example domain positional waits fuses parameters results")

SIGNATURES = {
    name: Signature._make(
        (name, *rest, tuple(map(Parameter._make, parameters)), tuple(map(ResultRule._make, results)))
    )
    for name, *rest, parameters, results in _core.signatures()
}


def count_results(signature: Signature, arguments: Sequence[object]) -> int:
    """Those of a call with an argument for each parameter."""
    given = zip(signature.parameters, arguments, strict=True)
    absent = [own.name for own, value in given if value is None or (own.kind == "Switch" and not value)]
    return len([rule for rule in signature.results if rule.needs not in absent])
