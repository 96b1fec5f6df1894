"""Memory-bound tensor kernels, on CUDA, wgpu and SIMD CPUs, with the same bits every time.

NumPy arrays, PyTorch tensors and DLPack producers go in without a copy, and the same kind comes back. Every
op takes ``out=``, which may be an input. Nothing is promoted or moved between devices: wrong arguments raise
``ValueError`` or ``TypeError``, and leave ``out`` untouched.

>>> rl.argmax(rl.softmax(np.array([[1.0, 2.0, 3.0], [6.0, 5.0, 4.0]]), scale=0.5), axis=-1)
array([2, 0])
"""

from . import _ops, _tensor, blocks, random  # noqa: F401 (it completes Tensor)
from ._core import Tensor, __version__, asarray, devices
from ._covariance import Covariance
from ._fuse import fuse, moments
from ._moments import Moments
from ._moments_array import MomentsArray
from ._ops import *  # noqa: F403
from ._paths import Draw, Paths

__all__ = [
    "Covariance",
    "Draw",
    "Moments",
    "MomentsArray",
    "Paths",
    "Tensor",
    "__version__",
    "asarray",
    "blocks",
    "devices",
    "fuse",
    "moments",
    "random",
]
__all__ += _ops.__all__

# A pickle names the module of a function or a class, and must outlast the private ones.
for _name in __all__:
    if getattr(globals()[_name], "__module__", "").startswith("rooflight._"):
        globals()[_name].__module__ = __name__
