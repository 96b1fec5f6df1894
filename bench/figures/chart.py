"""The chart of both grids on the GPU. It carries a digest of its points, by which a stale one is told."""

import hashlib
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from .runs import Runs, lead, share

PANELS = {"grid": "Single ops", "wide": "Whole jobs"}
# Each line's colour and dashes.
STYLES = {
    "rooflight, CUDA": ("#d55e00", "-"),
    "rooflight, Vulkan": ("#cc79a7", "-"),
    "Fastest peer in each cell": ("#000000", "--"),
    "torch.compile": ("#009e73", "-."),
    "PyTorch eager": ("#0072b2", ":"),
}
PEERS = {"Fastest peer in each cell": None, "torch.compile": "compile", "PyTorch eager": "eager"}


def curves(runs: Runs, grid: str) -> dict[str, list[float]]:
    """Each contender's shares of copy, in order. A peer's is rooflight's over rooflight's lead."""
    ours = {row["name"]: share(row) for row in runs.large_cells("cuda", grid)}
    shares = {
        "rooflight, CUDA": list(ours.values()),
        "rooflight, Vulkan": [share(row) for row in runs.large_cells("wgpu", grid)],
    }
    for label, peer in PEERS.items():
        rows = [
            row for row in runs.large_cells_with_peers("cuda", grid) if peer in (None, *row["microseconds"])
        ]
        shares[label] = [ours[row["name"]] / lead(row, peer) for row in rows]
    return {label: sorted(round(own, 4) for own in values) for label, values in shares.items() if values}


def digest(runs: Runs) -> str:
    points = [runs.gpu(), *(curves(runs, grid) for grid in PANELS)]
    return hashlib.sha256(repr(points).encode()).hexdigest()


def is_current(runs: Runs, path: Path) -> bool:
    if not path.exists():
        return False
    with Image.open(path) as image:
        return image.info.get("Comment") == digest(runs)


def draw(runs: Runs, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (grid, title) in zip(figure.subplots(1, len(PANELS), sharey=True), PANELS.items(), strict=True):
        for label, shares in curves(runs, grid).items():
            colour, dashes = STYLES[label]
            axes.plot(range(1, len(shares) + 1), shares, dashes, color=colour, label=label, marker=".", ms=4)
        axes.set(
            title=title, xlabel="Each contender's cells, from its slowest to its fastest", ylim=(0, 1.15)
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color="#e4e4e4")
    first = figure.axes[0]
    first.set_ylabel("Share of the speed of a copy")
    figure.suptitle(runs.gpu())
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Comment": digest(runs)})
