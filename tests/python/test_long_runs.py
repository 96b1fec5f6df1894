"""Runs that no memory bounds: Ctrl-C stops them, and the pieces that allow it give the right results."""

import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest
import rooflight as rl
from numpy.testing import assert_allclose, assert_array_equal

ENDLESS = 10**15


def walk(_):
    paths = rl.Paths(init=(0.0,), steps=9, step=lambda s, d: (s[0] + d.normal(),), result=lambda s: s[0])
    paths.moments(count=ENDLESS, seed=0)


def drawn(reduce, shape=ENDLESS, **options):
    return rl.fuse(lambda device: reduce(rl.random.normal(shape, seed=0, device=device) * 2, **options))


RUNS = {
    "paths": walk,
    "moments": drawn(rl.moments),
    "mean": drawn(rl.mean),
    "var": drawn(rl.var),
    "argmax": drawn(rl.argmax),
    "rows": drawn(rl.sum, (10**7, 10**7), axis=1),
    "columns": drawn(rl.max, (10**13, 100), axis=0),
    "several": drawn(lambda x: (x.mean() / 2, (x > 9).any())),
    "centred": drawn(lambda x: abs(x - x.mean()).mean()),
}


def is_stopped_by_ctrl_c(name, device="cpu"):
    # A background job inherits SIGINT as ignored, and Python then installs no handler.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        RUNS[name](device)
    except KeyboardInterrupt:
        return True
    finally:
        signal.signal(signal.SIGINT, inherited)
    return False


@pytest.mark.parametrize("name", RUNS)
def test_ctrl_c_stops_a_run(name, device):
    assert is_stopped_by_ctrl_c(name, device)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["paths", "moments", "mean"])
def test_ctrl_c_stops_a_forked_worker(name):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(is_stopped_by_ctrl_c, (name,)).get(timeout=120)


def test_a_wrong_call_is_refused_before_the_wait():
    with pytest.raises(ValueError, match="out has shape"):
        RUNS["mean"]("cpu", out=np.zeros(3, np.float32))
    with pytest.raises(ValueError, match="u32 cannot hold"):
        RUNS["argmax"]("cpu", out=np.zeros((), np.uint32))
    with pytest.raises(ValueError, match="out of range"):
        drawn(rl.sum, axis=1)("cpu")


def lengthened(x):
    """The same values by many ops, which makes a piece on the CPU some 30 million elements."""
    for _ in range(110):
        x = -x
    return x


SHAPE = (3, 35, 1_000_003)


def values(levels):
    return rl.random.uniform(SHAPE, seed=1, offset=5) + levels


@pytest.fixture(scope="module")
def sample():
    levels = np.float32(1000 + np.arange(35)[:, None] % 33 / 8)
    return levels, values(levels)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ["sum", "mean", "min", "max", "argmin", "argmax", "logsumexp"]),
        ("var", {"ddof": 10**6}),
        ("var", {"axis": (1, 2), "keepdims": True}),
        ("mean", {"axis": (0, -1)}),
        ("argmax", {"axis": -1}),
    ],
)
def test_a_long_reduction_gives_what_the_plain_one_does(sample, name, options):
    (levels, x), reduce = sample, getattr(rl, name)
    got, want = (
        rl.fuse(lambda levels: reduce(lengthened(values(levels)), **options))(levels),
        reduce(x, **options),
    )
    assert_allclose(got, want, 0 if name.endswith(("min", "max")) else 1e-6, strict=True)


def test_long_moments_are_those_of_the_plain_values(sample):
    got, want = (
        rl.fuse(lambda levels: rl.moments(lengthened(values(levels))))(sample[0]),
        rl.moments(sample[1]),
    )
    assert got.count == want.count
    assert_allclose([got.mean, got.variance, got.kurtosis], [want.mean, want.variance, want.kurtosis], 1e-10)


@pytest.mark.thorough
def test_long_reductions_feed_later_steps_and_read_tables(sample):
    def function(x, levels):
        gaps = x - x.max(-1, keepdims=True) + levels.min()
        return rl.interp(gaps, levels[:2, 0] - 0.5, levels[2:4, 0]).mean() * 2, (x > 1004.9).any(axis=(0, 2))

    levels, x = sample
    got, want = (
        rl.fuse(lambda levels: function(lengthened(values(levels)), levels))(levels),
        function(x, levels),
    )
    assert_allclose(got[0], want[0], 1e-5, strict=True)
    assert_array_equal(got[1], want[1], strict=True)


def test_the_first_nan_wins_and_integers_stay_exact_in_a_long_reduction(sample):
    levels, x = sample[0].copy(), sample[1]
    count = rl.fuse(lambda levels: rl.sum(lengthened(values(levels)) > 1002))
    assert_array_equal(count(levels), np.asarray(np.count_nonzero(x > 1002)), strict=True)
    levels[33] = np.nan
    assert rl.fuse(lambda levels: rl.argmin(lengthened(values(levels))))(levels) == 33 * SHAPE[2]
