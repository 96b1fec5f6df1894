"""The building blocks of rooflight's GPU kernels, as source for your own. Each text documents its functions.

``CUDA`` is a header for nvcc or NVRTC, ``WGSL`` a module that any adapter compiles, and ``WGSL_SUBGROUPS``
its sums and scans across a subgroup. ``WGSL_SCAN`` scans a workgroup with your own state and operator.

>>> "philox" in rl.blocks.CUDA and "rl_philox" in rl.blocks.WGSL
True
"""

from . import _core

__all__ = ["CUDA", "WGSL", "WGSL_SCAN", "WGSL_SUBGROUPS"]

CUDA, WGSL, WGSL_SCAN, WGSL_SUBGROUPS = _core.blocks()
