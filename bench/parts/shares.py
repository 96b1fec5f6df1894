"""A grid beside a copy. `rooflight bench` times it, so the page and a user's own run have one method."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from figures.runs import Row

from .job import Job, command


def rows_of(report: dict[str, Any]) -> Iterator[Row]:
    """From what `rooflight bench --json` wrote."""
    names = {cell["name"] for cell in report["cells"]}
    for cell in report["cells"]:
        name, time, share = cell["name"], cell["microseconds"], cell["share_of_copy"]
        row = {"name": name, "microseconds": {"rooflight": time}}
        row |= {"small": True} if share is None else {"copy": share * time}
        # Another cell again, by a classic method.
        yield row | ({"baseline": True} if name.rpartition(" by ")[0] in names else {})


def measure(job: Job) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = ["--device", job.device, "--json", str(report), *["--wide"] * (job.part == "wide")]
        run = subprocess.run(
            [command(), "bench", *options, "--", job.only], stdout=subprocess.PIPE, text=True
        )
        if run.returncode:
            raise SystemExit(run.stdout)
        yield from rows_of(json.loads(report.read_bytes()))
