"""top_k on rows in each order that could slow it, beside random ones. Each result is verified first."""

import argparse
from collections.abc import Callable
from functools import partial

import rooflight as rl
import timing
import torch
from torch import Tensor
from wide import stable_top_k

# Rows, their length, and k. On the CPU, the first of the two that is large is divided by 16.
SHAPES = [
    (262144, 256, 8),
    (16384, 4096, 32),
    (512, 128256, 50),
    (512, 131072, 2048),
    (1, 128256, 50),
    (1, 131072, 2048),
    (1, 1 << 26, 50),
    (1, 1 << 26, 2048),
]


def with_an_outlier(x: Tensor) -> Tensor:
    return torch.ones_like(x).scatter_(1, x.argmax(1, keepdim=True), 1e30)


# From normals to such rows.
ORDERS: dict[str, Callable[[Tensor], Tensor]] = {
    "random": lambda x: x,
    "constant": torch.ones_like,
    "rising": lambda x: x.sort().values,
    "falling": lambda x: x.sort(descending=True).values,
    "tied": torch.round,
    "tied and rising": lambda x: x.sort().values.mul(8).round(),
    "ties and an outlier": with_an_outlier,
}


def microseconds(x: Tensor, k: int) -> float:
    op = partial(rl.top_k, k=k)
    if not all(map(torch.equal, (own[:4] for own in op(x)), stable_top_k(x[:4], k))):
        raise SystemExit(f"a wrong result for {k} of {list(x.shape)}")
    # A lone row of logits is in cache, as it is when decoding.
    sets = [[x.clone()] for _ in range(1 if x.nbytes < 1 << 20 else -(-(256 << 20) // x.nbytes))]
    calls = max(len(sets), min(50, (1 << (30 if x.is_cuda else 24)) // x.nbytes))
    if x.is_cuda:
        return timing.on_gpu(op, sets, calls, graph=True, settles=False)
    return timing.on_host({"": timing.batch(op, sets, calls)}, rounds=1)[""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    device = parser.parse_args().device
    print(f"| k of f32, in µs | {' | '.join(ORDERS)} | Worst over random |")
    print(f"| --- |{' ---: |' * (len(ORDERS) + 1)}")
    for rows, length, k in SHAPES:
        if device == "cpu" and rows * length > 1 << 24:
            rows, length = (rows // 16, length) if rows > 1 else (1, length // 16)
        normals = torch.randn(rows, length, device=device)
        times = [microseconds(order(normals), k) for order in ORDERS.values()]
        figures = " | ".join(f"{own:.1f}" for own in [*times, max(times) / times[0]])
        print(f"| {k} of [{rows},{length}] | {figures} |", flush=True)


if __name__ == "__main__":
    main()
