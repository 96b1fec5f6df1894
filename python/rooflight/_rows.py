"""The ops of a transformer's rows: softmax, norms and rotary embedding."""

from typing import Protocol, TypeAlias

from ._dispatch import Array, DType, kernels, publish

Two: TypeAlias = tuple[Array, Array]


class Softmax(Protocol):
    def __call__(
        self,
        x: Array,
        *,
        axis: int = -1,
        scale: float = 1.0,
        mask: Array | None = None,
        causal: bool = False,
        window: int | None = None,
        softcap: float | None = None,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array: ...


SOFTMAX = """{formula} along one axis, where ``z`` is ``x`` after these steps, in order:

- ``scale`` multiplies it.
- ``softcap`` bounds it, as ``softcap * tanh(z / softcap)``.
- ``mask`` broadcasts to it: bool, where true keeps, or a float, which is added.
- With T queries and S keys on the last two axes, ``causal`` shows key j to query i when ``j <= i + S - T``.
- ``window`` keeps that many of the last of those, and needs ``causal``.

A row with nothing left gives {nothing}, and a NaN or plus infinity that shows gives a row of NaN. The
result has the shape of ``x``. float16 and bfloat16 may ask for a ``dtype`` of float32.

>>> rl.{name}(np.zeros((2, 2)), causal=True)[1]
array({result})
"""


def _softmax(name: str, formula: str, nothing: str, result: str) -> Softmax:
    log = name == "log_softmax"

    def op(
        x: Array,
        *,
        axis: int = -1,
        scale: float = 1.0,
        mask: Array | None = None,
        causal: bool = False,
        window: int | None = None,
        softcap: float | None = None,
        dtype: DType | None = None,
        out: Array | None = None,
    ) -> Array:
        return kernels().softmax(log, x, axis, scale, mask, causal, window, softcap, dtype, out)

    return publish(op, name, SOFTMAX.format(name=name, formula=formula, nothing=nothing, result=result))


softmax = _softmax("softmax", "``exp(z) / sum(exp(z))``", "zeros", "[0.5, 0.5]")
log_softmax = _softmax(
    "log_softmax", "``z - log(sum(exp(z)))``", "minus infinity", "[-0.69314718, -0.69314718]"
)


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    bias: Array | None = None,
    eps: float = 1e-5,
    weight_offset: float = 0.0,
    out: Array | None = None,
) -> Array:
    """``x / sqrt(mean(x ** 2) + eps) * (weight + weight_offset) + bias`` over the last axis.

    ``weight`` and ``bias`` are as long as that axis, in any float dtype. No finite input overflows. A row
    with a NaN or an infinity is all NaN, as is a zero row with ``eps=0``.

    >>> rl.rms_norm([4.0, -4.0], [1.0, 3.0], eps=0)
    array([ 1., -3.])
    """
    return kernels().norm(False, x, weight, bias, eps, weight_offset, out)


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    weight_offset: float = 0.0,
    out: Array | None = None,
) -> Array:
    """``(x - mean(x)) / sqrt(var(x) + eps) * (weight + weight_offset) + bias`` over the last axis.

    ``weight`` and ``bias`` are as long as that axis, in any float dtype. A large mean does not cancel. A row
    with a NaN or an infinity is all NaN, as is a constant row with ``eps=0``.

    >>> rl.layer_norm([8000.0, 8002.0], eps=0)
    array([-1., 1.])
    """
    return kernels().norm(True, x, weight, bias, eps, weight_offset, out)


def add_rms_norm(
    x: Array,
    residual: Array,
    weight: Array | None = None,
    *,
    bias: Array | None = None,
    eps: float = 1e-5,
    weight_offset: float = 0.0,
    out: Two | None = None,
) -> Two:
    """``(rms_norm(h), h)`` for ``h = x + residual``, in one pass and with the bits of the two separate ops.

    ``out=(x, residual)`` works in place.

    >>> rl.add_rms_norm([1.0, -3.0], [3.0, -1.0], eps=0)
    (array([ 1., -1.]), array([ 4., -4.]))
    """
    results: Two = kernels().added_norm(False, x, residual, weight, bias, eps, weight_offset, out)
    return results


def add_layer_norm(
    x: Array,
    residual: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    weight_offset: float = 0.0,
    out: Two | None = None,
) -> Two:
    """``(layer_norm(h), h)`` for ``h = x + residual``, in one pass and with the bits of the two separate ops.

    ``out=(x, residual)`` works in place.

    >>> rl.add_layer_norm([1.0, -3.0], [3.0, -1.0], eps=0)
    (array([ 1., -1.]), array([ 4., -4.]))
    """
    results: Two = kernels().added_norm(True, x, residual, weight, bias, eps, weight_offset, out)
    return results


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
