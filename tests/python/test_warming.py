"""`patch` makes the calls that a model's first pass will, so that their kernels compile side by side."""

import threading

import pytest
import torch
from rooflight import _core, _ops, _warming
from rooflight.torch import patch
from small_models import model_of
from transformers import AutoModelForCausalLM


@pytest.fixture
def made(monkeypatch):
    """For each call of an op, its name and how its tensors lie, and the threads that made it."""
    seen, native = {}, _core.call

    def noted(name, arguments, *rest):
        tensors = [own for own in arguments if type(own) in (torch.Tensor, torch.nn.Parameter)]
        looks = [(own.dtype, own.squeeze().shape, own.squeeze().stride()) for own in tensors]
        seen.setdefault((name, *looks), set()).add(threading.current_thread())
        return native(name, arguments, *rest)

    for module in (_core, _ops):
        monkeypatch.setattr(module, "call", noted)
    return seen


@pytest.mark.parametrize(
    ("family", "trains"),
    [("llama", False), ("llama", True), ("gemma2", False), ("gpt2", False), ("gpt2", True)],
)
def test_a_first_pass_makes_no_call_that_patch_did_not(monkeypatch, made, family, trains):
    monkeypatch.setattr(_warming, "COMPILING", ("cpu",))
    model = model_of(family, AutoModelForCausalLM).bfloat16().train(trains).requires_grad_(trains)
    hooked, state = [], torch.get_rng_state()
    model.get_output_embeddings().register_forward_hook(lambda *_: hooked.append(True))
    patch(model)
    warmed = dict(made)
    assert not any(threading.current_thread() in threads for threads in warmed.values())
    assert torch.equal(torch.get_rng_state(), state)
    assert not hooked
    assert all(own.grad is None for own in model.parameters())

    tokens = torch.ones(1, _warming.PROMPT, dtype=torch.int64)
    loss = model(tokens, labels=tokens).loss
    if trains:
        loss.backward()
    else:
        model(tokens[:, :1])
    assert set(made) == set(warmed)


def test_a_model_on_the_cpu_has_nothing_to_compile(made):
    patch(model_of("llama", AutoModelForCausalLM))
    assert not made
