"""CUB and cuRAND, which nvcc builds into a library for this process."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor


class Library:
    def __init__(self, file: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder, "vendor.so"), Path(__file__).with_name(file)
            options = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-lcurand"]
            subprocess.run(["nvcc", str(source), "-o", str(library), *options], check=True)
            self.library = ctypes.CDLL(str(library))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with status {status}")


class Vendor(Library):
    def __init__(self) -> None:
        super().__init__("vendor.cu")
        self.call("start")

    def op(self, cell: str, x: Tensor, result: Tensor) -> Callable[[Tensor], Tensor] | None:
        """They cover some of the cells that have one axis."""
        name = "_".join(cell.split()[:2])
        if x.ndim > 1 or not hasattr(self.library, name):
            return None
        out = torch.empty_like(result)

        def run(x: Tensor) -> Tensor:
            self.call(name, ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(out.data_ptr()), x.numel())
            return out

        return run
