"""`patch` goes by what a module computes: today's families, other spellings, and lookalikes."""

import copy
import importlib
import re
from collections import Counter

import pytest
import torch
from rooflight._attention import _plain
from rooflight._swapped import swapped
from rooflight._trials import of_rotation
from rooflight.torch import patch
from small_models import TOKENS, patched_and_plain
from torch import nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.utils.generic import maybe_autocast

SIZES = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "pad_token_id": 0, "eos_token_id": 1}
DENSE = SIZES | {"intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
DELTA = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
DELTA |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
LATENT = {
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 8,
    "v_head_dim": 8,
}
LATENT |= {"num_key_value_heads": 4, "head_dim": 8, "n_routed_experts": 8, "n_group": 2, "topk_group": 1}
LATENT |= {"num_experts_per_tok": 2, "moe_intermediate_size": 16, "first_k_dense_replace": 1}
ALL = {"rms_norm", "glu", "rope_qk"}

# Each one's options, and the ops that it must get.
FAMILIES = {
    "qwen3_next": (DENSE | EXPERTS | DELTA | {"shared_expert_intermediate_size": 16}, ALL | {"top_k"}),
    "qwen3_5_text": (DENSE | DELTA, ALL),
    "gpt_oss": (
        DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2, "swiglu_limit": 0.7},
        ALL | {"top_k"},
    ),
    "deepseek_v3": (DENSE | LATENT, ALL | {"top_k"}),
    "gemma4_text": (
        DENSE | {"vocab_size_per_layer_input": 99, "hidden_size_per_layer_input": 8},
        {"rms_norm", "glu", "rope"},
    ),
    "phi3": (DENSE | {"partial_rotary_factor": 0.5}, ALL),
    "olmo": (DENSE, {"layer_norm", "glu", "rope_qk"}),
    "olmo2": (DENSE, ALL),
    "glm4": (DENSE, ALL),
    "cohere2": (DENSE | {"head_dim": 8}, {"layer_norm", "glu", "rope_qk"}),
    "cohere": (DENSE | {"head_dim": 8, "use_qk_norm": True}, {"layer_norm", "glu", "rope_qk"}),
    "nemotron": (DENSE, {"layer_norm", "rope_qk"}),
    "minimax_m2": (DENSE | {"num_local_experts": 4, "num_experts_per_tok": 2}, ALL | {"top_k"}),
    "mamba2": (
        SIZES | {"num_heads": 8, "head_dim": 8, "n_groups": 2, "state_size": 8, "chunk_size": 4},
        {"rms_norm"},
    ),
    "t5": (
        {"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
        | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0},
        {"rms_norm", "glu"},
    ),
}


def outcome(model):
    tokens = TOKENS.to(model.device)
    output = model(tokens, attention_mask=tokens != 0, labels=tokens.masked_fill(tokens == 0, -100))
    output.loss.backward()
    return output.logits[tokens != 0], {name: own.grad for name, own in model.named_parameters()}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_forward_and_backward_with_all_its_norms_swapped(device, family):
    options, ops = FAMILIES[family]
    torch.manual_seed(0)
    auto = AutoModelForSeq2SeqLM if family == "t5" else AutoModelForCausalLM
    model = auto.from_config(AutoConfig.for_model(family, **options), dtype=torch.float32).eval().to(device)
    for parameter in model.parameters():
        parameter.detach().normal_(0, 0.15 if parameter.ndim > 1 else 0.7)
    want, report = outcome(copy.deepcopy(model)), patch(model)
    norms = {name for name, own in model.named_modules() if re.search("(RMS|Layer)Norm", type(own).__name__)}
    assert set() < norms <= set(report.swapped), report
    assert set(report.swapped.values()) - {"cross_entropy"} == ops, report
    for _ in range(2):
        model.zero_grad()
        torch.testing.assert_close(outcome(model), want, rtol=1e-4, atol=1e-4)


HEADS_FIRST = torch.linspace(-9, 9, 240).cos().reshape(2, 5, 3, 8).transpose(1, 2)


@pytest.mark.parametrize(
    ("family", "turned", "entries"),
    [
        ("llama", [HEADS_FIRST, HEADS_FIRST[:, :1]], 8),
        ("nanochat", [HEADS_FIRST, HEADS_FIRST.contiguous()], 8),
        ("minimax_m2", [HEADS_FIRST] * 2, 8),
        ("minimax_m2", [HEADS_FIRST] * 2, 4),
        ("gptj", [HEADS_FIRST.transpose(1, 2)], 4),
    ],
)
def test_any_rotation_runs_as_rope(device, calls, family, turned, entries):
    function = importlib.import_module(f"transformers.models.{family}.modeling_{family}").apply_rotary_pos_emb
    function = _plain(function)
    tables = torch.linspace(-1, 1, 20 * entries).reshape(2, 2, 5, entries)
    arguments = tuple(own.to(device, copy=True) for own in (*turned, *tables))
    torch.testing.assert_close(swapped(function, None, arguments, {}), function(*arguments))
    assert calls == {of_rotation(function).op: 1}


