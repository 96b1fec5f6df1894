"""Python's operators, and NumPy's and PyTorch's functions and methods, as rooflight's ops on stand-ins.

Each computes what its own library does, which is not always what rooflight's function of that name does.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from . import _ops as rl
from ._core import operate
from ._signatures import SIGNATURES

Table: TypeAlias = dict[str, Callable[..., Any]]

ARITHMETIC = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "pow", "lshift": "left_shift", "rshift": "right_shift"},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
}
COMPARISONS = dict(eq="equal", ne="not_equal", lt="less", le="less_equal", gt="greater", ge="greater_equal")
SIGNS = {"neg": "negative", "pos": "copy", "abs": "abs", "invert": "bitwise_not"}


def _alone(name: str) -> Callable[[Any], Any]:
    return lambda x: operate(name, x)


def _left(name: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: operate(name, a, b)


def _right(name: str) -> Callable[[Any, Any], Any]:
    return lambda b, a: operate(name, a, b)


OPERATORS: Table = {
    **{f"__{own}__": _left(name) for own, name in (ARITHMETIC | COMPARISONS).items()},
    **{f"__r{own}__": _right(name) for own, name in ARITHMETIC.items()},
    **{f"__{own}__": _alone(name) for own, name in SIGNS.items()},
}


IN_PLACE = {f"__i{own}__": OPERATORS[f"__{own}__"] for own in ARITHMETIC}


def imported_torch() -> Any:
    """For code that is reached only with a tensor."""
    import torch

    return torch


def length(x: Any) -> int:
    if not (shape := x.shape):
        raise TypeError("an array with no axes has no length")
    return int(shape[0])


def rows(x: Any) -> Iterator[Any]:
    return (x[row] for row in range(len(x)))


def _unsqueeze(x: Any, axis: int) -> Any:
    return x[(*[slice(None)] * range(x.ndim + 1)[axis], None, ...)]


def _squeeze(x: Any, axes: Any, *, insists: bool) -> Any:
    shape = x.shape
    named = range(len(shape)) if axes is None else [range(len(shape))[axis] for axis in np.atleast_1d(axes)]
    if insists and axes is not None and any(shape[axis] != 1 for axis in named):
        raise ValueError(f"squeeze: shape {tuple(shape)} has an extent other than 1 at {axes}")
    return x[
        (*(0 if axis in named and extent == 1 else slice(None) for axis, extent in enumerate(shape)), ...)
    ]


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = operate("copy", x) if min is None else operate("at_least", x, min)
    return x if max is None else operate("at_most", x, max)


def _reduce(name: str, x: Any, dtype: Any, **options: Any) -> Any:
    if name == "std":
        variance = _reduce("var", x, dtype, **options)
        # The root of 0 has no finite slope.
        return operate("sqrt", operate("where", variance == 0, operate("detach", variance), variance))
    if dtype is not None or name in ("any", "all"):
        x = rl.astype(x, "bool" if dtype is None else dtype)
    if name in ("sum", "prod"):
        options["dtype"] = dtype
    return operate("copy", getattr(rl, name)(x, **options))


FOLDS = ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all")
REDUCTIONS = {name: name for name in FOLDS} | {"amin": "min", "amax": "max"}

_OPERANDS = {name: [own.name for own in signature.parameters] for name, signature in SIGNATURES.items()}

BOTH: Table = {
    **{name: partial(operate, name) for name, own in _OPERANDS.items() if own in (["x"], ["a", "b"])},
    "absolute": partial(operate, "abs"),
    "arctan2": partial(operate, "atan2"),
    "true_divide": partial(operate, "divide"),
    "positive": partial(operate, "copy"),
    "reciprocal": partial(operate, "divide", 1),
}


def _numpy_reduction(name: str) -> Callable[..., Any]:
    def reduce(x: Any, axis: Any = None, *, dtype: Any = None, **options: Any) -> Any:
        return _reduce(name, x, dtype, axis=axis, **options)

    return reduce


def _numpy_where(condition: Any, a: Any, b: Any) -> Any:
    condition = rl.astype(condition, "bool")
    if all(issubclass(type(own), (int, float, np.generic)) for own in (a, b)):
        return rl.where(condition, rl.where(True, a, rl.astype(condition, np.result_type(a, b))), b)
    return operate("where", condition, a, b)


def _numpy_take(x: Any, indices: Any, axis: int | None = None) -> Any:
    if axis is None and np.ndim(x) != 1:
        # `np.ravel` would copy a `Tensor` to the host.
        x = x.reshape(-1) if hasattr(x, "reshape") else np.ravel(x)
    return rl.take(x, indices, axis=axis or 0)


NUMPY: Table = BOTH | {
    **{own: _numpy_reduction(name) for own, name in REDUCTIONS.items()},
    "invert": partial(operate, "bitwise_not"),
    "power": BOTH["pow"],
    "rint": BOTH["round"],
    "copy": partial(operate, "copy"),
    "astype": lambda x, dtype, copy=True: rl.astype(x, dtype) if copy or x.dtype != dtype else x,
    "clip": lambda x, a_min=None, a_max=None, **named: _clip(x, **{"min": a_min, "max": a_max} | named),
    "where": _numpy_where,
    "take": _numpy_take,
    "take_along_axis": lambda x, indices, axis=-1: rl.take_along_axis(x, indices, axis=axis),
    "interp": lambda x, xp, fp: rl.interp(*(rl.astype(own, "float64") for own in (x, xp, fp))),
    "expand_dims": _unsqueeze,
    "squeeze": lambda x, axis=None: _squeeze(x, axis, insists=True),
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
}


def _torch_reduction(name: str) -> Callable[..., Any]:
    def reduce(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **options: Any) -> Any:
        axis, keepdims = options.pop("axis", dim), options.pop("keepdims", keepdim)
        is_unsigned = dtype is None and name in ("sum", "prod", "any", "all") and "uint" in str(x.dtype)
        if is_unsigned and name in ("sum", "prod"):
            dtype, is_unsigned = "int64", False
        result = _reduce(
            name, x, dtype, axis=None if axis in ((), []) else axis, keepdims=keepdims, **options
        )
        return _to(result, x.dtype) if is_unsigned else result

    return reduce


def _torch_spread(name: str) -> Callable[..., Any]:
    def spread(x: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, **options: Any) -> Any:
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        return _torch_reduction(name)(
            x, dim, keepdim, ddof=options.pop("correction", int(unbiased)), **options
        )

    return spread


def _torch_extreme(name: str, x: Any, *others: Any, **named: Any) -> Any:
    """Along an axis, PyTorch's would give indices too."""
    if others or named:
        raise TypeError(f"in a fused function {name} takes one tensor alone; use a{name} or {name}imum")
    return getattr(x, f"a{name}")()


