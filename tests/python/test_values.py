"""Every op against NumPy in f64, over drawn shapes, strides and dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest
import rooflight as rl
from hypothesis import given
from hypothesis import strategies as st

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]

shapes = st.lists(st.sampled_from([1, 2, 3, 7, 16, 33]), min_size=1, max_size=3).map(tuple)


@st.composite
def arrays(draw, dtypes=FLOATS, shape=None, low=-4):
    """A view with drawn steps and order of axes, into a larger array."""
    shape = draw(shapes) if shape is None else shape
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in shape]
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    dtype = draw(st.sampled_from(dtypes))
    values = rng.uniform(low, 4, stored) if dtype in FLOATS else rng.integers(-100, 100, stored)
    return values.astype(dtype).transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def axes_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


def wide(x):
    return x.astype(np.float64)


def assert_close(got, want, dtype, terms=0, limit=1e-5):
    assert (got.shape, got.dtype) == (np.shape(want), dtype)
    info = ml_dtypes.finfo(dtype)
    allowed = (1e-12 if dtype == np.float64 else limit) * np.maximum(np.abs(want), terms)
    if np.dtype(dtype).itemsize == 2:
        allowed = allowed + float(info.eps) / 2 * np.maximum(np.abs(want), float(info.tiny))
    with np.errstate(invalid="ignore"):
        assert np.all((np.abs(wide(got) - want) <= allowed) | (wide(got) == want))


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


erf = np.vectorize(math.erf)
UNARY = {
    **{name: getattr(np, name) for name in ["negative", "abs", "floor", "ceil", "round"]},
    **{name: getattr(np, name) for name in ["exp", "log", "log1p", "sqrt", "sin", "cos", "tanh"]},
    "rsqrt": lambda x: x**-0.5,
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
}


@pytest.mark.parametrize("name", UNARY)
@given(data=st.data())
def test_unary(name, data):
    x = data.draw(arrays(low=0.01 if name in ("log", "log1p", "sqrt", "rsqrt") else -4))
    terms = {"sin": 1, "cos": 1, "gelu": np.abs(wide(x))}.get(name, 0)
    assert_close(getattr(rl, name)(x), UNARY[name](wide(x)), x.dtype, terms)


@pytest.mark.parametrize("activation", ["silu", "gelu", "sigmoid"])
@given(data=st.data())
def test_glu(activation, data):
    gate = data.draw(arrays())
    up = data.draw(arrays([gate.dtype.type], gate.shape))
    want = UNARY[activation](wide(gate)) * wide(up)
    terms = np.abs(wide(gate) * wide(up)) if activation == "gelu" else 0
    assert_close(rl.glu(gate, up, activation=activation), want, gate.dtype, terms)
    assert_close(rl.glu(np.concatenate([gate, up], -1), activation=activation), want, gate.dtype, terms)


@given(arrays(), st.integers(0, 5))
def test_options_of_unary_ops(x, n):
    v = wide(x)
    assert_close(rl.powi(x, n), v**n, x.dtype)
    inner = np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))
    assert_close(rl.gelu(x, approximate="tanh"), v * (1 + inner) / 2, x.dtype, np.abs(v))
    assert_close(rl.clip(x, -1, n), np.clip(v, -1, n), x.dtype)
    assert_close(rl.clip(x, high=0.5), np.minimum(v, 0.5), x.dtype)
    assert_same(rl.astype(x, np.int16), v.astype(np.int16))


@st.composite
def pairs(draw, dtypes, low=-4):
    a = draw(arrays(dtypes, low=low))
    kept = a.shape[draw(st.integers(0, a.ndim - 1)) :]
    return a, draw(arrays([a.dtype.type], tuple(draw(st.sampled_from([extent, 1])) for extent in kept), low))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "minimum", "maximum", "pow"])
@given(pair=pairs(FLOATS, low=0.25))
def test_float_arithmetic(name, pair):
    want = getattr(np, "power" if name == "pow" else name)(*map(wide, pair))
    assert_close(getattr(rl, name)(*pair), want, pair[0].dtype)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "minimum", "maximum"])
@given(pair=pairs(INTEGERS))
def test_integer_arithmetic(name, pair):
    assert_same(getattr(rl, name)(*pair), getattr(np, name)(*pair))


@pytest.mark.parametrize("name", ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
@given(pair=pairs(FLOATS + INTEGERS))
def test_comparisons(name, pair):
    assert_same(getattr(rl, name)(*pair), getattr(np, name)(*pair))


@given(pairs(FLOATS + INTEGERS))
def test_logic(pair):
    a, b = pair
    p, q = a > 1, b > 2
    assert_same(rl.logical_and(p, q), p & q)
    assert_same(rl.logical_or(p, q), p | q)
    assert_same(rl.logical_not(p), ~p)
    assert_same(rl.where(q, a, b), np.where(q, a, b))


@given(arrays(), st.booleans(), st.data())
def test_float_reductions(x, keepdims, data):
    axis = data.draw(st.none() | axes_of(x) | st.sets(st.integers(0, x.ndim - 1)).map(tuple))
    v, over = wide(x), {"axis": axis, "keepdims": keepdims}
    assert_close(rl.sum(x, **over), v.sum(**over), x.dtype, np.abs(v).sum(**over), 2**-19)
    assert_close(rl.mean(x, **over), v.mean(**over), x.dtype, np.abs(v).mean(**over))
    assert_close(rl.var(x, **over), v.var(**over), x.dtype)
    assert_close(
        rl.logsumexp(x, **over), np.log(np.exp(v).sum(**over)), x.dtype, np.maximum(np.abs(v).max(**over), 1)
    )
    assert_close(rl.min(x, **over), v.min(**over), x.dtype)
    assert_close(rl.max(x, **over), v.max(**over), x.dtype)


@given(arrays(FLOATS + INTEGERS), st.data())
def test_indices(x, data):
    axis = data.draw(st.none() | axes_of(x))
    exact = wide(x) if x.dtype.type in FLOATS else x
    assert_same(rl.argmin(x, axis=axis), np.asarray(exact.argmin(axis)))
    assert_same(rl.argmax(x, axis=axis), np.asarray(exact.argmax(axis)))


@given(arrays(FLOATS + INTEGERS), st.booleans(), st.data())
def test_any_and_all(x, keepdims, data):
    over = {"axis": data.draw(st.none() | axes_of(x)), "keepdims": keepdims}
    for values in (x, wide(x) > 3, wide(x) > -3):
        assert_same(rl.any(values, **over), np.asarray((values != 0).any(**over)))
        assert_same(rl.all(values, **over), np.asarray((values != 0).all(**over)))


@given(arrays(FLOATS + INTEGERS), st.sampled_from([np.int8, np.int32, np.int64]), st.data())
def test_take(x, dtype, data):
    axis, rng = data.draw(axes_of(x)), np.random.default_rng(0)
    length, shape = x.shape[axis], list(x.shape)
    indices = rng.integers(-length, length, data.draw(st.sampled_from([(), (0,), (5,), (2, 3)])), dtype)
    assert_same(rl.take(x, indices, axis=axis), np.asarray(np.take(x, indices, axis)))
    shape[0], shape[axis] = data.draw(st.sampled_from([1, shape[0]])), 4
    indices = rng.integers(-length, length, shape, dtype)
    assert_same(rl.take_along_axis(x, indices, axis=axis), np.take_along_axis(x, indices, axis))


@given(arrays(), st.sampled_from([1, 2, 9, 300]), st.data())
def test_interp(x, knots, data):
    xp, fp = np.linspace(-3, 3, knots, dtype=np.float32), data.draw(arrays(shape=(knots,)))
    assert_close(rl.interp(x, xp, fp), np.interp(wide(x), xp, wide(fp)), x.dtype, np.abs(wide(fp)).max())


@given(arrays(INTEGERS), st.data())
def test_integer_folds(x, data):
    axis = data.draw(axes_of(x))
    assert_same(rl.sum(x, axis=axis), np.asarray(x.sum(axis)))
    assert_same(rl.prod(x, axis=axis, dtype=x.dtype), np.asarray(x.prod(axis, x.dtype)))
    assert_same(rl.cumprod(x, axis=axis), x.cumprod(axis))
    assert_same(rl.cummin(x, axis=axis), np.minimum.accumulate(x, axis, x.dtype))
    assert_same(rl.cummax(x, axis=axis), np.maximum.accumulate(x, axis, x.dtype))


@given(arrays(), st.booleans(), st.booleans(), st.data())
def test_cumsum(x, exclusive, reverse, data):
    axis = data.draw(axes_of(x))

    def running(v):
        sums = np.flip(np.flip(v, axis).cumsum(axis), axis) if reverse else v.cumsum(axis)
        return sums - v if exclusive else sums

    got = rl.cumsum(x, axis=axis, exclusive=exclusive, reverse=reverse)
    assert_close(got, running(wide(x)), x.dtype, running(np.abs(wide(x))), 2**-19)


@given(arrays(), st.sampled_from([None, 2.0]), st.data())
def test_softmax(x, softcap, data):
    axis, mask = data.draw(axes_of(x)), data.draw(arrays(shape=x.shape[-1:]))
    z = wide(x) * 0.5
    z = (z if softcap is None else softcap * np.tanh(z / softcap)) + wide(mask)
    want = np.exp(z) / np.exp(z).sum(axis, keepdims=True)
    options = {"axis": axis, "scale": 0.5, "mask": mask, "softcap": softcap}
    assert_close(rl.softmax(x, **options), want, x.dtype)
    assert_close(rl.log_softmax(x, **options), np.log(want), x.dtype, np.abs(z).max() + 1)


def test_causal_window():
    assert_same(
        rl.softmax(np.zeros((2, 4)), causal=True, window=2), np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) / 2
    )


@given(arrays(), st.data())
def test_norms(x, data):
    weight, bias = (data.draw(arrays(shape=x.shape[-1:])) for _ in range(2))
    v, w, b = wide(x), wide(weight), wide(bias)
    rms = v / np.sqrt((v * v).mean(-1, keepdims=True) + 1e-3)
    assert_close(
        rl.rms_norm(x, weight, eps=1e-3, weight_offset=1),
        rms * (w + 1),
        x.dtype,
        np.abs(rms) * (np.abs(w) + 1),
    )
    layer = (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-5)
    assert_close(
        rl.layer_norm(x, weight, bias), layer * w + b, x.dtype, (np.abs(layer) + 1) * np.abs(w) + np.abs(b)
    )


@given(arrays(shape=(2, 5, 3, 20)), arrays(shape=(9, 8)), arrays(shape=(9, 8)), st.booleans())
def test_rope(x, cos, sin, interleaved):
    positions = np.arange(10).reshape(2, 5) * 4 % 9
    c, s, want = wide(cos)[positions][:, :, None], wide(sin)[positions][:, :, None], wide(x)
    first, second = (slice(0, 16, 2), slice(1, 16, 2)) if interleaved else (slice(0, 8), slice(8, 16))
    a, b = want[..., first].copy(), want[..., second].copy()
    want[..., first], want[..., second], terms = a * c - b * s, a * s + b * c, np.zeros_like(want)
    terms[..., first], terms[..., second] = np.abs(a * c) + np.abs(b * s), np.abs(a * s) + np.abs(b * c)
    got = rl.rope(x, cos, sin, interleaved=interleaved, positions=positions, seq_axis=-3)
    assert_close(got, want, x.dtype, terms)


@given(shapes, st.integers(0, 2**64 - 1), st.integers(0, 999), st.sampled_from(["philox", "xorshift32"]))
def test_random(shape, seed, offset, generator):
    source, count = {"seed": seed, "stream": 3, "generator": generator}, math.prod(shape)
    words = rl.random.bits(offset + count + (offset + count) % 2, **source)
    radius = np.sqrt(-2 * np.log((words[0::2] + 0.5) / 2**32))
    angle = 2 * np.pi * (words[1::2] + 0.5) / 2**32
    normals = np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).ravel()

    def part(stream):
        return stream[offset : offset + count].reshape(shape)

    assert_same(rl.random.bits(shape, offset=offset, **source), part(words))
    assert_same(
        rl.random.uniform(shape, offset=offset, open=True, **source),
        part(((words >> 8 | 1) / 2**24).astype("f4")),
    )
    np.testing.assert_allclose(
        rl.random.normal(shape, offset=offset, **source), part(normals), rtol=0, atol=2e-5
    )
