"""Models with random weights, and the sizes of real ones."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

FIELDS = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
TIED = ("SmolLM2-135M", "Llama-3.2-1B")
MODELS = {
    "SmolLM2-135M": (49152, 576, 1536, 30, 9, 3),
    "Llama-3.2-1B": (128256, 2048, 8192, 16, 32, 8),
    "Llama-3-8B": (128256, 4096, 14336, 32, 32, 8),
}


def build(name: str, device: str, dtype: torch.dtype) -> Any:
    sizes: dict[str, Any] = dict(zip(FIELDS.split(), MODELS[name], strict=True))
    sizes["tie_word_embeddings"] = name in TIED
    with torch.device(device):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **sizes), dtype=dtype).eval()
