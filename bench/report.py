"""Tables and the chart, from the measurements of one run. As a script, it prints a JSON file's tables."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Row = dict[str, Any]

# Each contender's label, colour and marker.
CONTENDERS = {
    "rooflight": ("rooflight", "#d55e00", "o"),
    "eager": ("PyTorch eager", "#0072b2", "s"),
    "compile": ("torch.compile", "#009e73", "^"),
    "vendor": ("CUB or cuRAND", "#000000", "x"),
    "numpy": ("NumPy", "#000000", "x"),
    "candle": ("candle", "#cc79a7", "D"),
    "autograd": ("PyTorch's own backward", "#56b4e9", "v"),
    "liger": ("Liger", "#e69f00", "P"),
    "flashinfer": ("FlashInfer", "#882255", "*"),
    "fla": ("FLA", "#999933", "X"),
}


def present(rows: list[Row]) -> list[str]:
    return [who for who in CONTENDERS if any(who in row["microseconds"] for row in rows)]


def best_peer(row: Row) -> float:
    return float(min(time for who, time in row["microseconds"].items() if who != "rooflight"))


def lead(row: Row) -> float:
    """Rounded as it is shown, so that the losses counted are those in bold."""
    return round(best_peer(row) / float(row["microseconds"]["rooflight"]), 2)


def table(rows: list[Row], heading: str, *, shares: bool = False) -> str:
    names = present(rows)
    columns = [
        *(["Copy"] if rows[0].get("copy") else []),
        *(CONTENDERS[who][0] for who in names),
        *(["Share of copy"] if shares else []),
        "Speed over best peer",
    ]
    lines = [f"| {heading} | {' | '.join(columns)} |", f"| --- |{' ---: |' * len(columns)}"]
    for row in rows:
        times = [*([row["copy"]] if row.get("copy") else []), *map(row["microseconds"].get, names)]
        entries = ["" if time is None else f"{time:.{0 if time >= 1000 else 1}f}" for time in times]
        entries += [f"{row['copy'] / row['microseconds']['rooflight']:.0%}"] if shares else []
        bold = "**" if lead(row) < 1 else ""
        lines.append(f"| `{row['name']}` | {' | '.join(entries)} | {bold}{lead(row):.2f}{bold} |")
    return "\n".join(lines)


def means(large: list[Row]) -> str:
    whole = [who for who in CONTENDERS if all(who in row["microseconds"] for row in large)]
    shares = {CONTENDERS[who][0]: [row["copy"] / row["microseconds"][who] for row in large] for who in whole}
    shares["the best peer in each cell"] = [row["copy"] / best_peer(row) for row in large]
    each = [f"{label} {statistics.geometric_mean(values):.0%}" for label, values in shares.items()]
    losses = [lead(row) for row in large if lead(row) < 1]
    worst = f", at worst {min(losses):.2f} times its speed" if losses else ""
    return (
        f"Geometric mean share of copy: {', '.join(each)}.\n"
        f"rooflight is behind the best peer in {len(losses)} of {len(large)} large cells{worst}."
    )


def tables(run: Row) -> str:
    """In Markdown. Times are in microseconds, and a loss is in bold."""
    large, small = ([row for row in run["cells"] if bool(row["copy"]) == wanted] for wanted in (True, False))
    groups = [(small, "Small cell"), *((rows, heading) for heading, rows in run["calls"].items())]
    first = [means(large), table(large, "Large cell", shares=run.get("wide", False))] if large else []
    return "\n\n".join([*first, *(table(*group) for group in groups if group[0])])


def draw(run: Row, path: Path) -> None:
    rows = [row for row in run["cells"] if row["copy"]]
    figure = Figure(figsize=(9, 1.4 + 0.19 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for who in present(rows):
        label, colour, marker = CONTENDERS[who]
        points = [
            (100 * row["copy"] / time, place)
            for place, row in enumerate(rows)
            if (time := row["microseconds"].get(who))
        ]
        shares, places = zip(*points, strict=True)
        axes.scatter(
            shares,
            places,
            s=24,
            c=colour,
            marker=marker,
            label=label,
            zorder=3 + (who == "rooflight"),
            clip_on=False,
        )
    axes.axvline(100, color="grey", linewidth=1)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
    axes.set(xlim=(0, None), ylim=(len(rows), -1), xlabel="Share of the speed of a copy, %")
    axes.set_title(f"{run['hardware']}, PyTorch {run['torch']}")
    axes.grid(color="#e4e4e4")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    print(tables(json.loads(Path(sys.argv[1]).read_text())))
