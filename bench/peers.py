"""Times rooflight beside PyTorch eager, torch.compile, a copy, and the libraries that suit each cell."""

import argparse
import ctypes
import json
import math
import operator
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import repeat
from pathlib import Path
from typing import Any

import calls
import numpy as np
import report
import timing
import torch
from cells import Cell, Op, each_of, grid
from chains import chains
from specialists import specialists
from torch import Tensor
from vendor import Vendor
from wide import wide

CPU_SHRINK = 16
UNCACHED_BYTES = {"cpu": 256 << 20, "cuda": 512 << 20}
# More than any cell on the CPU has allocated at once.
HEAP_BYTES = 3 << 30
# How far a specialist may be from the right result, as a share of its norm.
ROUGHLY = 0.05
# The yardstick is the faster of these.
COPIES: dict[str, Op] = {"copy_": lambda x, y: y.copy_(x), "neg": lambda x, y: torch.neg(x, out=y)}


def warm_the_heap() -> None:
    """Has glibc keep its memory, and touches it once, or whoever grew the heap would pay for page faults."""
    trim_threshold, mmap_max = -1, -4
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        torch.ones(HEAP_BYTES, dtype=torch.uint8)


def candle_time(program: Path, cell: Cell) -> float | None:
    """From the row that rooflight-candle's `grid` prints. It is empty where candle has no such op."""
    warm_pages = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    # By itself it takes a thread for every core of the machine, even those that this process may not use.
    threads = {"RAYON_NUM_THREADS": str(torch.get_num_threads())}
    command = [str(program.resolve()), "--cpu", cell.name]
    table = subprocess.check_output(command, env=os.environ | warm_pages | threads, text=True)
    (time,) = (row.split("|")[3].strip() for row in table.splitlines() if row.startswith(f"| {cell.name} |"))
    return float(time) if time else None


def hardware(device: str) -> str:
    cpu = f"CPU, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    return torch.cuda.get_device_name() if device == "cuda" else cpu


def agrees(got: Tensor, want: Tensor, terms: Tensor | float) -> bool:
    if not got.is_floating_point():
        return torch.equal(got, want)
    info = torch.finfo(got.dtype)
    allowed = 1e-5 * (want.abs() + terms) + info.eps / 2 * (want.abs() + info.tiny)
    return got.shape == want.shape and bool(((got - want).abs() <= allowed).all())


def verify(cell: Cell, inputs: Sequence[Tensor], got: Any, who: str) -> None:
    """Against PyTorch in f64."""
    ways = cell.ways
    if ways.plausible:
        right = ways.plausible(*inputs, got)
    else:
        doubles = [x.double() if x.is_floating_point() else x for x in inputs]
        pairs = zip(each_of(got), each_of((ways.reference or ways.torch)(*doubles)), strict=True)
        terms = ways.terms(*doubles)
        each = terms if isinstance(terms, tuple) else repeat(terms)
        right = all(agrees(result, want, own) for (result, want), own in zip(pairs, each, strict=False))
    if not right:
        raise SystemExit(f"{who} gave a wrong result for {cell.name}")


def compiled(cell: Cell, inputs: Sequence[Tensor]) -> Op | None:
    """The cell through torch.compile, for these shapes alone."""
    torch.compiler.reset()
    source = cell.ways.for_compiler or cell.ways.torch
    op = torch.compile(lambda *inputs: source(*inputs), dynamic=False, fullgraph=True)
    try:
        op(*inputs)
    except torch._dynamo.exc.TorchDynamoException as error:
        print(f"torch.compile fails on {cell.name}: {error}".splitlines()[0], file=sys.stderr)
        return None
    return op


def specialist_calls(cell: Cell, sets: timing.Sets, result: Any, device: str) -> dict[str, timing.Sets]:
    """For each specialist that works here, its call on each set.

    They round halves on the way, so they need only come near rooflight's result, which has been verified.
    """
    prepared: dict[str, timing.Sets] = {}
    for who, prepare in specialists(cell.name, device).items():
        try:
            for got, want in zip(each_of(prepare(*sets[0])()), each_of(result), strict=True):
                # A sampler has random numbers of its own, so it draws other tokens.
                if cell.ways.plausible and not want.is_floating_point():
                    if not cell.ways.plausible(*sets[0], got):
                        raise ValueError("its tokens are not plausible")
                    continue
                gap = torch.dist(got.reshape(want.shape).float(), want.float()) / want.float().norm()
                if not gap < ROUGHLY:
                    raise ValueError(f"a result is off by {gap:.1%}")
            prepared[who] = [[prepare(*inputs)] for inputs in sets]
        # They compile at first use, and fail in ways of their own.
        except Exception as error:
            print(f"{who} fails on {cell.name}: {error}".splitlines()[0], file=sys.stderr)
    return prepared


