"""top_k as a user calls it. The conformance suite has its sizes and layouts."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_array_equal
from test_torch import assert_identical
from torch.fx.experimental.proxy_tensor import make_fx


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int8, torch.bool])
@pytest.mark.parametrize(
    ("shape", "k", "axis"), [((9, 256), 8, -1), ((3, 50257), 300, 1), ((700, 2, 5), 700, 0)]
)
def test_it_is_the_start_of_a_stable_sort(device, shape, k, axis, dtype, largest):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).mul(9).round(decimals=1)
    if dtype.is_floating_point:
        x[x == 3] = torch.nan
    x = x.to(dtype)
    want = x.sort(dim=axis, descending=largest, stable=True)
    got = rl.top_k(x.to(device), k, axis=axis, largest=largest)
    want = tuple(own.narrow(axis, 0, k).to(device) for own in want)
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def test_values_keep_their_bits():
    x = np.array([0x80000000, 0xFFC00123, 0, 0x7F800001, 0xBF800000], np.uint32)
    values, indices = rl.top_k(x.view(np.float32), 4)
    assert_array_equal(indices, np.array([1, 3, 0, 2]), strict=True)
    assert_array_equal(values.view(np.uint32), x[indices])


def test_the_indices_may_be_uint32_and_either_result_may_have_an_output():
    x, values, indices = np.array([[4, 9, 7]]), np.zeros((1, 2), int), np.zeros((1, 2), np.uint32)
    assert rl.top_k(x, 2, index_dtype="uint32")[1].dtype == np.uint32
    got = rl.top_k(x, 2, out=(values, indices))
    assert got[0] is values
    assert got[1] is indices
    assert (values.tolist(), indices.tolist()) == ([[9, 7]], [[1, 2]])
    assert rl.top_k(x, 2, largest=False, out=(values, None))[1].tolist() == [[0, 2]]
    assert values.tolist() == [[4, 7]]


def test_the_values_may_overwrite_x(device):
    x = torch.arange(3000.0, device=device)
    _, indices = rl.top_k(x, 3000, out=(x, None))
    assert x.tolist() == indices.tolist() == list(range(3000))[::-1]


def test_on_wgpu(wgpu):
    values, indices = rl.top_k(rl.asarray(np.array([[1, 5, 5, 2]], np.float16), device=wgpu), 3)
    assert (values.numpy().tolist(), indices.numpy().tolist()) == ([[5, 5, 2]], [[1, 2, 3]])


def test_no_elements():
    assert [own.shape for own in rl.top_k(np.zeros((3, 4)), 0)] == [(3, 0)] * 2
    assert [own.shape for own in rl.top_k(np.zeros((0, 4)), 2)] == [(0, 2)] * 2


X = np.zeros((2, 5000), np.float32)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rl.top_k(X, 3, axis=0), r"k is 3, but x has shape \[2, 5000\], with only 2 along axis 0"),
        (lambda: rl.top_k(X, 4097), "k is 4097, past the limit of 4096"),
        (lambda: rl.top_k(X, -1), "expected an integer from 0"),
        (lambda: rl.top_k(X, 1.5), "k"),
        (lambda: rl.top_k(X, 1, axis=2), "axis 2 is out of range"),
        (lambda: rl.top_k(X, 1, index_dtype="int32"), "an index is i64 or u32, not i32"),
        (lambda: rl.top_k(X, 1, out=X[:, :1]), "tuple of 2"),
    ],
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_tracers_follow_symbolic_extents_and_k():
    def best(x):
        results = (
            *rl.top_k(x, x.shape[0] // 2, axis=0),
            *rl.top_k(x, 3, largest=False, index_dtype=torch.uint32),
        )
        return [own.long() + torch.zeros(own.shape) for own in results]

    traced = make_fx(best, tracing_mode="symbolic")(torch.rand(4, 5))
    x = torch.rand(8, 7) * 100
    assert_identical(traced(x), best(x))
    assert_identical(torch.compile(best, fullgraph=True, dynamic=True, backend="aot_eager")(x), best(x))


@pytest.mark.parametrize("kind", ["cpu", "cuda", "wgpu"])
def test_the_example_routes_each_token_to_its_best_experts(request, monkeypatch, capsys, kind):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    device, routing = "cpu" if kind == "cpu" else request.getfixturevalue(kind), import_module("routing")
    scores = np.random.default_rng(0).normal(size=(500, 16)).astype(np.float32)
    scores[:, 3] = -np.inf
    routes = routing.route(*(rl.asarray(own, device=device) for own in (scores, np.arange(16))), k=4)
    counts, offsets, tokens, weights = (own.numpy() for own in routes)

    shares = np.exp(scores) * (scores >= np.sort(scores)[:, -4:-3])
    experts, want = np.nonzero(shares.T)
    assert_array_equal(counts, np.bincount(experts))
    assert_array_equal(offsets, np.searchsorted(experts, np.arange(17)))
    assert_array_equal(tokens, want)
    np.testing.assert_allclose(weights, (shares / shares.sum(1, keepdims=True))[want, experts], rtol=1e-5)

    monkeypatch.setattr("sys.argv", ["routing.py", "--device", device])
    routing.main()
    assert sum(int(line.split()[3]) for line in capsys.readouterr().out.splitlines()) == 2 * 4096
