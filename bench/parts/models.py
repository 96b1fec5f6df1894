"""Decoding and training in transformers, with and without `rooflight.torch.patch`."""

import gc
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import rooflight.torch
import torch
from figures.runs import Row
from transformers import AutoConfig, AutoModelForCausalLM, StaticCache

from . import timing
from .job import Job, Preparation

# Those of Llama-3.2-1B.
SIZES: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
PROMPT_TOKENS, GENERATED_TOKENS, CACHED_TOKENS = 16, 32, 1024
# Each replay fills one more place of the cache.
REPLAYS, TURNS = 50, 9
BATCH = (4, 2048)
WARM_UPS = 2


def patched(model: Any) -> Any:
    rooflight.torch.patch(model)
    return model


def with_liger(model: Any) -> Any:
    import_module("liger_kernel.transformers").apply_liger_kernel_to_llama(model=model)
    return model


CONTENDERS: dict[str, Callable[[Any], Any]] = {
    "rooflight": patched,
    "eager": lambda model: model,
    "compile": timing.compiled,
}
# Liger changes transformers itself, so it comes last.
TRAINERS = CONTENDERS | ({"Liger": with_liger} if find_spec("liger_kernel") else {})


def llama(device: str) -> Any:
    """With the same random weights every time."""
    torch.manual_seed(0)
    with torch.device(device):
        config = AutoConfig.for_model("llama", **SIZES)
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def prompt_on(device: str) -> torch.Tensor:
    return torch.arange(3, 3 + PROMPT_TOKENS, device=device)[None]


@torch.no_grad()
def decoder(who: str, device: str) -> Callable[[], object]:
    """One token's step, warmed up, on a cache of its own."""
    model, prompt = llama(device), prompt_on(device)
    step, cache = CONTENDERS[who](model), StaticCache(config=model.config, max_cache_len=CACHED_TOKENS)
    model(prompt, past_key_values=cache)
    token, position = prompt[:, :1].clone(), torch.full_like(prompt[:, :1], PROMPT_TOKENS)
    run = partial(step, token, past_key_values=cache, position_ids=position)
    for _ in range(1 + WARM_UPS):
        run()
    return run


@torch.no_grad()
def decoding(device: str) -> Row:
    steps = {who: decoder(who, device) for who in CONTENDERS}
    replays = {}
    for who, step in steps.items():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        replays[who] = timing.batch(graph.replay, [()], REPLAYS).run
    turns = [
        {who: timing.host_seconds(run, torch.cuda.synchronize) for who, run in replays.items()}
        for _ in range(TURNS)
    ]
    return {
        "microseconds": {who: statistics.median(own[who] for own in turns) / REPLAYS * 1e6 for who in steps}
    }


def generating(device: str) -> Row:
    def batch(model: Any) -> timing.Batch:
        prompt = prompt_on(device)
        lengths = {"min_new_tokens": GENERATED_TOKENS, "max_new_tokens": GENERATED_TOKENS}
        options = {"attention_mask": torch.ones_like(prompt), "do_sample": False, "pad_token_id": 0}

        def run() -> object:
            # Reading the tokens waits for the device.
            return model.generate(prompt, **lengths, **options).tolist()

        run()
        return timing.Batch(run, GENERATED_TOKENS)

    batches = {who: batch(CONTENDERS[who](llama(device))) for who in ("rooflight", "eager")}
    return {"microseconds": timing.on_host(batches)}


def trainer(who: str, device: str) -> tuple[Any, Callable[[], torch.Tensor]]:
    """A model, and its forward and backward pass."""
    gc.collect()
    plain, ids = llama(device).train(), torch.randint(SIZES["vocab_size"], BATCH, device=device)
    model = TRAINERS[who](plain)

    def passes() -> torch.Tensor:
        loss: torch.Tensor = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        return loss.detach()

    return model, passes


def train(who: str, device: str) -> tuple[float, float, int]:
    """The first loss, a step's microseconds, and the peak of memory."""
    model, passes = trainer(who, device)
    optimizer, losses = torch.optim.AdamW(model.parameters(), fused=True), []

    def step() -> None:
        losses.append(passes())
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(WARM_UPS):
        step()
    torch.cuda.reset_peak_memory_stats()
    seconds = statistics.median(timing.host_seconds(step, torch.cuda.synchronize) for _ in range(TURNS))
    # Or the compiler would keep this model's memory.
    torch.compiler.reset()
    return losses[0].item(), seconds * 1e6, torch.cuda.max_memory_allocated()


def training(device: str) -> Row:
    losses, times, peaks = zip(*(train(who, device) for who in TRAINERS), strict=True)
    if not all(abs(loss / losses[0] - 1) < 1e-3 for loss in losses):
        raise SystemExit(f"the contenders disagree on the first loss: {losses}")
    return {
        "microseconds": dict(zip(TRAINERS, times, strict=True)),
        "peak_bytes": dict(zip(TRAINERS, peaks, strict=True)),
    }


WORKLOADS: dict[str, dict[str, Callable[[str], Row]]] = {
    "decoding": {"A step of decoding, from a CUDA graph": decoding, "A token of `generate`": generating},
    "training": {"A step of training": training},
}


def preparations(job: Job) -> list[Preparation]:
    def train_once(who: str) -> None:
        trainer(who, job.device)[1]()
        gc.collect()
        torch.cuda.empty_cache()

    if job.part == "decoding":
        return [partial(decoder, who, job.device) for who in ("compile", "rooflight")]
    return [partial(train_once, who) for who in TRAINERS if who != "eager"]


def measure(job: Job) -> Iterator[Row]:
    return (
        {"name": name, **run(job.device)} for name, run in WORKLOADS[job.part].items() if job.only in name
    )
