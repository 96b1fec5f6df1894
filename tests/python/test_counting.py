"""compress, flatnonzero, bincount and histogram, and the example that uses them."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_array_equal
from test_torch import assert_identical

EXAMPLES = Path(__file__).parents[2] / "examples"
RNG = np.random.default_rng(0)


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def put(request):
    """Copies an array to each device in turn."""
    device = "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)
    return lambda array: rl.asarray(array, device=device)


def assert_same(got, want):
    assert_array_equal(got.numpy(), want, strict=True)


@pytest.mark.parametrize(("shape", "axis"), [((50_001,), 0), ((301, 7), 0), ((4, 301, 9), -2), ((0, 3), 0)])
def test_compress_is_numpys(put, shape, axis):
    x, keep = RNG.normal(size=shape).astype("f4"), RNG.random(shape[axis]) < 0.4
    assert_same(rl.compress(put(keep), put(x), axis=axis), np.compress(keep, x, axis))
    assert_same(rl.compress(put(keep)[::-1], put(x)[::-1], axis=axis), np.compress(keep[::-1], x[::-1], axis))


def test_flatnonzero_counts_in_row_major_order(put):
    x = RNG.choice(np.array([0, -0.0, np.nan, 1e-45, 3], "f4"), (70, 301))
    assert_same(rl.flatnonzero(put(x).T), np.flatnonzero(x.T))


def test_a_size_cuts_or_pads_and_gives_the_count(put):
    x = put(np.array([5, 0, 7, 8], "i2"))
    for size, values, places in [
        (0, [], []),
        (2, [5, 7], [0, 2]),
        (6, [5, 7, 8, 0, 0, 0], [0, 2, 3, 0, 0, 0]),
    ]:
        for (got, count), want in [
            (rl.compress(x > 0, x, size=size), values),
            (rl.flatnonzero(x, size=size), places),
        ]:
            assert (got.numpy().tolist(), count.shape, count.item()) == (want, (), 3)


def test_a_result_with_no_size_holds_only_what_is_kept():
    x = torch.arange(1 << 20)
    assert rl.compress(x < 3, x).untyped_storage().nbytes() == 3 * x.itemsize


def test_outputs():
    x, count = np.array([4, 0, 6, 0, 8]), np.array(-1)
    assert rl.compress(x > 0, x, size=5, out=(x, count)) == (x, count)
    assert (x.tolist(), count) == ([4, 6, 8, 0, 0], 3)
    assert rl.flatnonzero(x, out=np.ones(3, "u4")).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match=r"out has shape \[5\], expected \[3\]"):
        rl.flatnonzero(x, out=x)
    with pytest.raises(TypeError, match="out must be a tuple of 2"):
        rl.flatnonzero(x, size=5, out=x)
    assert x.tolist() == [4, 6, 8, 0, 0]


@pytest.mark.parametrize("length", [1, 256, 100_000])
def test_bincount_leaves_out_what_has_no_bin(put, length):
    x = RNG.integers(-9, length + 9, (30, 9001))
    assert_same(rl.bincount(put(x), length=length), np.bincount(x[(x >= 0) & (x < length)], minlength=length))


@pytest.mark.parametrize(
    ("dtype", "bins", "ends"),
    [
        *((dtype, bins, (-0.3, 7.1)) for dtype in ("f2", "f4", "f8") for bins in (1, 10, 333)),
        *((dtype, 3_000_001, (-1, 0.9)) for dtype in ("f4", "f8")),
        ("f4", 5, (2, 2)),
        ("i4", 30, (-10, 80)),
        ("i8", 1000, (-3e18, 7e17)),
    ],
)
def test_histogram_is_numpys_at_every_edge(put, dtype, bins, ends):
    edges = np.histogram_bin_edges(np.zeros(1, dtype), bins, ends).astype(dtype)
    if dtype[0] == "f":
        x = np.concatenate(
            [np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf), np.full(1, np.nan, dtype)]
        )
    else:
        x = (edges[:, None] + np.arange(-300, 300, dtype=dtype)).ravel()
    if dtype == "f8" and "wgpu" in str(put(x).device):
        pytest.skip("wgpu has no f64")
    assert x.dtype == dtype
    assert_same(rl.histogram(put(x), bins=bins, range=ends), np.histogram(x, bins, ends)[0])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: rl.compress([1, 0], x), TypeError, "keep is i64, expected bool"),
        (lambda x: rl.compress([True], x), ValueError, r"keep has shape \[1\], expected \[2\]"),
        (lambda x: rl.flatnonzero(x, size=-1), ValueError, "size is -1"),
        (lambda x: rl.bincount(x, length=2), TypeError, "x is f64, expected integers"),
        (lambda x: rl.histogram(x, bins=2, range=(0, 1, 2)), ValueError, "expected two numbers"),
        (lambda x: rl.histogram(x, bins=2, range=1), TypeError, "range: "),
        (lambda x: rl.histogram(x, bins=2, range=(0, np.nan)), ValueError, r"range is \(0.0, NaN\)"),
        (rl.fuse(lambda x: rl.flatnonzero(x)), TypeError, "flatnonzero cannot be fused"),
    ],
)
def test_errors(call, kind, message):
    with pytest.raises(kind, match=message):
        call(np.zeros(2))


def with_sizes(x):
    kept, count = rl.compress(x[0] > 0, x, axis=1, size=x.shape[1] // 2)
    places, _ = rl.flatnonzero(x > 0, size=5)
    return (
        kept * 2,
        count + 1,
        rl.bincount(places, length=x.shape[1]),
        rl.histogram(x, bins=9, range=(-1, 2.5)),
    )


def test_with_a_size_they_compile_once_for_any_length(device):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled = torch.compile(with_sizes, fullgraph=True, dynamic=True, backend=backend)
    for length in [16, 25, 300]:
        x = torch.randn(3, length, device=device)
        assert_identical(compiled(x), with_sizes(x))
    assert len(graphs) == 1


def test_with_no_size_the_traced_length_follows_the_data(device):
    def positives(x):
        return rl.compress(x > 0, x) * 2, rl.flatnonzero(x > 0) + 1

    compiled = torch.compile(positives, fullgraph=True, backend="aot_eager")
    for shift in [-9, 0, 9]:
        x = torch.randn(50, device=device) + shift
        assert_identical(compiled(x), (x[x > 0] * 2, (x > 0).nonzero()[:, 0] + 1))


def test_only_a_call_with_a_size_is_captured(cuda):
    x, graph = torch.randn(3, 90_001, device=cuda), torch.cuda.CUDAGraph()
    with_sizes(x)
    with torch.cuda.graph(graph):
        results = with_sizes(x)
        with pytest.raises(Exception, match="flatnonzero: a call that waits for the GPU cannot be captured"):
            rl.flatnonzero(x)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_identical(results, with_sizes(x))


def count_many():
    return len(rl.flatnonzero(np.ones(1 << 22, bool)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_can_wait_for_a_count():
    assert count_many() == 1 << 22
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_many).get(timeout=60) == 1 << 22


def test_the_example_encodes_runs(put, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    x = np.repeat(RNG.integers(3, size=2000, dtype="i4"), RNG.integers(60, size=2000))
    values, lengths, count = (own.numpy() for own in __import__("run_lengths").encode(put(x), most=2000))
    assert_array_equal(np.repeat(values, lengths), x)
    assert count == np.count_nonzero(lengths) == 1 + np.count_nonzero(np.diff(x))


def test_the_example_runs():
    command = [sys.executable, EXAMPLES / "run_lengths.py", "--device", "cpu"]
    assert subprocess.check_output(command, text=True) == "500000 of 7\n3 of 0\n1 of 3\n250000 of 7\n"
