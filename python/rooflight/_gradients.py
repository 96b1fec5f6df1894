"""Runs the gradients of a function of stand-ins. Every way into autograd ends here."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._signatures import SIGNATURES
from ._tracing import run

# The results of one pass.
MOST_RESULTS = 8
SECOND_DERIVATIVE = (
    "rooflight has no second derivatives: a gradient that it computed cannot be differentiated again"
)


def of_function(
    function: Callable[..., Sequence[Any]],
    arrays: Sequence[Any],
    upstreams: Sequence[Any],
    wanted: Sequence[bool],
    outs: Sequence[Any] | None = None,
) -> list[Any]:
    """A gradient for each array, or None if it is not wanted or no result with an upstream one reads it."""
    given = [number for number, own in enumerate(upstreams) if own is not None and own.is_floating_point()]
    numbers = [number for number, is_wanted in enumerate(wanted) if is_wanted and given]
    found: list[Any] = [None] * len(arrays)
    # A tensor that comes twice must be two variables.
    arguments = (*[array.detach() for array in arrays], *[upstreams[number] for number in given])
    for first in range(0, len(numbers), MOST_RESULTS):
        some = numbers[first : first + MOST_RESULTS]

        def backward(*stand_ins: Any, some: list[int] = some) -> Any:
            results = function(*stand_ins[: len(arrays)])
            inputs = [stand_ins[number] for number in some]
            return _core.gradients([results[number] for number in given], stand_ins[len(arrays) :], inputs)

        made = run(backward, arguments, {}, outs and [outs[number] for number in some])
        for number, gradient in zip(some, made, strict=True):
            found[number] = gradient
    return found


def of_op(
    name: str, arguments: Sequence[Any], upstreams: Sequence[Any], wanted: Sequence[bool], out: Any = None
) -> list[Any]:
    """As `of_function`, with a gradient for each of an op's arguments. The first's goes into any `out`."""
    if not SIGNATURES[name].fuses:
        raise ValueError(f"{name} has no gradient; detach its input, or use another op")
    places = [place for place, own in enumerate(arguments) if hasattr(own, "requires_grad")]
    found: list[Any] = [None] * len(arguments)
    if name == "glu" and arguments[1] is None and upstreams[0] is not None:
        # Both halves of the gradient go straight into one array.
        found[0] = arguments[0].new_empty(arguments[0].shape)
        halves, outs = (own.tensor_split(2, -1) for own in (arguments[0], found[0]))
        of_function(_step(name, arguments, [0, 1]), halves, upstreams, [True, True], outs)
    elif name == "rope_qk" and not any(wanted[2:]) and all([own is not None for own in upstreams]):
        # One call turns both back.
        names = [parameter.name for parameter in SIGNATURES[name].parameters]
        back = dict(zip(names, (*upstreams, *arguments[2:]), strict=True))
        back["inverse"] = not back["inverse"]
        found[:2] = _core.call(name, tuple(back.values()), None)
    else:
        arrays, flags = ([every[place] for place in places] for every in (arguments, wanted))
        outs = None if out is None else [out, *[None] * len(places)]
        made = of_function(_step(name, arguments, places), arrays, upstreams, flags, outs)
        for place, gradient in zip(places, made, strict=True):
            found[place] = gradient
    return [gradient if is_wanted else None for gradient, is_wanted in zip(found, wanted, strict=True)]


def _step(name: str, arguments: Sequence[Any], places: Sequence[int]) -> Callable[..., Any]:
    """The op as a function of the arguments at these places."""

    def function(*stand_ins: Any) -> Any:
        replaced = dict(enumerate(arguments)) | dict(zip(places, stand_ins, strict=True))
        results = _core.call(name, tuple(replaced.values()), None)
        return results if type(results) is tuple else (results,)

    return function


def materialised(gradients: Sequence[Any], arrays: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    """Those that are wanted, with zeros for None, as a custom op must give them."""
    every = zip(gradients, arrays, wanted, strict=True)
    return [array.new_zeros(array.shape) if own is None else own for own, array, keep in every if keep]


def unfilled(arrays: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    return [
        array.new_empty(array.shape) for array, is_wanted in zip(arrays, wanted, strict=True) if is_wanted
    ]


def spread(gradients: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    """Undoes `materialised`."""
    remaining = iter(gradients)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


def refuse_second_derivative(*_: Any) -> Any:
    raise RuntimeError(SECOND_DERIVATIVE)
