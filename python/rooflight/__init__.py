"""Memory-bound tensor kernels, on CUDA, wgpu and SIMD CPUs, with the same bits every time.

NumPy arrays, PyTorch tensors and DLPack producers go in without a copy, and the same kind comes back. Every
op takes ``out=``, which may be an input. Nothing is promoted or moved between devices: wrong arguments raise
``ValueError`` or ``TypeError``, and leave ``out`` untouched.

>>> rl.argmax(rl.softmax(np.array([[1.0, 2.0, 3.0], [6.0, 5.0, 4.0]]), scale=0.5), axis=-1)
array([2, 0])
"""

from . import _tensor, blocks, random  # noqa: F401 (it completes Tensor)
from ._core import Tensor, __version__, asarray, devices
from ._fuse import fuse, moments
from ._map import (
    abs,
    add,
    astype,
    ceil,
    clip,
    cos,
    divide,
    equal,
    erf,
    exp,
    floor,
    floor_divide,
    gelu,
    glu,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    log1p,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    powi,
    round,
    rsqrt,
    sigmoid,
    silu,
    sin,
    softplus,
    sqrt,
    subtract,
    tanh,
    trunc_divide,
    where,
)
from ._moments import Moments
from ._norm import add_layer_norm, add_rms_norm, layer_norm, rms_norm
from ._paths import Draw, Paths
from ._reduce import argmax, argmin, logsumexp, max, mean, min, prod, sum, var
from ._rope import rope, rope_qk
from ._sample import sample
from ._scan import cummax, cummin, cumprod, cumsum
from ._softmax import log_softmax, softmax

__all__ = [
    "Draw",
    "Moments",
    "Paths",
    "Tensor",
    "__version__",
    "abs",
    "add",
    "add_layer_norm",
    "add_rms_norm",
    "argmax",
    "argmin",
    "asarray",
    "astype",
    "blocks",
    "ceil",
    "clip",
    "cos",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "devices",
    "divide",
    "equal",
    "erf",
    "exp",
    "floor",
    "floor_divide",
    "fuse",
    "gelu",
    "glu",
    "greater",
    "greater_equal",
    "layer_norm",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "moments",
    "multiply",
    "negative",
    "not_equal",
    "pow",
    "powi",
    "prod",
    "random",
    "rms_norm",
    "rope",
    "rope_qk",
    "round",
    "rsqrt",
    "sample",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "subtract",
    "sum",
    "tanh",
    "trunc_divide",
    "var",
    "where",
]

# A pickle names the module of a function or a class, and must outlast the private ones.
for _name in __all__:
    if getattr(globals()[_name], "__module__", "").startswith("rooflight._"):
        globals()[_name].__module__ = __name__
