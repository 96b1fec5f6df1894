"""CUB and cuRAND, which nvcc builds into a library."""

import ctypes
import os
import subprocess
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


def built(file: str) -> Path:
    """It is kept in target/bench, since CUB takes nvcc half a minute."""
    source, folder = Path(__file__).with_name(file), Path(__file__).parents[2] / "target" / "bench"
    library = folder / f"{source.stem}.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        folder.mkdir(parents=True, exist_ok=True)
        # Another process may be building it too.
        draft = library.with_suffix(f".{os.getpid()}.so")
        options = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-lcurand"]
        subprocess.run(["nvcc", source, "-o", draft, *options], check=True)
        draft.replace(library)
    return library


class Library:
    def __init__(self, file: str) -> None:
        self.library = ctypes.CDLL(str(built(file)))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with status {status}")


class Vendor(Library):
    def __init__(self) -> None:
        super().__init__("vendor.cu")
        self.call("start")

    def op(self, cell: str, result: Tensor) -> tuple[str, Callable[..., Tensor]] | None:
        """Which of the two has this cell of one axis, and its call."""
        usual = "_".join(cell.split()[:2])
        name = next((name for start, name in WIDE_CELLS.items() if cell.startswith(start)), usual)
        if not hasattr(self.library, name):
            return None
        out = torch.empty_like(result, dtype=torch.int32 if name.startswith("bincount") else None)
        # The first call on each set, which is not timed, turns its offsets into a key for each element.
        keys = cache(lambda offsets: torch.repeat_interleave(offsets.diff()).int())

        def run(x: Tensor, *others: Tensor) -> Tensor:
            arrays = [x, *(map(keys, others) if name.startswith("segmented") else others), out]
            self.call(name, *(ctypes.c_void_p(array.data_ptr()) for array in arrays), x.numel())
            return out

        return "cuRAND" if name.startswith(("uniform", "normal")) else "CUB", run
