"""Times rooflight beside PyTorch eager, torch.compile, a copy, and CUB, cuRAND or NumPy, in one process."""

import argparse
import ctypes
import json
import math
import platform
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import report
import timing
import torch
from cells import ADD, LAYER_NORM, RMS_NORM, SOFTMAX, Cell, Op, along, grid
from torch import Tensor
from vendor import Vendor

CPU_SHRINK = 16
UNCACHED_BYTES = {"cpu": 256 << 20, "cuda": 512 << 20}


def keep_pages_warm() -> None:
    """Stops glibc from returning freed memory, or every result would pay for page faults."""
    trim_threshold, mmap_max = -1, -4
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def verify(cell: Cell, inputs: Sequence[Tensor], got: Tensor, who: str) -> None:
    """Against PyTorch in f64."""
    right: Tensor | bool
    if cell.ways.moments:
        mean, variance = cell.ways.moments
        right = abs(got.double().mean() - mean) < 2e-3 and abs(got.double().var() - variance) < 2e-3
    else:
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        want = cell.ways.torch(*wide)
        if got.is_floating_point():
            info = torch.finfo(got.dtype)
            allowed = 1e-5 * (want.abs() + cell.ways.terms(*wide)) + info.eps / 2 * (want.abs() + info.tiny)
            right = got.shape == want.shape and ((got - want).abs() <= allowed).all()
        else:
            right = torch.equal(got, want)
    if not right:
        raise SystemExit(f"{who} gave a wrong result for {cell.name}")


class Bench:
    def __init__(self, device: str) -> None:
        self.device, self.uncached = device, UNCACHED_BYTES[device]
        self.vendor = Vendor() if device == "cuda" else None

    def time(self, op: Op, sets: timing.Sets, *, small: bool = False, graph: bool = True) -> float:
        if self.device == "cpu":
            return timing.on_host(op, sets, 100 if small else len(sets))
        return timing.on_gpu(op, sets, 100 if small else 4 * len(sets), graph=graph)

    def sets_for(self, traffic: int) -> int:
        return math.ceil(self.uncached / traffic)

    def copy(self, traffic: int) -> float:
        """The faster of PyTorch's copy and a plain kernel, with that traffic."""
        half = partial(torch.rand, traffic // 8, device=self.device)
        sets = [(half(), half()) for _ in range(self.sets_for(traffic))]
        return min(self.time(op, sets) for op in [lambda x, y: y.copy_(x), lambda x, y: torch.neg(x, out=y)])

    def measure(self, cell: Cell) -> dict[str, Any]:
        ways, inputs = cell.ways, cell.inputs()
        result = ways.rooflight(*inputs)
        verify(cell, inputs, result, "rooflight")
        traffic = int(ways.reads * inputs[0].nbytes) + sum(x.nbytes for x in (*inputs[1:], result))
        sets = (
            [inputs] if cell.small else [inputs, *(cell.inputs() for _ in range(self.sets_for(traffic) - 1))]
        )

        torch.compiler.reset()
        compiled = torch.compile(lambda *inputs: ways.torch(*inputs), dynamic=False, fullgraph=True)
        contenders = {"rooflight": ways.rooflight, "eager": ways.torch, "compile": compiled}
        times = {who: self.time(op, sets, small=cell.small) for who, op in contenders.items()}
        if self.vendor and (op := self.vendor.op(cell.name, inputs[0], result)):
            verify(cell, inputs, op(*inputs), "the vendor's library")
            times["vendor"] = self.time(op, sets, graph=False)
        if self.device == "cpu" and ways.numpy and inputs[0].dtype != torch.bfloat16:
            times["numpy"] = self.time(
                ways.numpy, [[x.numpy() for x in inputs] for inputs in sets], small=cell.small
            )
        copy = None if cell.small else self.copy(traffic)
        return {"name": cell.name, "bytes": traffic, "copy": copy, "microseconds": times}

    def calls(self) -> list[dict[str, Any]]:
        """What one call costs Python: on CUDA tensors of [1, 4096], or on NumPy arrays of 64 elements."""
        on_gpu = self.device == "cuda"
        x = torch.randn((1, 4096) if on_gpu else (1, 64), device=self.device)
        ops = {
            "add": (ADD, [x, x]),
            "sum": (along("sum", 1), [x]),
            "cumsum": (along("cumsum", 1), [x]),
            "softmax": (SOFTMAX, [x]),
            "rms_norm": (RMS_NORM, [x, x[0]]),
            "layer_norm": (LAYER_NORM, [x, x[0], x[0]]),
        }
        wait = torch.cuda.synchronize if on_gpu else lambda: None
        rows = []
        for name, (ways, inputs) in ops.items():
            sets = [inputs if on_gpu else [x.numpy() for x in inputs]]
            peer = {"eager": ways.torch} if on_gpu else {"numpy": ways.numpy}
            contenders = {"rooflight": ways.rooflight, **peer}
            times = {who: timing.on_host(op, sets, 2000, wait) for who, op in contenders.items() if op}
            rows.append({"name": name, "microseconds": times})
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only the cells whose names contain this")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--chart", type=Path, help="draw them here, as .svg or .png")
    options = parser.parse_args()

    on_gpu = options.device == "cuda"
    cells = [
        cell for cell in grid(options.device, 1 if on_gpu else CPU_SHRINK) if options.filter in cell.name
    ]
    if not cells:
        parser.error(f"no cell's name contains {options.filter!r}")
    keep_pages_warm()
    bench = Bench(options.device)
    hardware = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    run: dict[str, Any] = {"hardware": hardware, "torch": torch.__version__, "numpy": np.__version__}
    run |= {"calls": bench.calls(), "cells": []}
    for cell in cells:
        run["cells"].append(bench.measure(cell))
        print(f"{len(run['cells'])}/{len(cells)} {cell.name}", flush=True)
        if options.json:
            options.json.write_text(json.dumps(run, indent=1) + "\n")
    print(report.tables(run))
    if options.chart:
        report.draw(run, options.chart)


if __name__ == "__main__":
    main()
