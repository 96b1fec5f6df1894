"""Runs a function on stand-ins, and then the pass that they recorded."""

import gc
import math
import sys
from collections.abc import Callable
from typing import Any

from ._core import Trace, Value, fused
from ._moments import Moments
from ._moments_array import MomentsArray
from ._stand_ins import StandIns, constant


def uncompiled(function: Callable[..., Any]) -> Any:
    """The function, hidden from PyTorch's compiler, which cannot follow a trace."""
    return sys.modules["torch"].compiler.disable(function) if "torch._dynamo" in sys.modules else function


def _refuse_kept_values(trace: Trace) -> None:
    """Where the plain function leaves an array behind, this one would leave a stand-in."""
    # Only garbage may hold them, as the cycle of an inner function that calls itself does.
    for generation in range(3):
        gc.collect(generation)
        if not trace.has_stand_ins():
            return
    raise TypeError(
        "a fused function cannot keep a traced value, which has no elements; return it, alone or in a tuple, "
        "list, dict or dataclass"
    )


def _array(made: Any) -> Any:
    if type(made) is not tuple:
        return made
    return Moments.from_parts(*made) if len(made) == 2 else _moments_along(*made)


def _moments_along(parts: Any, shape: list[int], axes: list[int]) -> MomentsArray:
    reduced = {axis % len(shape) for axis in axes}
    kept = [extent for axis, extent in enumerate(shape) if axis not in reduced]
    return MomentsArray.from_parts(math.prod(shape[axis] for axis in reduced), parts.reshape(*kept, 4))


def run(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
    trace = Trace(False)
    # Arrays and numbers are the usual arguments, and one array the usual result. They take the shortest way.
    flat = None if named else trace.stand_ins(arguments)
    stand_ins, place = StandIns(trace) if flat is None else None, None
    try:
        if stand_ins is None:
            result = trace.run(function, flat, None)
        else:
            result = stand_ins.call_on_stand_ins(function, arguments, named)
        if type(result) is Value and result._array is None:
            place = trace.place(result)
        else:
            made: list[tuple[int, Any]] = []
            assemble = (stand_ins or StandIns(trace)).gather(result, out, made) or constant(result)
    except ValueError as error:
        if "read-only" in str(error):
            raise ValueError(f"{error}; in a fused function, so is any array that an op has read") from error
        raise
    finally:
        trace.end()
    del flat, stand_ins, result
    if trace.has_stand_ins():
        _refuse_kept_values(trace)
    if place is not None:
        return _array(fused(trace, [place], out)[0])
    places, outs = zip(*made, strict=True) if made else ((), ())
    return assemble(list(map(_array, fused(trace, places, None if out is None else outs))) if made else [])