def test_the_last_features_may_turn(device, calls):
    def rotate(x, cos, sin):
        passed, turning = x.split([x.shape[-1] - cos.shape[-1], cos.shape[-1]], -1)
        turned = torch.stack((-turning[..., 1::2], turning[..., ::2]), -1).flatten(-2)
        return torch.cat((passed, turning * cos[:, None] + turned * sin[:, None]), -1)

    arguments = HEADS_FIRST.to(device), *torch.linspace(-1, 1, 80, device=device).reshape(2, 2, 5, 4)
    torch.testing.assert_close(swapped(rotate, None, arguments, {}), rotate(*arguments))
    assert calls == {of_rotation(rotate).op: 1}


def test_an_attention_gets_its_tensors_in_the_layout_that_it_did(monkeypatch):
    seen, attend = [], functional.scaled_dot_product_attention

    def noted(*tensors, **options):
        seen.append(tensors[0].stride())
        return attend(*tensors, **options)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", noted)
    for model in patched_and_plain("gemma3_text"):
        model(TOKENS)
    assert seen[:2] == seen[2:] != []


def module_of(forward, name="Unheard"):
    """With a weight, a bias and three projections."""
    module = type(name, (nn.Module,), {"forward": forward})()
    torch.manual_seed(0)
    module.weight, module.bias = nn.Parameter(torch.randn(12)), nn.Parameter(torch.randn(12))
    module.a, module.b, module.c = nn.Linear(12, 12), nn.Linear(12, 12), nn.Linear(12, 12)
    return module


def squares(x, axis=-1):
    return (x * x).mean(axis, keepdim=True)


def assert_unchanged(module, plain, device="cpu"):
    """A second call is replayed."""
    results = []
    for own in (module.to(device), module, plain.to(device)):
        x = torch.linspace(-3, 5, 72, device=device).reshape(2, 3, 12).sin().mul(3).requires_grad_()
        y = own(x * 1)
        results.append(
            [y, *torch.autograd.grad((y * x.detach()).sum(), [x, *own.parameters()], allow_unused=True)]
        )
    torch.testing.assert_close(results[0], results[1], rtol=0, atol=0)
    torch.testing.assert_close(results[0], results[2], rtol=1e-4, atol=1e-4)


def rounded(self, x):
    x = x.sign()
    return (x * squares(x).rsqrt() / 3).half().float() * 300


