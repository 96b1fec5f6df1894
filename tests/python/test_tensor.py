"""`rl.Tensor` as an array, beside NumPy's."""

import gc
import operator

import numpy as np
import pytest
import rooflight as rl
import torch
from hypothesis import given
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

INTEGER_OPERATORS = ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]


@pytest.fixture(params=["cpu", "cuda", "wgpu"], scope="module")
def home(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)


def counted(*shape, dtype=np.int32):
    return np.arange(1, 1 + np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


def assert_holds(tensor, want):
    assert type(tensor) is rl.Tensor
    assert_array_equal(tensor.numpy(), np.asarray(want), strict=True)


@pytest.mark.parametrize("name", INTEGER_OPERATORS)
def test_operators_are_numpys(home, name):
    op, update = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x, y = counted(2, 3) - 4, counted(3)
    a, b = rl.asarray(x, device=home), rl.asarray(y, device=home)
    assert_holds(op(a, b), op(x, y))
    assert_holds(op(a, 2), op(x, 2))
    assert_holds(op(7, b), op(7, y))
    assert_holds(op(np.int32(7), b), op(7, y))
    assert update(a, b) is a
    assert_holds(a, op(x, y))


def test_operators_of_floats_and_masks(home):
    x = counted(4, dtype=np.float32) - 2
    a = rl.asarray(x, device=home)
    assert_holds(-abs(+a) / 2 * ~(a < 0), -abs(x) / 2 * ~(x < 0))
    with pytest.raises(TypeError, match="cast"):
        a.astype("int32") / 2
    with pytest.raises(TypeError, match="unsupported operand"):
        a + None
    with pytest.raises(ValueError, match="out has shape"):
        a[:1] += a
    assert_holds(a, x)


@given(index=arrays.basic_indices((3, 1, 5), allow_newaxis=True))
def test_a_basic_index_reads_and_writes_what_numpys_does(home, index):
    x = counted(3, 1, 5)
    a = rl.asarray(x, device=home)
    assert_holds(a[index], x[index])
    a[index] *= -1
    x[index] *= -1
    assert_holds(a, x)


@pytest.mark.parametrize(
    "index", [3, -4, 2**70, (0, 0, 0), (..., ...), 1.0, True, [0], "a", np.ones(3, bool)]
)
def test_a_wrong_index_is_refused(index):
    with pytest.raises(IndexError):
        rl.asarray(counted(3, 2))[index]


def test_an_assignment_casts_broadcasts_and_may_overlap(home):
    x = counted(3, 4, dtype=np.float32)
    a = rl.asarray(x, device=home)
    for own, row in [(x, counted(4)), (a, rl.asarray(counted(4), device=home))]:
        own[0] = row
        own[:, 1] = 0.5
        own[1:] = own[:-1]
        own[..., ::-1] = own
    assert_holds(a, x)
    with pytest.raises(ValueError, match="does not broadcast"):
        a[0] = a
    assert_holds(a, x)


def test_views_share_memory_and_keep_it_alive(home):
    a = rl.asarray(counted(2, 3, 4), device=home)
    view = a.reshape(6, -1).T.reshape((4, 3, 2)).transpose(2, 0, 1)[1]
    a += 100
    del a
    gc.collect()
    want = (counted(6, 4) + 100).T.reshape(4, 3, 2).transpose(2, 0, 1)[1]
    assert_holds(view, want)
    assert_holds(view.reshape(-1), want.reshape(-1))
    assert_holds(rl.asarray(view, device="cpu"), want)


@pytest.mark.parametrize("shape", [(4,), (-1, -1), (-1, 4), (0, -1), (-2, -3)])
def test_a_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"reshape|dimension"):
        rl.asarray(counted(6)).reshape(shape)


def test_a_view_is_exported():
    a = rl.asarray(counted(3, 4))
    shared = torch.from_dlpack(a[1:, ::2].T)
    a += 1
    assert shared.tolist() == [[6, 10], [8, 12]]
    assert_array_equal(np.from_dlpack(a[::-1, 0]), [10, 6, 2])


def test_lengths_numbers_and_iteration(home):
    a = rl.asarray(counted(3, 2, dtype=np.float32) / 2, device=home)
    assert (len(a), a.ndim, a.size, a[0, 0].ndim) == (3, 2, 6, 0)
    assert [[own.item() for own in row] for row in a] == [[0.5, 1], [1.5, 2], [2.5, 3]]
    assert (float(a[1, 0]), int(a[1, 0]), bool(a[:1, :1]), bool(a[0, 0] > 1)) == (1.5, 1, True, False)
    assert a[1, 0].astype("bfloat16").item() == 1.5
    for ask, own in [(len, a[0, 0]), (iter, a[0, 0]), (float, a), (bool, a), (rl.Tensor.item, a[:0])]:
        with pytest.raises(TypeError):
            ask(own)


def test_numpys_methods(home):
    x = counted(3, 4, dtype=np.float32)
    a = rl.asarray(x, device=home)
    for use in [
        lambda own: own.sum(),
        lambda own: own.std(-1, keepdims=True),
        lambda own: own.clip(2, 5).max(0),
    ]:
        assert_allclose(use(a).numpy(), use(x), 1e-6, strict=True)
    assert_holds(a[rl.asarray(np.int32([2, 0]), device=home)], x[[2, 0]])


def test_a_fused_function_reshapes_an_argument_that_needs_a_copy(home):
    x, doubled = counted(2, 3), rl.fuse(lambda own: own.reshape(-1) * 2)
    assert_holds(doubled(rl.asarray(x, device=home).T), x.T.reshape(-1) * 2)


def test_a_fused_function_cannot_write_to_a_tensor():
    outside = rl.asarray([1.0])
    for write in [lambda: outside.__setitem__(0, 2), lambda: operator.iadd(outside, 1)]:
        with pytest.raises(TypeError, match="in place"):
            rl.fuse(lambda x: (x * outside, write()))(rl.asarray([3.0]))  # noqa: B023
    assert outside.item() == 1


def test_it_prints_its_elements():
    assert str(rl.asarray([[1, 20], [3, 4]]).T) == "[[ 1,  3],\n [20,  4]]"


@pytest.mark.parametrize("transposed", [False, True])
def test_a_take_with_no_axis_stays_on_the_device(home, transposed):
    x = counted(2, 3)
    tensor = rl.asarray(x, device=home)
    x, tensor = (x.T, tensor.T) if transposed else (x, tensor)
    assert_holds(tensor.take(rl.asarray([4, 1], device=home)), x.take([4, 1]))
    if home == "cpu":
        assert_holds(tensor.take([4, 1]), x.take([4, 1]))
