"""The bar that ``progress=True`` shows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeAlias

Report: TypeAlias = Callable[[float], object]
Progress: TypeAlias = Report | bool | None

WIDTH = 30
# The seconds from one drawing to the next, at least.
PERIOD = 0.1


class _Bar:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._draw(0, self._start)

    def __call__(self, share: float) -> None:
        now = time.monotonic()
        if share == 1 or now - self._drawn >= PERIOD:
            self._draw(share, now)

    def _draw(self, share: float, now: float) -> None:
        self._drawn, spent = now, now - self._start
        left = min(spent * (1 - share) / share, timedelta(days=99_999).total_seconds()) if share else None
        times = f"{timedelta(seconds=round(spent))} spent"
        times += "" if left is None else f", {timedelta(seconds=round(left))} left"
        line = f"\r{int(100 * share):3}% |{'#' * int(WIDTH * share):{WIDTH}}| {times:40}"
        print(line, end="", file=sys.stderr, flush=True)


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    """What to call with the share that is done, if anything. A bar ends its line however the run ends."""
    if progress is True:
        try:
            yield _Bar()
        finally:
            print(file=sys.stderr)
    elif progress is None or progress is False:
        yield None
    elif callable(progress):
        yield progress
    else:
        raise TypeError(f"progress must be True, False, None or a function, got {type(progress).__name__}")
