"""Prices the Asian call on many machines. Each rank takes a range of the paths, and their moments merge.

torchrun --nproc-per-node 2 examples/distributed.py
"""

import argparse
import functools
import json
import os

import rooflight as rl
from options import ASIAN
from torch import distributed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=4_000_000, help="the paths of all ranks together")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--device", choices=["cpu", "cuda", "wgpu"], default="cpu", help="a GPU for each local rank"
    )
    arguments = parser.parse_args()

    # Only a few numbers travel, so gloo serves GPUs too.
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    device = "cpu" if arguments.device == "cpu" else f"{arguments.device}:{os.environ['LOCAL_RANK']}"
    first, end = (arguments.count * share // ranks for share in (rank, rank + 1))
    own = ASIAN.moments(count=end - first, first=first, seed=arguments.seed, device=device)[0]

    parts = [rl.Moments()] * ranks
    distributed.all_gather_object(parts, own)
    distributed.destroy_process_group()
    if rank == 0:
        merged = functools.reduce(rl.Moments.merge, parts)
        print(
            json.dumps(
                {
                    name: getattr(merged, name)
                    for name in ("count", "mean", "variance", "std_error", "skewness", "kurtosis")
                }
            )
        )


if __name__ == "__main__":
    main()
