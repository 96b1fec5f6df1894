"""Fused functions of whole rows and with several results, in each library's spelling."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
import rooflight as rl
import torch
from hypothesis import given
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from rooflight import _tracing
from test_fuse import normal
from torch.nn import functional


def assert_same(got, want):
    """Equal in kind, shape and dtype, and close in value."""
    assert type(got) is type(want)
    if isinstance(want, (tuple, list)):
        for own, other in zip(got, want, strict=True):
            assert_same(own, other)
    elif isinstance(want, torch.Tensor):
        torch.testing.assert_close(got, want, rtol=2e-5, atol=2e-6, equal_nan=True)
    elif hasattr(want, "dtype"):
        assert_allclose(np.asarray(got), np.asarray(want), 2e-5, 2e-6, strict=True)
    else:
        assert got == want


def operands():
    return normal(3, 4, 10), normal(10, seed=1), np.random.default_rng(2).integers(0, 10, (3, 4, 2))


def each(text):
    return [line.strip() for line in text.strip().splitlines()]


def function_of(body):
    return eval(f"lambda x, w, i: ({body})", {"rl": rl, "np": np, "torch": torch, "F": functional})


IN_ANY_LIBRARY = each("""
    x - rl.mean(x, axis=-1, keepdims=True), rl.var(x * w, axis=-1), rl.sum(x * x, axis=(0, 1)), rl.sum(x) / 2
    rl.softmax(x * w, scale=0.5, causal=True) * w, rl.log_softmax(x + 1, mask=x > -1, axis=1)
    rl.rms_norm(x * 2, w, eps=0.1) + rl.layer_norm(x, w * 2, w), *rl.add_rms_norm(x, -x * w, w)
    rl.add_layer_norm(x, x * w, bias=w)
    rl.glu(x), rl.glu(x * w, activation="gelu"), rl.glu(x, w)
    rl.take(w, i) * 2, rl.take_along_axis(rl.log_softmax(x), i), rl.take(x + 1, i[0, 0], axis=-1), (-w)[i]
    rl.interp(x * 2, rl.astype(i[0, 0, :1] * 0, "float32"), w[:1]) + 1
    rl.any(x > 1, axis=-1), rl.where(rl.all(x < 2, axis=-1, keepdims=True), x, 0)
    x * (x > 0), (w < 0) * x + (x > 1), (x > 0) * (w > 0), i * (i > 3)
    i % 3, -7 % (i + 1), x % 0.75, (i << 2 | 1) ^ (i >> 1) & 6, ~i, 1 << i
    x[..., None, :] * x[:, :, 1:3, None], x[-1, ::2] + w, x[1], (x * w)[..., None], (x * w)[0, 1:, ::3]
    x.sum(), x.mean(-1), x.sum(axis=(0, 2), keepdims=True), (x > 0).any(), (i > 0).all(-1), i.sum()
    (x + w).shape, (x + w).ndim, (x > w).dtype, len(x * w), x.sum(-1).dtype, [row * 2 for row in x + 1]
    x.reshape(12, 10) * w, w.reshape(-1, 1).T + 1, x.max(), x.var(-1), x.std(), x.clip(-1, 1), x.argmax(1)
""")

IN_NUMPY = each("""
    np.where(x > 0, x, 0), np.where(i, 0.1, 2), np.where(x > 0, 1, 0)
    np.clip(x, -1, 1), np.clip(x, None, w), np.clip(x, min=0), np.square(x), np.sign(x), np.arctan2(x, w)
    np.sum(x * w), np.mean(x, axis=-1, keepdims=True), np.amax(x, 0), np.std(x, axis=1, ddof=1), np.any(i)
    np.sum(x, dtype=np.float64), np.mean(x > 0, dtype=np.float32), i.astype(np.uint8).sum(-1), np.sum(x) / 2
    np.take_along_axis(x * w, i, axis=-1), np.take(w, i), np.take(x, i), np.take(x, i[0, 0], axis=2)
    np.interp(x, [-1, 0, 2], [3, 1, 2]), np.interp(x, np.float32([0, 1]), w[:2] * 2)
    np.expand_dims(x * 2, -2), np.squeeze((x * 2)[:1]), x.sum(-1, keepdims=True).squeeze(-1)
    np.transpose(x) * 2, np.split(x, 2, axis=-1)[1] * 2, (x * 2)[::-1, -1], (w * 2)[3], w[3] * x, np.ndim(-x)
