"""Fused expressions."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._dispatch import Array, current_trace
from ._moments import Moments
from ._tracing import Reduction, Trace, Value, is_number

# The traces that a function keeps, for the kinds of arguments that it had last.
KEPT_TRACES = 32
NUMBER, ARRAY = object(), object()


def _kind(argument: object) -> object:
    """What a trace depends on: that it is a number or an array, or else the argument itself."""
    if argument is None or isinstance(argument, (bool, str)):
        return argument
    if is_number(argument):
        return NUMBER
    # NumPy's dtypes are equal to strings and to None, so each goes with its type.
    return (type(argument), argument) if _is_option(argument) else ARRAY


def _is_option(argument: object) -> bool:
    """A dtype, a shape or some axes."""
    if isinstance(argument, tuple):
        return all(type(entry) is int for entry in argument)
    return isinstance(argument, (type, np.dtype)) or type(argument).__name__ == "dtype"


def _traced(function: Callable[..., Any], arguments: Sequence[Any], names: Sequence[str]) -> Trace:
    trace = Trace(arguments)
    values = [
        Value(trace, place, is_on_host=True, is_host_number=_kind(own) is NUMBER)
        if _kind(own) in (NUMBER, ARRAY)
        else own
        for place, own in enumerate(arguments)
    ]
    unnamed = len(arguments) - len(names)
    result = trace.run(function, *values[:unnamed], **dict(zip(names, values[unnamed:], strict=True)))
    if isinstance(result, Reduction):
        trace.ops.append(trace.ops[result.value.place])
    elif isinstance(result, Value):
        trace.record("result", [result])
    else:
        raise TypeError(f"a fused function must return one traced value, got {type(result).__name__}")
    # The trace must not keep these arrays alive.
    trace.host[: len(arguments)] = [None] * len(arguments)
    return trace


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of elementwise ops and random draws run as one pass, with no temporaries.

    It may end in a reduction or in `moments`. It is called once, with stand-ins that take Python's operators
    and rooflight's functions, and what it does is recorded. So control flow cannot depend on its arguments,
    and what it reads from outside itself is read only then. Pass a number that changes as an argument: a new
    value compiles nothing. It is traced again for another bool, string, dtype, tuple of integers or None, and
    for another shape or dtype of an array if it asked for one.

    float16 and bfloat16 are not rounded in between. There may be 128 ops, of which 64 may be numbers and 8
    arrays or draws. The result takes ``out=``, which may be an input.

    >>> distance = rl.fuse(lambda a, b: rl.sum((a - b) ** 2, axis=-1))
    >>> distance(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 0.0]))
    array([ 4., 20.])
    """
    traces: deque[tuple[object, Trace]] = deque(maxlen=KEPT_TRACES)

    def trace_for(arguments: Sequence[Any], names: Sequence[str]) -> Trace:
        key = (names, *map(_kind, arguments))
        for known, trace in tuple(traces):
            if known == key and all(_holds(arguments, *guard) for guard in trace.guards):
                return trace
        trace = _traced(function, arguments, names)
        traces.appendleft((key, trace))
        return trace

    @functools.wraps(function)
    def fused(*arguments: Any, out: Array | None = None, **named: Any) -> Any:
        if current_trace() is not None and out is None:
            return function(*arguments, **named)
        arguments += tuple(named.values())
        trace = trace_for(arguments, tuple(named))
        result = _core.fused(trace.ops, trace.evaluate(arguments), out)
        return Moments.from_parts(*result) if trace.ops[-1].name == "moments" else result

    return fused


def _holds(arguments: Sequence[Any], place: int, attribute: str, answer: object) -> bool:
    own = getattr(arguments[place], attribute, None)
    return type(own) is type(answer) and own == answer


def moments(x: Array) -> Moments:
    """The `Moments` of all the floats in ``x``, in one pass. A fused function may end in it.

    >>> rl.moments([1.0, 3.0, 8.0]).variance
    13.0
    """
    trace = current_trace()
    if isinstance(x, (list, tuple)):
        x = np.asarray(x, np.float64)
    result: Moments = _moments_of(x) if trace is None else trace.moments(x)
    return result


_moments_of = fuse(moments)
