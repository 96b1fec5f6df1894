"""The figures of docs/performance.md and the README, in Markdown."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import geometric_mean, mean

from .runs import DEVICES, Row, Run, Runs, best_peer, lead, mean_lead, own_time, share

GRIDS = {"grid": "Grid", "wide": "Wide grid"}
# A heading, the run whose rows it shows, and how it shows one.
Column = tuple[str, Run, Callable[[Row], str]]


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, align: str = "---:") -> str:
    """It leaves out the columns that are empty."""
    filled = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    lines = [headings, ["---", *[align] * (len(headings) - 1)], *rows] if rows else []
    return "\n".join(f"| {' | '.join(line[place] for place in filled)} |" for line in lines)


def by_name(heading: str, columns: Sequence[Column], keep: Callable[[str], bool] = lambda name: True) -> str:
    """A line for each name that one of the runs has."""
    entries = [{row["name"]: show(row) for row in run.rows if keep(row["name"])} for _, run, show in columns]
    names = dict.fromkeys(name for column in entries for name in column)
    rows = [[name, *(column.get(name, "") for column in entries)] for name in names]
    # A star in a cell's name would start italics.
    rows = [[name.replace("*", r"\*"), *rest] for name, *rest in rows]
    return table([heading, *(column[0] for column in columns)], rows)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def is_loss(ratio: float) -> bool:
    """As it is shown, so that the losses counted are those in bold."""
    return round(ratio, 2) < 1


def bold_if_loss(ratio: float) -> str:
    return f"**{ratio:.2f}**" if is_loss(ratio) else number(ratio)


def microseconds(row: Row) -> str:
    return number(own_time(row))


def percent(row: Row) -> str:
    return f"{share(row):.0%}"


def over(peer: str, row: Row) -> str:
    return bold_if_loss(lead(row, peer)) if peer in row["microseconds"] else ""


def over_best(row: Row) -> str:
    return f"{bold_if_loss(lead(row))} {best_peer(row)}"


def mean_share(runs: Runs, device: str, grid: str) -> str:
    return f"{geometric_mean(map(share, runs.large_cells(device, grid))):.1%}"


def losses(rows: list[Row]) -> str:
    behind = [lead(row) for row in rows if is_loss(lead(row))]
    return f"{len(behind)} of {len(rows)}" + (f", at worst {min(behind):.2f}" if behind else "")


def headline(runs: Runs) -> str:
    def shares(grid: str) -> str:
        places = {"cuda": "through CUDA", "wgpu": "through Vulkan", "cpu": "on two CPU cores"}
        measured = [device for device in DEVICES if runs.large_cells(device, grid)]
        return ", ".join(f"**{mean_share(runs, device, grid)}** {places[device]}" for device in measured)

    beside = runs.large_cells_with_peers("cuda", "grid")
    return (
        f"Mean share of the speed of a copy, with an {runs.gpu()} as the GPU:\n\n"
        f"- Large single ops: {shares('grid')}.\n"
        f"- Whole jobs, such as gradients and sampling: {shares('wide')}.\n\n"
        f"On CUDA the single ops are {mean_lead(beside, 'eager'):.1f} times as fast as eager PyTorch, "
        f"and {mean_lead(beside):.2f} times the fastest peer in each. They lose in {losses(beside)}."
    )


def means(runs: Runs) -> str:
    def line(grid: str, device: str) -> list[str]:
        peers = [""] * 4
        if rows := runs.large_cells_with_peers(device, grid):
            peers = [
                *(bold_if_loss(mean_lead(rows, who)) for who in ("eager", "compile", None)),
                losses(rows),
            ]
        least = percent(min(runs.large_cells(device, grid), key=share))
        return [f"{GRIDS[grid]}, {DEVICES[device]}", mean_share(runs, device, grid), least, *peers]

    return table(
        [
            "Large cells",
            "Mean share",
            "Least",
            "Lead over eager",
            "Over compile",
            "Over the fastest peer",
            "Losses",
        ],
        [line(grid, device) for grid in GRIDS for device in DEVICES if runs.large_cells(device, grid)],
    )


def small_names(runs: Runs) -> set[str]:
    return {row["name"] for run in runs.values() for row in run.rows if row.get("small")}


def large_cells(grid: str, runs: Runs) -> str:
    columns: list[Column] = [("CUDA, µs", runs["cuda", grid], microseconds)]
    for device, label in DEVICES.items():
        columns += [
            (f"{label} share", runs[device, grid], percent),
            (f"{label} lead", runs[device, f"{grid}-peers"], over_best),
        ]
    small = small_names(runs)
    return by_name("Cell", columns, lambda name: name not in small)


def small_cells(runs: Runs) -> str:
    def of_both(device: str, suffix: str) -> Run:
        return Run(device, "", rows=[row for grid in GRIDS for row in runs[device, grid + suffix].rows])

    columns: list[Column] = []
    for device, label in DEVICES.items():
        columns += [
            (f"{label}, µs", of_both(device, ""), microseconds),
            (f"{label} lead", of_both(device, "-peers"), over_best),
        ]
    return by_name("Cell", columns, small_names(runs).__contains__)


def chains(runs: Runs) -> str:
    columns: list[Column] = [
        (f"{label}, over {peer}", runs[device, "chains"], partial(over, peer))
        for device, label in DEVICES.items()
        for peer in ("eager", "compile")
    ]
    return by_name("Chain", columns)


def random_means(label: str, rows: list[Row]) -> list[str]:
    shares = [share(row) for row in rows if row["large"]]
    return [
        label,
        bold_if_loss(mean_lead(rows)),
        f"{sum(lead(row) < 0.9 for row in rows)} of {len(rows)}",
        f"{mean(shares):.0%}" if shares else "",
        f"{sum(own < 0.5 for own in shares)} of {len(shares)}" if shares else "",
    ]


def random_calls(by_device: dict[str, list[Row]], worst: int) -> str:
    """The means, and each device's `worst` calls beside eager and beside a copy."""
    lines = []
    for label, rows in by_device.items():
        large = [row for row in rows if row["large"]]
        slow = {row["name"]: row for row in sorted(rows, key=lead)[:worst] + sorted(large, key=share)[:worst]}
        lines += [[f"{label}: {name}", percent(row), over("eager", row)] for name, row in slow.items()]
    headings = ["Device", "Lead over eager", "Under 0.9", "Large calls' average share", "Under 50%"]
    summary = table(headings, [random_means(label, rows) for label, rows in by_device.items()])
    return f"{summary}\n\n{table(['Worst calls', 'Share', 'Lead over eager'], lines)}"


