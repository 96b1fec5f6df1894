"""Reductions."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from ._dispatch import Array, DType, kernels, publish

Axes: TypeAlias = int | Sequence[int] | None

SHAPE = "The result has the other axes, and with ``keepdims`` these too, of extent 1."
HALVES = "float16 and bfloat16 may ask for a ``dtype`` of float32."
INTEGERS = """Bool and integers give int64, or uint64 if unsigned, unless ``dtype`` or ``out`` names
another integer."""


class Accumulation(Protocol):
    def __call__(
        self,
        x: Array,
        *,
        axis: Axes = None,
        keepdims: bool = False,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array: ...


class Selection(Protocol):
    def __call__(
        self, x: Array, *, axis: Axes = None, keepdims: bool = False, out: Array | None = None
    ) -> Array: ...


def dtypes(fold: str) -> str:
    return f"{HALVES}\n{INTEGERS}" if fold in ("sum", "prod") else HALVES


def document(name: str, formula: str, result: str) -> str:
    return f"{formula}\n\n>>> rl.{name}([[3, 1, 4], [2, 2, 1]], axis=1)\narray({result})\n"


def _accumulation(name: str, formula: str, of_nothing: str, result: str) -> Accumulation:
    def op(
        x: Array,
        *,
        axis: Axes = None,
        keepdims: bool = False,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array:
        return kernels().reduce(name, x, axis, keepdims, dtype, 0, out)

    text = f"{formula}, over some axes or by default all. No elements give {of_nothing}."
    return publish(op, name, document(name, f"{text}\n\n{SHAPE}\n{dtypes(name)}", result))


def _selection(name: str, formula: str, result: str) -> Selection:
    def op(x: Array, *, axis: Axes = None, keepdims: bool = False, out: Array | None = None) -> Array:
        return kernels().reduce(name, x, axis, keepdims, None, 0, out)

    return publish(op, name, document(name, f"{formula}. No elements is an error.\n\n{SHAPE}", result))


sum = _accumulation("sum", "The sum", "0", "[8, 5]")
prod = _accumulation("prod", "The product", "1", "[12, 4]")
mean = _accumulation("mean", "``sum(x) / n`` of floats", "NaN", "[2.66666667, 1.66666667]")
logsumexp = _accumulation("logsumexp", "``log(sum(exp(x)))`` of floats", "-inf", "[4.34901222, 2.8619948 ]")

min = _selection("min", "The smallest element, or NaN if there is one", "[1, 1]")
max = _selection("max", "The largest element, or NaN if there is one", "[4, 2]")
argmin = _selection("argmin", "The index of the first NaN or first minimum, on one axis or all", "[1, 2]")
argmax = _selection("argmax", "The index of the first NaN or first maximum, on one axis or all", "[2, 0]")


def var(
    x: Array,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    dtype: DType | None = None,
    ddof: int = 0,
    out: Array | None = None,
) -> Array:
    """``sum((x - mean(x)) ** 2) / max(n - ddof, 0)`` of floats, over some axes or by default all.

    The result is shaped as that of `sum`. No elements give NaN.

    >>> rl.var([1.0, 2.0, 6.0], ddof=1)
    array(7.)
    """
    return kernels().reduce("var", x, axis, keepdims, dtype, ddof, out)
