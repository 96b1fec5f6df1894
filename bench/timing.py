"""Median times in microseconds. Calls take turns with sets of inputs, so that none is found in a cache."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch

Sets = Sequence[Sequence[Any]]

SAMPLES = 7
# A sample that takes longer has one call per set, and is repeated less.
SLOW_SECONDS = 0.05
# Kernels run slower for a while after gigabytes have been freed, as they are when a capture begins.
SETTLING_SECONDS = 0.15


def batch(op: Callable[..., Any], sets: Sets, calls: int) -> Callable[[], None]:
    # Results take turns too: each is kept until its set comes round again.
    results: deque[Any] = deque(maxlen=len(sets) - 1)

    def run() -> None:
        for call in range(calls):
            results.append(op(*sets[call % len(sets)]))

    return run


def host_seconds(run: Callable[[], None], wait: Callable[[], None] = lambda: None) -> float:
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def on_host(op: Callable[..., Any], sets: Sets, calls: int, wait: Callable[[], None] = lambda: None) -> float:
    run = batch(op, sets, calls)
    run()
    samples = SAMPLES if host_seconds(run, wait) < SLOW_SECONDS else 3
    return statistics.median(host_seconds(run, wait) for _ in range(samples)) / calls * 1e6


def on_gpu(op: Callable[..., Any], sets: Sets, calls: int, *, graph: bool) -> float:
    """A graph leaves out the host's cost, for every contender alike."""
    warm_up, samples = batch(op, sets, len(sets)), SAMPLES
    warm_up()
    if host_seconds(warm_up, torch.cuda.synchronize) > SLOW_SECONDS:
        calls, samples = len(sets), 3
    run = batch(op, sets, calls)
    if graph:
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            run()
        run = captured.replay
    settled = time.perf_counter() + SETTLING_SECONDS
    while time.perf_counter() < settled:
        host_seconds(run, torch.cuda.synchronize)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:]))) / calls * 1e3
