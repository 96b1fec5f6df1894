"""Fused expressions."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from ._core import current_trace, is_recorded
from ._dispatch import Array, is_compiling, recording
from ._moments import Moments
from ._moments_array import MomentsArray
from ._tracing import run

Result = TypeVar("Result")


def fuse(function: Callable[..., Result]) -> Callable[..., Result]:
    """Makes a function of elementwise ops, random draws and whole rows run as one pass, with no temporaries.

    It gives what the function itself gives, except that float16 and bfloat16 are not rounded in between, or
    it raises. Reductions may feed later steps, and it may end in `moments`. It may return up to 8 new arrays,
    in tuples, lists, dicts and dataclasses, beside plain values and untouched arguments. ``out=`` has the
    form of the result, with None to allocate, and may hold inputs. There may be 1,024 ops, and 16 arrays or
    draws.

    The function runs at every call, with stand-ins for the arrays among its arguments, and for those in
    tuples, lists, dicts and dataclasses. Control flow cannot depend on their elements. Numbers and other
    objects are themselves, and a new number compiles nothing. Besides operators and rooflight's functions, a
    stand-in takes these, with the meaning that they have in its own library:

    - For NumPy and `Tensor`: the elementwise functions, and sum, prod, mean, var, std, min, max, argmin,
      argmax, any, all, where, clip, take, take_along_axis, interp, expand_dims and squeeze.
    - For PyTorch: those elementwise functions and reductions, and amin, amax, logsumexp, softmax,
      log_softmax, relu, clamp, where, masked_fill, take_along_dim, unsqueeze, squeeze, to, type_as, float,
      half and their like. ``detach`` and ``torch.no_grad()`` stop a gradient.
    - ``shape``, ``dtype``, ``ndim``, ``device`` and ``len``. ``isinstance`` works for NumPy and `Tensor`. For
      other libraries it raises, and in a function that names ``isinstance`` so may ``torch.where``.
    - Basic indices, which give a view of an argument. Of a computed value, None and a 0 on an axis of one
      element are free, and any other is a `take`. A slice has a gradient.
    - ``reshape``, ``transpose``, ``split`` and other views, of an argument alone.

    rooflight's functions of plain numbers give a number, but `where` of two gives float32, int64 or bool.
    Ctrl-C stops a long reduction of draws, unless it is a single product, or reads Sobol points, a softmax or
    a norm.

    >>> @rl.fuse
    ... def shares(x):
    ...     total = x.sum(axis=-1, keepdims=True)
    ...     return x / total, total[..., 0]
    >>> shares(np.array([[1.0, 3.0], [4.0, 4.0]]))
    (array([[0.25, 0.75],
            [0.5 , 0.5 ]]), array([4., 8.]))
    """

    def fused(*arguments: Any, out: Any = None, **named: Any) -> Any:
        is_compiled = is_compiling()
        if recording.recorder is not None or (not is_compiled and current_trace() is not None):
            if out is not None:
                raise TypeError("a fused function takes no out inside another; give it to the outermost")
            return function(*arguments, **named)
        if is_compiled or ("torch" in sys.modules and is_recorded()):
            from ._recorder import record

            return record(function, arguments, named, out)
        return run(function, arguments, named, out)

    # PyTorch's compiler keeps a few versions of each piece of code, which all fused functions would share.
    if not is_compiling():
        fused.__code__ = fused.__code__.replace(co_name=str(getattr(function, "__name__", "fused")))
    return functools.wraps(function)(fused)


@overload
def moments(x: Array, axis: None = None) -> Moments: ...
@overload
def moments(x: Array, axis: int | Sequence[int]) -> MomentsArray: ...


def moments(x: Array, axis: int | Sequence[int] | None = None) -> Any:
    """The `Moments` of all the floats in ``x``, in one pass. A fused function may end in it.

    Along an ``axis`` or several it gives a `MomentsArray`, with the shape of the other axes. That takes more
    than one pass, but it too stores no element.

    >>> rl.moments([1.0, 3.0, 8.0]).variance
    13.0
    >>> rl.moments([[1.0, 3.0, 8.0], [2.0, 2.0, 2.0]], axis=1).variance
    array([13.,  0.])
    """
    trace = recording.recorder if is_compiling() else current_trace() or recording.recorder
    if issubclass(type(x), (list, tuple)):
        x = np.asarray(x, np.float64)
    axes = axis if axis is None or isinstance(axis, (list, tuple)) else (axis,)
    return _moments_of(x, axes) if trace is None else trace.moments(x, axes)


_moments_of = fuse(moments)
