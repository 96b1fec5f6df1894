"""Fused functions: what they compute, and what they refuse."""

import gc
import math
import pickle
import threading
import weakref

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_a_chain_agrees_with_numpy(device):
    def chain(a, b, scale):
        gate = rl.where((a > 0) & ~(b >= 1) | (a == b), rl.tanh(a * scale), -(abs(b) ** 3))
        return rl.clip(1 - gate / (2 + rl.exp(-b)), None, 1.25) + 2**a + rl.glu(a, b, activation="sigmoid")

    a, b = normal(7, 300), normal(300, seed=1)
    got = rl.fuse(chain)(torch.from_numpy(a).to(device), torch.from_numpy(b).to(device), 0.5)
    a, b = a.astype(np.float64), b.astype(np.float64)
    gate = np.where((a > 0) & ~(b >= 1) | (a == b), np.tanh(a * 0.5), -(abs(b) ** 3))
    assert_allclose(
        got.cpu(), np.minimum(1 - gate / (2 + np.exp(-b)), 1.25) + 2**a + b / (1 + np.exp(-a)), 1e-5, 1e-5
    )


@pytest.mark.parametrize("name", ["sum", "max", "mean", "var", "argmin"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_it_may_end_in_a_reduction(name, axis):
    a, b = normal(40, 70), normal(70, seed=1)
    got = rl.fuse(lambda a, b: getattr(rl, name)((a - b) ** 2, axis=axis, keepdims=True))(a, b)
    assert_allclose(got, getattr(np, name)((a.astype(np.float64) - b) ** 2, axis=axis, keepdims=True), 1e-5)


def test_halves_are_rounded_once():
    x = torch.tensor([1 + 2**-7], dtype=torch.bfloat16)
    assert rl.fuse(lambda x: (x + 256) - 256)(x).item() == 1 + 2**-7
    assert rl.fuse(lambda x: (x + 256).astype("bfloat16") - 256)(x).item() == 2


def test_one_function_takes_any_numbers_and_shapes():
    @rl.fuse
    def scaled(x, count, *, mode="add"):
        share = 1 / (count // 2 + 1)
        return x + share if mode == "add" else x * rl.sqrt(share)

    assert_array_equal(scaled(np.zeros(3), 2), [0.5] * 3)
    assert_array_equal(scaled(np.ones((1, 2), np.float32), 7), np.float32([[1.25] * 2]), strict=True)
    assert_array_equal(scaled(np.ones(1), 6, mode="multiply"), [0.5])
    assert_array_equal(scaled(np.float32([1]), 30, mode="multiply"), np.float32([0.25]), strict=True)


def test_a_number_counts_once_towards_the_limits():
    horner = repeated(500, lambda x: x * 0.5 + 1)
    assert_array_equal(rl.fuse(horner)(normal(3)), horner(normal(3)), strict=True)
    signs = rl.fuse(lambda x: 1 / (horner(x) * 0.0 * -0.0))
    assert_array_equal(signs(normal(3)), -np.inf)


def test_draws_are_those_of_a_fill(device):
    @rl.fuse
    def dropout(x, seed, step):
        keep = rl.random.uniform(x.shape, seed=seed, offset=step * 1000 + 1) >= 0.25
        return rl.where(keep, x, 0)

    for shape, seed, step in [((5, 33), 1, 0), ((5, 33), 2**64 - 1, 3), ((70,), 1, 1)]:
        x = normal(*shape)
        kept = rl.random.uniform(shape, seed=seed, offset=step * 1000 + 1) >= 0.25
        assert_array_equal(dropout(torch.from_numpy(x).to(device), seed, step).cpu(), np.where(kept, x, 0))


def test_draws_alone_run_on_the_device_that_they_name(wgpu):
    largest = rl.fuse(lambda count, device: rl.max(rl.random.uniform(count, seed=3, device=device)))
    assert largest(5000, wgpu).device == wgpu
    assert largest(5000, wgpu).numpy() == largest(5000, "cpu") == rl.random.uniform(5000, seed=3).max()
    with pytest.raises(ValueError, match="another device"):
        rl.fuse(lambda x: x + rl.random.normal(3, seed=0, device="cpu"))(rl.asarray(normal(3), device=wgpu))


def test_out_may_be_an_input_or_overlap_one():
    update = rl.fuse(lambda x, y: x - 0.5 * y * x)
    x, y = normal(5000), normal(5000, seed=1)
    expected = update(x, y)
    assert update(x, y, out=x) is x
    assert_array_equal(x, expected)
    expected = update(x[:-1], y[1:])
    assert_array_equal(update(x[:-1], y[1:], out=x[1:]), expected)


def test_it_takes_outside_arrays_numpy_functions_and_other_fused_functions():
    weights, square = normal(4), rl.fuse(lambda x: x * x)
    got = rl.fuse(lambda x: np.float32(2) * np.exp(square(x)) + weights * x)(weights)
    assert_allclose(got, 2 * np.exp(weights**2) + weights**2, 1e-6)


def test_it_keeps_no_argument_alive():
    double, x = rl.fuse(lambda x: x * 2), normal(3)
    double(x)
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


def test_another_thread_is_not_traced():
    results = []

    def chain(x):
        thread = threading.Thread(target=lambda: results.append(rl.exp([0.0])))
        thread.start()
        thread.join()
        return -x

    rl.fuse(chain)(normal(2))
    assert_array_equal(results, [[1.0]])


def repeated(times, step):
    def chain(x):
        for _ in range(times):
            x = step(x)
        return x

    return chain


@pytest.mark.parametrize(
    ("chain", "error", "message"),
    [
        (lambda x: x if x > 0 else -x, TypeError, "control flow"),
        (lambda x: max(x, 0), TypeError, "control flow"),
        (lambda x: math.exp(x), TypeError, "no number yet"),
        (lambda x: rl.moments(x).variance, TypeError, "must be the last op"),
        (lambda x: rl.moments(x) + 1, TypeError, "must be the last op"),
        (lambda x: rl.exp(x, out=x), TypeError, "takes no out"),
        (lambda x: rl.powi(x, x), TypeError, "no number yet"),
        (lambda x: x + np.zeros(3), TypeError, "add: b is f64, expected f32"),
        (repeated(10**9, rl.sin), ValueError, "limit of 1024"),
        (repeated(1025, rl.sin), ValueError, "1025 ops, past the limit of 1024"),
        (repeated(16, lambda x: x + normal(3)), ValueError, "17 tensors and draws, past the limit of 16"),
        (lambda x: [x + n for n in range(9)], ValueError, "9 results.* past the limit of 8"),
    ],
)
def test_what_cannot_be_fused_is_refused(chain, error, message):
    with pytest.raises(error, match=message):
        rl.fuse(chain)(normal(3))
    assert rl.exp([0.0]) == 1


def test_what_is_shared_is_computed_once():
    x = np.float64([0.3])
    doubling = repeated(40, lambda x: rl.sin(x) + rl.sin(x))
    assert_allclose(rl.fuse(doubling)(x), repeated(40, lambda x: 2 * np.sin(x))(x), 1e-12)


def test_moments_agree_with_numpy_and_merge(device):
    x = np.exp(normal(30_001))
    parts = [rl.moments(torch.from_numpy(part).to(device)) for part in (x[:7], x[7:], x[:0])]
    merged = pickle.loads(pickle.dumps(parts[0])).merge(parts[1]).merge(parts[2])
    x = x.astype(np.float64)
    standard = (x - x.mean()) / x.std()
    expected = [
        len(x),
        x.mean(),
        x.var(ddof=1),
        x.std(ddof=1) / len(x) ** 0.5,
        np.mean(standard**3),
        np.mean(standard**4),
    ]
    assert_allclose(
        [merged.count, merged.mean, merged.variance, merged.std_error, merged.skewness, merged.kurtosis],
        expected,
        1e-10,
    )
    assert math.isnan(parts[2].mean)


def test_integer_arguments_compute_as_in_python():
    fused = rl.fuse(lambda a, n: a + (~n + 17 // n + 17 % n + (not n > 9)))
    assert_array_equal(fused(np.array([0]), 5), [-6 + 3 + 2 + 1])


def test_dtypes_shapes_and_axes_may_be_arguments():
    x = np.ones((2, 3), np.float32)
    cast = rl.fuse(lambda a, dtype: rl.astype(a, dtype))
    for dtype, wanted in [
        (np.int8, "int8"),
        (np.dtype("f2"), "float16"),
        (torch.int16, "int16"),
        (float, "float64"),
    ]:
        assert cast(x, dtype).dtype == wanted
    total = rl.fuse(lambda a, shape, axes: rl.sum(a + 0 * rl.random.uniform(shape, seed=0), axis=axes))
    assert_array_equal(total(x, (2, 3), (0,)), [2, 2, 2])
    assert_array_equal(total(x, (4, 2, 3), (0, 2)), [12, 12])


def test_a_cast_does_not_change_the_division_before_it():
    halved = rl.fuse(lambda c: rl.astype(rl.where(c, 7, 1) // 2, "float32"))
    assert_array_equal(halved(np.array([True, False])), np.float32([3, 0]), strict=True)


def test_a_high_power_is_accurate():
    x = np.float32([1.0001])
    assert_allclose(rl.fuse(lambda x: x**100000)(x), x.astype(np.float64) ** 100000, 1e-5)
