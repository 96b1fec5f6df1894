"""Rotary embedding."""

from ._dispatch import Array, Two, kernels


def rope(
    x: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: bool = False,
    positions: Array | None = None,
    seq_axis: int = -2,
    out: Array | None = None,
) -> Array:
    """Turns pairs of features on the last axis: ``(a, b)`` becomes ``(a cos - b sin, a sin + b cos)``.

    The tables are [T, R/2] or [B, T, R/2]. The first R features rotate, in pairs (i, i + R/2) or, when
    ``interleaved``, (2i, 2i + 1). ``seq_axis`` is -2 for [B, H, T, D] and -3 for [B, T, H, D]. ``positions``,
    [T] or [B, T], pick rows of tables of [P, R/2]; one that is out of range gives NaN.

    >>> rl.rope([[1.0, 0.0, 5.0]], cos=[[0.0]], sin=[[1.0]])
    array([[0., 1., 5.]])
    """
    return kernels().rope(x, cos, sin, interleaved, positions, seq_axis, out)


def rope_qk(
    q: Array,
    k: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: bool = False,
    positions: Array | None = None,
    seq_axis: int = -2,
    out: Two | None = None,
) -> Two:
    """``(rope(q), rope(k))`` in one call. The two may differ in their number of heads.

    ``out=(q, k)`` works in place, also where they are parts of one fused QKV array.

    >>> rl.rope_qk([[1.0, 0.0]], [[2.0, 0.0]], cos=[[0.0]], sin=[[1.0]])
    (array([[0., 1.]]), array([[0., 2.]]))
    """
    results: Two = kernels().rope_qk(q, k, cos, sin, interleaved, positions, seq_axis, out)
    return results
