"""Random fills that keep no state.

A ``seed`` and a ``stream``, each of 64 bits, name a stream of numbers. Element i of a fill, in row-major
order, is element ``offset + i`` of it, so any slice equals a fill at that offset. Bits and uniforms are
identical on every device. The "xorshift32" generator is statistically weak: do not use it for simulations.

The result is a NumPy array on the CPU and a `Tensor` elsewhere. ``dtype`` and ``device`` default to those of
``out``, or else to float32 and the CPU.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from ._dispatch import Array, DType, as_tuple, kernels

__all__ = ["bits", "normal", "uniform"]

Generator: TypeAlias = Literal["philox", "xorshift32"]


def uniform(
    shape: int | Sequence[int],
    *,
    seed: int,
    stream: int = 0,
    offset: int = 0,
    dtype: DType | None = None,
    device: object = None,
    generator: Generator = "philox",
    open: bool = False,
    out: Array | None = None,
) -> Array:
    """Floats in [0, 1): a word's top bits over a power of two. ``open`` sets the lowest, to avoid 0.

    >>> int(rl.random.uniform(1, seed=42, stream=7, offset=5)[0] * 2**24) == 1611620758 >> 8
    True
    """
    name = "open_uniform" if open else "uniform"
    return kernels().random(name, as_tuple(shape), (seed, stream, offset), generator, dtype, device, out)


def normal(
    shape: int | Sequence[int],
    *,
    seed: int,
    stream: int = 0,
    offset: int = 0,
    dtype: DType | None = None,
    device: object = None,
    generator: Generator = "philox",
    out: Array | None = None,
) -> Array:
    """Floats of mean 0 and variance 1: ``sqrt(-2 log u)`` times the sine and the cosine of ``2 pi v``.

    >>> round(float(rl.random.normal(10**6, seed=1).std()), 2)
    1.0
    """
    return kernels().random("normal", as_tuple(shape), (seed, stream, offset), generator, dtype, device, out)


def bits(
    shape: int | Sequence[int],
    *,
    seed: int,
    stream: int = 0,
    offset: int = 0,
    dtype: DType | None = None,
    device: object = None,
    generator: Generator = "philox",
    out: Array | None = None,
) -> Array:
    """The words themselves, as uint32. Philox's are those of cuRAND's device API.

    >>> rl.random.bits(2, seed=42, stream=7, offset=5)
    array([1611620758, 2412640497], dtype=uint32)
    """
    return kernels().random("bits", as_tuple(shape), (seed, stream, offset), generator, dtype, device, out)
