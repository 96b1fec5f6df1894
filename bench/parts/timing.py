"""Median times in microseconds. Calls take turns with sets of inputs, so that none is found in a cache."""

import ctypes
import math
import platform
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import torch

Sets = Sequence[Sequence[Any]]

# What the sets of a call should come to.
UNCACHED_BYTES = {"cpu": 256 << 20, "cuda": 512 << 20}
# More than any part on the CPU has allocated at once.
HEAP_BYTES = 3 << 30
GPU_SAMPLES = 7
# On the host, each contender has this many turns of this length.
TURNS, TURN_SECONDS = 3, 0.05


class Batch(NamedTuple):
    run: Callable[[], object]
    calls: int


def batch(op: Callable[..., Any], sets: Sets, calls: int) -> Batch:
    # Results take turns too: each is kept until its set comes round again.
    results: deque[Any] = deque(maxlen=len(sets) - 1)
    turns = cycle(sets)

    def run() -> None:
        for inputs in islice(turns, calls):
            results.append(op(*inputs))

    return Batch(run, calls)


def warm_the_heap() -> None:
    """Has glibc keep its memory, and touches it once, or whoever grew the heap would pay for page faults."""
    trim_threshold, mmap_max = -1, -4
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        torch.ones(HEAP_BYTES, dtype=torch.uint8)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Its kernels are tuned afresh in each process, since the ones that prepare them share a GPU."""
    return torch.compile(function, dynamic=False, options={"autotune_local_cache": False}, **options)


def host_seconds(run: Callable[[], object], wait: Callable[[], object]) -> float:
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def turn(run: Callable[[], object], wait: Callable[[], object]) -> list[float]:
    """The seconds of as many runs as fill a turn."""
    end, seconds = time.perf_counter() + TURN_SECONDS, [host_seconds(run, wait)]
    while time.perf_counter() < end:
        seconds.append(host_seconds(run, wait))
    return seconds


def on_host(
    batches: Mapping[str, Batch], wait: Callable[[], object] = lambda: None, turns: int = TURNS
) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed falls on all alike."""
    seconds: dict[str, list[float]] = {who: [] for who in batches}
    for _ in range(turns):
        for who, (run, _calls) in batches.items():
            # The last contender's threads still spin on the cores, which only a long run would not notice.
            if not seconds[who] or seconds[who][-1] < TURN_SECONDS:
                turn(run, wait)
            seconds[who] += turn(run, wait)
    return {who: statistics.median(seconds[who]) / calls * 1e6 for who, (_, calls) in batches.items()}


def between_events(run: Callable[[], object]) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(GPU_SAMPLES + 1)]
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))) * 1e3


class Graphs:
    """Times calls in CUDA graphs, which leave out the host's cost.

    The graphs share their memory, since a GPU runs slower for a while after gigabytes have been freed.
    """

    # A call that takes longer is timed once, by the host's clock.
    SLOW_SECONDS = 0.005
    LEAST_CALLS = 8

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        # The memory stays for as long as one graph has it.
        self.keeper = self.capture(lambda: torch.zeros(1, device="cuda"))

    def capture(self, run: Callable[[], object]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool)
            run()
            graph.capture_end()
        return graph

    def time(self, op: Callable[..., Any], sets: Sets, *, graph: bool = True, calls: int = 1) -> float:
        once = batch(op, sets[:1], 1).run
        # The first call may also load a kernel or grow the heap.
        seconds = host_seconds(once, torch.cuda.synchronize)
        if seconds > self.SLOW_SECONDS:
            seconds = host_seconds(self.capture(once).replay if graph else once, torch.cuda.synchronize)
        if seconds > self.SLOW_SECONDS:
            return seconds * 1e6
        run, calls = batch(op, sets, len(sets) * math.ceil(max(calls, self.LEAST_CALLS) / len(sets)))
        return between_events(self.capture(run).replay if graph else run) / calls


def in_kernels(op: Callable[..., Any], sets: Sets) -> float:
    """The mean time in a call's kernels on a GPU, for a contender that no graph can capture.

    It leaves out the gaps between them too, which favours that contender.
    """
    run, calls = batch(op, sets, GPU_SAMPLES * len(sets))
    turn(run, torch.cuda.synchronize)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        host_seconds(run, torch.cuda.synchronize)
    return float(sum(kernel.device_time_total for kernel in profile.key_averages())) / calls
