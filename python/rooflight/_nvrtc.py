"""Finds the NVRTC that pip installed, for PyTorch or the ``cuda`` extra, and left off the search path."""

import contextlib
import ctypes
import sys
from pathlib import Path

# By CUDA 13's packages, then by CUDA 12's, for Linux and for Windows.
FOLDERS = ["cu13/lib", "cu13/bin/x86_64", "cuda_nvrtc/lib", "cuda_nvrtc/bin"]
NAMES = ["libnvrtc-builtins.so.*", "libnvrtc.so.*", "nvrtc-builtins64_*.dll", "nvrtc64_*0.dll"]


def preload() -> None:
    """Loads it and its builtins, so that asking for them by name finds them."""
    for folder in (Path(entry, "nvidia", folder) for entry in sys.path for folder in FOLDERS):
        libraries = [library for name in NAMES for library in folder.glob(name)]
        # One that does not load is as good as missing, which CUDA reports when it is asked for.
        with contextlib.suppress(OSError):
            if [ctypes.CDLL(str(library)) for library in libraries]:
                return
