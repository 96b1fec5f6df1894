"""Times greedy decoding in transformers, with and without `rooflight.torch.patch`, on random weights."""

import argparse
import statistics
import time
from typing import Any

import rooflight.torch
import torch
from llamas import MODELS, build
from transformers import StaticCache

PROMPT_TOKENS = 16
CACHED_TOKENS = 1024
# Each replay fills one more place of the cache.
REPLAYS, GRAPH_TURNS = 50, 9


def tokens_per_second(model: Any, tokens: int) -> float:
    prompt = torch.arange(3, 3 + PROMPT_TOKENS, device=model.device)[None]
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": False, "pad_token_id": 0}
    start = time.perf_counter()
    # Reading the tokens waits for the device.
    model.generate(prompt, attention_mask=torch.ones_like(prompt), **options).tolist()
    return tokens / (time.perf_counter() - start)


def compare(model: Any, tokens: int, turns: int) -> tuple[float, float]:
    """The medians of unpatched and patched, which take turns. The first turn only warms them up."""
    plain, patched = [], []
    for _ in range(1 + turns):
        plain.append(tokens_per_second(model, tokens))
        rooflight.torch.patch(model)
        patched.append(tokens_per_second(model, tokens))
        rooflight.torch.unpatch(model)
    return statistics.median(plain[1:]), statistics.median(patched[1:])


@torch.no_grad()
def captured(model: Any, step: Any) -> tuple[Any, ...]:
    """One token's step as a CUDA graph, which leaves out the host's time, and then what that reads."""
    cache = StaticCache(config=model.config, max_cache_len=CACHED_TOKENS)
    prompt = torch.arange(3, 3 + PROMPT_TOKENS, device=model.device)[None]
    model(prompt, past_key_values=cache)
    token, position = prompt[:, :1].clone(), torch.full_like(prompt[:, :1], PROMPT_TOKENS)
    for _ in range(3):
        step(token, past_key_values=cache, position_ids=position)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(token, past_key_values=cache, position_ids=position)
    return graph, step, cache, token, position


def milliseconds(graph: Any) -> float:
    start = time.perf_counter()
    for _ in range(REPLAYS):
        graph.replay()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start) / REPLAYS


def compare_graphs(model: Any) -> list[float]:
    """Eager and compiled, and then both again with the model patched. They take turns."""
    torch.compiler.reset()
    steps = []
    for prepare in (rooflight.torch.unpatch, rooflight.torch.patch):
        prepare(model)
        steps += [captured(model, step) for step in (model, torch.compile(model, dynamic=False))]
    turns = [[milliseconds(graph) for graph, *_ in steps] for _ in range(GRAPH_TURNS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", choices=MODELS, action="append", help="by default all, or on a CPU the first"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument(
        "--graph", action="store_true", help="time one step in a CUDA graph, beside torch.compile"
    )
    args = parser.parse_args()
    if min(args.tokens, args.turns) < 1:
        parser.error("--tokens and --turns must be at least 1")
    if args.graph:
        if args.device == "cpu":
            parser.error("--graph needs a CUDA device")
        print("| Model, ms a step | Eager | Compiled | Patched | Both |\n| --- | ---: | ---: | ---: | ---: |")
        for name in args.model or ["Llama-3.2-1B"]:
            times = compare_graphs(build(name, args.device, getattr(torch, args.dtype)))
            print(f"| {name} | {' | '.join(f'{own:.3f}' for own in times)} |", flush=True)
        return
    print("| Model | Unpatched, tokens/s | Patched, tokens/s | Ratio |\n| --- | ---: | ---: | ---: |")
    for name in args.model or list(MODELS)[: 1 if args.device == "cpu" else None]:
        plain, patched = compare(
            build(name, args.device, getattr(torch, args.dtype)), args.tokens, args.turns
        )
        print(f"| {name} | {plain:.1f} | {patched:.1f} | {patched / plain:.2f} |", flush=True)


if __name__ == "__main__":
    main()
