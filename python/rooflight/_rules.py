"""What each of PyTorch's functions is as a step. A rule gives None for a call that PyTorch must do itself."""

from collections.abc import Callable
from functools import cache, partial
from operator import getitem
from typing import Any

import torch

from ._steps import WIDE, Step, broadcast, cast, is_step, known, op_of

FLOATS = (torch.bfloat16, torch.float32, torch.float16, torch.float64)
LAST = {"axis": -1, "keepdims": True}
# Autocast has no rule for these. On some devices it gives the others float32.
NEVER_WIDENED = {
    "astype",
    "add",
    "subtract",
    "multiply",
    "negative",
    "clip",
    "cat",
    "stack",
    "flatten",
    "tensor",
}
NEVER_WIDENED |= {"silu", "gelu", "sigmoid", "tanh", "relu"}


def _elementwise(op: str, *inputs: Any, **options: Any) -> Step | None:
    dtype, shape = None, None
    for own in inputs:
        if is_step(own) and own.shape:
            dtype = (
                own.dtype if dtype is None or dtype is own.dtype else torch.promote_types(dtype, own.dtype)
            )
            shape = own.shape if shape is None or shape == own.shape else broadcast(shape, own.shape)
            if shape is None:
                return None
        elif type(own) not in (float, int) and not (own is None and op == "clip"):
            return None
    return None if dtype is None or shape is None else Step(op, inputs, dtype, shape, **options)


def _unary(op: str) -> Callable[..., Step | None]:
    return lambda input, inplace=False: None if inplace else _elementwise(op, input)


def _binary(op: str) -> Callable[..., Step | None]:
    return lambda input, other: _elementwise(op, input, other)


def _reflected(op: str) -> Callable[..., Step | None]:
    return lambda input, other: _elementwise(op, other, input)


def _power(input: Any, exponent: Any) -> Step | None:
    if type(exponent) not in (int, float):
        return None
    op = {2: "square", 0.5: "sqrt", -0.5: "rsqrt"}.get(exponent)
    return _elementwise("pow", input, exponent) if op is None else _elementwise(op, input)


def _clamp(input: Any, min: Any = None, max: Any = None) -> Step | None:
    has_numbers = {type(min), type(max)} <= {int, float, type(None)} and (min, max) != (None, None)
    return _elementwise("clip", input, min, max) if has_numbers else None


def _to(x: Any, dtype: Any = None) -> Step | None:
    dtype = dtype.dtype if is_step(dtype) and dtype.tensor is not None and _same_device(x, dtype) else dtype
    return cast(x, dtype) if type(dtype) is torch.dtype and dtype in FLOATS else None


def device_of(step: Step) -> Any:
    while step.tensor is None:
        step = next(own for own in step.inputs if is_step(own))
    return step.tensor.device


def _same_device(a: Step, b: Step) -> bool:
    return bool(device_of(a) == device_of(b))


def _is_last(x: Any, dim: Any) -> bool:
    dim = dim[0] if type(dim) in (list, tuple) and len(dim) == 1 else dim
    return (
        is_step(x)
        and type(dim) is int
        and dim in (-1, len(x.shape) - 1)
        and 0 not in x.shape[-1:]
        and x.shape != ()
    )


def _statistic(
    op: str, x: Any, dim: Any = None, keepdim: bool = False, *, axis: Any = None, **options: int
) -> Step | None:
    if not (keepdim and _is_last(x, dim if axis is None else axis)) or (options and op != "var"):
        return None
    return Step(op, (x,), x.dtype, torch.Size([*x.shape[:-1], 1]), **LAST, **options)


