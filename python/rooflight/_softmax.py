"""Softmax and its logarithm."""

from typing import Protocol

from ._dispatch import Array, DType, kernels, publish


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