""")

IN_PYTORCH = each("""
    x.sum(dim=-1, keepdim=True), x.mean(-1, True), x.amax(-1), x.amin((0, 1)), x.logsumexp(-1), x.sum(dim=())
    x.min(), x.maximum(w), x.var(-1, unbiased=False), x.std(1, correction=2)
    x.half().float().square().sqrt(), x.to(torch.float64).exp(), i.to(x.dtype), i.type_as(x), x.to(x.device)
    x.unsqueeze(1) * 2, (x * 2).unsqueeze(-1), (x * 2)[:1].squeeze(), (x * 2).squeeze(0), (-x).size(-1)
    torch.where(x > 0, x, 0), x.where(x > 0, w), x.masked_fill(x > 0, 1.5), x.clamp(min=0), x.clamp_max(0.5)
    torch.exp(x), torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6), F.silu(x), F.gelu(x), F.relu(x)
    x.softmax(-1), F.log_softmax(x, dim=1), x.masked_fill(x[..., :1] > 0, -np.inf).softmax(-1)
    x.take_along_dim(i, -1), x.clamp(w), x.isnan(), (-x).dim(), 2 / x
    x.chunk(2, 0)[1] * 2, x.permute(2, 0, 1) + 1, x.log().sign()
    i.to(torch.uint8).sum(), i.to(torch.uint8).any(), (x > 0).sum(), x.clone(), x.view(-1, 5).sum(0)
