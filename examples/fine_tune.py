"""Fine-tunes a small language model on a few sentences, with its norms, rope, gates and loss on rooflight."""

import argparse
from typing import Any

import rooflight.torch
import torch
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer

SENTENCES = [
    "A rooflight is a window in a roof.",
    "A kernel that memory bounds can run no faster than a copy.",
    "The same call gives the same bits every time.",
    "A gradient is computed again from the inputs, so nothing else is kept.",
]


def fine_tune(model: Any, batches: list[Any], steps: int, label: str) -> list[float]:
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True), []
    with tqdm(range(steps), desc=label) as bar:
        for step in bar:
            loss = model(**batches[step % len(batches)]).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            bar.set_postfix(loss=f"{losses[-1]:.4f}")
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--compare", action="store_true", help="train an unpatched copy too")
    options = parser.parse_args()

    tokenizer, batches = AutoTokenizer.from_pretrained(options.model), []
    for pair in (SENTENCES[:2], SENTENCES[2:]):
        batch = tokenizer(pair, padding=True, return_tensors="pt").to(options.device)
        batches.append({**batch, "labels": batch.input_ids.masked_fill(batch.attention_mask == 0, -100)})

    def load() -> Any:
        model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        return model.to(options.device).train()

    model = load()
    print(rooflight.torch.patch(model))
    losses = fine_tune(model, batches, options.steps, "patched")
    print(f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f}")
    if options.compare:
        plain = fine_tune(load(), batches, options.steps, "unpatched")
        gap = max(abs(ours - theirs) for ours, theirs in zip(losses, plain, strict=True))
        print(f"The largest gap to the unpatched model's losses: {gap:.1e}")


if __name__ == "__main__":
    main()
