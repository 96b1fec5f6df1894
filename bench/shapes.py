"""Times seeded random calls beside PyTorch eager and a copy, and lists the worst."""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import rooflight as rl
import timing
import torch
from cells import Cell, M, Op, each_of
from peers import UNCACHED_BYTES, hardware, verify, warm_the_heap
from random_calls import FLOATS, KINDS, MOST_LEFT_OUT, Call, Placement, random_calls
from report import Row
from torch import Tensor
from torch.utils.dlpack import from_dlpack

LARGEST_MIB = {"cuda": 256, "wgpu": 256, "cpu": 32}
# Calls from this share of the largest size on are compared with a copy.
LARGE = 1 / 4
# So a small call's inputs stay in the last cache, for every contender.
MOST_SETS = 32
# In elements. Each operand is cut from memory that starts as an allocation would.
ALIGNMENT = 256
WORST = 12


class Inputs:
    """Normals of each dtype, from which every call's operands are cut."""

    def __init__(self, device: str, peer_device: str, dtypes: Iterable[str], largest: int) -> None:
        self.device, self.peer_device = device, peer_device
        # Two operands with rows of two and the widest margins, and some room for a shape's rounding.
        size = (MOST_LEFT_OUT + 4) * largest
        self.theirs = {
            dtype: torch.empty(size // FLOATS[dtype].itemsize, dtype=FLOATS[dtype], device=peer_device)
            for dtype in dtypes
        }
        for pool in self.theirs.values():
            pool.normal_(generator=self.generator())
        self.ours = {dtype: self.moved(pool) for dtype, pool in self.theirs.items()}

    def generator(self) -> torch.Generator:
        return torch.Generator(self.peer_device).manual_seed(0)

    def moved(self, x: Tensor) -> Any:
        return rl.asarray(x.cpu(), device="wgpu") if self.device == "wgpu" else x

    def fetched(self, x: Any) -> Tensor:
        own = from_dlpack(rl.asarray(x, device="cpu")) if self.device == "wgpu" else x
        return own.to(self.peer_device)

    def sets(self, call: Call, count: int) -> tuple[timing.Sets, timing.Sets]:
        """Up to `count` of them, for rooflight and for PyTorch."""
        selector = KINDS[call.op].selector if call.op in KINDS else None
        more = [selector(call.operands[0].shape, call.axis, self.generator())] if selector else []
        spans = [math.ceil(math.prod(own.whole) / ALIGNMENT) * ALIGNMENT for own in call.operands]
        count = min(count, len(self.theirs[call.dtype]) // sum(spans))

        def cut(pool: Any, rest: list[Any]) -> timing.Sets:
            def operand(number: int, place: int) -> Any:
                return call.operands[place].view(pool[number * sum(spans) + sum(spans[:place]) :])

            return [[*(operand(n, place) for place in range(len(spans))), *rest] for n in range(count)]

        theirs = cut(self.theirs[call.dtype], more)
        if self.device != "wgpu":
            return theirs, theirs
        return cut(self.ours[call.dtype], [self.moved(own) for own in more]), theirs


class Shapes:
    def __init__(self, device: str, dtypes: Iterable[str], largest: int) -> None:
        self.device = device
        self.peer_device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        self.inputs = Inputs(device, self.peer_device, dtypes, largest)
        self.graphs = timing.Graphs() if self.peer_device == "cuda" else None
        if self.peer_device == "cpu":
            warm_the_heap()

    def compile(self, calls: Iterable[Call]) -> None:
        """Makes each call once. Kernels compile side by side, since a call releases the GIL."""

        def once(call: Call) -> None:
            KINDS[call.op].ways(call.axis).rooflight(*self.inputs.sets(call, 1)[0][0])

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(once, calls))

    def time(self, op: Op, sets: timing.Sets, *, waits: bool = False) -> float:
        if isinstance(sets[0][0], rl.Tensor):
            result: Any = each_of(op(*sets[0]))[0].reshape(-1)[:1]
            return timing.on_host({"": timing.batch(op, sets, 4 * len(sets))}, result.numpy, rounds=1)[""]
        if self.graphs:
            return self.graphs.time(op, sets, graph=not waits)
        return timing.on_host({"": timing.batch(op, sets, len(sets))}, rounds=1)[""]

    def copy_time(self, dtype: str, traffic: int, count: int) -> float:
        elements = traffic // 2 // FLOATS[dtype].itemsize
        sets = self.inputs.sets(Call("copy", dtype, (Placement((elements,)),), None), count)[0]
        copies: list[Op] = [rl.negative] if self.device == "wgpu" else [torch.clone, torch.neg]
        return min(self.time(copy, sets) for copy in copies)

    def measure(self, call: Call) -> Row:
        ways = KINDS[call.op].ways(call.axis)
        ours, theirs = self.inputs.sets(call, 1)
        results = tuple(map(self.inputs.fetched, each_of(ways.rooflight(*ours[0]))))
        verify(Cell(str(call), list, ways), theirs[0], results, "rooflight")
        traffic = sum(x.nbytes for x in (*theirs[0], *results))
        count = min(MOST_SETS, math.ceil(UNCACHED_BYTES[self.peer_device] / traffic))
        ours, theirs = self.inputs.sets(call, count)
        times = {
            "rooflight": self.time(ways.rooflight, ours),
            "eager": self.time(ways.torch, theirs, waits=ways.waits),
        }
        copy = self.copy_time(call.dtype, traffic, count)
        return {"name": str(call), "input_bytes": call.input_bytes, "copy": copy, "microseconds": times}


def share(row: Row) -> float:
    return float(row["copy"] / row["microseconds"]["rooflight"])


def lead(row: Row) -> float:
    return float(row["microseconds"]["eager"] / row["microseconds"]["rooflight"])


def table(heading: str, rows: Sequence[Row]) -> str:
    lines = [
        f"| {heading} | rooflight | PyTorch eager | Share of copy | Speed over eager |",
        f"| --- |{' ---: |' * 4}",
    ]
    for row in rows:
        times = " | ".join(f"{time:.1f}" for time in row["microseconds"].values())
        lines.append(f"| `{row['name']}` | {times} | {share(row):.0%} | {lead(row):.2f} |")
    return "\n".join(lines)


def summary(rows: Sequence[Row], least_large: float) -> str:
    """In Markdown, with times in microseconds."""
    leads = [lead(row) for row in rows]
    parts = [
        f"Of {len(rows)} calls, {sum(own < 0.9 for own in leads)} are under 0.9 times the speed of PyTorch "
        f"eager, and {sum(own < 0.7 for own in leads)} under 0.7. The least is {min(leads):.2f}, and the "
        f"geometric mean {statistics.geometric_mean(leads):.2f}.",
        table("Worst beside eager", sorted(rows, key=lead)[:WORST]),
    ]
    if large := [row for row in rows if row["input_bytes"] >= least_large]:
        shares = [share(row) for row in large]
        parts += [
            f"The {len(large)} calls of {least_large / M:g} MiB or more average "
            f"{statistics.mean(shares):.0%} of copy, and {sum(own < 0.5 for own in shares)} are under 50%.",
            table("Worst beside a copy", sorted(large, key=share)[:WORST]),
        ]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument(
        "--device", choices=list(LARGEST_MIB), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--count", type=int, default=200, help="of calls")
    parser.add_argument("--ops", nargs="+", choices=list(KINDS), default=list(KINDS), metavar="OP")
    parser.add_argument("--mib", nargs=2, type=float, metavar=("LEAST", "MOST"), help="the size of x")
    parser.add_argument("--compile-only", action="store_true", help="fill the cache of kernels, and stop")
    parser.add_argument("--json", type=Path, help="write the measurements here")
    options = parser.parse_args()
    least, most = (round(mib * M) for mib in options.mib or (1 / 4, LARGEST_MIB[options.device]))
    if options.count < 1 or not 1024 <= least <= most:
        parser.error("--count must be positive, and --mib two rising sizes of 0.001 or more")

    dtypes = [dtype for dtype in FLOATS if (dtype, options.device) != ("f64", "wgpu")]
    calls = list(islice(random_calls(options.seed, options.ops, dtypes, (least, most)), options.count))
    shapes = Shapes(options.device, dtypes, most)
    if options.device != "cpu":
        shapes.compile(calls)
    if options.compile_only:
        return
    run: Row = {"hardware": hardware(shapes.peer_device), "torch": torch.__version__, "calls": []}
    for call in calls:
        run["calls"].append(row := shapes.measure(call))
        figures = (
            f"{row['microseconds']['rooflight']:.1f} us, {share(row):.0%} of copy, {lead(row):.2f}x eager"
        )
        print(f"{len(run['calls'])}/{len(calls)} {call}: {figures}", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(run, indent=1) + "\n")
    print(f"Seed {options.seed} on {options.device}. PyTorch {run['torch']} on {run['hardware']}.\n")
    print(summary(run["calls"], LARGE * LARGEST_MIB[options.device] * M))


if __name__ == "__main__":
    main()
