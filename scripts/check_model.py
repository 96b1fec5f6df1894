#!/usr/bin/env python3
"""Compares `rooflight run` with NumPy in f64 on the tensors of a real model.

Each float tensor goes through rms_norm, softmax, argmax and cumsum, as it is stored and as f32. The table
gives the worst errors, and the exit status is 1 if any element is past the documented accuracy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPS = 1e-5
RELATIVE = 1e-5
SUM_RELATIVE = 2.0**-19
SMALLEST_NORMAL = 2.0**-126

# For each dtype that is checked, the relative and the absolute error of rounding an f32 result to it.
ROUNDING: dict[np.dtype[Any], tuple[float, float]] = {
    np.dtype(ml_dtypes.bfloat16): (2.0**-8, 2.0**-134),
    np.dtype(np.float16): (2.0**-11, 2.0**-25),
    np.dtype(np.float32): (0.0, 0.0),
}

Array = NDArray[Any]


@dataclass
class Case:
    """A call, its result in f64, and its accuracy: an error of at most `tolerance` times `scale`."""

    label: str
    op: str
    arguments: list[str]
    expected: Array
    scale: Array | float
    tolerance: Array | float


@dataclass
class Row:
    """The worst of one case over many tensors."""

    tensors: int = 0
    elements: int = 0
    error: float = 0.0
    share: float = 0.0

    def add(self, case: Case, got: Array) -> None:
        error = np.abs(got.astype(np.float64) - case.expected)
        scale = np.maximum(case.scale, SMALLEST_NORMAL)
        limit = case.tolerance * scale
        relative, absolute = ROUNDING.get(got.dtype, (0.0, 0.0))
        limit = limit + relative * (np.abs(case.expected) + limit) + absolute
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(error == 0, 0, error / limit)
        self.tensors += 1
        self.elements += got.size
        # Unlike Python's max, NumPy's keeps a NaN.
        self.error = float(np.max(error / scale, initial=self.error))
        self.share = float(np.max(share, initial=self.share))

    def passes(self) -> bool:
        return self.share <= 1


def cases(x: Array, weights: dict[int, tuple[str, Array]]) -> Iterator[Case]:
    """The cases for `x` in f64, given a norm weight of the model, and its input syntax, for some widths."""
    normed = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + EPS)
    arguments = ["--eps", str(EPS)]
    if x.shape[-1] in weights:
        source, weight = weights[x.shape[-1]]
        normed *= weight
        arguments.append(source)
    yield Case("rms_norm", "rms_norm", arguments, normed, np.abs(normed), RELATIVE)

    probabilities = np.exp(x - x.max(axis=-1, keepdims=True))
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    tolerance = RELATIVE + 2.0**-22 * np.abs(x).max(axis=-1, keepdims=True)
    yield Case("softmax", "softmax", [], probabilities, probabilities, tolerance)

    for axis in (-1, 0)[: x.ndim]:
        along = ["--axis", str(axis)]
        yield Case(f"argmax, axis {axis}", "argmax", along, x.argmax(axis), 1.0, 0.0)
        yield Case(
            f"cumsum, axis {axis}", "cumsum", along, x.cumsum(axis), np.abs(x).cumsum(axis), SUM_RELATIVE
        )


def check(model: Path, run: Callable[[list[str]], Array], scratch: Path) -> dict[tuple[str, str], Row]:
    stored = sorted(load_file(model).items())
    tensors = {name: x for name, x in stored if x.dtype in ROUNDING and x.ndim > 0 and x.size > 0}
    weights = {
        x.size: (f"{model}:{name}", x.astype(np.float64))
        for name, x in tensors.items()
        if x.ndim == 1 and name.endswith("norm.weight")
    }
    rows: dict[tuple[str, str], Row] = defaultdict(Row)
    for name, x in tensors.items():
        np.save(scratch / "x.npy", x.astype(np.float32))
        sources = {"float32": str(scratch / "x.npy"), x.dtype.name: f"{model}:{name}"}
        for case in cases(x.astype(np.float64), weights):
            for dtype, source in sources.items():
                got = run([case.op, source, *case.arguments])
                wanted = ("int64" if case.op == "argmax" else dtype, case.expected.shape)
                if (got.dtype.name, got.shape) != wanted:
                    sys.exit(f"{case.label} of {name} gave {got.dtype} {got.shape}, expected {wanted}")
                rows[case.label, dtype].add(case, got)
    return rows


def download() -> Path:
    # Imported here, so that checking a given file does not need it.
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, "model.safetensors"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help=f"a .safetensors file (default: download {MODEL})")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N (default: %(default)s)")
    parser.add_argument(
        "--bin",
        type=Path,
        default=os.environ.get("ROOFLIGHT_BIN", Path(__file__).parents[1] / "target/release/rooflight"),
        help="the rooflight binary (default: $ROOFLIGHT_BIN, or the release build)",
    )
    args = parser.parse_args()
    for path in (args.bin, args.file):
        if path is not None and not path.is_file():
            parser.error(f"{path} is not a file")

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.safetensors"

        def run(arguments: list[str]) -> Array:
            command = [str(args.bin.absolute()), "run", *arguments, "--device", args.device, "-o", str(out)]
            if subprocess.run(command, check=False).returncode != 0:
                sys.exit(f"failed: {' '.join(command)}")
            return load_file(out)["out"]

        rows = check(args.file or download(), run, Path(scratch))
    if not rows:
        sys.exit("the file has no bf16, f16 or f32 tensor to check")

    print("| Op | Dtype | Tensors | Results | Worst error | Share of limit | |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- |")
    for (label, dtype), row in sorted(rows.items()):
        figures = f"{row.tensors} | {row.elements:,} | {row.error:.1e} | {row.share:.3f}"
        print(f"| {label} | {dtype} | {figures} | {'ok' if row.passes() else 'FAILED'} |")
    print("\nErrors are relative: to the sum of magnitudes for cumsum. For argmax they are in positions.")
    return 0 if all(row.passes() for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