""")


@pytest.mark.parametrize("body", IN_ANY_LIBRARY + IN_NUMPY)
def test_numpy_arrays_give_what_they_do_unfused(body):
    function = function_of(body)
    assert_same(rl.fuse(function)(*operands()), function(*operands()))


@pytest.mark.parametrize("body", IN_ANY_LIBRARY + IN_PYTORCH)
def test_pytorch_tensors_give_what_they_do_unfused(body, device):
    function, tensors = function_of(body), [torch.from_numpy(own).to(device) for own in operands()]
    assert_same(rl.fuse(function)(*tensors), function(*tensors))


@pytest.mark.parametrize("body", IN_ANY_LIBRARY)
def test_tensors_on_wgpu_give_what_they_do_unfused(body, wgpu):
    function, tensors = function_of(body), [rl.asarray(own, device=wgpu) for own in operands()]
    assert_same(rl.fuse(function)(*tensors), function(*tensors))


@given(arrays.basic_indices((3, 1, 5), allow_newaxis=True))
def test_a_computed_value_takes_any_basic_index(index):
    x = normal(3, 1, 5)
    assert_array_equal(rl.fuse(lambda x: (x * 2)[index])(x), (x * 2)[index], strict=True)


def adamw(p, g, m, v):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return p * 0.9999 - 1e-3 * m / (v.sqrt() + 1e-8), m, v


def gated_rms_norm(x, gate, w):
    return (rl.rms_norm(x.float(), w) * rl.silu(gate.float())).to(x.dtype)


def delta_step(state, q, k, v, decay, beta):
    q, k = q[..., None, :], k[..., None, :]
    state = state * decay[..., None, None]
    state = state + (v[..., None] - (state * k).sum(-1, keepdim=True)) * beta[..., None, None] * k
    return (state * q).sum(-1), state


# With the shapes of their arguments, and those that they overwrite.
MODELS = {
    adamw: (lambda n: [(n, 7)] * 4, lambda p, g, m, v: (p, m, v)),
    gated_rms_norm: (lambda n: [(3, n), (3, n), (n,)], lambda x, *_: x),
    delta_step: (
        lambda n: [(n, 3, 5, 8), *[(n, 3, 8)] * 2, (n, 3, 5), *[(n, 3)] * 2],
        lambda s, *_: (None, s),
    ),
}


def arguments_of(function, device, size=4):
    shapes = enumerate(MODELS[function][0](size))
    return [torch.from_numpy(abs(normal(*shape, seed=seed)) / 2).to(device) for seed, shape in shapes]


@pytest.mark.parametrize("function", MODELS)
def test_a_models_step_is_one_call_and_works_in_place(function, device, monkeypatch):
    calls, native = [], _tracing.fused
    monkeypatch.setattr(_tracing, "fused", lambda *own: calls.append(1) or native(*own))
    arguments = arguments_of(function, device)
    want, out = function(*arguments), MODELS[function][1](*arguments)
    got = rl.fuse(function)(*arguments, out=out)
    assert_same(got, want)
    assert got is out if function is gated_rms_norm else got[-1] is out[-1]
    assert calls == [1]


@pytest.mark.parametrize("function", MODELS)
def test_a_models_step_is_replayed_from_a_cuda_graph(function, cuda):
    fused, arguments, eager = rl.fuse(function), arguments_of(function, cuda), arguments_of(function, cuda)
    fused(*eager)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = fused(*arguments, out=MODELS[function][1](*arguments))
    for _ in range(3):
        graph.replay()
        assert_same(got, fused(*eager, out=MODELS[function][1](*eager)))


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass
class Held:
    value: object


def test_results_keep_their_containers_and_plain_values():
    def function(x, state):
        y = x * 2
        return {"pair": Pair(y, [y, 3]), "x": x, "held": Held(y.sum()), "state": state, "none": None}

    x, state = np.float32([1, 2]), {"m": np.ones(1)}
    got = rl.fuse(function)(x, state)
    assert_same(got["pair"], Pair(x * 2, [x * 2, 3]))
    assert got["pair"].first is got["pair"].second[0]
    assert (got["x"] is x, got["state"] is state, got["held"], got["none"]) == (True, True, Held(6), None)


def test_out_has_the_form_of_the_result():
    a, b = np.float32([1, 2]), np.float32([3, 4])
    assert rl.fuse(lambda a, b: (b, a))(a, b, out=(a, b))[0] is a
    assert_array_equal([a, b], [[3, 4], [1, 2]])
    got = rl.fuse(lambda a, b: {"sum": a + b, "n": 2, "old": -a})(
        a, b, out={"sum": a, "n": None, "old": None}
    )
    assert got["sum"] is a
    assert_array_equal([a, got["old"]], [[4, 6], [-3, -4]])


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (lambda a, b: a, TypeError, "for each of the results"),
        (lambda a, b: (a,), TypeError, "for each of the results"),
        (lambda a, b: (a, a), ValueError, "overlap"),
        (lambda a, b: (a, b[:1]), ValueError, "shape"),
        (lambda a, b: (a, b.view(np.int32)), TypeError, "expected f32"),
    ],
)
def test_a_wrong_out_is_refused_and_nothing_is_written(out, error, message):
    a, b = np.float32([1, 2]), np.float32([3, 4])
    with pytest.raises(error, match=message):
        rl.fuse(lambda a, b: (a + b, a - b))(a, b, out=out(a, b))
    assert_array_equal([a, b], [[1, 2], [3, 4]])


def test_moments_may_be_among_the_results():
    both, total = rl.fuse(lambda x: (rl.moments(x - x.mean()), x.sum()))(np.float64([1, 3, 8]))
    assert (both.mean, both.variance, total) == (0, 13, 12)


def test_a_view_of_an_argument_is_returned_as_one():
    x = np.float32([1, 2])
    _, view = rl.fuse(lambda x: (-x, x[::-1]))(x)
    view[0] = 5
    assert x.tolist() == [1, 5]


def update_under_a_view(x):
    y = x * 2
    view = y[None]
    y += 1
    return view


def update_through_a_cast(x):
    y = x.float()
    y += 1
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (update_under_a_view, "another name"),
        (update_through_a_cast, "in place"),
        (lambda x: functional.silu(x, inplace=True), "in place"),
        (lambda x: x[x > 0], "basic index"),
        (lambda x: (x * 2).reshape(-1), "only an argument"),
        (lambda x: x.to("meta"), "cannot move"),
        (lambda x: x.max(0), "use amax or maximum"),
        (lambda x: x.equal(x), "no equal yet"),
        (lambda x: x.sum().item(), "no item yet"),
        (lambda x: rl.flatnonzero(x), "flatnonzero"),
    ],
)
def test_what_would_differ_unfused_is_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rl.fuse(function)(torch.ones(2))
