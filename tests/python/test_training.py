"""Losses that never hold all the logits, patched models that train, and several ranks."""

import copy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import rooflight as rl
import torch
from rooflight import _linear, _tracing
from rooflight.torch import linear_cross_entropy, linear_token_logprobs, patch, unpatch
from small_models import FAMILIES, TOKENS, model_of, patched_and_plain
from test_autograd import compiled, gradients, leaves
from test_torch import assert_identical
from torch.nn import functional
from transformers import AutoModelForCausalLM

CLASSES = 11
IDS = torch.tensor([[3, -100, 10, 0, 7], [-100, -100, 2, 2, 9]])
LABELS = TOKENS.masked_fill(TOKENS == 0, -100)


@pytest.fixture(autouse=True)
def chunks_of_three_rows(monkeypatch):
    monkeypatch.setattr(_linear, "CHUNK_ELEMENTS", 3 * CLASSES)
    monkeypatch.setattr(_linear, "NARROW_CHUNKS", 2)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_linear_cross_entropy(device, reduction):
    inputs, ids = leaves((2, 5, 6), (CLASSES, 6), (CLASSES,), device=device), IDS.to(device)
    weights = torch.linspace(0.5, 2, CLASSES, dtype=torch.float64, device=device)
    options = {"label_smoothing": 0.1, "reduction": reduction}

    def ours(hidden, weight, bias):
        return linear_cross_entropy(hidden, weight, ids, bias=bias, class_weight=weights, **options) * 3

    def theirs(*inputs):
        return (
            functional.cross_entropy(functional.linear(*inputs).transpose(1, 2), ids, weights, **options) * 3
        )

    torch.testing.assert_close(ours(*inputs), theirs(*inputs))
    with torch.no_grad():
        torch.testing.assert_close(ours(*inputs), theirs(*inputs))
    for own in (ours, compiled(ours)):
        torch.testing.assert_close(gradients(own, inputs), gradients(theirs, inputs))


def test_linear_token_logprobs(device):
    inputs, ids = leaves((2, 5, 6), (CLASSES, 6), device=device), IDS.to(device)
    options = {"ids": ids, "scale": 0.7, "softcap": 4.0, "entropy": True}
    ours = partial(linear_token_logprobs, **options)
    whole = lambda hidden, weight: rl.token_logprobs(hidden @ weight.T, **options)  # noqa: E731
    torch.testing.assert_close(ours(*inputs), whole(*inputs))
    torch.testing.assert_close(gradients(ours, inputs), gradients(whole, inputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_linear_loss_follows_autocast(device, dtype):
    inputs, ids = leaves((2, 5, 6), (CLASSES, 6), device=device, dtype=torch.float32), IDS.to(device)
    with torch.autocast(ids.device.type, dtype):
        loss = linear_cross_entropy(*inputs, ids)
    assert loss.dtype == torch.float32
    plain = torch.autograd.grad(linear_cross_entropy(*inputs, ids), inputs)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), plain, rtol=0.03, atol=0.01)


def test_the_linear_loss_never_holds_more_than_a_chunk(monkeypatch):
    sizes, linear = [], functional.linear
    monkeypatch.setattr(
        functional, "linear", lambda hidden, *rest: sizes.append(len(hidden)) or linear(hidden, *rest)
    )
    linear_cross_entropy(*leaves((2, 5, 6), (CLASSES, 6)), IDS).backward()
    assert sizes == [3, 3, 3, 1]


def test_with_nothing_kept_the_loss_is_nan_and_the_gradients_are_zeros():
    inputs = leaves((4, 6), (CLASSES, 6))
    loss = linear_cross_entropy(*inputs, torch.full((4,), -100))
    assert loss.isnan()
    assert not any(own.any() for own in torch.autograd.grad(loss, inputs))


def test_a_row_of_logprobs_has_the_same_bits_in_training_and_alone(device):
    (logits,), ids = leaves((6, 50_257), device=device, dtype=torch.bfloat16), torch.arange(6, device=device)
    trained = rl.token_logprobs(logits, ids, scale=1.25)
    with torch.inference_mode():
        assert_identical(trained[4:5].detach(), rl.token_logprobs(logits[4:5].clone(), ids[4:5], scale=1.25))


def test_loss_and_gradient_in_place(device):
    (logits,), ids = leaves((2, 5, CLASSES), device=device), IDS.to(device)
    want = functional.cross_entropy(logits.flatten(0, 1), ids.flatten())
    memory = logits.detach().clone()
    loss, gradient = rl.cross_entropy(memory, ids, gradient=True, out=(None, memory))
    assert gradient is memory
    torch.testing.assert_close((loss, gradient), (want, *torch.autograd.grad(want, logits)))


