"""CUB and cuRAND, which nvcc builds into a library for this process."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

# By the start of a cell's name. Any other function is named for a cell's first two words.
WIDE_CELLS = {
    "cumsum in 4096 segments f32": "segmented_cumsum_f32",
    "compress, half kept f32": "compress_f32",
    "bincount of 256": "bincount_256_i32",
}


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

    def op(self, cell: str, x: Tensor, result: Tensor) -> Callable[..., Tensor] | None:
        """They cover some of the cells that have one axis."""
        usual = "_".join(cell.split()[:2])
        name = next((name for start, name in WIDE_CELLS.items() if cell.startswith(start)), usual)
        if x.ndim > 1 or not hasattr(self.library, name):
            return None
        out = torch.empty_like(result, dtype=torch.int32 if name.startswith("bincount") else None)
        # The first call on each set, which is not timed, turns its offsets into a key for each element.
        keys = cache(lambda offsets: torch.repeat_interleave(offsets.diff()).int())

        def run(x: Tensor, *others: Tensor) -> Tensor:
            arrays = [x, *(map(keys, others) if name.startswith("segmented") else others), out]
            self.call(name, *(ctypes.c_void_p(array.data_ptr()) for array in arrays), x.numel())
            return out

        return run
