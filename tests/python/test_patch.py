"""`rooflight.torch.patch`, on small models with random weights."""

import copy
import doctest
from collections import Counter

import pytest
import rooflight.torch
import torch
from rooflight import _core
from rooflight.torch import patch, unpatch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

LAYERS = 2
SIZES = {"vocab_size": 99, "hidden_size": 48, "num_hidden_layers": LAYERS, "num_attention_heads": 4}
DECODER = {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 12, "pad_token_id": 0}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def decoder(norms, gated=1):
    """The calls in one pass of a model with so many norms and gated MLPs in each layer."""
    return Counter(norm=norms * LAYERS + 1, rope_qk=LAYERS, glu=gated * LAYERS)


FAMILIES = {
    "llama": (DECODER, decoder(2)),
    "mistral": (DECODER, decoder(2)),
    "mixtral": (DECODER, decoder(2, gated=0)),
    "qwen2": (DECODER, decoder(2)),
    "qwen2_moe": (DECODER | EXPERTS | {"shared_expert_intermediate_size": 16}, decoder(2)),
    "qwen3": (DECODER, decoder(4)),
    "qwen3_moe": (DECODER | EXPERTS, decoder(4, gated=0)),
    "gemma": (DECODER, decoder(2)),
    "gemma2": (DECODER, decoder(4)),
    "gemma3_text": (DECODER, decoder(6)),
    "bert": ({"intermediate_size": 80}, Counter(norm=2 * LAYERS + 1)),
    "gpt2": ({"bos_token_id": 1, "eos_token_id": 2}, Counter(norm=2 * LAYERS + 1)),
}
TOKENS = torch.tensor([[5, 9, 31, 4, 77, 12, 3], [0, 0, 8, 50, 61, 7, 20]])


def model_of(family, auto=AutoModel, **options):
    torch.manual_seed(0)
    model = auto.from_config(AutoConfig.for_model(family, **SIZES, **FAMILIES[family][0], **options)).eval()
    # A norm's weights start as all ones or zeros, and attention as nearly uniform, which would hide mistakes.
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(0, 0.2 if parameter.ndim > 1 else 0.7)
    return model


def states(model):
    tokens = TOKENS.to(next(model.parameters()).device)
    return model(tokens, attention_mask=tokens != 0).last_hidden_state[tokens != 0]


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()
    for name in ["norm", "rope_qk", "glu"]:
        native = getattr(_core, name)
        monkeypatch.setattr(_core, name, lambda *rest, op=name, run=native: counts.update([op]) or run(*rest))
    return counts


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_same_states_through_our_ops(device, calls, family):
    model = model_of(family).to(device)
    want, names = states(model), list(model.state_dict())
    report = patch(model)
    torch.testing.assert_close(states(model), want, rtol=1e-4, atol=1e-4)
    assert calls == FAMILIES[family][1]
    assert (len(report.swapped), report.skipped) == (calls.total(), {})
    assert list(model.state_dict()) == names


def test_padded_prompts_generate_the_same_tokens(device):
    model, tokens = model_of("llama", AutoModelForCausalLM).to(device), TOKENS.to(device)
    options = {"attention_mask": tokens != 0, "max_new_tokens": 12, "do_sample": False}
    want = model.generate(tokens, **options)
    patch(model)
    assert torch.equal(model.generate(tokens, **options), want)


def test_bfloat16_is_no_further_from_float32_than_before(device):
    model = model_of("llama").to(device, torch.bfloat16)
    want, before = states(copy.deepcopy(model).float()), states(model)
    patch(model)
    after = states(model)
    assert after.dtype == torch.bfloat16
    assert (after - want).norm() <= (before - want).norm()


def test_only_that_model_changes_and_unpatch_restores_it(calls):
    model, other = model_of("llama"), model_of("llama")
    attributes = [set(vars(module)) for module in model.modules()]
    assert str(patch(model)) == str(patch(model)) == "swapped 2 rope_qk, 2 glu, 5 rms_norm"
    unpatch(model)
    assert [set(vars(module)) for module in model.modules()] == attributes
    want = states(model)
    patch(model)
    assert torch.equal(states(other), want)
    assert not calls


def test_a_copy_uses_its_own_weights_and_can_be_unpatched(calls):
    model = model_of("llama")
    patch(model)
    twin, want = copy.deepcopy(model), states(model)
    model.norm.weight.zero_()
    assert torch.equal(states(twin), want)
    unpatch(twin)
    calls.clear()
    states(twin)
    assert not calls


def test_what_cannot_be_swapped_is_reported_and_left():
    model = model_of("llama", hidden_act="relu")
    model.norm.forward = theirs = lambda x: x
    report = patch(model)
    assert report.skipped["layers.1.mlp"] == "glu has no ReLU"
    assert str(report).endswith("skipped 1: something else has replaced its forward")
    unpatch(model)
    assert model.norm.forward is theirs
    assert str(patch(torch.nn.LayerNorm((2, 2)))) == "swapped nothing; skipped 1: it normalises several axes"
    with pytest.raises(TypeError, match="model is a str"):
        patch("llama")


def test_training_is_refused():
    model = model_of("llama").requires_grad_()
    patch(model)
    with pytest.raises(ValueError, match="requires a gradient"):
        states(model)


def test_a_patched_model_compiles_to_one_graph(calls):
    model = model_of("llama")
    patch(model)
    want = model(TOKENS).last_hidden_state
    calls.clear()
    got = torch.compile(model, fullgraph=True, backend="aot_eager")(TOKENS).last_hidden_state
    torch.testing.assert_close(got, want)
    assert calls == decoder(2)


def test_the_examples_in_the_docstrings():
    assert doctest.testmod(rooflight.torch, extraglobs={"rl": rooflight, "torch": torch}) == (0, 8)
