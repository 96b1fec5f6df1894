"""What a part is asked to measure."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass

# Compiles something into a cache on disk, so that the timed run need not.
Preparation = Callable[[], object]


@dataclass(frozen=True)
class Job:
    device: str
    part: str
    # Only the rows whose names contain this.
    only: str = ""

    def __str__(self) -> str:
        return f"{self.device}/{self.part}"


def command() -> str:
    """The `rooflight` command, of the same build as the Python package."""
    if found := shutil.which(os.environ.get("ROOFLIGHT_BIN", "rooflight")):
        return found
    raise SystemExit("the command `rooflight` was not found: put it on PATH, or name it in ROOFLIGHT_BIN")
