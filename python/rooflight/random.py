"""Random fills that keep no state.

A ``seed`` and a ``stream``, each of 64 bits, name a stream of numbers. Element i of a fill, in row-major
order, is element ``offset + i`` of it, so any slice equals a fill at that offset. Bits, uniforms and
integers are identical on every device. The "xorshift32" generator is statistically weak: do not use it for
simulations.

The result is a NumPy array on the CPU and a `rooflight.Tensor` elsewhere. ``dtype`` and ``device`` default
to those of ``out``, or else to the CPU and, for floats, to float32. An invalid parameter is an error, and a
new one compiles nothing.
"""

from ._ops import bits, exponential, gamma, integers, normal, poisson, sobol, stable, uniform

__all__ = ["bits", "exponential", "gamma", "integers", "normal", "poisson", "sobol", "stable", "uniform"]

# A pickle names a function's module, and must outlast the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
