"""From measurements to docs/performance.md."""

import re
import subprocess
import sys

import page
import pytest
from figures import chart
from figures.runs import SAVED, Run, Runs
from figures.tables import FIGURES
from parts.shares import rows_of

GPU = "Some GPU (sm_90)"


def timed(name, rooflight, **peers):
    return {"name": name, "microseconds": {"rooflight": rooflight, **peers}}


def measure(*arguments):
    command = [sys.executable, page.ROOT / "bench" / "measure.py", "--commit", "abc", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def runs(tmp_path):
    cells = {"win": (10, 1.0), "a*b": (40, 0.25), "win by an old method": (1000, 0.01), "tie": (2001, None)}
    report = [
        {"name": name, "microseconds": time, "share_of_copy": own} for name, (time, own) in cells.items()
    ]
    Run("cuda", "grid", hardware=GPU, rows=list(rows_of({"cells": report}))).save(tmp_path)
    peers = [
        timed("win", 10, eager=80, compile=40),
        timed("a*b", 40, eager=80, compile=40, CUB=20),
        timed("tie", 2001, eager=2000),
    ]
    Run("cuda", "grid-peers", hardware=GPU, rows=peers).save(tmp_path)
    return Runs(tmp_path)


def test_the_pages_and_the_chart_are_those_of_the_saved_runs():
    runs, places = Runs(SAVED), set()
    for path in page.PAGES:
        text = path.read_text(encoding="utf-8")
        assert page.filled(text, runs) == text, "run bench/page.py"
        places |= set(page.PLACE.findall(text))
    assert places == FIGURES.keys()
    assert chart.is_current(runs, page.CHART), "run bench/page.py"


def test_a_loss_is_in_bold_and_names_its_peer(runs):
    assert FIGURES["grid"](runs).splitlines() == [
        "| Cell | CUDA, µs | CUDA share | CUDA lead |",
        "| --- | ---: | ---: | ---: |",
        "| win | 10.0 | 100% | 4.00 compile |",
        r"| a\*b | 40.0 | 25% | **0.50** CUB |",
        "| win by an old method | 1,000 | 1% |  |",
    ]
    assert FIGURES["small"](runs).endswith("| tie | 2,001 | 1.00 eager |")


def test_means_leave_out_small_cells_and_baselines(runs):
    line = "| Grid, CUDA | 50.0% | 25% | 4.00 | 2.00 | 1.41 | 1 of 2, at worst 0.50 |"
    assert FIGURES["means"](runs).endswith(line)
    assert chart.curves(runs, "grid")["Fastest peer in each cell"] == [0.25, 0.5]


def test_peers_of_part_of_a_grid_give_no_mean(runs):
    del runs["cuda", "grid-peers"].rows[1]
    assert FIGURES["means"](runs).endswith("| Grid, CUDA | 50.0% | 25% |")


def test_runs_of_two_gpus_are_refused(runs):
    runs["cuda", "grid"].hardware = "Another GPU (sm_90)"
    with pytest.raises(SystemExit, match="must be of one GPU"):
        FIGURES["headline"](runs)


def test_some_rows_are_timed_and_not_saved():
    saved = {path: path.read_bytes() for path in SAVED.iterdir()}
    run = measure("cpu/grid", "--only", "rms_norm bf16 [1,4096]")
    assert re.match(r"cpu/grid rms_norm bf16 \[1,4096\]: rooflight [\d.]+ us\n", run.stdout), run.stderr
    assert {path: path.read_bytes() for path in SAVED.iterdir()} == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cpu/training"], "no device or part 'cpu/training'"),
        (["cpu/wide", "--only", "?"], "not saved: cpu/wide"),
    ],
)
def test_what_cannot_be_measured_is_an_error(arguments, message):
    run = measure(*arguments)
    assert run.returncode
    assert message in run.stderr
