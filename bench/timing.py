"""Median times in microseconds. Calls take turns with sets of inputs, so that none is found in a cache."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

Sets = Sequence[Sequence[Any]]

SAMPLES = 7
# On the host, each contender has this many turns, of this many samples.
ROUNDS, SAMPLES_PER_TURN = 3, 5
# A sample that takes longer has one call per set, and is repeated less.
SLOW_SECONDS = 0.05
# A GPU runs slower for a while after gigabytes have been freed, as they are when a capture begins. On the
# CPU, the last contender's threads spin for a while, on the cores that the next one needs.
SETTLING_SECONDS = 0.15


class Batch(NamedTuple):
    run: Callable[[], object]
    calls: int


def batch(op: Callable[..., Any], sets: Sets, calls: int) -> Batch:
    # Results take turns too: each is kept until its set comes round again.
    results: deque[Any] = deque(maxlen=len(sets) - 1)

    def run() -> None:
        for call in range(calls):
            results.append(op(*sets[call % len(sets)]))

    return Batch(run, calls)


def host_seconds(run: Callable[[], object], wait: Callable[[], None] = lambda: None) -> float:
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def settle(run: Callable[[], object], wait: Callable[[], None]) -> float:
    """Gives the seconds that the last run took."""
    settled = time.perf_counter() + SETTLING_SECONDS
    while True:
        seconds = host_seconds(run, wait)
        if time.perf_counter() >= settled:
            return seconds


def on_host(
    batches: Mapping[str, Batch], wait: Callable[[], None] = lambda: None, rounds: int = ROUNDS
) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {who: [] for who in batches}
    for _ in range(rounds):
        for who, (run, calls) in batches.items():
            samples = SAMPLES_PER_TURN if settle(run, wait) < SLOW_SECONDS else 1
            times[who] += [host_seconds(run, wait) / calls * 1e6 for _ in range(samples)]
    return {who: statistics.median(times[who]) for who in batches}


def on_gpu(op: Callable[..., Any], sets: Sets, calls: int, *, graph: bool, settles: bool = True) -> float:
    """A graph leaves out the host's cost, for every contender alike."""
    warm_up, samples = batch(op, sets, len(sets)).run, SAMPLES
    warm_up()
    if host_seconds(warm_up, torch.cuda.synchronize) > SLOW_SECONDS:
        calls, samples = len(sets), 3
    run = batch(op, sets, calls).run
    if graph:
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            run()
        run = captured.replay
    if settles:
        settle(run, torch.cuda.synchronize)
    return between_events(run, samples) / calls


def between_events(run: Callable[[], object], samples: int) -> float:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))) * 1e3


class Graphs:
    """Times many calls quickly. Their graphs share memory, so none is freed and nothing need settle."""

    # A call that takes longer is timed once, since the host's cost is nothing beside it.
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

    def time(self, op: Callable[..., Any], sets: Sets, *, graph: bool = True) -> float:
        once = batch(op, sets[:1], 1).run
        # The first call may also load a kernel or grow the heap.
        seconds = host_seconds(once, torch.cuda.synchronize)
        if self.SLOW_SECONDS < seconds < 1:
            seconds = host_seconds(once, torch.cuda.synchronize)
        if seconds > self.SLOW_SECONDS:
            return seconds * 1e6
        run, calls = batch(op, sets, len(sets) * math.ceil(self.LEAST_CALLS / len(sets)))
        return between_events(self.capture(run).replay if graph else run, SAMPLES) / calls


def in_kernels(op: Callable[..., Any], sets: Sets) -> float:
    """The mean time in a call's kernels on a GPU, for a contender that no graph can capture.

    It leaves out the gaps between them too, which favours that contender.
    """
    run, calls = batch(op, sets, SAMPLES * len(sets))
    settle(run, torch.cuda.synchronize)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        host_seconds(run, torch.cuda.synchronize)
    return float(sum(kernel.device_time_total for kernel in profile.key_averages())) / calls
