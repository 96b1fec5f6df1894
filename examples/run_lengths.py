"""Run-length encodes labels on the device, with no wait until the result is printed."""

import argparse
from typing import Any

import numpy as np
import rooflight as rl


def encode(x: Any, most: int) -> tuple[Any, Any, Any]:
    """The value and the length of each run, padded with zeros to `most`, and the number of runs."""
    starts = rl.equal(x, x)
    rl.not_equal(x[1:], x[:-1], out=starts[1:])
    values, count = rl.compress(starts, x, size=most)
    # An element's run is the number of starts up to it, less one.
    lengths = rl.bincount(rl.cumsum(starts) - 1, length=most)
    return values, lengths, count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    labels = np.repeat(np.array([7, 0, 3, 7], "int32"), [500_000, 3, 1, 250_000])
    values, lengths, count = encode(rl.asarray(labels, device=parser.parse_args().device), most=16)
    for run in range(count.item()):
        print(f"{lengths[run].item()} of {values[run].item()}")


if __name__ == "__main__":
    main()
