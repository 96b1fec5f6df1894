"""Routes tokens to experts on the device, with no wait until the result is printed."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import rooflight as rl


class Routes(NamedTuple):
    # Expert e has the entries from offsets[e] to offsets[e + 1] of `tokens`, which rise, and of `weights`.
    counts: Any
    offsets: Any
    tokens: Any
    weights: Any


def route(scores: Any, numbers: Any, k: int) -> Routes:
    """`scores` is [tokens, experts], and `numbers` counts the experts from 0."""
    best, experts = rl.top_k(scores, k)
    weights, experts = rl.softmax(best).reshape(-1), experts.reshape(-1)
    counts = rl.bincount(experts, length=len(numbers))
    offsets = rl.cumsum(rl.bincount(experts + 1, length=len(numbers) + 1))
    # In a table of experts by choices, the true entries come expert by expert.
    entries, _ = rl.flatnonzero(numbers[:, None] == experts, size=len(experts))
    choices = entries % len(experts)
    return Routes(counts, offsets, choices // k, rl.take(weights, choices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=rl.devices()[0])
    device = parser.parse_args().device
    scores = rl.asarray(rl.random.normal((4096, 8), seed=0, device=device), device=device)
    counts, offsets, tokens, weights = route(scores, rl.asarray(np.arange(8), device=device), k=2)
    for expert in range(8):
        first = offsets[expert].item()
        print(
            f"expert {expert} has {counts[expert].item()} tokens: "
            f"first {tokens[first].item()}, with weight {weights[first].item():.3f}"
        )


if __name__ == "__main__":
    main()
