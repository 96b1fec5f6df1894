"""Hooks, wrappers and replaced parts of a patched model."""

import sys
from functools import wraps

import pytest
import torch
from rooflight.torch import patch, unpatch
from small_models import assert_alike, decoder, model_of, patched_and_plain, states
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.nn.utils import parametrize


def source_of(module):
    return sys.modules[type(module).__module__]


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("before", [True, False])
def test_a_hook_on_the_activation_runs(calls, early, before):
    def hook(mlp):
        if before:
            return mlp.act_fn.register_forward_pre_hook(lambda module, inputs: inputs[0] + 1)
        return mlp.act_fn.register_forward_hook(lambda module, inputs, output: output + 1)

    model, plain = model_of("llama"), model_of("llama")
    hook(plain.layers[0].mlp)
    handle = hook(model.layers[0].mlp) if early else None
    patch(model)
    handle = handle or hook(model.layers[0].mlp)
    assert_alike(states(model), states(plain))
    assert calls["glu"] == 1
    handle.remove()
    states(model)
    assert calls["glu"] == 3


@pytest.mark.parametrize("register", [register_module_forward_hook, register_module_forward_pre_hook])
def test_a_global_hook_sees_the_same_modules_in_the_same_order(register):
    def seen_in(model):
        seen = []
        with register(lambda module, *_: seen.append(type(module).__name__)):
            states(model)
        return seen

    model, plain = patched_and_plain()
    assert seen_in(model) == seen_in(plain)


def doubled(function):
    @wraps(function)
    def replacement(*arguments, **named):
        result = function(*arguments, **named)
        return (2 * result[0], *result[1:]) if isinstance(result, tuple) else 2 * result

    return replacement


REPLACEABLE = {
    "rope": ("llama", source_of, "apply_rotary_pos_emb"),
    "rotate_half": ("llama", source_of, "rotate_half"),
    "eager attention": ("llama", source_of, "eager_attention_forward"),
    "attention class": ("llama", lambda model: type(model.layers[0].self_attn), "forward"),
    "norm class": ("llama", lambda model: type(model.norm), "forward"),
    "mlp class": ("llama", lambda model: type(model.layers[0].mlp), "forward"),
    "activation class": ("llama", lambda model: type(model.layers[0].mlp.act_fn), "forward"),
    "silu": ("llama", lambda model: torch.nn.functional, "silu"),
    "gemma's _norm": ("gemma", lambda model: type(model.norm), "_norm"),
    "layer_norm": ("gpt2", lambda model: torch.nn.functional, "layer_norm"),
}


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("what", REPLACEABLE)
def test_a_function_that_is_replaced_runs(monkeypatch, what, early):
    family, owner_of, name = REPLACEABLE[what]
    model, plain = patched_and_plain(family, attn_implementation="eager")
    before, owner = states(plain), owner_of(plain)
    assert_alike(states(model), before)
    monkeypatch.setattr(owner, name, doubled(getattr(owner, name)))
    if early:
        patch(model)
    assert not torch.allclose(states(plain), before, atol=1e-2)
    assert_alike(states(model), states(plain))


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer.mlp, "act_fn", torch.nn.ReLU()),
        lambda layer: setattr(layer.mlp, "act_fn", torch.nn.Sigmoid()),
        lambda layer: setattr(layer.mlp.act_fn, "forward", torch.tanh),
        lambda layer: setattr(layer.mlp.act_fn, "act", torch.tanh),
        lambda layer: setattr(layer.mlp, "up_proj", layer.mlp.gate_proj),
        lambda layer: setattr(layer.input_layernorm, "_norm", torch.tanh),
        lambda layer: setattr(layer.input_layernorm, "eps", 100.0),
        lambda layer: setattr(layer.input_layernorm, "weight", torch.nn.Parameter(torch.ones(1), False)),
        lambda layer: parametrize.register_parametrization(layer.input_layernorm, "weight", torch.nn.Tanh()),
    ],
)
def test_a_part_that_is_changed_later_counts(calls, change):
    model, plain = patched_and_plain("gemma")
    states(model)
    change(model.layers[0])
    change(plain.layers[0])
    assert_alike(states(model), states(plain))
    unpatch(model)
    calls.clear()
    assert torch.equal(states(model), states(plain))
    assert not calls


def test_unpatch_reaches_under_a_later_wrapper(calls):
    model, plain = patched_and_plain()
    for each in (model, plain):
        for module in (each.norm, each.layers[0].mlp, each.layers[0].self_attn):
            module.forward = doubled(module.forward)
    assert_alike(states(model), states(plain))
    assert calls == decoder(2)
    unpatch(model)
    calls.clear()
    assert torch.equal(states(model), states(plain))
    assert not calls
    assert [type(module) for module in model.modules()] == [type(module) for module in plain.modules()]