@pytest.mark.parametrize("loss", [rl.cross_entropy, rl.token_logprobs])
@pytest.mark.parametrize("holder", ["nothing", "the tensor", "an alias", "the graph", "another step"])
def test_the_gradient_overwrites_only_logits_that_nothing_holds(device, loss, holder):
    (leaf,), ids, places = leaves((2, 5, CLASSES), device=device), IDS.to(device), []
    logits = leaf.tanh() if holder == "another step" else leaf * 2
    logits.register_hook(lambda gradient: places.append(gradient.data_ptr()))
    total, place, before = loss(logits, ids).sum(), logits.data_ptr(), logits.detach().clone()
    held = {"the tensor": logits, "an alias": logits.detach()[1:]}.get(holder)
    del logits
    (first,) = torch.autograd.grad(total, leaf, retain_graph=holder == "the graph")
    assert (places[0] == place) == (holder == "nothing")
    if held is not None:
        assert_identical(held.detach(), before[-len(held) :])
    logits = leaf.tanh() if holder == "another step" else leaf * 2
    again = total if holder == "the graph" else loss(logits, ids).sum()
    assert_identical(first, torch.autograd.grad(again, leaf)[0])


def test_a_second_derivative_of_a_loss_is_an_error():
    (leaf,) = leaves((2, 5, CLASSES))
    (gradient,) = torch.autograd.grad(rl.cross_entropy(leaf * 2, IDS), leaf, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(gradient.square().sum() + leaf.sum(), leaf)


def test_a_patched_mlp_saves_only_its_gate_and_its_values():
    mlp, widths = model_of("llama").requires_grad_().layers[0].mlp, {}
    patch(mlp)

    def note(tensor):
        widths[tensor.data_ptr()] = tensor.shape
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        mlp(torch.ones(7, mlp.hidden_size))
    assert list(widths.values()).count((7, mlp.intermediate_size)) == 2


def test_a_patched_mlp_gates_again_in_the_pass_that_finds_the_gradients(monkeypatch):
    mlp, results, native = model_of("llama").requires_grad_().layers[0].mlp, [], _tracing.fused
    patch(mlp)
    total = mlp(torch.ones(7, mlp.hidden_size)).sum()
    monkeypatch.setattr(_tracing, "fused", lambda *given: results.append(len(given[1])) or native(*given))
    total.backward()
    assert results == [3]


@pytest.mark.parametrize("frozen", [[], ["gate_proj"], ["gate_proj", "up_proj"]])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_patched_mlp_has_the_gradients_that_it_did(device, frozen, autocast):
    found = []
    for model in patched_and_plain(mlp_bias=True):
        mlp, x = model.layers[0].mlp.to(device).requires_grad_(), torch.linspace(-1, 1, 288, device=device)
        for name in frozen:
            getattr(mlp, name).requires_grad_(False)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast):
            total = mlp(x.reshape(2, 3, 48)).float().sin().sum()
        total.backward()
        found.append([own.grad for own in mlp.parameters()])
    tolerance = 0.1 if autocast else 1e-4
    torch.testing.assert_close(*found, rtol=tolerance, atol=tolerance)


def step(model, **options):
    model.zero_grad()
    tokens = TOKENS.to(model.device)
    output = model(tokens, attention_mask=tokens != 0, labels=LABELS.to(model.device), **options)
    output.loss.backward()
    return output.loss, output.logits, [own.grad for own in model.parameters()]


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "bert"])
def test_a_patched_model_has_the_same_loss_logits_and_gradients(device, family):
    model = model_of(family, AutoModelForCausalLM).to(device).requires_grad_()
    want = step(copy.deepcopy(model))
    assert patch(model).swapped[""] == "cross_entropy"
    got = step(model)
    assert type(got[0].grad_fn).__name__ == "LossBackward"
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


def test_a_patched_model_trains_as_a_trainer_calls_it():
    model = model_of("llama", AutoModelForCausalLM).requires_grad_().train()
    model.gradient_checkpointing_enable()
    options = {"num_items_in_batch": torch.tensor(25), "use_cache": False}
    plain = copy.deepcopy(model)
    patch(model)
    torch.testing.assert_close(step(model, **options), step(plain, **options), rtol=1e-4, atol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(step(model, **options)[0], step(plain, **options)[0], rtol=0.02, atol=0)
    with pytest.raises(ValueError, match="out of range"):
        model(TOKENS, labels=-TOKENS)
    unpatch(model)
    assert model.loss_function is plain.loss_function


def test_a_patched_model_trains_compiled():
    model = model_of("llama", AutoModelForCausalLM).requires_grad_()
    patch(model)
    want = step(copy.deepcopy(model))
    torch.testing.assert_close(step(compiled(model)), want, rtol=1e-4, atol=1e-5)


@pytest.mark.thorough
def test_two_ranks_agree_with_one():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [*launcher, *rendezvous, Path(__file__).with_name("on_two_ranks.py")], check=True, timeout=300
    )
