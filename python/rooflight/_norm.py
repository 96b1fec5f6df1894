"""RMS norm and layer norm."""

from ._dispatch import Array, Two, kernels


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
