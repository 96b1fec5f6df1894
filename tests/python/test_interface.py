"""What goes in and comes out: kinds of array, outputs, errors, threads and forks."""

import ctypes
import doctest
import gc
import itertools
import multiprocessing
import pickle
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import rooflight as rl
import rooflight.torch
import torch
from numpy.testing import assert_array_equal

PUBLIC = [getattr(rl, name) for name in rl.__all__ if name != "__version__"] + [
    getattr(rl.random, name) for name in rl.random.__all__
]
METHODS = [method for name, method in vars(rl.Paths).items() if not name.startswith("_")]


@pytest.mark.parametrize(
    "item",
    [rl, *(item for item in PUBLIC if item is not rl.random), *METHODS, rooflight.torch.patch],
    ids=lambda item: item.__name__,
)
def test_the_example_in_each_docstring(item):
    names = {"rl": rl, "np": np, "torch": torch}
    example = doctest.DocTestParser().get_doctest(item.__doc__, names, item.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted > 0
    assert failed == 0


def test_it_needs_only_numpy():
    script = "import sys, rooflight as rl; rl.exp([1.0]); print({'torch', 'ml_dtypes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_functions_pickle():
    assert pickle.loads(pickle.dumps([rl.add, rl.cumsum, rl.softmax])) == [rl.add, rl.cumsum, rl.softmax]


def test_pickles_name_only_public_modules():
    moments = rl.moments([1.0, 3.0])
    assert pickle.loads(pickle.dumps(moments)) == moments
    assert b"rooflight._" not in pickle.dumps([moments, rl.sum, rl.var, rl.Paths])


def test_moments_refuse_impossible_parts():
    with pytest.raises(ValueError, match="no sums of squares"):
        rl.Moments.from_parts(3, (1.0, -2.0, 0.0, 0.0))


def unaligned(values):
    array = np.zeros(len(values), [("pad", "u1"), ("value", "f4")])["value"]
    array[:] = values
    return array


@pytest.mark.parametrize(
    "x", [np.array([1, 2], ">f4"), unaligned([1, 2]), np.frombuffer(np.float32([1, 2]).tobytes(), "f4")]
)
def test_inputs_that_are_swapped_unaligned_or_read_only(x):
    assert_array_equal(rl.cumsum(x), np.float32([1, 3]), strict=True)


def test_lists_and_numbers_take_a_dtype_that_fits():
    x = np.float32([1, 2])
    for other in [[2, 2], [2.0, 2.0], 2, 2.0, np.float64(2), np.int8(2), ml_dtypes.bfloat16(2)]:
        assert_array_equal(rl.multiply(x, other), np.float32([2, 4]), strict=True)
        assert_array_equal(rl.multiply(other, x), np.float32([2, 4]), strict=True)
    assert_array_equal(rl.softmax([0, 0]), np.array([0.5, 0.5]), strict=True)
    assert_array_equal(rl.add(np.uint64([0]), 2**64 - 1), np.uint64([2**64 - 1]), strict=True)


def test_a_list_takes_a_dtype_in_either_place():
    x, ones = np.float32([[3, 4]]), [[1, 1]]
    tables = {"cos": [[1.0]], "sin": [[0.0]]}
    for op in (rl.glu, rl.clip, rl.add_rms_norm, lambda a, b: rl.rope_qk(a, b, **tables)):
        assert_array_equal(op(ones, x), op(np.float32(ones), x), strict=True)
        assert_array_equal(op(x, ones), op(x, np.float32(ones)), strict=True)
    for a, b in itertools.permutations([[0.5, 0.5], [1, 2]]):
        assert_array_equal(rl.add(a, b), np.array([1.5, 2.5]), strict=True)
    assert rl.moments([1, 2, 3]).mean == 2


def test_none_is_no_dtype():
    with pytest.raises(TypeError, match="dtype is None"):
        rl.astype([1], None)


def test_a_broken_nvrtc_leaves_the_other_devices(tmp_path):
    folder = tmp_path / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.13").write_text("cut short")
    script = "import rooflight as rl; print(*rl.devices())"
    assert "cpu" in subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).split()


