"""Generalised advantage estimates (GAE) over episodes that are packed end to end, on the device."""

import argparse
from typing import Any

import numpy as np
import rooflight as rl

DISCOUNT, TRACE = 0.99, 0.95


@rl.fuse
def surprise(rewards: Any, values: Any, next_values: Any) -> Any:
    return rewards + DISCOUNT * next_values - values


def advantages(rewards: Any, values: Any, last_values: Any, offsets: Any) -> Any:
    """`last_values` has the value after each episode's last step, which is 0 unless it was cut short."""
    # With a factor of 0, the state before a step is just the value that was visited before it.
    next_values = rl.linear_scan(
        0.0, values, initial=last_values, reverse=True, exclusive=True, offsets=offsets
    )
    surprises = surprise(rewards, values, next_values)
    return rl.linear_scan(DISCOUNT * TRACE, surprises, reverse=True, offsets=offsets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    device = parser.parse_args().device

    lengths = [3, 100_000, 1, 250]
    offsets = rl.asarray(np.cumsum([0, *lengths]), device=device)
    rewards, values = (rl.random.uniform(sum(lengths), seed=1, stream=own, device=device) for own in (0, 1))
    last_values = rl.asarray(np.zeros(len(lengths), np.float32), device=device)
    print("Each episode's return:", rl.sum(rewards, offsets=offsets))
    print("Its mean advantage:", rl.mean(advantages(rewards, values, last_values, offsets), offsets=offsets))


if __name__ == "__main__":
    main()
