"""`rooflight.torch.patch`, on small models with random weights."""

import copy
import doctest
import gc
import inspect
import itertools
import pickle
import subprocess
import sys
import weakref
from functools import partial

import pytest
import rooflight.torch
import torch
from rooflight.torch import patch, unpatch
from small_models import FAMILIES, LAYERS, TOKENS, assert_alike, model_of, patched_and_plain, states
from test_tracers import TRACERS
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import (
    AutoModelForCausalLM,
    StaticCache,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_same_states_through_our_ops(device, calls, family):
    model = model_of(family).to(device)
    want, names = states(model), list(model.state_dict())
    report = patch(model)
    calls.clear()
    torch.testing.assert_close(states(model), want, rtol=1e-4, atol=1e-4)
    assert calls == FAMILIES[family][1]
    assert len(report.swapped) == calls.total()
    assert bool(report.skipped) == (family in ("bert", "gpt2"))
    assert list(model.state_dict()) == names


def test_padded_prompts_generate_the_same_tokens(device):
    model, tokens = model_of("llama", AutoModelForCausalLM).to(device), TOKENS.to(device)
    options = {"attention_mask": tokens != 0, "max_new_tokens": 12, "do_sample": False}
    want = model.generate(tokens, **options)
    patch(model)
    assert torch.equal(model.generate(tokens, **options), want)


def test_a_masked_decode_step_does_not_copy_keys_for_each_head(monkeypatch):
    heads, attend = [], torch.nn.functional.scaled_dot_product_attention

    def noted(query, key, *others, **options):
        heads.append((query.shape[1], key.shape[1]))
        return attend(query, key, *others, **options)

    model = patched_and_plain("llama", AutoModelForCausalLM)[0]
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noted)
    model.generate(TOKENS, attention_mask=TOKENS != 0, min_new_tokens=2, max_new_tokens=2, do_sample=False)
    assert heads[LAYERS:] == [(4, 2)] * LAYERS


def test_a_masked_decode_step_runs_on_the_one_kernel_that_is_allowed(device):
    kernel = SDPBackend.FLASH_ATTENTION if device == "cpu" else SDPBackend.EFFICIENT_ATTENTION
    tokens, options = TOKENS.to(device), {"max_new_tokens": 3, "do_sample": False}
    models = [model.to(device) for model in patched_and_plain("llama", AutoModelForCausalLM, head_dim=16)]
    with sdpa_kernel(kernel):
        assert torch.equal(*[own.generate(tokens, attention_mask=tokens != 0, **options) for own in models])


def test_padded_halves_decode_alike_from_a_static_cache(device):
    logits, tokens = [], TOKENS.to(device)
    for model in patched_and_plain("llama", AutoModelForCausalLM, head_dim=64):
        cache = StaticCache(config=model.to(device, torch.float16).config, max_cache_len=24)
        options = {"past_key_values": cache, "attention_mask": tokens.new_ones(2, 24)}
        options["attention_mask"][1, :2] = 0
        model(tokens, **options)
        logits.append(model(tokens[:, -1:], **options).logits)
    torch.testing.assert_close(*logits, rtol=0.03, atol=0.03)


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
    model = model_of("llama", hidden_act="linear")
    model.norm.forward = theirs = lambda x: x
    report = patch(model)
    assert report.skipped["layers.1.mlp"] == "none of its steps make a norm, a gate or a top-k"
    assert str(report).endswith("skipped 1: something else has replaced its forward")
    unpatch(model)
    assert model.norm.forward is theirs
    assert str(patch(torch.nn.LayerNorm((2, 2)))).startswith("swapped nothing; skipped 1: ")
    with pytest.raises(TypeError, match="model is a str"):
        patch("llama")


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "bert"])
def test_the_compiler_gets_the_modules_own_code_in_one_graph(calls, family):
    model = model_of(family)
    patch(model)
    want = model(TOKENS).last_hidden_state
    calls.clear()
    got = torch.compile(model, fullgraph=True, backend="aot_eager")(TOKENS).last_hidden_state
    torch.testing.assert_close(got, want)
    assert not calls