@pytest.mark.parametrize("dtype", ["float16", "f16", np.float16, np.dtype("f2")])
def test_ways_to_name_a_dtype(dtype):
    assert rl.astype([1], dtype).dtype == np.float16


@pytest.mark.parametrize("axis", [1, -1, np.int8(1), np.array(1), (1,), [1], range(1, 2), np.array([1])])
def test_ways_to_name_an_axis(axis):
    assert_array_equal(rl.sum([[1, 2], [3, 4]], axis=axis), [3, 7])


class Producer:
    """An array of a library that rooflight has never heard of."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_producers_are_read_and_written_in_place():
    x = np.float32([[1, 2], [3, 4]])
    result = rl.negative(Producer(x.T))
    assert isinstance(result, rl.Tensor)
    assert_array_equal(result.numpy(), -x.T)
    rl.add(Producer(x), 1, out=Producer(x))
    assert_array_equal(x, [[2, 3], [4, 5]])


def test_a_producer_from_before_dlpack_had_versions_is_read_but_never_written():
    x = np.float32([1, 2])
    producer = Producer(x)
    producer.__dlpack__ = lambda stream=None: x.__dlpack__(stream=stream)
    assert_array_equal(rl.negative(producer).numpy(), -x)
    with pytest.raises(ValueError, match="read-only"):
        rl.negative(x, out=producer)


def test_a_producer_with_a_namespace_gets_its_own_kind_back():
    producer = Producer(np.float32([1]))
    producer.__array_namespace__ = lambda: np
    assert_array_equal(rl.negative(producer), np.float32([-1]), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_tensors_round_trip(device, dtype, shape):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape).T
    tensor = rl.asarray(x, device=device)
    assert (tensor.shape, tensor.dtype, tensor.device) == (x.shape, x.dtype.name, device)
    assert rl.asarray(tensor) is tensor
    assert_array_equal(rl.maximum(tensor, tensor).numpy(), x, strict=True)


def test_an_exported_tensor_is_shared_and_outlives_its_owner():
    tensor = rl.asarray([1.0, 2.0])
    shared = np.from_dlpack(tensor)
    rl.negative(tensor, out=tensor)
    del tensor
    gc.collect()
    assert_array_equal(shared, [-1, -2])


def test_a_tensor_on_any_device_is_exported_to_the_host(device):
    tensor = rl.asarray(np.float32([1, 2]), device=device)
    assert_array_equal(np.from_dlpack(tensor, device="cpu"), np.float32([1, 2]), strict=True)
    assert repr(tensor) == f"rooflight.Tensor(shape=(2,), dtype='float32', device='{device}')"


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_an_export_says_whether_it_is_a_copy(copy, flags):
    capsule = rl.asarray([1.0]).__dlpack__(max_version=(1, 0), copy=copy)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    header = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    # After the version, the context and the deleter.
    assert ctypes.c_uint64.from_address(header + 24).value == flags


OVERLAPS = {
    "itself": lambda x: (x[:-1], x[:-1]),
    "shifted on": lambda x: (x[:-1], x[1:]),
    "shifted back": lambda x: (x[1:], x[:-1]),
    "reversed": lambda x: (x, x[::-1]),
    "transposed": lambda x: (x, x.T),
    "interleaved": lambda x: (x[:, 0::2], x[:, 1::2]),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize(
    "op", [rl.exp, rl.cumsum, rl.softmax, rl.layer_norm, lambda x, **out: rl.subtract(x[0], x, **out)]
)
def test_an_output_may_overlap_an_input(op, overlap):
    x, out = OVERLAPS[overlap](rl.random.normal((600, 600), seed=1))
    want = op(x.copy())
    assert op(x, out=out) is out
    np.testing.assert_allclose(out, want, rtol=1e-5, atol=1e-4)


def test_an_output_may_be_an_input_that_is_not_elementwise():
    x, weight = rl.random.normal(300, seed=1), rl.random.normal(300, seed=2)
    want = rl.rms_norm(x, weight)
    assert_array_equal(rl.rms_norm(x, weight, out=weight), want)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "error", "cause"),
    [
        (read_only(np.zeros(2, "f4")), ValueError, "read-only"),
        (np.zeros(3, "f4"), ValueError, r"shape \[3\], expected \[2\]"),
        (np.zeros(2, "f8"), TypeError, "f64, expected f32"),
        (np.zeros(2, ">f4"), TypeError, "native byte order"),
        (np.lib.stride_tricks.as_strided(np.zeros(1, "f4"), (2,), (0,)), ValueError, "overlap itself"),
        ([0.0, 0.0], TypeError, "got list"),
    ],
)
def test_a_wrong_output_is_refused_and_untouched(out, error, cause):
    with pytest.raises(error, match=cause):
        rl.exp(np.ones(2, "f4"), out=out)
    assert not np.any(out)


X = np.ones((2, 3), "f4")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: rl.add(X, X.astype("f8")), TypeError, "cast it to f32"),
        (lambda: rl.add(X, X.T), ValueError, "does not broadcast"),
        (lambda: rl.add(np.uint8([1]), 256), ValueError, "cannot hold"),
        (lambda: rl.exp(X.astype("c8")), TypeError, "complex64"),
        (lambda: rl.exp("text"), TypeError, "dtype"),
        (lambda: rl.exp(None), TypeError, "object"),
        (lambda: rl.exp(np.ones((1,) * 12)), ValueError, "limit of 8"),
        (lambda: rl.exp(np.ma.array([1.0], mask=[True])), TypeError, "masked"),
        (lambda: rl.sum(X, axis=2), ValueError, "out of range"),
        (lambda: rl.sum(X, axis=1.0), TypeError, "integer"),
        (lambda: rl.sum(X, axis=""), TypeError, "integer"),
        (lambda: rl.sum(np.ones((1,) * 8), axis=range(20)), ValueError, "axis is past the limit of 8"),
        (lambda: rl.var(X, ddof=-1), ValueError, "ddof"),
        (lambda: rl.softmax(X, scale="1"), TypeError, "scale: must be real number"),
        (lambda: rl.take(X, [2]), ValueError, "out of range"),
        (lambda: rl.take(X, [0.5]), TypeError, "indices"),
        (lambda: rl.powi(X, 2**31), ValueError, "n is"),
        (lambda: rl.gelu(X, approximate="fast"), ValueError, "approximate"),
        (lambda: rl.astype(X, "float8"), TypeError, "unknown dtype"),
        (lambda: rl.softmax(X, window=2), ValueError, "needs causal"),
        (lambda: rl.random.uniform(3, seed=-1), ValueError, "seed"),
        (lambda: rl.random.uniform(-3, seed=1), ValueError, "extent"),
        (lambda: rl.random.uniform([1] * 11, seed=1), ValueError, "shape is past the limit of 8"),
        (lambda: rl.random.normal(3, seed=1, out=X), ValueError, "shape"),
        (lambda: rl.random.normal(3, seed=1, generator="mt"), ValueError, "generator"),
        (lambda: rl.asarray(X, device="tpu"), ValueError, "unknown device"),
    ],
)
def test_wrong_arguments_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_other_threads_run_during_a_long_call():
    x, out, running, seen = np.ones(1 << 24), np.zeros(1 << 24), threading.Event(), []

    def watch():
        # Holding the GIL, the call would never be seen half done.
        while running.is_set() and not seen:
            if out[0] != out[-1]:
                seen.append(True)

    running.set()
    watcher = threading.Thread(target=watch)
    watcher.start()
    for value in range(2, 200):
        if not seen:
            rl.pow(x * value, 1.5, out=out)
    running.clear()
    watcher.join()
    assert seen


def large_sum():
    return float(rl.sum(np.ones(1 << 22, "f4")))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_hang():
    assert large_sum() == 1 << 22
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_sum).get(timeout=60) == 1 << 22
