"""Median times in microseconds. Calls take turns with sets of inputs, so that none is found in a cache."""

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
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))) / calls * 1e3


def in_kernels(op: Callable[..., Any], sets: Sets) -> float:
    """The mean time in a call's kernels on a GPU, for a contender that no graph can capture.

    It leaves out the gaps between them too, which favours that contender.
    """
    run, calls = batch(op, sets, SAMPLES * len(sets))
    settle(run, torch.cuda.synchronize)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        host_seconds(run, torch.cuda.synchronize)
    return float(sum(kernel.device_time_total for kernel in profile.key_averages())) / calls