def test_a_bfloat16_model_may_end_in_float32(device):
    logits = []
    for model in patched_and_plain("llama", AutoModelForCausalLM):
        model.to(device, torch.bfloat16)
        model.model.norm.float()
        model.lm_head.float()
        logits.append(model(TOKENS.to(device)).logits)
    assert logits[0].dtype == torch.float32
    torch.testing.assert_close(*logits, rtol=0.1, atol=0.1)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


def assert_same_outcome(patched, plain, *arguments):
    got, want = outcome(patched, *arguments), outcome(plain, *arguments)
    if isinstance(want, type):
        assert got is want
    else:
        assert type(got) is type(want)
        torch.testing.assert_close(got, want, rtol=0.03, atol=0.03)


PARTS = [("llama", "norm"), ("gemma", "norm"), ("gpt2", "ln_f"), ("llama", "layers.0.mlp")]
FLOATS = [torch.bfloat16, torch.float16, torch.float32, torch.float64]


@pytest.mark.parametrize(("family", "name"), PARTS)
@pytest.mark.parametrize("autocast", [False, True])
def test_any_mix_of_dtypes_gives_the_modules_dtype_or_its_error(device, family, name, autocast):
    parts = [model.get_submodule(name) for model in patched_and_plain(family)]
    x = torch.linspace(-1, 1, 96, device=device).reshape(2, 48)
    for own, given in itertools.product(FLOATS, [*FLOATS, torch.int64]):
        with torch.autocast(device.partition(":")[0], torch.bfloat16, enabled=autocast):
            assert_same_outcome(*(part.to(device, own) for part in parts), x.to(given))


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gpt2"])
def test_under_autocast_every_module_gives_the_dtype_that_it_did(device, family):
    def dtypes_in(model):
        seen = []
        for module in model.modules():
            if not type(module).__name__.startswith(("SiLU", "GELU")):
                module.register_forward_hook(
                    lambda _, __, output: seen.append(getattr(output, "dtype", None))
                )
        with torch.autocast(device.partition(":")[0], torch.bfloat16):
            states(model.to(device))
        return seen

    model, plain = patched_and_plain(family)
    assert dtypes_in(model) == dtypes_in(plain)


def test_projections_of_two_dtypes_are_promoted():
    parts = [model.layers[0].mlp for model in patched_and_plain()]
    for part in parts:
        part.gate_proj.register_forward_hook(lambda _, __, output: output.bfloat16())
    assert_alike(*(part(torch.ones(2, 48)) for part in parts))


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(("family", "name"), PARTS)
def test_an_odd_input_gives_what_it_did(family, name):
    parts = [model.get_submodule(name) for model in patched_and_plain(family)]
    x = torch.linspace(-1, 1, 96).reshape(2, 48)
    for odd in [
        x[:, :47],
        x[:, :1],
        x[:0],
        x[0, 0],
        x[(None,) * 10],
        x.as_subclass(Tagged),
        x.to_sparse(),
        "x",
    ]:
        assert_same_outcome(*parts, odd)
    assert_alike(*(torch.vmap(part)(x) for part in parts))
    assert parts[0].to("meta")(x.to("meta")).shape == x.shape


def test_a_layer_norm_with_no_weights_checks_its_shape():
    norm = torch.nn.LayerNorm(4, elementwise_affine=False)
    patch(norm)
    with pytest.raises(RuntimeError, match="normalized_shape"):
        norm(torch.ones(2, 5))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[..., :6],
        lambda table: table[:, :1],
        lambda table: table[0],
        lambda table: table.double(),
        lambda table: table[..., :6].repeat_interleave(2, -1),
    ],
    ids=["narrow", "one position", "no batch", "float64", "halves differ"],
)
def test_any_rotation_tables_give_what_they_did(device, change):
    models = [model.to(device) for model in patched_and_plain()]
    for model in models:
        model.rotary_emb.register_forward_hook(lambda _, __, tables: tuple(map(change, tables)))
    assert_same_outcome(*(partial(states, model) for model in models))


def test_a_table_that_changes_between_layers_is_read_again(device):
    def damp(module, arguments, named):
        named["position_embeddings"][0][..., 6:] *= 0.5

    model, plain = (model.to(device) for model in patched_and_plain())
    for each in (model, plain):
        each.layers[1].self_attn.register_forward_pre_hook(damp, with_kwargs=True)
    assert_alike(states(model), states(plain))
    with torch.inference_mode():
        assert_alike(states(model), states(plain))


