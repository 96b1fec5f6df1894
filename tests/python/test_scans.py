"""Recurrences and packed sequences, as Python's users call them. The conformance suite checks the kernels."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_allclose, assert_array_equal
from test_torch import assert_identical
from torch.fx.experimental.proxy_tensor import make_fx

EXAMPLES = Path(__file__).parents[2] / "examples"
OFFSETS = np.array([0, 3, 3, 700, 701, 5000])
X = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def place(request):
    device = "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)
    return lambda array: rl.asarray(array, device=device)


def looped(a, b, state=0.0):
    steps = zip(np.broadcast_to(a, b.shape).astype(float), b, strict=True)
    return np.array([state := factor * state + term for factor, term in steps]).reshape(b.shape)


def test_lists_and_numbers():
    assert_array_equal(rl.linear_scan([0, 2, 3], [1, 1, 1]), [1, 3, 10])
    assert_array_equal(rl.linear_scan(2, [0, 0, 1], initial=1), [2, 4, 9])
    assert_array_equal(rl.cumsum([1, 2, 3], offsets=[0, 1, 1, 3]), [1, 2, 5])
    assert_array_equal(rl.max([1, 2, 3], offsets=[0, 1, 1, 3]), [1, np.iinfo(np.int64).min, 3])
    assert_array_equal(rl.logcumsumexp([-np.inf, -np.inf, 0]), [-np.inf, -np.inf, 0])


def test_a_moving_average_goes_on_where_the_last_call_ended(place):
    first = rl.linear_scan(0.9, place(X[:3000]), axis=0)
    rest = rl.linear_scan(0.9, place(X[3000:]), axis=0, initial=first[-1])
    assert_allclose(np.concatenate([first.numpy(), rest.numpy()]), looped(0.9, X), atol=2e-5)


def test_each_segment_has_its_own_initial_state(place):
    gates, initial = np.abs(np.sin(X[:, :1])), X[:5] * 100
    got = rl.linear_scan(place(gates), place(X), axis=0, initial=place(initial), offsets=place(OFFSETS))
    for (start, end), state in zip(pairwise(OFFSETS), initial, strict=True):
        want = looped(gates[start:end], X[start:end], state)
        assert_allclose(got.numpy()[start:end], want, rtol=1e-5, atol=2e-5)


OTHER_SCANS = ["cumprod", "cummin", "cummax", "logcumsumexp"]


@pytest.mark.parametrize(
    "name", ["cumsum", *(pytest.param(own, marks=pytest.mark.thorough) for own in OTHER_SCANS)]
)
def test_a_packed_row_has_the_bits_of_its_sequences_alone(place, name):
    scan, row = getattr(rl, name), 1 + X[:, 0] / 100
    alone = [scan(place(row[start:end])).numpy() for start, end in pairwise(OFFSETS)]
    assert_array_equal(
        scan(place(row), offsets=place(OFFSETS.astype(np.int32))).numpy(), np.concatenate(alone)
    )


@pytest.mark.parametrize(("name", "empty"), [("sum", 0), ("mean", np.nan), ("min", np.inf), ("max", -np.inf)])
def test_reductions_of_segments(place, name, empty):
    parts = [X[start:end].astype(float) for start, end in pairwise(OFFSETS)]
    want = [getattr(part, name)(0) if len(part) else [empty] * 3 for part in parts]
    assert_allclose(getattr(rl, name)(place(X), axis=0, offsets=place(OFFSETS)).numpy(), want, atol=1e-4)


def test_a_cdf_can_be_searched(place):
    logits = rl.random.normal(128_256, seed=3) * np.float32(4)
    cdf = rl.cumsum(rl.softmax(place(logits))).numpy()
    draws = np.linspace(0, 0.99, 7)
    assert_array_equal(np.digitize(draws, cdf), [(cdf <= draw).sum() for draw in draws])


def test_scans_are_steps_of_a_fused_function(place):
    def pooled(x, offsets):
        states = rl.linear_scan(0.5, rl.tanh(x), axis=0, offsets=offsets)
        return rl.cumsum(x, axis=0) - states, rl.max(states * 2, axis=0, offsets=offsets)

    x, offsets = place(X), place(OFFSETS)
    want = [own.numpy().copy() for own in pooled(x, offsets)]
    for got, own in zip(rl.fuse(pooled)(x * 1, offsets), want, strict=True):
        assert_array_equal(got.numpy(), own)


def test_in_place_on_tensors(device):
    b = torch.from_numpy(X).to(device, torch.bfloat16)
    gates, offsets = b.float().sigmoid(), torch.from_numpy(OFFSETS).to(device)
    want = rl.linear_scan(gates, b, axis=0, offsets=offsets)
    assert rl.linear_scan(gates, b, axis=0, offsets=offsets, out=b) is b
    assert_identical(b, want)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rl.cumsum(X, axis=0, offsets=[1, 5000]), ValueError, "offsets starts with 1, expected 0"),
        (lambda: rl.cumsum(X, axis=0, offsets=[0, 9, 8, 5000]), ValueError, "falls from 9 to 8 at entry 2"),
        (lambda: rl.cumsum(X, offsets=OFFSETS), ValueError, "ends with 5000, expected the axis's length 3"),
        (lambda: rl.cumsum(X, offsets=[0.0, 3.0]), TypeError, "offsets is f64, expected an integer"),
        (lambda: rl.cumsum(X, offsets=[[0, 3]]), ValueError, "expected one axis"),
        (lambda: rl.sum(X, offsets=OFFSETS), ValueError, "name exactly one"),
        (lambda: rl.linear_scan(X[:, 0], X), ValueError, "a has shape .5000., which does not broadcast"),
        (lambda: rl.linear_scan(X > 0, X), TypeError, "a is bool, expected a float"),
        (lambda: rl.linear_scan(0.5, OFFSETS), TypeError, "b is i64, expected a float"),
        (lambda: rl.linear_scan(0.5, X, initial=X[0]), ValueError, "initial has shape .3., expected .5000."),
        (lambda: rl.linear_scan(1e39, X), ValueError, "f32 cannot hold"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def packed_step(x, offsets, rate):
    states = rl.linear_scan(rate, x, axis=0, offsets=offsets)
    pooled = rl.mean(rl.cumsum(states, axis=0, offsets=offsets), axis=0, offsets=offsets)
    return pooled + torch.zeros(pooled.shape, device=x.device)


def test_tracers_follow_the_number_of_segments(device):
    x = torch.from_numpy(X).to(device)
    few, more = (torch.tensor(own, device=device) for own in ([0, 9, 90], [0, 1, 7, 300, 400]))
    traced = make_fx(lambda x, offsets: packed_step(x, offsets, 0.5), tracing_mode="symbolic")(x[:90], few)
    assert_identical(traced(x[:400], more), packed_step(x[:400], more, 0.5))
    compiled = torch.compile(packed_step, fullgraph=True, backend="aot_eager")
    for inputs in [(x[:90], few, 0.5), (x[:400], more, 0.25)]:
        assert_identical(compiled(*inputs), packed_step(*inputs))


def test_a_graph_reads_its_offsets_at_each_replay(cuda):
    x, offsets = torch.from_numpy(X).to(cuda), torch.tensor([0, 1, 2, 5000], device=cuda)
    packed_step(x, offsets, 0.5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = packed_step(x, offsets, 0.5)
    offsets.copy_(torch.tensor([0, 2500, 4999, 5000]))
    graph.replay()
    assert_identical(got, packed_step(x, offsets, 0.5))


def test_the_advantages_example(monkeypatch, place):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = __import__("advantages")
    rewards, values, last = X[:, 0], X[:, 1], X[:5, 2]
    want = np.zeros(len(X))
    for (start, end), next_value in zip(pairwise(OFFSETS), last.astype(float), strict=True):
        advantage = 0.0
        for step in reversed(range(start, end)):
            advantage = rewards[step] + 0.99 * next_value - values[step] + 0.99 * 0.95 * advantage
            want[step], next_value = advantage, float(values[step])
    assert_allclose(
        example.advantages(*map(place, (rewards, values, last, OFFSETS))).numpy(), want, atol=1e-4
    )


def test_the_advantages_example_runs():
    command = [sys.executable, EXAMPLES / "advantages.py", "--device", "cpu"]
    assert "mean advantage" in subprocess.check_output(command, text=True)