def _variance(
    x: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Step | None:
    ddof = int(unbiased) if correction is None else correction
    return _statistic("var", x, dim, keepdim, ddof=ddof) if type(ddof) is int else None


def _norm(op: str, x: Any, shape: Any, eps: float, *tables: Any) -> Step | None:
    """Which dtypes may mix depends on the device."""
    fits = _is_last(x, -1) and x.shape[-1:] == tuple(shape)
    fits = fits and all(
        [
            own is None or (is_step(own) and (own.dtype, own.shape) == (x.dtype, x.shape[-1:]))
            for own in tables
        ]
    )
    return Step(op, (x, *tables), x.dtype, x.shape, eps=eps) if fits else None


@cache
def _default_eps(dtype: torch.dtype) -> float:
    """For halves it is their own epsilon in some versions of PyTorch, and that of float32 in others."""
    with torch.autocast("cpu", enabled=False):
        is_small = bool(torch.rms_norm(torch.full((1,), 2**-10, dtype=dtype, device="cpu"), (1,)) > 0.5)
    return torch.finfo(torch.float32 if is_small and dtype not in WIDE else dtype).eps


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Step | None:
    return _norm(
        "rms_norm", input, normalized_shape, _default_eps(input.dtype) if eps is None else eps, weight
    )


def _layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Step | None:
    return _norm("layer_norm", input, normalized_shape, eps, weight, bias)


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    return input if p == 0 or (0 < p <= 1 and not training) else None


def _join(op: str, tensors: Any, dim: int = 0) -> Step | None:
    parts, first = tuple(tensors), tensors[0]
    if not (all(map(is_step, parts)) and first.shape and dim in (-1, len(first.shape) - (op == "cat"))):
        return None
    shared = -1 if op == "cat" else None
    if any(
        [
            (own.dtype, own.shape[:shared]) != (first.dtype, first.shape[:shared]) or not own.shape
            for own in parts
        ]
    ):
        return None
    extent = sum([own.shape[-1] for own in parts]) if op == "cat" else len(parts)
    return Step(op, parts, first.dtype, torch.Size([*first.shape[:shared], extent]))


def _flatten(input: Any, start_dim: int = 0) -> Step | None:
    if op_of(input) != "stack" or start_dim not in (-2, len(input.shape) - 2):
        return None
    return Step("flatten", (input,), input.dtype, torch.Size([*input.shape[:-2], input.shape[-2:].numel()]))


def _index(run: Any, x: Any, index: Any) -> Step | None:
    """Some features, as a view that remembers what it is part of. That of a cast is the cast of a view."""
    if type(index) is not tuple or not all([own is ... or type(own) is slice for own in index]):
        return None
    if index[:-1] not in ((...,), (slice(None),) * (len(x.shape) - 1)) or not index or index[-1] is ...:
        return None
    whole = x.inputs[0] if op_of(x) == "astype" else x
    if not _is_last(x, -1) or whole.tensor is None:
        return None
    last: slice = index[-1]
    features = range(x.shape[-1])[last]
    if features == range(x.shape[-1]):
        return cast(x, x.dtype)
    view = known(run(getitem, whole.tensor, index))
    view.part = whole, features
    return cast(view, x.dtype)


def _halves(run: Any, input: Any, chunks: int, dim: int = 0) -> tuple[Step, ...] | None:
    """PyTorch's own views, whose gradients it joins in one step."""
    if not (chunks == 2 and _is_last(input, dim) and input.tensor is not None and input.shape[-1] % 2 == 0):
        return None
    first, second = map(known, run(torch.chunk, input.tensor, 2, -1))
    features = range(input.shape[-1])
    first.part, second.part = (input, features[: first.shape[-1]]), (input, features[first.shape[-1] :])
    return first, second


# These also get a way to call PyTorch.
VIEWS: dict[str, Callable[..., Any]] = {"__getitem__": _index, "chunk": _halves}

_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "div": "divide"}
_FUNCTIONS = ("rsqrt", "sqrt", "square", "exp", "abs", "erf", "tanh", "sigmoid", "silu", "relu")
_CASTS = {"float": torch.float32, "double": torch.float64, "half": torch.float16, "bfloat16": torch.bfloat16}

RULES: dict[str, Callable[..., Any]] = {
    **{form.format(own): _binary(op) for own, op in _ARITHMETIC.items() for form in ("{}", "__{}__")},
    **{f"__r{own}__": _reflected(op) for own, op in _ARITHMETIC.items()},
    **{op: _unary(op) for op in _FUNCTIONS},
    **{own: _unary("negative") for own in ("neg", "__neg__")},
    **{own: _power for own in ("pow", "__pow__")},
    **{own: _clamp for own in ("clamp", "clip")},
    **{own: partial(lambda dtype, x: cast(x, dtype), dtype) for own, dtype in _CASTS.items()},
    **{own: _to for own in ("to", "type")},
    **{op: partial(_statistic, op) for op in ("mean", "sum")},
    **{op: partial(_join, op) for op in ("cat", "stack")},
    "type_as": lambda x, other: (
        cast(x, other.dtype) if is_step(x) and is_step(other) and _same_device(x, other) else None
    ),
    "gelu": lambda input, approximate="none": _elementwise("gelu", input, approximate=approximate),
    "var": _variance,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "dropout": _dropout,
    "flatten": _flatten,
    **VIEWS,
}