def test_a_patched_attention_replays_from_a_graph(cuda):
    model, plain = (model.to(cuda) for model in patched_and_plain())
    x, positions = torch.randn(1, 5, 48, device=cuda), torch.arange(5, device=cuda)[None]

    def attend(model):
        tables = model.rotary_emb(x, positions)
        return model.layers[0].self_attn(model.norm(x), position_embeddings=tables, attention_mask=None)[0]

    attend(model)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = attend(model)
    x.normal_()
    graph.replay()
    assert_alike(result, attend(plain))


def replica_of(module):
    """As `DataParallel` makes one for each GPU."""
    replica = module._replicate_for_data_parallel()
    for name, parameter in module._parameters.items():
        setattr(replica, name, parameter.detach().clone())
    return replica


def shallow_copy_of(module):
    twin = copy.copy(module)
    twin._parameters = copy.deepcopy(module._parameters)
    return twin


@pytest.mark.parametrize(
    "duplicate",
    [replica_of, shallow_copy_of, copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))],
)
def test_a_duplicate_runs_on_its_own_weights(calls, duplicate):
    norm, x = patched_and_plain()[0].norm, torch.ones(48)
    want, twin = norm(x), duplicate(norm)
    norm.weight.zero_()
    assert torch.equal(twin(x), want)
    assert calls["norm"] == 2


@pytest.mark.thorough
def test_a_pickled_model_is_still_patched_in_another_process(tmp_path):
    model, path = patched_and_plain()[0], tmp_path / "model.pt"
    torch.save((model, TOKENS, model(TOKENS).last_hidden_state), path)
    script = f"""
import torch
model, tokens, want = torch.load({str(path)!r}, weights_only=False)
print(torch.equal(model(tokens).last_hidden_state, want))
import rooflight.torch
rooflight.torch.unpatch(model)
print(torch.equal(model(tokens).last_hidden_state, want))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


@pytest.mark.parametrize("family", ["llama", "gemma", "bert"])
def test_the_weights_go_with_the_last_reference(family):
    model = patched_and_plain(family)[0]
    states(model)
    weights = [weakref.ref(parameter) for parameter in model.parameters()]
    gc.collect()
    gc.disable()
    try:
        del model
        assert not any(weight() is not None for weight in weights)
    finally:
        gc.enable()


def test_a_patched_module_looks_as_it_did():
    model, plain = patched_and_plain()
    assert repr(model) == repr(plain)
    for ours, theirs in zip(model.modules(), plain.modules(), strict=True):
        assert isinstance(ours, type(theirs))
        assert inspect.signature(ours.forward) == inspect.signature(theirs.forward)
    assert_alike(model.norm(hidden_states=torch.ones(48)), plain.norm(hidden_states=torch.ones(48)))


class Block(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.layer, self.rotary, self.last = model.layers[0], model.rotary_emb, torch.nn.LayerNorm(48)
        self.requires_grad_(False)

    def forward(self, x):
        tables = self.rotary(x, torch.arange(5)[None])
        return self.last(self.layer(x, position_embeddings=tables))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_of_a_patched_model_follows_its_input(tracer):
    block, x = Block(model_of("llama", attn_implementation="eager")), torch.randn(2, 5, 48)
    want = block(x)
    patch(block)
    assert_alike(TRACERS[tracer](block, torch.zeros_like(x))(x), want)


@pytest.mark.filterwarnings("ignore")
def test_tools_that_read_the_source_work_or_say_why_not():
    model, x = torch.nn.Sequential(torch.nn.LayerNorm(48)).requires_grad_(False), torch.randn(2, 48)
    want = model(x)
    patch(model)
    assert_alike(torch.fx.symbolic_trace(model)(x), want)
    with pytest.raises(RuntimeError, match="unpatch first"):
        torch.jit._script.script(model)


def test_the_examples_in_the_docstrings():
    assert doctest.testmod(rooflight.torch, extraglobs={"rl": rooflight, "torch": torch}) == (0, 8)
