"""Seeded random calls, beside PyTorch eager and a copy."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import rooflight as rl
import torch
from figures.runs import Row
from torch import Tensor
from torch.utils.dlpack import from_dlpack
from workloads.cells import Cell, M, Op, each_of
from workloads.random_calls import FLOATS, KINDS, MOST_LEFT_OUT, Call, Placement, random_calls
from workloads.verifying import verify

from . import timing
from .job import Job, Preparation

# The page's calls.
SEED, COUNTS = 1, {"cuda": 200, "wgpu": 60, "cpu": 100}
SMALLEST_MIB, LARGEST_MIB = 1 / 4, {"cuda": 256, "wgpu": 256, "cpu": 32}
# Calls from this share of the largest size on are compared with a copy.
LARGE = 1 / 4
# So a small call's inputs stay in the last cache, for every contender.
MOST_SETS = 32
# In elements. Each operand is cut from memory that starts as an allocation would.
ALIGNMENT = 256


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
            timing.warm_the_heap()

    def compile(self, calls: Iterable[Call]) -> None:
        """Makes each call once. Kernels compile side by side, since a call releases the GIL."""

        def once(call: Call) -> None:
            KINDS[call.op].ways(call.axis).rooflight(*self.inputs.sets(call, 1)[0][0])

        if self.device != "cpu":
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                list(threads.map(once, calls))

    def time(self, op: Op, sets: timing.Sets, *, waits: bool = False) -> float:
        if isinstance(sets[0][0], rl.Tensor):
            result: Any = each_of(op(*sets[0]))[0].reshape(-1)[:1]
            return timing.on_host({"": timing.batch(op, sets, 4 * len(sets))}, result.numpy, turns=1)[""]
        if self.graphs:
            return self.graphs.time(op, sets, graph=not waits)
        return timing.on_host({"": timing.batch(op, sets, 1)}, turns=1)[""]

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
        count = min(MOST_SETS, math.ceil(timing.UNCACHED_BYTES[self.peer_device] / traffic))
        ours, theirs = self.inputs.sets(call, count)
        times = {
            "rooflight": self.time(ways.rooflight, ours),
            "eager": self.time(ways.torch, theirs, waits=ways.waits),
        }
        copy = self.copy_time(call.dtype, traffic, count)
        large = call.input_bytes >= LARGE * LARGEST_MIB[self.device] * M
        return {"name": str(call), "microseconds": times, "copy": copy, "large": large}


def dtypes_on(device: str) -> list[str]:
    return [dtype for dtype in FLOATS if (dtype, device) != ("f64", "wgpu")]


def the_pages(job: Job) -> tuple[Shapes, list[Call]]:
    dtypes, sizes = dtypes_on(job.device), (round(SMALLEST_MIB * M), LARGEST_MIB[job.device] * M)
    calls = islice(random_calls(SEED, list(KINDS), dtypes, sizes), COUNTS[job.device])
    return Shapes(job.device, dtypes, sizes[1]), [call for call in calls if job.only in str(call)]


def preparations(job: Job) -> list[Preparation]:
    """Only CUDA's kernels outlast their process."""
    return [lambda: Shapes.compile(*the_pages(job))] if job.device == "cuda" else []


def measure(job: Job) -> Iterator[Row]:
    shapes, calls = the_pages(job)
    shapes.compile(calls)
    return map(shapes.measure, calls)
