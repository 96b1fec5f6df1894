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


def last_block(seed, stream):
    """Philox block 2^64 - 1, which no fill reaches."""
    word = 2**32 - 1
    a, b, c, d = word, word, stream & word, stream >> 32
    for turn in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        keys = (seed + turn * 0x9E3779B9) & word, ((seed >> 32) + turn * 0xBB67AE85) & word
        a, b, c, d = (q >> 32) ^ b ^ keys[0], q & word, (p >> 32) ^ d ^ keys[1], p & word
    return a, b, c, d


def documented_noise(seed, stream, offset, length):
    *_, low, high = last_block(seed, stream)
    race, tokens = {"seed": high << 32 | low, "stream": offset}, np.arange(length)
    a, b = np.asarray(rl.random.bits((length // 16 + 1, 2), offset=2**32, **race))[tokens // 16].T
    least = -np.log1p(-(a + (b >> 8 | 1) / 2**24) / 2**32) / 16
    later = -np.log1p(-(np.asarray(rl.random.bits(length, **race)) + 0.5) / 2**32)
    return -np.log(least + np.where(tokens % 16 == b % 16, 0, later))


@pytest.mark.parametrize("vocabulary", [50, 49_152])
@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [(0.8, 40, 0.9, 0.0), (1.5, 20, 1.0, 0.2), (0.5, 10**6, 0.7, 0.01), (1.0, 10**6, 1.0, 0.0)],
)
def test_tokens_are_the_documented_draw_from_what_transformers_keeps(
    device, vocabulary, temperature, top_k, top_p, min_p
):
    logits = logits_of(32, vocabulary)
    steps = [TemperatureLogitsWarper(temperature), TopKLogitsWarper(top_k), TopPLogitsWarper(top_p)]
    kept = LogitsProcessorList([*steps, MinPLogitsWarper(min_p)])(None, logits.double()).numpy()
    noise = [documented_noise(9, row, 3, vocabulary) for row in range(32)]
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    tokens = rl.sample(logits.to(device), seed=9, offset=3, **options)
    assert_array_equal(tokens.cpu(), (kept + noise).argmax(-1))


def test_the_example_in_the_docs(device):
    logits = torch.arange(4.0, device=device).expand(4, 4)
    assert rl.sample(logits, seed=42, offset=5, temperature=2, top_k=3).tolist() == [2, 3, 1, 2]


def test_a_token_changes_only_if_it_or_the_new_one_was_touched(device):
    logits = logits_of(200, 1000).to(device)
    tokens = rl.sample(logits, seed=1, offset=0)
    shorter = rl.sample(logits[:, :777], seed=1, offset=0)
    assert torch.equal(shorter[tokens < 777], tokens[tokens < 777])
    logits[:, 5] += 8
    raised = rl.sample(logits, seed=1, offset=0)
    assert set(raised[raised != tokens].tolist()) == {5}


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
    "top_k", [None, -1, np.int64(-5), [-1, None, 0] * 10, np.full(30, -1, np.int8), np.full(30, -(2**63))]
)
def test_a_top_k_of_zero_or_less_is_off(top_k):
    logits = logits_of(30, 100).numpy()
    everything = rl.sample(logits, seed=1, offset=0, temperature=5)
    assert (everything != logits.argmax(-1)).sum() > 20
    assert_array_equal(rl.sample(logits, seed=1, offset=0, temperature=5, top_k=top_k), everything)


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_row_with_nothing_to_draw_gives_minus_one(device, temperature):
    rows = [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3, [-np.inf, 5, -np.inf], [0, 0, 99]]
    logits, options = torch.tensor(rows, device=device), {"seed": 0, "offset": 0, "temperature": temperature}
    assert rl.sample(logits, **options).tolist() == [-1, -1, -1, 1, 2]
    top_p = torch.tensor([1, 1, 1, 1, 1.5], device=device)
    assert rl.sample(logits, top_p=top_p, **options).tolist() == [-1, -1, -1, 1, -1]


def test_no_token_is_all_ones_in_uint32():
    out = np.zeros(2, np.uint32)
    rl.sample([[0.0, 99.0]] * 2, seed=0, offset=0, temperature=[-1, 1], out=out)
    assert out.tolist() == [2**32 - 1, 1]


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


@pytest.mark.parametrize("top_k", [50, -1, None])
def test_it_compiles(device, top_k):
    def draw(logits, top_p, step):
        return rl.sample(logits, seed=2**64 - 5, offset=step, temperature=2, top_p=top_p, top_k=top_k)

    torch.compiler.reset()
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
