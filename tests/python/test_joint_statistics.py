"""Covariances and histograms of simulations, and moments along axes."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import rooflight as rl
from numpy.testing import assert_allclose, assert_array_equal

PATHS = rl.Paths(
    init=(1.0, 0.0),
    steps=3,
    step=lambda s, draw: (s[0] + draw.normal(), s[1] + draw.uniform()),
    result=lambda s: (s[0], s[0] * s[1], s[1]),
)
PARTS = [{"count": 300, "seed": 1}, {"count": 700, "seed": 1, "first": 300}]


def test_covariances_travel_and_merge_to_that_of_the_values():
    values = np.stack(PATHS.values(count=1000, seed=1))
    first, second = (pickle.loads(pickle.dumps(PATHS.covariance(**part))) for part in PARTS)
    assert first == PATHS.covariance(**PARTS[0]) == rl.Covariance.from_parts(*first.to_parts()) != second
    both = rl.Covariance().merge(first).merge(PATHS.covariance(count=0, seed=1)).merge(second)
    assert both.count == 1000
    assert_allclose(both.mean, values.mean(1), 1e-13)
    assert_allclose(both.covariance, np.cov(values), 1e-12)
    assert b"rooflight._" not in pickle.dumps(both)


def test_histograms_add_up_to_those_of_the_values():
    ranges = [(-1, 3), (0, 5), (0, 3)]
    parts = [PATHS.histogram(**part, bins=7, range=ranges) for part in PARTS]
    for values, ends, first, second in zip(PATHS.values(count=1000, seed=1), ranges, *parts, strict=True):
        assert_array_equal(first + second, np.histogram(values, 7, ends)[0], strict=True)
    assert_array_equal(PATHS.histogram(**PARTS[0], bins=7, range=(0, 5))[1], parts[0][1])


def test_the_moments_at_each_time_travel_and_merge_to_those_of_the_trajectories():
    parts = pickle.loads(pickle.dumps([PATHS.trajectory_moments(**part) for part in PARTS]))
    for values, first, second in zip(PATHS.trajectories(count=1000, seed=1), *parts, strict=True):
        both = rl.MomentsArray(4).merge(first).merge(second)
        assert (both.count, both.shape) == (1000, (4,))
        assert_allclose([both.mean, both.variance], [values.mean(0), values.var(0, ddof=1)], 1e-12)
        assert both[-1] == first[3].merge(second[3]) == list(both[1:])[2]
    assert b"rooflight._" not in pickle.dumps(parts)


@pytest.mark.parametrize("axis", [0, -1, (0, 2), (0, 1, 2), ()])
def test_moments_along_axes(axis, device):
    x = np.random.default_rng(0).gamma(2, size=(5, 4, 6)) + 1e4
    got, gaps = rl.moments(rl.asarray(x, device=device), axis), x - x.mean(axis, keepdims=True)
    assert got.count * got.mean.size == x.size
    assert_allclose(got.mean, x.mean(axis), 1e-14, strict=True)
    if axis != ():
        second, third, fourth = ((gaps**power).mean(axis) for power in (2, 3, 4))
        assert_allclose(got.std_error, np.sqrt(second / (got.count - 1)), 1e-9)
        assert_allclose([got.skewness, got.kurtosis], [third / second**1.5, fourth / second**2], 1e-7)


def test_a_fused_function_may_end_in_moments_along_an_axis():
    def payoffs(strikes):
        return rl.maximum(rl.random.normal(1000, seed=1, dtype="float64") - strikes[:, None], 0)

    strikes = np.array([-1.0, 0.0, 1.0])
    each, overall = rl.fuse(lambda k: (rl.moments(payoffs(k), axis=1), rl.moments(payoffs(k))))(strikes)
    assert_allclose(each.variance, payoffs(strikes).var(1, ddof=1), 1e-12)
    assert_allclose(overall.mean, each.mean.mean(), 1e-12)
    assert np.isnan(rl.moments(np.ones((2, 0)), 1).mean).tolist() == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of memory")
def test_memory_does_not_grow_with_the_paths():
    script = """
import re, numpy as np, rooflight as rl
paths = rl.Paths(init=(0.0,), steps=1, step=lambda s, d: (d.uniform(),), result=lambda s: (s[0], -s[0]))
along = rl.fuse(lambda k, n: rl.moments(rl.random.uniform(n, seed=1, dtype="float32") * k, axis=1))
for count in (1 << 19, 1 << 22):
    paths.covariance(count=count, seed=1), paths.trajectory_moments(count=count, seed=1)
    paths.histogram(count=count, seed=1, bins=9, range=(0, 1)), along(np.ones((2, 1), "float32"), count)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert many - few < 20 << 10


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: PATHS.histogram(count=0, seed=0, bins=0, range=(0, 1)), ValueError, "bins is 0"),
        (lambda: PATHS.histogram(count=1, seed=0, bins=2, range=(1, 0)), ValueError, "expected a low end"),
        (lambda: PATHS.histogram(count=1, seed=0, bins=2, range=None), ValueError, "range must be"),
        (lambda: PATHS.histogram(count=1, seed=0, bins=2, range=[(0, 1)] * 2), ValueError, "bins for 2"),
        (lambda: PATHS.covariance(count=10**15, seed=0, progress=lambda _: 1 / 0), ZeroDivisionError, "zero"),
        (
            lambda: rl.Covariance.from_parts(2, [0], [1]).merge(PATHS.covariance(**PARTS[0])),
            ValueError,
            "of 3",
        ),
        (lambda: rl.Covariance.from_parts(2, [0, 0], [1]), ValueError, "square matrix"),
        (lambda: rl.Covariance.from_parts(2, [0], [-1]), ValueError, "negative"),
        (lambda: rl.Covariance().merge(rl.Moments()), TypeError, "takes a Covariance"),
        (lambda: rl.MomentsArray(2).merge(rl.MomentsArray(3)), ValueError, "cannot merge"),
        (lambda: rl.MomentsArray.from_parts(2, [[0, -1, 0, 0]]), ValueError, "no sums of squares"),
        (lambda: rl.moments(np.ones(3), axis=1), ValueError, "axis 1"),
        (lambda: rl.moments(np.arange(3), axis=0), TypeError, "expected a float"),
    ],
)
def test_what_is_wrong_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
