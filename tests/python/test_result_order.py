"""An elementwise op's result lies in memory as its input does, for NumPy, PyTorch and PyTorch's tracers."""

from itertools import permutations

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_array_equal
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

ORDERS = list(permutations(range(3)))


def permuted(order, shape=(4, 6, 10), device="cpu"):
    return torch.randn(shape, device=device).permute(order)


def elementwise(x):
    row = torch.ones(x.shape[-1], device=x.device)
    return [
        rl.gelu(x),
        rl.multiply(row, x),
        rl.where(row > 0, 2.0, x),
        rl.astype(x, "bfloat16"),
        rl.glu(x),
        rl.add(x, x.contiguous()),
        rl.add(x.contiguous(), x),
        rl.add(x[:1].expand(x.shape), x),
        rl.negative(x[::2, 1:]),
        rl.negative(x[:, :1]),
        rl.negative(x[:0]),
    ]


@pytest.mark.parametrize("order", ORDERS)
def test_a_result_lies_as_the_librarys_own_does(order, device):
    x = permuted(order, device=device)
    row = torch.randn(x.shape[-1], device=device)
    for a, b in [(x, x), (row, x), (x, x.contiguous()), (x.contiguous(), x), (x[::2, 1:], 2.0)]:
        got, want = rl.multiply(a, b), a * b
        assert torch.equal(got, want)
        assert got.stride() == want.stride()
    assert rl.astype(x, "float16").stride() == x.half().stride()

    for array in (whole := x.cpu().numpy(), whole[::-1, ::2]):
        got, want = rl.abs(array), np.abs(array)
        assert_array_equal(got, want)
        assert (got.strides, got.flags.f_contiguous) == (want.strides, want.flags.f_contiguous)


def test_every_elementwise_op_keeps_the_order():
    x = permuted((2, 0, 1))
    results = [rl.gelu(x), rl.powi(x, 3), rl.clip(x, 0, 1), rl.glu(x, x), rl.isnan(x), rl.less(0, x)]
    assert [result.stride() for result in results] == [x.stride()] * len(results)


def test_other_results_are_row_major():
    x = permuted((2, 0, 1))
    for result in (rl.softmax(x), rl.cumsum(x), rl.sum(x, axis=1), rl.fuse(lambda x: x + 1)(x)):
        assert result.is_contiguous()
    result = rl.abs(rl.asarray(x.numpy()).T)
    assert torch.from_dlpack(result).is_contiguous()
    assert_array_equal(result.numpy(), np.abs(x.numpy().T))


@pytest.mark.parametrize("order", ORDERS)
def test_fake_tensors_have_the_real_strides(order):
    x = permuted(order)
    with FakeTensorMode() as mode:
        fakes = elementwise(mode.from_tensor(x))
    assert [fake.stride() for fake in fakes] == [real.stride() for real in elementwise(x)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
def test_strides_may_be_symbolic_or_depend_on_the_data(order):
    def function(x, keep):
        kept = rl.exp(rl.compress(keep, x, axis=1).permute(order))
        return kept.new_empty_strided(kept.shape, [*kept.stride()]), rl.exp(x.permute(order))

    traced = make_fx(function, tracing_mode="symbolic")(torch.randn(4, 6, 10), torch.arange(6) < 3)
    arguments = torch.randn(3, 7, 5), torch.arange(7) < 4
    assert [own.stride() for own in traced(*arguments)] == [own.stride() for own in function(*arguments)]
