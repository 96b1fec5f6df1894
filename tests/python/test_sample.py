"""Sampling, against transformers' own cuts and the documented draw."""

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_array_equal
from transformers import (
    LogitsProcessorList,
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)


def logits_of(*shape):
    return torch.from_numpy(np.random.default_rng(0).normal(scale=3, size=shape).astype(np.float32))


@pytest.mark.parametrize("vocabulary", [50, 49_152])
@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [(0.8, 40, 0.9, 0.0), (1.5, 20, 1.0, 0.2), (0.5, 10**6, 0.7, 0.01)],
)
def test_tokens_are_the_documented_draw_from_what_transformers_keeps(
    device, vocabulary, temperature, top_k, top_p, min_p
):
    logits = logits_of(32, vocabulary)
    steps = [TemperatureLogitsWarper(temperature), TopKLogitsWarper(top_k), TopPLogitsWarper(top_p)]
    running = (
        LogitsProcessorList([*steps, MinPLogitsWarper(min_p)])(None, logits.double()).softmax(-1).cumsum(-1)
    )
    uniforms = [rl.random.uniform(1, seed=9, stream=row, offset=3, dtype="float64") for row in range(32)]
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    tokens = rl.sample(logits.to(device), seed=9, offset=3, **options)
    assert_array_equal(tokens.cpu(), (running.numpy() <= np.array(uniforms)).sum(-1))


def test_settings_may_be_lists_and_arrays_for_each_row():
    logits, seeds = logits_of(3, 100).numpy(), np.array([5, 2**64 - 1, 7], np.uint64)
    tokens = rl.sample(logits, seed=seeds, offset=[0, 1, 2], temperature=[1, 9, 0], top_k=np.int8([0, 30, 4]))
    alone = [
        rl.sample(logits[0], seed=5, offset=0),
        rl.sample(logits[1], seed=2**64 - 1, offset=1, temperature=9, top_k=30),
        logits[2].argmax(),
    ]
    assert_array_equal(tokens, np.array(alone), strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "temperature is -1, expected"),
        ({"top_p": 0}, "top_p is 0, expected more than 0"),
        ({"top_p": 1.5}, "top_p is 1.5, expected"),
        ({"seed": -1}, "seed is -1, expected a whole number"),
        ({"top_k": [1, 2, 3]}, "top_k has shape"),
    ],
)
def test_a_wrong_setting_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rl.sample(np.zeros((2, 4)), **{"seed": 0, "offset": 0} | options)


def test_it_compiles(device):
    def draw(logits, top_p, step):
        return rl.sample(logits, seed=2**64 - 5, offset=step, temperature=2, top_p=top_p, top_k=50)

    compiled = torch.compile(draw, backend="aot_eager", fullgraph=True)
    logits, top_p = logits_of(8, 300).to(device), torch.linspace(0.3, 1, 8, device=device)
    for step in (0, 1, 2, torch.tensor(3, device=device)):
        assert torch.equal(compiled(logits, top_p, step), draw(logits, top_p, step))


def test_a_replayed_graph_draws_afresh(cuda):
    logits, step = logits_of(8, 128_256).to(cuda), torch.zeros((), dtype=torch.int64, device=cuda)
    rl.sample(logits, seed=1, offset=step, top_p=0.9)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens = rl.sample(logits, seed=1, offset=step, top_p=0.9)
    for offset in range(3):
        step.fill_(offset)
        graph.replay()
        assert torch.equal(tokens, rl.sample(logits, seed=1, offset=offset, top_p=0.9))
