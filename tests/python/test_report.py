"""The tables that the peers' benchmark prints."""

import json
import subprocess
import sys
from pathlib import Path

REPORT = Path(__file__).parents[2] / "bench" / "report.py"

TABLES = """\
Geometric mean share of copy: rooflight 50%, PyTorch eager 25%, the best peer in each cell 35%.
rooflight is behind the best peer in 1 of 2 large cells, at worst 0.50 times its speed.

| Large cell | Copy | rooflight | PyTorch eager | NumPy | Speed over best peer |
| --- | ---: | ---: | ---: | ---: | ---: |
| `win` | 10.0 | 10.0 | 40.0 |  | 4.00 |
| `loss` | 10.0 | 40.0 | 40.0 | 20.0 | **0.50** |

| Small cell | rooflight | PyTorch eager | Speed over best peer |
| --- | ---: | ---: | ---: |
| `tie` | 2001 | 2000 | 1.00 |
"""


def test_a_saved_run_prints_as_markdown_with_its_losses_in_bold(tmp_path):
    cells = [
        {"name": "win", "copy": 10, "microseconds": {"rooflight": 10, "eager": 40}},
        {"name": "loss", "copy": 10, "microseconds": {"rooflight": 40, "eager": 40, "numpy": 20}},
        {"name": "tie", "copy": None, "microseconds": {"rooflight": 2001, "eager": 2000}},
    ]
    saved = tmp_path / "run.json"
    saved.write_text(json.dumps({"cells": cells, "calls": {}}))
    assert subprocess.check_output([sys.executable, REPORT, saved], text=True) == TABLES
