"""Writes the figures of docs/performance.md, its chart and the README's headline, from bench/runs."""

import argparse
import re
from pathlib import Path

from figures import chart
from figures.runs import SAVED, Runs
from figures.tables import FIGURES

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md")
CHART = ROOT / "docs" / "speed.png"
PLACE = re.compile(r"<!--([a-z-]+)-->.*?<!--/\1-->", re.DOTALL)


def filled(page: str, runs: Runs) -> str:
    """With each figure between its marks, such as `<!--grid-->` and `<!--/grid-->`."""
    return PLACE.sub(lambda at: f"<!--{at[1]}-->\n\n{FIGURES[at[1]](runs)}\n\n<!--/{at[1]}-->", page)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    runs = Runs(SAVED)
    # All are filled first, so that an error changes none.
    for path, page in [(path, filled(path.read_text(encoding="utf-8"), runs)) for path in PAGES]:
        path.write_text(page, encoding="utf-8")
    if not chart.is_current(runs, CHART):
        chart.draw(runs, CHART)


if __name__ == "__main__":
    main()