class Bench:
    def __init__(self, device: str) -> None:
        self.device, self.uncached = device, UNCACHED_BYTES[device]
        if device == "cpu":
            warm_the_heap()

    @cached_property
    def vendor(self) -> Vendor | None:
        return Vendor() if self.device == "cuda" else None

    def time(
        self, jobs: dict[str, tuple[Op, timing.Sets]], repeats: int | None, *, brief: bool = False
    ) -> dict[str, float]:
        """`repeats` is for a small cell, with one set of inputs. `brief` is one turn, and no graph."""
        if self.device == "cpu":
            return timing.on_host(
                {who: timing.batch(op, sets, repeats or len(sets)) for who, (op, sets) in jobs.items()},
                rounds=1 if brief else timing.ROUNDS,
            )
        return {
            who: timing.in_kernels(op, sets)
            if op is operator.call
            else timing.on_gpu(
                op, sets, repeats or 4 * len(sets), graph=who != "vendor" and not brief, settles=not brief
            )
            for who, (op, sets) in jobs.items()
        }

    def sets_for(self, traffic: int) -> int:
        return math.ceil(self.uncached / traffic)

    def measure(self, cell: Cell) -> dict[str, Any]:
        ways, inputs = cell.ways, cell.inputs()
        result = ways.rooflight(*inputs)
        verify(cell, inputs, result, "rooflight")
        traffic = int(ways.reads * inputs[0].nbytes) + sum(x.nbytes for x in (*inputs[1:], *each_of(result)))
        sets = (
            [inputs] if cell.small else [inputs, *(cell.inputs() for _ in range(self.sets_for(traffic) - 1))]
        )

        jobs: dict[str, tuple[Op, timing.Sets]] = {"rooflight": (ways.rooflight, sets)}
        for who, peer in {"eager": ways.torch, "compile": compiled(cell, inputs)}.items():
            if peer:
                bound = [[partial(peer, *own)] for own in sets]
                jobs[who] = (operator.call, bound) if ways.waits else (peer, sets)
        if self.vendor and (op := self.vendor.op(cell.name, inputs[0], result)):
            verify(cell, inputs, op(*inputs), "the vendor's library")
            jobs["vendor"] = (op, sets)
        if self.device == "cpu" and ways.numpy and inputs[0].dtype != torch.bfloat16:
            jobs["numpy"] = (ways.numpy, [[x.numpy() for x in inputs] for inputs in sets])
        if not cell.small:
            prepared = specialist_calls(cell, sets, result, self.device)
            jobs |= {who: (operator.call, own) for who, own in prepared.items()}
            half = partial(torch.rand, traffic // 8, device=self.device)
            halves = [(half(), half()) for _ in sets]
            jobs |= {how: (op, halves) for how, op in COPIES.items()}
        times = self.time(jobs, min(100, self.sets_for(traffic)) if cell.small else None)
        copy = None if cell.small else min(times.pop(how) for how in COPIES)
        return {"name": cell.name, "bytes": traffic, "copy": copy, "microseconds": times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only the cells whose names contain this")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--calls", action="store_true", help="only the cost of one call, and no cells")
    others = parser.add_mutually_exclusive_group()
    others.add_argument("--chains", action="store_true", help="the fused chains, in place of the grid")
    others.add_argument("--wide", action="store_true", help="the wide grid, of users' whole jobs")
    parser.add_argument(
        "--candle", type=Path, help="rooflight-candle's example grid, to add candle on the CPU"
    )
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--chart", type=Path, help="draw them here, as .svg or .png")
    options = parser.parse_args()
    if options.calls and (options.filter or options.chart or options.chains or options.wide):
        parser.error("--calls times no cells, so it takes no filter or grid and draws no chart")

    on_gpu = options.device == "cuda"
    workloads = chains if options.chains else wide if options.wide else grid
    if options.candle and (on_gpu or workloads is not grid):
        parser.error("--candle times only the grid, on the CPU")
    if options.candle and not options.candle.is_file():
        parser.error(f"--candle {options.candle} is not a file; build rooflight-candle's example grid first")
    cells = [
        cell for cell in workloads(options.device, 1 if on_gpu else CPU_SHRINK) if options.filter in cell.name
    ]
    if not cells:
        parser.error(f"no cell's name contains {options.filter!r}")
    run: dict[str, Any] = {
        "hardware": hardware(options.device),
        "torch": torch.__version__,
        "numpy": np.__version__,
        "wide": options.wide,
    }
    run |= {"calls": calls.measure(options.device) if workloads is grid else {}, "cells": []}

    def save() -> None:
        if options.json:
            options.json.write_text(json.dumps(run, indent=1) + "\n")

    save()
    if not options.calls:
        bench = Bench(options.device)
        for cell in cells:
            run["cells"].append(bench.measure(cell))
            if options.candle and (time := candle_time(options.candle, cell)):
                run["cells"][-1]["microseconds"]["candle"] = time
            print(f"{len(run['cells'])}/{len(cells)} {cell.name}", file=sys.stderr)
            save()
    print(report.tables(run))
    if options.chart:
        report.draw(run, options.chart)


if __name__ == "__main__":
    main()
