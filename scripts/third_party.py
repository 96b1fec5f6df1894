"""Prints the licences of the crates that a wheel links, which ask to be passed on with their code."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

TARGETS = (
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
)
NOTICES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE")
PREFACE = """\
rooflight's native module links these crates, some only on some systems. Their licences follow.
The crate `sobol` holds the direction numbers of Stephen Joe and Frances Kuo.
"""


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    targets = (f"--target={target}" for target in TARGETS)
    tree = cargo(
        "tree", "--package=rooflight-python", "--edges=normal,no-proc-macro", "--prefix=none", *targets
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [
        crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def main() -> None:
    parts, holders = [PREFACE], defaultdict(list)
    for crate in linked_crates():
        parts.append(f"{crate['name']} {crate['version']}: {crate['license']}, {crate['repository']}")
        for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if file.is_file() and file.name.upper().startswith(NOTICES):
                holders[file.read_text(encoding="utf-8").strip()].append(crate["name"])
    parts += [f"\n===== {', '.join(names)} =====\n\n{text}" for text, names in holders.items()]
    sys.stdout.buffer.write("\n".join([*parts, ""]).encode())


if __name__ == "__main__":
    main()
