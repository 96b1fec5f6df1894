"""Tensors on wgpu. The conformance suite checks the kernels, so this checks that each family reaches them."""

import multiprocessing

import ml_dtypes
import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(0).normal(size=(3, 5, 8)).astype(np.float32)
WEIGHT, TABLE = X[0, 0], X[1, :, :4].copy()

CALLS = {
    "add": lambda x, weight, table: rl.add(x, weight),
    "where": lambda x, weight, table: rl.where(rl.less(x, 0), x, 1.5),
    "var": lambda x, weight, table: rl.var(x, axis=(0, 2)),
    "argmax": lambda x, weight, table: rl.argmax(x, axis=1),
    "cumsum": lambda x, weight, table: rl.cumsum(x, reverse=True),
    "softmax": lambda x, weight, table: rl.softmax(x, scale=0.5, causal=True),
    "layer_norm": lambda x, weight, table: rl.layer_norm(x, weight, weight),
    "rope": lambda x, weight, table: rl.rope(x, table, table),
    "glu": lambda x, weight, table: rl.glu(x),
    "add_rms_norm": lambda x, weight, table: rl.add(*rl.add_rms_norm(x, rl.exp(x), weight)),
    "rope_qk": lambda x, weight, table: rl.add(*rl.rope_qk(x, rl.exp(x), table, table)),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_family_agrees_with_the_cpu_in_f64(wgpu, name):
    got = CALLS[name](*(rl.asarray(array, device="wgpu") for array in (X, WEIGHT, TABLE)))
    assert isinstance(got, rl.Tensor)
    assert got.device == wgpu
    want = CALLS[name](*(array.astype(np.float64) for array in (X, WEIGHT, TABLE)))
    assert_allclose(got.numpy(), want, rtol=1e-5, atol=1e-5)


def test_random_bits_are_those_of_the_cpu(wgpu):
    got = rl.random.bits((3, 7), seed=42, offset=5, device=wgpu)
    assert_array_equal(got.numpy(), rl.random.bits((3, 7), seed=42, offset=5), strict=True)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", ml_dtypes.bfloat16, "float64"]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 3)])
def test_tensors_round_trip(wgpu, dtype, shape):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape).T
    assert_array_equal(rl.asarray(rl.asarray(x, device=wgpu), device="cpu").numpy(), x, strict=True)


def test_out_may_be_an_input(wgpu):
    x = rl.asarray(np.int32([1, 2, 3]), device=wgpu)
    assert rl.cumsum(x, out=x) is x
    assert_array_equal(x.numpy(), [1, 3, 6])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: rl.add(x, WEIGHT), ValueError, "b is on cpu, but the op runs on wgpu:0"),
        (lambda x: rl.add(x, torch.ones(8)), ValueError, "a is on wgpu:0, but the op runs on cpu"),
        (lambda x: rl.exp(x, out=WEIGHT.copy()), ValueError, "out is on cpu"),
        (lambda x: rl.astype(x, "float64"), ValueError, "wgpu has no f64"),
        (np.from_dlpack, BufferError, "copy it with .numpy"),
        (torch.from_dlpack, BufferError, "copy it with .numpy"),
        (lambda x: rl.asarray(x, device="wgpu:99"), RuntimeError, "there is no wgpu:99"),
    ],
)
def test_what_cannot_be_done_is_named(wgpu, call, error, message):
    with pytest.raises(error, match=message):
        call(rl.asarray(WEIGHT, device=wgpu))


def draw_on_wgpu():
    return rl.random.bits(2, seed=0, device="wgpu").numpy()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_refused_and_does_not_hang(wgpu):
    draw_on_wgpu()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert wgpu not in pool.apply_async(rl.devices).get(timeout=60)
        with pytest.raises(RuntimeError, match="after a fork"):
            pool.apply_async(draw_on_wgpu).get(timeout=60)