SPELLINGS = {
    "a quotient": ("rms_norm", lambda self, x: self.weight * x / (0.1 + squares(x)).sqrt()),
    "a power": (
        "rms_norm",
        lambda self, x: (x.square().mean([2], True) + 0.1) ** -0.5 * x * (self.weight + 1),
    ),
    "PyTorch's own": ("rms_norm", lambda self, x: functional.rms_norm(x.double(), [12]).float()),
    "scaled and shifted": (
        "rms_norm",
        lambda self, x: 2 * x * squares(x).rsqrt() * self.weight**3 + self.bias,
    ),
    "rounded on purpose": ("rms_norm", rounded),
    "by a variance": (
        "layer_norm",
        lambda self, x: (x - x.mean(-1, True)) / (x.var(-1, False, True) + 0.1).sqrt(),
    ),
    "a clamped gate": (
        "glu",
        lambda self, x: self.c(functional.silu(self.a(x).clamp(max=1)) * self.b(x).clamp(-1, 1)),
    ),
    "a rectified gate": ("glu", lambda self, x: self.c(self.a(x).relu().square() * self.b(x))),
    "two gates joined": (
        "glu",
        lambda self, x: self.c(torch.cat([self.a(x)[..., :6].tanh() * x[..., 6:], x[..., :6] * 2], -1)),
    ),
    "a norm before a layer": ("rms_norm", lambda self, x: self.c(x * squares(x).rsqrt() * self.weight)),
    "a router": ("top_k", lambda self, x: self.a(x).softmax(-1).topk(12).values),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_any_spelling_is_swapped(device, name):
    op, forward = SPELLINGS[name]
    module = module_of(forward)
    assert patch(module, strict=True).swapped == {"": op}
    assert_unchanged(module, module_of(forward), device)


@pytest.mark.parametrize(
    "write", [lambda self, x: x.add_(1), lambda self, x: self.rectify(x), lambda self, x: self.both(x)]
)
def test_a_step_that_was_put_off_reads_what_was_there_before_a_write(write):
    def forward(self, x):
        y = x * squares(x).rsqrt()
        return write(self, x) + y

    results = []
    for is_patched in (False, True):
        module = module_of(forward)
        module.rectify, module.both = nn.ReLU(inplace=True), nn.Sequential(nn.ReLU(inplace=True), nn.Tanh())
        assert not is_patched or patch(module).swapped
        results.append(module(torch.linspace(-2, 3, 12)[None]))
    torch.testing.assert_close(*results)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * squares(x).rsqrt()

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient


def counting(self, x):
    self.seen = x * squares(x).rsqrt()
    return self.seen


KEPT = []
LOOKALIKES = {
    "eps outside the root": ("none of its steps", lambda self, x: x / (squares(x).sqrt() + 0.1)),
    "another axis": ("none of its steps", lambda self, x: x * squares(x, -2).rsqrt()),
    "a sum": ("none of its steps", lambda self, x: x * (x * x).sum(-1, keepdim=True).rsqrt()),
    "of another tensor": ("none of its steps", lambda self, x: x * squares(self.a(x)).rsqrt()),
    "a branch on values": (
        "shapes alone",
        lambda self, x: x * squares(x).rsqrt() if x.abs().max() > 9 else x,
    ),
    "its own gradient": ("autograd function", lambda self, x: Doubled.apply(x)),
    "with state": ("sets its own seen", counting),
    "with a log": ("keeps a tensor", lambda self, x: KEPT.append(x) or x * squares(x).rsqrt()),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_left_with_a_reason(name):
    why, forward = LOOKALIKES[name]
    model = nn.Sequential(nn.RMSNorm(12), module_of(forward, "OtherRMSNorm"))
    plain, report = copy.deepcopy(model), patch(model)
    assert report.swapped == {"0": "rms_norm"}
    assert why in report.skipped["1"]
    assert_unchanged(model, plain)
    with pytest.raises(ValueError, match=f"such as '1': .*{why}"):
        patch(model, strict=True)
    assert type(model[0]) is nn.RMSNorm


@pytest.mark.parametrize(
    "other",
    [
        lambda self, x: x * 3,
        lambda self, x: Doubled.apply(x),
        lambda self, x: (x.double()[..., :6].mul_(2), x)[1],
    ],
)
def test_a_branch_that_the_trial_did_not_take_counts(other):
    def forward(self, x):
        return self.other(self, x) if x.shape[1] == 3 else x * squares(x).rsqrt()

    module, plain = module_of(forward), module_of(forward)
    assert patch(module).swapped == {"": "rms_norm"}
    module.other = plain.other = other
    assert_unchanged(module, plain)


def test_a_block_without_autocast_stays_so():
    def forward(self, x):
        with maybe_autocast(x.device.type, enabled=False):
            return self.a(x * squares(x).rsqrt())

    module, plain = module_of(forward), module_of(forward)
    assert patch(module).swapped
    for is_on in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_on):
            assert_unchanged(module, plain)


def test_only_the_innermost_of_a_kind_needs_a_reason():
    wrapper = type("LayerNormPerHead", (nn.Sequential,), {})(nn.LayerNorm(4))
    assert list(patch(nn.Sequential(wrapper, nn.GroupNorm(2, 4))).skipped) == ["1"]


SETTINGS = {"eps": 0.1}


def test_a_change_to_anything_that_it_reads_counts(monkeypatch):
    def forward(self, x):
        return (
            x * (squares(x) + SETTINGS["eps"]).rsqrt() * self.weight * self.gain * (2 if self.training else 3)
        )

    modules = [module_of(forward), module_of(forward)]
    changes = [
        lambda module: setattr(module, "gain", 1.0),
        lambda module: setattr(module, "gain", 1.5),
        lambda module: module.eval(),
        lambda module: setattr(module, "weight", nn.Parameter(torch.arange(12.0))),
        lambda module: monkeypatch.setitem(SETTINGS, "eps", 7.0),
        lambda module: monkeypatch.setitem(globals(), "squares", lambda x: x.abs()),
    ]
    for number, change in enumerate(changes):
        list(map(change, modules))
        assert number or patch(modules[0]).swapped
        assert_unchanged(*modules)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_pytorchs_rms_norm_keeps_its_default_eps(calls, dtype):
    norm, x = nn.RMSNorm(4, dtype=dtype).requires_grad_(False), torch.full((4,), 3e-4, dtype=dtype)
    want = norm(x)
    patch(norm)
    torch.testing.assert_close(norm(x), want)
    assert calls == Counter(norm=1)
