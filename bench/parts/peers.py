"""A grid beside PyTorch eager, torch.compile, and the libraries that suit each cell."""

import math
import operator
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from figures.runs import Row
from libraries.specialists import specialists
from libraries.vendor import Vendor, built
from torch import Tensor
from workloads.cells import Cell, Op, each_of, grid
from workloads.chains import chains
from workloads.verifying import verify
from workloads.wide import wide

from . import timing
from .job import Job, Preparation

GRIDS = {"grid-peers": grid, "wide-peers": wide, "chains": chains}
# As `rooflight bench` has it.
SHRINK = {"cuda": 1, "cpu": 16}
# A sample has enough calls to move these bytes, up to so many.
SAMPLE_BYTES, MOST_CALLS = {"cuda": 512 << 20, "cpu": 512 << 10}, 100
# How far a specialist may be from the right result, as a share of its norm.
ROUGHLY = 0.05


def cells_of(job: Job) -> list[Cell]:
    return [cell for cell in GRIDS[job.part](job.device, SHRINK[job.device]) if job.only in cell.name]


def compiled(cell: Cell, inputs: Sequence[Tensor]) -> Op | None:
    """The cell through torch.compile, for these shapes alone."""
    torch.compiler.reset()
    source = cell.ways.for_compiler or cell.ways.torch
    op: Op = timing.compiled(lambda *inputs: source(*inputs), fullgraph=True)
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
        self.device, self.graphs = device, timing.Graphs() if device == "cuda" else None
        if device == "cpu":
            timing.warm_the_heap()

    @cached_property
    def vendor(self) -> Vendor:
        return Vendor()

    def time(self, contenders: dict[str, tuple[Op, timing.Sets]], traffic: float) -> dict[str, float]:
        calls = min(MOST_CALLS, math.ceil(SAMPLE_BYTES[self.device] / traffic))
        if not self.graphs:
            return timing.on_host({who: timing.batch(*own, calls) for who, own in contenders.items()})
        return {
            who: timing.in_kernels(op, sets)
            if op is operator.call
            # These two run on the default stream.
            else self.graphs.time(op, sets, graph=who not in ("CUB", "cuRAND"), calls=calls)
            for who, (op, sets) in contenders.items()
        }

    def measure(self, cell: Cell) -> Row:
        ways, inputs = cell.ways, cell.inputs()
        result = ways.rooflight(*inputs)
        verify(cell, inputs, result, "rooflight")
        traffic = ways.reads * inputs[0].nbytes + sum(x.nbytes for x in (*inputs[1:], *each_of(result)))
        more = 0 if cell.small else math.ceil(timing.UNCACHED_BYTES[self.device] / traffic) - 1
        sets = [inputs, *(cell.inputs() for _ in range(more))]

        # A call that no graph can capture comes bound to its inputs, with `operator.call`.
        contenders: dict[str, tuple[Op, timing.Sets]] = {"rooflight": (ways.rooflight, sets)}
        for who, peer in {"eager": ways.torch, "compile": compiled(cell, inputs)}.items():
            if peer:
                bound = [[partial(peer, *own)] for own in sets]
                contenders[who] = (operator.call, bound) if ways.waits else (peer, sets)
        if self.graphs and inputs[0].ndim == 1 and (found := self.vendor.op(cell.name, result)):
            who, op = found
            verify(cell, inputs, op(*inputs), who)
            contenders[who] = (op, sets)
        if self.device == "cpu" and ways.numpy and inputs[0].dtype != torch.bfloat16:
            contenders["NumPy"] = (ways.numpy, [[x.numpy() for x in own] for own in sets])
        if not cell.small:
            prepared = specialist_calls(cell, sets, result, self.device)
            contenders |= {who: (operator.call, own) for who, own in prepared.items()}
        row = {"name": cell.name, "microseconds": self.time(contenders, traffic)}
        return row | ({"small": True} if cell.small else {})


def prepare(cell: Cell, device: str) -> None:
    inputs = cell.inputs()
    specialist_calls(cell, [inputs], cell.ways.rooflight(*inputs), device)
    compiled(cell, inputs)
    del inputs
    torch.cuda.empty_cache()


def preparations(job: Job) -> list[Preparation]:
    cells = cells_of(job)
    vendors = [partial(built, "vendor.cu")] if job.device == "cuda" and job.part != "chains" else []
    return [*vendors, *(partial(prepare, cell, job.device) for cell in cells)]


def measure(job: Job) -> Iterator[Row]:
    return map(Bench(job.device).measure, cells_of(job))
