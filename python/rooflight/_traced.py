"""The functions of the native module in terms of custom ops, for PyTorch's compiler to trace."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _custom_ops as ops
from ._dispatch import as_tuple

LONG_NAMES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{name[0]}{bits}": f"{name}{bits}"
    for name in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
    if (name, bits) != ("float", 8)
}
DTYPES = {name: getattr(torch, long) for short, long in LONG_NAMES.items() for name in (short, long)}


def _dtype(dtype: Any, out: Tensor | None = None) -> Any:
    """The dtype that an argument, or else the output, asks for."""
    if dtype is None:
        return None if out is None else out.dtype
    if isinstance(dtype, torch.dtype):
        return dtype
    if dtype is float or dtype is int:
        return torch.float64 if dtype is float else torch.int64
    name = dtype if isinstance(dtype, str) else dtype.__name__ if isinstance(dtype, type) else dtype.name
    if name not in DTYPES:
        raise ValueError(f"unknown dtype {name!r}, expected bool, an integer or a float of 16 to 64 bits")
    return DTYPES[name]


def _refuse_gradients(*arguments: Any) -> None:
    for argument in arguments:
        if isinstance(argument, Tensor) and argument.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "an input requires a gradient, which rooflight does not compute; use torch.no_grad()"
            )


def _check_fit(out: Tensor, result: Tensor) -> None:
    if out.dtype != result.dtype:
        raise TypeError(f"out is {out.dtype}, expected {result.dtype}")
    if out.shape != result.shape or out.device != result.device:
        raise ValueError(f"out is {out.shape} on {out.device}, expected {result.shape} on {result.device}")


def _run(op: Any, out: Tensor | None, *arguments: Any) -> Any:
    _refuse_gradients(*arguments, out)
    result = op(*arguments)
    if out is None:
        return result
    _check_fit(out, result)
    return out.copy_(result)


def _run_two(op: Any, outs: Any, *arguments: Any) -> Any:
    results = _run(op, None, *arguments)
    if outs is None:
        return results
    if not isinstance(outs, tuple) or len(outs) != 2:
        raise TypeError("out must be a tuple of two arrays, one for each result")
    _refuse_gradients(*outs)
    _check_fit(outs[0], results[0])
    _check_fit(outs[1], results[1])
    return outs[0].copy_(results[0]), outs[1].copy_(results[1])


def _map(name: str, dtype: torch.dtype, out: Tensor | None, a: Any, b: Any = None, c: Any = None) -> Any:
    tensors = [operand if isinstance(operand, Tensor) else None for operand in (a, b, c)]
    numbers = [None if isinstance(operand, Tensor) else operand for operand in (a, b, c)]
    return _run(ops.elementwise, out, name, *tensors, *numbers, dtype)


def unary(name: str, x: Tensor, out: Tensor | None) -> Any:
    return _map(name, x.dtype, out, x)


def powi(x: Tensor, n: int, out: Tensor | None) -> Any:
    return _map("powi", x.dtype, out, x, n)


def binary(name: str, a: Any, b: Any, out: Tensor | None) -> Any:
    dtype = torch.bool if name in ops.COMPARISONS else a.dtype if isinstance(a, Tensor) else b.dtype
    return _map(name, dtype, out, a, b)


def glu(*arguments: Any) -> Any:
    return _run(ops.glu, arguments[-1], *arguments[:-1])


def clip(x: Tensor, low: Any, high: Any, out: Tensor | None) -> Any:
    return _map("clip", x.dtype, out, x, low, high)


def select(condition: Tensor, a: Any, b: Any, out: Tensor | None) -> Any:
    typed = [value.dtype for value in (a, b, out) if isinstance(value, Tensor)]
    if isinstance(a, float) or isinstance(b, float):
        plain = torch.float32
    else:
        plain = torch.bool if isinstance(a, bool) and isinstance(b, bool) else torch.int64
    return _map("where", typed[0] if typed else plain, out, condition, a, b)


def astype(x: Tensor, dtype: Any, out: Tensor | None) -> Any:
    return _map("astype", _dtype(dtype), out, x)


def reduce(
    name: str,
    x: Tensor,
    axis: int | Sequence[int] | None,
    keepdims: bool,
    dtype: Any,
    ddof: int,
    out: Tensor | None,
) -> Any:
    axes = None if axis is None else as_tuple(axis)
    return _run(ops.reduce, out, name, x, axes, keepdims, _dtype(dtype, out), ddof)


def scan(
    name: str, x: Tensor, axis: int, exclusive: bool, reverse: bool, dtype: Any, out: Tensor | None
) -> Any:
    return _run(ops.scan, out, name, x, axis, exclusive, reverse, _dtype(dtype, out))


def softmax(*arguments: Any) -> Any:
    *options, dtype, out = arguments
    return _run(ops.softmax, out, *options, _dtype(dtype, out))


def norm(*arguments: Any) -> Any:
    return _run(ops.norm, arguments[-1], *arguments[:-1])


def added_norm(*arguments: Any) -> Any:
    return _run_two(ops.added_norm, arguments[-1], *arguments[:-1])


def rope(*arguments: Any) -> Any:
    return _run(ops.rope, arguments[-1], *arguments[:-1])


def rope_qk(*arguments: Any) -> Any:
    return _run_two(ops.rope_qk, arguments[-1], *arguments[:-1])


def _signed(names: str, words: Sequence[int]) -> list[int]:
    """A custom op's integers are signed."""
    if not all(0 <= word < 2**64 for word in words):
        raise ValueError(f"{names} must each fit in 64 unsigned bits")
    return [word - 2**64 if word >= 2**63 else word for word in words]


def random(
    name: str,
    shape: Sequence[int],
    words: Sequence[int],
    generator: str,
    dtype: Any,
    device: Any,
    out: Tensor | None,
) -> Any:
    if out is None:
        raise ValueError(f"{name}: under torch.compile, a random fill needs a tensor as out")
    like = torch.empty(shape, dtype=_dtype(dtype, out), device=out.device if device is None else device)
    return _run(ops.random, out, name, like, _signed(f"{name}: seed, stream and offset", words), generator)


def sample(logits: Tensor, settings: Sequence[Any], out: Tensor | None) -> Any:
    stored = [setting if isinstance(setting, Tensor) else None for setting in settings]
    numbers = [0 if isinstance(setting, Tensor) else setting for setting in settings]
    floats, words = [float(x) for x in numbers[:3]], _signed("sample: top_k, seed and offset", numbers[3:])
    return _run(ops.sample, out, logits, stored, floats, words, torch.int64 if out is None else out.dtype)
