"""Small models of transformers, with random weights."""

from collections import Counter

import torch
from rooflight.torch import patch
from transformers import (
    AutoConfig,
    AutoModel,
)

LAYERS = 2
SIZES = {"vocab_size": 99, "hidden_size": 48, "num_hidden_layers": LAYERS, "num_attention_heads": 4}
DECODER = {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 12, "pad_token_id": 0}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def decoder(norms, gated=1, routed=0):
    """The calls in one pass of a model with so many norms, gates and routers in each layer."""
    return Counter(norm=norms * LAYERS + 1, rope_qk=LAYERS, glu=gated * LAYERS, top_k=routed * LAYERS)


FAMILIES = {
    "llama": (DECODER, decoder(2)),
    "mistral": (DECODER, decoder(2)),
    "mixtral": (DECODER, decoder(2, routed=1)),
    "qwen2": (DECODER, decoder(2)),
    "qwen2_moe": (DECODER | EXPERTS | {"shared_expert_intermediate_size": 16}, decoder(2, gated=2, routed=1)),
    "qwen3": (DECODER, decoder(4)),
    "qwen3_moe": (DECODER | EXPERTS, decoder(4, routed=1)),
    "gemma": (DECODER, decoder(2)),
    "gemma2": (DECODER, decoder(4)),
    "gemma3_text": (DECODER, decoder(6)),
    "bert": ({"intermediate_size": 80}, Counter(norm=2 * LAYERS + 1)),
    "gpt2": ({"bos_token_id": 1, "eos_token_id": 2}, Counter(norm=2 * LAYERS + 1)),
}
TOKENS = torch.tensor([[5, 9, 31, 4, 77, 12, 3], [0, 0, 8, 50, 61, 7, 20]])


def model_of(family, auto=AutoModel, **options):
    torch.manual_seed(0)
    model = auto.from_config(AutoConfig.for_model(family, **SIZES | FAMILIES[family][0] | options)).eval()
    # A norm's weights start as all ones or zeros, and attention as nearly uniform, which would hide mistakes.
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(0, 0.2 if parameter.ndim > 1 else 0.7)
    return model


def states(model):
    tokens = TOKENS.to(next(model.parameters()).device)
    return model(tokens, attention_mask=tokens != 0).last_hidden_state[tokens != 0]


def patched_and_plain(family="llama", auto=AutoModel, **options):
    model, plain = model_of(family, auto, **options), model_of(family, auto, **options)
    patch(model)
    return model, plain


def assert_alike(got, want):
    tolerance = 1e-4 if want.dtype == torch.float32 else 0.1
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)