def _to(x: Any, dtype: Any = None, device: Any = None) -> Any:
    if hasattr(dtype, "device"):
        dtype, device = dtype.dtype, dtype.device
    elif type(dtype) is str or hasattr(dtype, "index"):
        dtype, device = device, dtype
    if device is not None and str(device) not in (str(x.device), x.device.type):
        raise ValueError(f"a fused function cannot move a value from {x.device} to {device}")
    return x if dtype is None or x.dtype == dtype else rl.astype(x, dtype)


def _cast_to(name: str) -> Callable[[Any], Any]:
    return lambda x: _to(x, getattr(imported_torch(), name))


def _torch_softmax(x: Any, dim: int, dtype: Any = None, *, log: bool) -> Any:
    """A row with nothing left is NaN in PyTorch, where rooflight's gives zeros."""
    x = _to(x, dtype)
    shifted = x - operate("detach", rl.max(x, axis=int(dim), keepdims=True))
    total = rl.sum(rl.exp(shifted), axis=dim, keepdims=True)
    return shifted - rl.log(total) if log else rl.exp(shifted) / total


def _size(x: Any, dim: int | None = None) -> Any:
    return x.shape if dim is None else x.shape[dim]


SIZES: Table = {"size": _size, "dim": lambda x: x.ndim}

TORCH: Table = {name: own for name, own in BOTH.items() if name != "equal"} | {
    **{own: _torch_reduction(name) for own, name in (REDUCTIONS | {"logsumexp": "logsumexp"}).items()},
    **{name: _torch_spread(name) for name in ("var", "std")},
    **{name: partial(_torch_extreme, name) for name in ("min", "max")},
    **{own: OPERATORS[f"__{own}__"] for own in ("sub", "mul", "neg", *COMPARISONS)},
    **{name: _cast_to(name) for name in ("float", "double", "half", "bfloat16", "int", "long", "bool")},
    "div": BOTH["divide"],
    "sign": lambda x: rl.where(x == x, operate("sign", x), 0),
    "relu": partial(_clip, min=0),
    "gelu": rl.gelu,
    "softmax": partial(_torch_softmax, log=False),
    "log_softmax": partial(_torch_softmax, log=True),
    "clamp": _clip,
    "clip": _clip,
    "clamp_min": _clip,
    "clamp_max": lambda x, max: _clip(x, None, max),
    "where": partial(operate, "where"),
    "masked_fill": lambda x, mask, value: rl.where(mask, value, x),
    "take_along_dim": lambda x, indices, dim: rl.take_along_axis(x, indices, axis=dim),
    "to": _to,
    "type_as": _to,
    "clone": partial(operate, "copy"),
    "contiguous": lambda x: x,
    "detach": partial(operate, "detach"),
    "unsqueeze": lambda x, dim: _unsqueeze(x, dim),
    "squeeze": lambda x, dim=None: _squeeze(x, dim, insists=False),
    **SIZES,
}
