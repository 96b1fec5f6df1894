"""Times a training step of a Llama with random weights, and finds its peak of memory, on a GPU."""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import rooflight.torch
import torch
from llamas import MODELS, build

WARM_UP_STEPS = 2


def patched(model: Any) -> Any:
    rooflight.torch.patch(model)
    return model


def with_liger(model: Any) -> Any:
    import_module("liger_kernel.transformers").apply_liger_kernel_to_llama(model=model)
    return model


# Liger changes transformers itself, so it comes last.
CONTENDERS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda model: model,
    "rooflight": patched,
    "compile": lambda model: torch.compile(model, dynamic=False),
    **({"liger": with_liger} if find_spec("liger_kernel") else {}),
}


def measure(model: Any, ids: torch.Tensor, steps: int) -> tuple[float, float, float]:
    """The first loss, a step's median in milliseconds, and the peak in GiB."""
    optimizer, times, losses = torch.optim.AdamW(model.parameters(), fused=True), [], []
    for step in range(WARM_UP_STEPS + steps):
        if step == WARM_UP_STEPS:
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        # This waits for the device.
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
    return (
        losses[0],
        1e3 * statistics.median(times[WARM_UP_STEPS:]),
        torch.cuda.max_memory_allocated() / 2**30,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="Llama-3.2-1B")
    parser.add_argument("--contender", choices=CONTENDERS, action="append", help="by default all")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=9)
    args = parser.parse_args()
    if min(args.batch, args.tokens, args.steps) < 1:
        parser.error("--batch, --tokens and --steps must be at least 1")
    if not torch.cuda.is_available():
        parser.error("it needs a CUDA device")
    print("| Contender | First loss | Step, ms | Peak, GiB |\n| --- | ---: | ---: | ---: |")
    for name in [name for name in CONTENDERS if name in (args.contender or CONTENDERS)]:
        torch.manual_seed(0)
        ids = torch.randint(MODELS[args.model][0], (args.batch, args.tokens), device="cuda")
        model = CONTENDERS[name](build(args.model, "cuda", torch.bfloat16).train())
        print("| {} | {:.3f} | {:.1f} | {:.1f} |".format(name, *measure(model, ids, args.steps)), flush=True)
        del model
        torch.compiler.reset()
        gc.collect()


if __name__ == "__main__":
    main()
