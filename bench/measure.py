"""Measures the figures of docs/performance.md, and saves each part as it ends. page.py then writes the page.

What the parts must compile is compiled first, side by side. Then each runs alone, in a process of its own.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from figures.runs import DEVICES, SAVED, Run
from parts.job import Job, command


class Part(NamedTuple):
    # In parts/.
    module: str
    devices: tuple[str, ...]
    # The processes that share its preparations.
    preparers: int = 0


PARTS = {
    "grid": Part("shares", ("cuda", "wgpu", "cpu")),
    "wide": Part("shares", ("cuda", "wgpu", "cpu")),
    "grid-peers": Part("peers", ("cuda", "cpu"), 5),
    "wide-peers": Part("peers", ("cuda", "cpu"), 5),
    "random": Part("random_shapes", ("cuda", "wgpu", "cpu"), 1),
    "decoding": Part("models", ("cuda",), 1),
    "training": Part("models", ("cuda",), 2),
    "monte-carlo": Part("monte_carlo", ("cuda", "cpu"), 1),
    "chains": Part("peers", ("cuda", "cpu"), 1),
    "calls": Part("calls", ("cuda", "cpu")),
    "numpy-calls": Part("calls", ("cpu",)),
}
# The package of each peer's module.
PEERS = {
    "torch": "torch",
    "numpy": "numpy",
    "transformers": "transformers",
    "liger_kernel": "liger-kernel",
    "flashinfer": "flashinfer-python",
    "fla": "fla-core",
}


def parts_on(device: str) -> list[str]:
    return [name for name, part in PARTS.items() if device in part.devices]


def jobs_named(name: str) -> list[Job]:
    device, _, part = name.partition("/")
    if not (jobs := [Job(device, own) for own in parts_on(device) if part in ("", own)]):
        raise argparse.ArgumentTypeError(f"there is no device or part {name!r}: see --help")
    return jobs


def hardware() -> dict[str, str]:
    """The first device of each kind, as `rooflight devices` describes it."""
    listing = subprocess.run([command(), "devices"], capture_output=True, text=True, check=True).stdout
    devices = (line.split(maxsplit=1) for line in listing.splitlines())
    return {name.removesuffix(":0"): description for name, description in devices}


def checked_out() -> str:
    try:
        describe = ["git", "describe", "--always", "--exclude=*"]
        return subprocess.check_output(describe, cwd=Path(__file__).parent, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit("git cannot tell the commit, so name it with --commit") from None


def module_of(job: Job) -> Any:
    return import_module(f"parts.{PARTS[job.part].module}")


def prepare(job: Job, share: slice) -> None:
    for preparation in module_of(job).preparations(job)[share]:
        preparation()


def measure(job: Job, run: Run, folder: Path | None) -> None:
    for row in module_of(job).measure(job):
        run.rows.append(row)
        times = ", ".join(f"{who} {own:.1f}" for who, own in row["microseconds"].items())
        print(f"{job} {row['name']}: {times} us", flush=True)
    if not run.rows:
        raise SystemExit(f"no name in {job} contains {job.only!r}")
    run.versions = {name: metadata.version(name) for module, name in PEERS.items() if module in sys.modules}
    if folder:
        run.save(folder)


def in_a_process(label: str, work: Callable[..., None], *arguments: object) -> bool:
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    start = time.perf_counter()
    process.start()
    process.join()
    outcome = "FAILED" if process.exitcode else "done"
    print(f"{label}: {outcome} in {time.perf_counter() - start:.0f} s", flush=True)
    return not process.exitcode


def prepare_all(jobs: list[Job]) -> None:
    """A failure here is not the last word: the part meets it again."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as threads:
        for job in jobs:
            shares = min(PARTS[job.part].preparers, cores)
            for number in range(shares):
                threads.submit(in_a_process, f"preparing {job}", prepare, job, slice(number, None, shares))


def main() -> None:
    listing = "\n".join(f"  {device}: {' '.join(parts_on(device))}" for device in DEVICES)
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"parts:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "jobs", nargs="+", type=jobs_named, metavar="DEVICE[/PART]", help="such as cpu, or cuda/grid"
    )
    parser.add_argument("--commit", help="that rooflight was built from; by default the one checked out")
    parser.add_argument("--note", default="", help="for the page, such as the processor's name")
    saving = parser.add_mutually_exclusive_group()
    saving.add_argument(
        "--into", type=Path, default=SAVED, metavar="FOLDER", help="save there, not in bench/runs"
    )
    saving.add_argument(
        "--only", default="", metavar="TEXT", help="time the rows with this in their names, and save nothing"
    )
    parser.add_argument(
        "--phase", choices=["prepare", "time"], help="only compile into the caches, or only time"
    )
    options = parser.parse_args()

    jobs = [Job(job.device, job.part, options.only) for named in options.jobs for job in named]
    described = hardware()
    if missing := {job.device for job in jobs} - described.keys():
        parser.error(f"there is no {' or '.join(sorted(missing))} device; `rooflight devices` says why")
    commit = options.commit or checked_out()
    # The processes here fill the cores already, and idle ones of PyTorch's would disturb a timing.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

    if options.phase != "time":
        prepare_all(jobs)
    failed = []
    for job in jobs if options.phase != "prepare" else []:
        run = Run(job.device, job.part, commit, described[job.device], note=options.note)
        if not in_a_process(str(job), measure, job, run, None if options.only else options.into):
            failed.append(str(job))
    if failed:
        raise SystemExit(f"these failed, and were not saved: {' '.join(failed)}")


if __name__ == "__main__":
    main()
