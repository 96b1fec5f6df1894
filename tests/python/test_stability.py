"""What the first release stored still opens."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl

# A wheel of commit aa786ce wrote this file, so it must never be made again. For each name below it has
# `(moments, moments.to_parts())` of those values in f64.
RELEASED = Path(__file__).with_name("released_moments.pickle")
VALUES = {
    "four": [1, 3, 4, 8],
    "none": [],
    "one": [5],
    "constant": [2, 2, 2],
    "infinite": [1, math.inf],
    "nan": [1, math.nan],
    "huge": [-1e200, 1e200, 3e200],
    "tiny": [1e-200, 3e-200],
}


@pytest.fixture
def released():
    return pickle.loads(RELEASED.read_bytes())


@pytest.mark.parametrize("name", VALUES)
def test_released_moments_and_their_parts_open(released, name):
    (pickled, parts), values = released[name], VALUES[name]
    for moments in (pickled, rl.Moments.from_parts(*parts)):
        assert type(moments) is rl.Moments
        np.testing.assert_equal(moments.to_parts(), parts)
        assert moments.count == len(values)
        np.testing.assert_allclose(moments.mean, sum(values) / len(values) if values else math.nan, 1e-15)


def test_released_moments_merge_with_new_ones(released):
    merged, values = released["four"][0].merge(rl.moments([2.0, 12.0])), np.array([1, 3, 4, 8, 2, 12])
    units = (values - values.mean()) / values.std()
    got = (merged.count, merged.mean, merged.variance, merged.skewness, merged.kurtosis)
    assert got == pytest.approx((6, values.mean(), values.var(ddof=1), (units**3).mean(), (units**4).mean()))
