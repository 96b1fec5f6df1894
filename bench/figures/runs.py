"""A saved run: what one part measured on one device, and on what."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

# A "name", and in "microseconds" each contender's time. "copy" is the time of a copy with its traffic.
Row = dict[str, Any]

SAVED = Path(__file__).parents[1] / "runs"
DEVICES = {"cuda": "CUDA", "wgpu": "Vulkan", "cpu": "CPU"}


@dataclass
class Run:
    device: str
    part: str
    commit: str = ""
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    note: str = ""
    rows: list[Row] = field(default_factory=list)

    def by_name(self) -> dict[str, Row]:
        return {row["name"]: row for row in self.rows}

    def save(self, folder: Path) -> None:
        """With a line for each row, and five digits, so that the file is short."""
        head = json.loads(json.dumps(asdict(self)), parse_float=lambda text: float(f"{float(text):.5g}"))
        rows = ",\n".join(map(json.dumps, head.pop("rows")))
        text = f'{json.dumps(head).removesuffix("}")},\n"rows": [\n{rows}\n]}}\n'
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.device}-{self.part}.json").write_text(text, encoding="utf-8")


class Runs(dict[tuple[str, str], Run]):
    """By device and part. One that has not been measured has no rows."""

    def __init__(self, folder: Path) -> None:
        saved = (Run(**json.loads(path.read_bytes())) for path in sorted(folder.glob("*.json")))
        super().__init__({(run.device, run.part): run for run in saved})

    def __missing__(self, key: tuple[str, str]) -> Run:
        return Run(*key)

    def gpu(self) -> str:
        """Its name. Figures of two chips cannot stand in one table."""
        names = {run.hardware.partition(" (")[0] for run in self.values() if run.device != "cpu"}
        if len(names) != 1:
            raise SystemExit(f"the saved runs must be of one GPU, and are of {sorted(names)}")
        return names.pop()

    def large_cells(self, device: str, grid: str) -> list[Row]:
        """Those that `rooflight bench` takes its mean of."""
        return [row for row in self[device, grid].rows if "copy" in row and not row.get("baseline")]

    def large_cells_with_peers(self, device: str, grid: str) -> list[Row]:
        """The same cells beside their peers, or none if some are missing: a part's mean would mislead."""
        rows = self[device, f"{grid}-peers"].by_name()
        names = [row["name"] for row in self.large_cells(device, grid)]
        return [rows[name] for name in names] if rows.keys() >= set(names) else []


def own_time(row: Row) -> float:
    return float(row["microseconds"]["rooflight"])


def share(row: Row) -> float:
    return float(row["copy"]) / own_time(row)


def best_peer(row: Row) -> str:
    peers: dict[str, float] = {who: time for who, time in row["microseconds"].items() if who != "rooflight"}
    return min(peers, key=lambda who: peers[who])


def lead(row: Row, peer: str | None = None) -> float:
    """The peer's time over rooflight's. With none named, the fastest one's."""
    return float(row["microseconds"][peer or best_peer(row)]) / own_time(row)


def mean_lead(rows: list[Row], peer: str | None = None) -> float:
    """Over the rows that the peer has run."""
    return geometric_mean(lead(row, peer) for row in rows if peer is None or peer in row["microseconds"])
