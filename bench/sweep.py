"""Times the row ops beside PyTorch at row lengths from 2 to 2^20, to find cliffs."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import rooflight as rl
import torch
from cells import DTYPES, LAYER_NORM, RMS_NORM, SOFTMAX, Cell, along
from matplotlib.figure import Figure
from peers import COPIES, CPU_SHRINK, Bench, compiled, hardware, verify
from report import CONTENDERS, Row

INPUT_BYTES = 256 << 20
POWERS = [1 << power for power in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 20)]
NEIGHBOURS = [3, 7, 15, 17, 31, 33, 63, 65, 127, 129, 1025, 4097, 65537]
PRIMES = [251, 509, 2039, 16381, 131071, 1048573]
# torch.compile takes a second or two for each.
COMPILED = [3, 16, 127, 1024, 4097, 32768, 262144]
USUAL = range(16, (1 << 18) + 1)
# Each with the number of vectors that it takes besides x.
OPS = {
    "softmax": (SOFTMAX, 0),
    "rms_norm": (RMS_NORM, 1),
    "layer_norm": (LAYER_NORM, 2),
    **{name: (along(name, -1), 0) for name in ("sum", "argmax", "cumsum")},
}


def curve(bench: Bench, op: str, dtype: str, with_compiled: bool) -> Iterator[Row]:
    size = INPUT_BYTES // (CPU_SHRINK if bench.device == "cpu" else 1)
    pool = torch.empty(
        bench.sets_for(size), size // DTYPES[dtype].itemsize, dtype=DTYPES[dtype], device=bench.device
    )
    rl.random.normal(pool.shape, seed=1, out=pool)
    halves = [(own, torch.empty_like(own)) for own in pool]
    copy = min(bench.time({how: (copy, halves) for how, copy in COPIES.items()}, None).values()) / (2 * size)
    del halves

    ways, vectors = OPS[op]
    for length in sorted(POWERS + NEIGHBOURS + PRIMES):
        whole = pool.shape[1] // length * length
        weights = [vector.clone() for vector in pool[0, : vectors * length].view(-1, length)]
        sets = [[own[:whole].view(-1, length), *weights] for own in pool]
        cell = Cell(f"{op} {dtype} rows of {length}", list, ways)
        # As many rows as hold a million elements, or one.
        sample = [sets[0][0][: max(1, (1 << 20) // length)], *weights]
        verify(cell, sample, ways.rooflight(*sample), "rooflight")
        traffic = sets[0][0].nbytes + ways.rooflight(*sets[0]).nbytes
        ops = {"rooflight": ways.rooflight, "eager": ways.torch}
        if with_compiled and length in COMPILED and (peer := compiled(cell, sets[0])):
            ops["compile"] = peer
        times = bench.time({who: (op, sets) for who, op in ops.items()}, None, brief=True)
        yield {"length": length, "copy": copy * traffic, "microseconds": times}


def table(curves: dict[str, list[Row]]) -> str:
    def least_share(points: Iterable[Row]) -> str:
        share, length = min((own["copy"] / own["microseconds"]["rooflight"], own["length"]) for own in points)
        return f"{share:.0%} at {length}"

    def lead(point: Row) -> float:
        times: dict[str, float] = point["microseconds"]
        return min(time for who, time in times.items() if who != "rooflight") / times["rooflight"]

    lines = [
        f"| Op | Least share of copy, {USUAL[0]} to {USUAL[-1]} | Elsewhere | Least speed over a peer |",
        "| --- | ---: | ---: | ---: |",
    ]
    for name, points in curves.items():
        usual, others = (
            least_share(own for own in points if (own["length"] in USUAL) == inside)
            for inside in (True, False)
        )
        worst = min(points, key=lead)
        bold = "**" if round(lead(worst), 2) < 1 else ""
        lines.append(
            f"| `{name}` | {usual} | {others} | {bold}{lead(worst):.2f}{bold} at {worst['length']} |"
        )
    return "\n".join(lines)


def draw(run: Row, path: Path) -> None:
    columns = min(4, len(run["curves"]))
    rows = -(-len(run["curves"]) // columns)
    figure = Figure(figsize=(3 * columns, 0.8 + 2.2 * rows), layout="constrained")
    for place, (name, points) in enumerate(run["curves"].items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=name, xscale="log")
        for who, (label, colour, marker) in CONTENDERS.items():
            if timed := [own for own in points if who in own["microseconds"]]:
                shares = [100 * own["copy"] / own["microseconds"][who] for own in timed]
                axes.plot(
                    [own["length"] for own in timed], shares, c=colour, marker=marker, ms=3, label=label
                )
        axes.set_ylim(0, 130)
        axes.grid(color="#e4e4e4")
    figure.axes[0].legend(fontsize=8)
    figure.suptitle(f"{run['hardware']}, PyTorch {run['torch']}")
    figure.supxlabel("Length of a row")
    figure.supylabel("Share of the speed of a copy, %")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="only the curves whose names contain this")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--compile", action="store_true", help="add torch.compile, at a few lengths")
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--chart", type=Path, help="draw them here, as .svg or .png")
    options = parser.parse_args()
    chosen = [(op, dtype) for op in OPS for dtype in ("f32", "bf16") if options.filter in f"{op} {dtype}"]
    if not chosen:
        parser.error(f"no curve's name contains {options.filter!r}")

    bench = Bench(options.device)
    run: dict[str, Any] = {"hardware": hardware(options.device), "torch": torch.__version__, "curves": {}}
    for op, dtype in chosen:
        run["curves"][f"{op} {dtype}"] = list(curve(bench, op, dtype, options.compile))
        print(f"{len(run['curves'])}/{len(chosen)} {op} {dtype}", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(run, indent=1) + "\n")
    print(table(run["curves"]))
    if options.chart:
        draw(run, options.chart)


if __name__ == "__main__":
    main()
