"""The ops with several results, whose outputs may lie on their inputs and between each other."""

import itertools

import numpy as np
import pytest
import rooflight as rl
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from test_tracers import TRACERS


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def rotated(x, cos, sin):
    """Of [T, H, D], in f64."""
    (a, b), cos, sin = np.split(x.astype(np.float64), 2, -1), cos[:, None], sin[:, None]
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


@pytest.mark.parametrize("length", [5, 576, 70_001])
def test_added_norms_agree_with_numpy(length):
    x, residual, weight = normal(3, length), normal(3, length, seed=1), normal(length, seed=2)
    h = (x + residual).astype(np.float64)
    centred = h - h.mean(-1, keepdims=True)
    for op, row in [(rl.add_rms_norm, h), (rl.add_layer_norm, centred)]:
        y, got = op(x, residual, weight, eps=0.5, weight_offset=1)
        assert_array_equal(got, x + residual, strict=True)
        assert_allclose(y, row / np.sqrt((row**2).mean(-1, keepdims=True) + 0.5) * (weight + 1.0), 1e-5, 1e-5)


@pytest.mark.parametrize("length", [7, 4096, 300_001])
@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(range(3), 2)))
def test_either_result_may_overwrite_either_term(device, length, first, second):
    tensors = [torch.from_numpy(normal(2, length, seed=seed)).to(device, torch.bfloat16) for seed in range(3)]
    h = tensors[0] + tensors[1]
    y, got = rl.add_rms_norm(*tensors[:2], out=(tensors[first], tensors[second]))
    assert y is tensors[first]
    assert got is tensors[second]
    assert torch.equal(got, h)
    assert torch.equal(y, rl.rms_norm(h))


def test_queries_and_keys_rotate_inside_a_fused_array(device):
    before, cos, sin = normal(5, 7, 8), normal(5, 4, seed=1), normal(5, 4, seed=2)
    qkv, *tables = (torch.tensor(array, device=device) for array in (before, cos, sin))
    q, k, _ = qkv.split([3, 2, 2], 1)
    rl.rope_qk(q, k, *tables, seq_axis=-3, out=(q, k))
    assert_allclose(qkv[:, :5].cpu(), rotated(before[:, :5], cos, sin), 1e-5, 1e-5)
    assert_array_equal(qkv[:, 5:].cpu(), before[:, 5:])


def test_queries_and_keys_may_change_places():
    q, k, cos, sin = normal(5, 2, 8), normal(5, 2, 8, seed=1), normal(5, 4, seed=2), normal(5, 4, seed=3)
    want = rotated(k, cos, sin), rotated(q, cos, sin)
    rl.rope_qk(q, k, cos, sin, seq_axis=-3, out=(k, q))
    assert_allclose((q, k), want, 1e-5, 1e-5)


@st.composite
def windows(draw):
    """A way to take a [3, 4] view of a flat buffer."""
    pitch, step = draw(st.sampled_from([8, 12, 16])), draw(st.sampled_from([1, 2]))
    start, flipped = draw(st.integers(0, 24)), draw(st.sampled_from([1, -1]))
    return lambda flat: flat[start : start + 3 * pitch].reshape(3, pitch)[::flipped, : 4 * step : step]


@given(st.lists(st.tuples(windows(), windows(), windows(), windows()), min_size=20, max_size=20))
def test_views_of_one_buffer_give_the_right_answer_or_an_error(trials):
    for x, residual, out, total in trials:
        buffer, want = normal(72), normal(72)
        out(want)[:], total(want)[:] = rl.add_rms_norm(x(buffer), residual(buffer))
        try:
            rl.add_rms_norm(x(buffer), residual(buffer), out=(out(buffer), total(buffer)))
        except ValueError:
            assert np.may_share_memory(out(buffer), total(buffer))
            assert_array_equal(buffer, normal(72))
        else:
            assert not np.shares_memory(out(buffer), total(buffer))
            assert_array_equal(buffer, want)


def test_a_wrong_output_leaves_the_other_untouched():
    x, out, frozen = normal(2, 4), np.zeros((2, 4), np.float32), np.zeros((2, 4), np.float32)
    frozen.flags.writeable = False
    for wrong, error, cause in [
        (out, TypeError, "tuple of 2"),
        ((out,), TypeError, "tuple of 2"),
        ((out, out), ValueError, "overlap"),
        ((out, frozen), ValueError, "read-only"),
        ((out, np.zeros(4, np.float32)), ValueError, "sum has shape"),
        ((out, np.zeros((2, 4))), TypeError, "sum is f64"),
    ]:
        with pytest.raises(error, match=cause):
            rl.add_rms_norm(x, x, out=wrong)
        assert not out.any()


@pytest.mark.parametrize("tracer", [None, "make_fx", "strict export"])
@pytest.mark.parametrize("place", [0, 1])
def test_none_in_out_allocates_that_result(device, tracer, place):
    def function(x, residual):
        return rl.add_rms_norm(x, residual, out=(x, None) if place == 0 else (None, x))

    x, residual = (torch.from_numpy(normal(3, 9, seed=seed)).to(device) for seed in range(2))
    want = rl.add_rms_norm(x, residual)
    got = (TRACERS[tracer](function, x.clone(), residual) if tracer else function)(x, residual)
    assert all(map(torch.equal, got, want))
    assert torch.equal(x, want[place])
    assert got[1 - place].data_ptr() not in (x.data_ptr(), residual.data_ptr())


def test_a_result_that_is_allocated_beside_one_that_overlaps_an_input():
    x, residual = normal(4, 9), normal(4, 9, seed=1)
    want = rl.add_layer_norm(x, residual)
    assert_array_equal(rl.add_layer_norm(x, residual, out=(None, None)), want)
    assert_array_equal(rl.add_layer_norm(x, residual, out=(None, x[::-1])), want)
