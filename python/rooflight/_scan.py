"""Scans."""

from typing import Protocol

from ._dispatch import Array, DType, kernels, publish
from ._reduce import document, dtypes


class Scan(Protocol):
    def __call__(
        self,
        x: Array,
        *,
        axis: int = -1,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array: ...


def _scan(fold: str, formula: str, result: str) -> Scan:
    def op(
        x: Array,
        *,
        axis: int = -1,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array:
        return kernels().scan(fold, x, axis, exclusive, reverse, dtype, out)

    text = f"""{formula} along one axis, with the shape of ``x``. All results from a NaN on are NaN.

``exclusive`` leaves out ``x[i]`` itself, and ``reverse`` runs from the last element.
{dtypes(fold)}"""
    return publish(op, f"cum{fold}", document(f"cum{fold}", text, result))


cumsum = _scan("sum", "``x[0] + ... + x[i]``", "[[3, 4, 8],\n [2, 4, 5]]")
cumprod = _scan("prod", "``x[0] * ... * x[i]``", "[[ 3, 3, 12],\n [ 2, 4, 4]]")
cummin = _scan("min", "``min(x[0], ..., x[i])``", "[[3, 1, 1],\n [2, 2, 1]]")
cummax = _scan("max", "``max(x[0], ..., x[i])``", "[[3, 3, 4],\n [2, 2, 2]]")
