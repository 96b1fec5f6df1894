"""The native `call` in terms of custom ops, which PyTorch's tracers and modes can see."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental import symbolic_shapes

from . import _core
from ._autograd import refuse_out
from ._custom_ops import OPS, SHORT_OPS, CustomOp, Slots
from ._signatures import count_results

NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool, np.generic)
# Versions without this compile every float into the graph.
IS_STATIC = getattr(symbolic_shapes, "has_static_value", None)

EXPECTED_DTYPES = "bool, an integer, a float of 16 to 64 bits, float8_e4m3fn or float8_e5m2"
LONG_NAMES = {"bool": "bool", "bf16": "bfloat16", "f8_e4m3": "float8_e4m3fn", "f8_e5m2": "float8_e5m2"} | {
    f"{name[0]}{bits}": f"{name}{bits}"
    for name in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
    if (name, bits) != ("float", 8)
}
DTYPES = {name: getattr(torch, long) for short, long in LONG_NAMES.items() for name in (short, long)}


def dtype_named(dtype: Any) -> Any:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    if dtype is float or dtype is int:
        return torch.float64 if dtype is float else torch.int64
    name = dtype if isinstance(dtype, str) else dtype.__name__ if isinstance(dtype, type) else dtype.name
    if name not in DTYPES:
        raise ValueError(f"unknown dtype {name!r}, expected {EXPECTED_DTYPES}")
    return DTYPES[name]


def _refuse_tangents(*arguments: Any) -> None:
    for argument in arguments:
        if isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None:
            raise ValueError("an input has a forward gradient, which rooflight does not compute; detach it")


def check_outs(outs: Sequence[Any], inputs: Sequence[Any]) -> None:
    check_arrays(*outs)
    needs = [isinstance(own, Tensor) and own.requires_grad for own in (*outs, *inputs)]
    if any(needs) and torch.is_grad_enabled():
        refuse_out(outs)
        if not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active():
            raise ValueError("torch.func cannot take the gradient of rooflight's ops; use torch.autograd")


def is_number(value: Any) -> bool:
    # The compiler takes a NumPy scalar for an array with no axes, and learns its value only when it runs.
    return isinstance(value, NUMBERS) or (isinstance(value, np.ndarray) and value.ndim == 0)


def holder_of(number: Any) -> Tensor | None:
    """A tensor on the host for a number that the graph must not, or cannot, hold as a constant."""
    if isinstance(number, np.ndarray):
        return torch.as_tensor(number, device="cpu")
    if isinstance(number, (float, torch.SymFloat)) and IS_STATIC is not None and not IS_STATIC(number):
        # The compiler keeps a float variable in arithmetic with a tensor, and fixes it anywhere else.
        return torch.ones((), dtype=torch.float64, device="cpu").mul(number)
    if isinstance(number, bool) and torch._C._get_tracing_state():  # It takes no bool for a Scalar.
        return torch.full((), int(number), dtype=torch.bool, device="cpu")
    return None


def fixed(number: Any) -> Any:
    """Makes it a constant to the compiler even with ``dynamic=True``, so its op stays in a CUDA graph."""
    is_variable = torch.compiler.is_dynamo_compiling() and IS_STATIC is not None
    return symbolic_shapes.guard_scalar(number) if is_variable and isinstance(number, float) else number


def check_arrays(*arrays: Any) -> None:
    for array in arrays:
        if array is not None and not isinstance(array, Tensor):
            raise TypeError(
                f"under a PyTorch tracer or mode, every array must be a tensor, got {type(array).__name__}"
            )
    _refuse_tangents(*arrays)


def copied_into(outs: Sequence[Any], results: Sequence[Tensor]) -> list[Tensor]:
    """Each result, or the output that now holds it."""
    pairs = [(out, result) for out, result in zip(outs, results, strict=True) if out is not None]
    for out, result in pairs:
        if out.dtype != result.dtype:
            raise TypeError(f"out is {out.dtype}, expected {result.dtype}")
        if out.shape != result.shape or out.device != result.device:
            raise ValueError(
                f"out is {out.shape} on {out.device}, expected {result.shape} on {result.device}"
            )
    for out, result in pairs:
        # Outside inference mode, PyTorch would write to an inference tensor and then raise.
        if not torch.compiler.is_dynamo_compiling() and out.is_inference():
            with torch.inference_mode():
                out.copy_(result)
        else:
            out.copy_(result)
    return [result if out is None else out for out, result in zip(outs, results, strict=True)]


def has_tensor(arguments: Sequence[Any]) -> bool:
    return any(
        [has_tensor(own) if isinstance(own, (tuple, list)) else isinstance(own, Tensor) for own in arguments]
    )


def _outputs(out: Any, count: int) -> Sequence[Any]:
    """A tensor or None for each result."""
    outs = out if isinstance(out, tuple) else (out,) * count if out is None or count == 1 else ()
    if len(outs) != count:
        raise TypeError(f"out must be a tuple of {count}, with an array or None for each result")
    if any([own is not None and own is other for place, own in enumerate(outs) for other in outs[:place]]):
        raise ValueError("two arrays of out overlap, but each result needs memory of its own")
    return outs


def _numbers(slots: Slots, value: Any) -> list[Any]:
    if not is_number(value):
        if value is not None and slots.numbers and not slots.other:
            raise TypeError(
                f"under a PyTorch tracer or mode, an option must be a number, got {type(value).__name__}"
            )
        return [None] * slots.numbers
    number = value.item() if isinstance(value, np.generic) else value
    if slots.numbers < 2:
        return [number] * slots.numbers
    return [number // 2**32, number % 2**32] if isinstance(number, int) else [0, number]


def _other(slots: Slots, given: dict[str, Any], out: Any) -> Any:
    parameter = slots.parameter
    value = given[parameter.name]
    match parameter.kind:
        case "Input":
            value = None if slots.numbers and is_number(value) else value
            check_arrays(value)
        case "Shape":
            if out is None:
                raise TypeError("under a PyTorch tracer or mode, a fill needs a tensor as out")
            dtype, device = given["dtype"], given["device"]
            return torch.empty(
                value,
                dtype=out.dtype if dtype is None else dtype_named(dtype),
                device=out.device if device is None else device,
            )
        case "Axes" if value is not None:
            # Under Python 3.12, the compiler cannot break its graph within a comprehension.
            return list(map(operator.index, [value] if is_number(value) else value))
        case "Integer" if value is not None:
            # An extent may stay symbolic.
            is_extent = parameter.name != "axis" and isinstance(value, (int, torch.SymInt))
            return value if is_extent else operator.index(value)
        case "Interval":
            return list(map(fixed, map(float, value)))
        case "Switch":
            return bool(value)
        case "DType":
            if value is None and not parameter.takes_none:
                raise TypeError(f"dtype is None, expected {EXPECTED_DTYPES}")
            return dtype_named(value)
    return value


def _plain_dtype(number: Any) -> torch.dtype:
    if isinstance(number, (np.generic, np.ndarray)):
        own = torch.as_tensor(np.asarray(number), device="cpu").dtype
        return torch.float32 if own.is_floating_point else torch.bool if own == torch.bool else torch.int64
    if isinstance(number, (float, torch.SymFloat)):
        return torch.float32
    return torch.bool if isinstance(number, (bool, torch.SymBool)) else torch.int64


def _wanted(op: CustomOp, given: dict[str, Any], outs: Sequence[Tensor | None]) -> torch.dtype | None:
    """The dtype that the only output asks for, or else operands that are all numbers."""
    if len(outs) == 1 and outs[0] is not None and not op.waits:
        return outs[0].dtype
    operands = [given[own.name] for own in op.signature.parameters if own.detail == "Operand"]
    if not all([is_number(operand) for operand in operands]):
        return None
    plain = [_plain_dtype(operand) for operand in operands]
    return torch.float32 if torch.float32 in plain else torch.int64 if torch.int64 in plain else torch.bool


def call(name: str, arguments: tuple[Any, ...], out: Any) -> Any:
    # A call with no tensor is none of PyTorch's business.
    if not has_tensor((arguments, out)):
        return _core.call(name, arguments, out)
    if any([type(own).__name__ == "DTensor" for own in arguments]):
        from . import _sharded

        return _sharded.call(name, arguments, out, call)
    op = OPS[name]
    if count_results(op.signature, arguments) < len(op.signature.results):
        op = SHORT_OPS[name]
    outs = _outputs(out, len(op.signature.results))
    check_outs(outs, arguments)
    given = {slots.parameter.name: value for slots, value in zip(op.slots, arguments, strict=True)}
    numbers, others = [], []
    for slots, value in zip(op.slots, arguments, strict=True):
        numbers += _numbers(slots, value)
        others += [_other(slots, given, outs[0])] if slots.other else []
    if not has_tensor(others):
        raise TypeError(f"{name}: under a PyTorch tracer or mode, an operand must be a tensor")
    others.append(_wanted(op, given, outs))

    holders = [holder_of(number) for number in numbers]
    if all([holder is None for holder in holders]):
        returned = op.plain(*numbers, *others)
    else:
        unheld = [number if holder is None else None for number, holder in zip(numbers, holders, strict=True)]
        returned = op.held(*holders, *unheld, *others)

    results = copied_into(outs, [returned] if len(outs) == 1 else returned)
    return results[0] if len(results) == 1 else tuple(results)
