"""Looks for slow calls: times seeded random ones beside PyTorch eager and a copy, and lists the worst."""

import argparse
import json
import sys
from itertools import islice
from pathlib import Path

import torch
from figures import tables
from figures.runs import DEVICES, lead, own_time, share
from parts.random_shapes import LARGEST_MIB, SMALLEST_MIB, Shapes, dtypes_on
from workloads.cells import M
from workloads.random_calls import KINDS, random_calls

WORST = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--device", choices=DEVICES, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--count", type=int, default=200, help="of calls")
    parser.add_argument("--ops", nargs="+", choices=list(KINDS), default=list(KINDS), metavar="OP")
    parser.add_argument("--mib", nargs=2, type=float, metavar=("LEAST", "MOST"), help="the size of x")
    parser.add_argument("--compile-only", action="store_true", help="fill the cache of kernels, and stop")
    parser.add_argument("--json", type=Path, help="write the measurements here")
    options = parser.parse_args()
    least, most = (round(mib * M) for mib in options.mib or (SMALLEST_MIB, LARGEST_MIB[options.device]))
    if options.count < 1 or not 1024 <= least <= most:
        parser.error("--count must be positive, and --mib two rising sizes of 0.001 or more")

    dtypes = dtypes_on(options.device)
    calls = list(islice(random_calls(options.seed, options.ops, dtypes, (least, most)), options.count))
    shapes = Shapes(options.device, dtypes, most)
    shapes.compile(calls)
    if options.compile_only:
        return
    rows = []
    for call in calls:
        rows.append(row := shapes.measure(call))
        figures = f"{own_time(row):.1f} us, {share(row):.0%} of copy, {lead(row):.2f}x eager"
        print(f"{len(rows)}/{len(calls)} {call}: {figures}", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1) + "\n")
    print(tables.random_calls({DEVICES[options.device]: rows}, WORST))


if __name__ == "__main__":
    main()