def saved_random_calls(runs: Runs) -> str:
    by_device = {label: rows for device, label in DEVICES.items() if (rows := runs[device, "random"].rows)}
    return random_calls(by_device, worst=1)


def models(runs: Runs) -> str:
    peers = ("eager", "compile", "Liger")

    def line(name: str, figures: dict[str, float], unit: float) -> list[str]:
        ours = number(figures["rooflight"] / unit)
        if is_loss(min(figures.values()) / figures["rooflight"]):
            ours = f"**{ours}**"
        return [name, ours, *(number(figures[who] / unit) if who in figures else "" for who in peers)]

    lines = []
    for row in runs["cuda", "decoding"].rows + runs["cuda", "training"].rows:
        lines.append(line(f"{row['name']}, ms", row["microseconds"], 1e3))
        if "peak_bytes" in row:
            lines.append(line("Its peak of memory, GiB", row["peak_bytes"], 2**30))
    return table(["Workload", "Patched", *peers], lines)


def monte_carlo(runs: Runs) -> str:
    columns: list[Column] = []
    for device, label in DEVICES.items():
        run = runs[device, "monte-carlo"]
        columns += [
            (f"{label}, millions a second", run, lambda row: number(row["count"] / own_time(row))),
            (f"{label} lead", run, over_best),
        ]
    return by_name("Workload", columns)


def calls(runs: Runs) -> str:
    kinds = {
        "NumPy array": runs["cpu", "numpy-calls"],
        "CPU tensor": runs["cpu", "calls"],
        "CUDA tensor": runs["cuda", "calls"],
    }
    columns: list[Column] = []
    for kind, run in kinds.items():
        columns += [(f"{kind}, µs", run, microseconds), ("Lead", run, lambda row: bold_if_loss(lead(row)))]
    return by_name("Op", columns)


def origins(runs: Runs) -> str:
    """A line for the runs of each device at each commit."""
    groups = defaultdict(list)
    for run in runs.values():
        groups[run.device, run.hardware, run.commit, run.note].append(run)
    lines = []
    for (device, hardware, commit, note), group in groups.items():
        versions = dict.fromkeys(" ".join(pair) for run in group for pair in run.versions.items())
        parts = ", ".join(run.part for run in group)
        lines.append([f"{device}: {parts}", commit, "; ".join(filter(None, [hardware, *versions, note]))])
    return table(["Parts", "Commit", "Hardware and versions"], lines, align="---")


# By the name that marks its place in a page.
FIGURES: dict[str, Callable[[Runs], str]] = {
    "headline": headline,
    "means": means,
    "origins": origins,
    "grid": partial(large_cells, "grid"),
    "wide": partial(large_cells, "wide"),
    "small": small_cells,
    "chains": chains,
    "random": saved_random_calls,
    "models": models,
    "monte-carlo": monte_carlo,
    "calls": calls,
}
