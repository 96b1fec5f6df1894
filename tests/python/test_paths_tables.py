"""Tables, starting values and correlated normals in simulations."""

import numpy as np
import pytest
import rooflight as rl
import torch
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def any_device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)


def ends(step, init=(0.0,), steps=1, count=1, dtype="float64", **run):
    paths = rl.Paths(init=init, steps=steps, step=step, result=lambda s: s, dtype=dtype)
    values = paths.values(count=count, seed=3, **run)
    return np.stack([own if isinstance(own, np.ndarray) else own.numpy() for own in values], -1)


def test_a_simulation_with_tables_is_the_same_loop_in_numpy(any_device):
    rng = np.random.default_rng(0)
    knots, surface = np.sort(rng.normal(size=9)), rng.uniform(0.1, 0.3, (5, 9))
    factor, drifts, starts = rng.normal(size=(2, 3)), rng.normal(size=(5, 2)), rng.normal(size=40)

    def step(s, draw):
        shocks, row = draw.normals(factor), rl.take(drifts, draw.step)
        volatility = rl.interp(s[0], knots, rl.take(surface, draw.step))
        return s[0] + row[0] + volatility * shocks[0], s[1] + row[-1] + shocks[1]

    got = ends(step, (starts, 2), 5, 30, "float32", first=10, device=any_device)
    for path, values in enumerate(got, 10):
        x, y = starts[path], 2
        for time, normals in enumerate(rl.random.normal((5, 3), seed=3, stream=path)):
            shocks = factor @ normals
            x += drifts[time, 0] + np.interp(x, knots, surface[time]) * shocks[0]
            y += drifts[time, 1] + shocks[1]
        assert_allclose(values, [x, y], 0, 5e-4)


@pytest.mark.parametrize(
    "kind",
    [
        list,
        np.array,
        lambda values: np.array(values, ">f4"),
        lambda values: np.array(values[::-1], "float16")[::-1],
        torch.tensor,
        rl.asarray,
    ],
)
def test_any_kind_of_array_serves(kind):
    def step(s, draw):
        return (rl.take(kind([5.0, 6.0]), s[0]) + rl.interp(s[0], kind([0.0, 2.0]), kind([0.0, 1.0])),)

    assert_array_equal(ends(step, (kind([1.0, 0.0]),), count=2), [[6.5], [5]])
    pair = ends(lambda s, draw: (*draw.normals(kind([[1.0], [2.0]])),), (0, 0))
    assert pair[0, 1] == 2 * pair[0, 0] != 0


def test_arrays_may_be_on_the_device_of_the_run(any_device):
    table, starts = (rl.asarray(np.float32(own), device=any_device) for own in ([5, 6, 7], [2, 0]))
    step = lambda s, _: (rl.take(table, s[0]),)  # noqa: E731
    assert_array_equal(ends(step, (starts,), 1, 2, "float32", device=any_device), [[7], [5]])
    if any_device != "cpu":
        with pytest.raises(ValueError, match="copy it there first"):
            ends(step, dtype="float32")


def test_what_no_path_changes_is_computed_as_in_a_fused_function():
    weights, regimes, is_open = np.array([1.0, 2.0, 4.0]), np.array([2, -2], "int8"), np.array([True, False])

    def step(s, draw):
        cumulated = rl.take(rl.cumsum(weights) / rl.sum(weights), rl.take(regimes, draw.step))
        return (s[0] + cumulated * torch.tensor(7.0) + rl.take(is_open, draw.step.astype("int64")) * s[0],)

    assert_allclose(ends(step, (1.0,), 2), [[12]], 1e-15)


def test_an_array_with_no_axes_starts_all_the_paths():
    assert_array_equal(ends(lambda s, _: s, (np.array(2.5), torch.tensor(3)), count=2), [[2.5, 3]] * 2)


def test_each_run_reads_the_arrays_afresh():
    table, starts = np.array([1.0, 2.0]), np.array([10.0])
    paths = rl.Paths(
        init=(starts,),
        steps=2,
        step=lambda s, draw: (s[0] + rl.take(table, draw.step),),
        result=lambda s: s[0],
    )
    assert paths.values(count=1, seed=0) == 13
    table[1], starts[0] = 5, 20
    assert paths.values(count=1, seed=0) == 26


def test_a_state_of_64_values_may_have_a_number_for_each_use():
    rates = np.linspace(1, 2, 64)

    def step(s, draw):
        return [
            (x * rate + rate**2) * 0.5 + 0 * draw.normal() + 1 - 1 for x, rate in zip(s, rates, strict=True)
        ]

    assert_allclose(ends(step, rates**3)[0], (rates**4 + rates**2) / 2, 1e-14)


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (lambda s, d: rl.take([1.0], d.step + 1), ValueError, "index 1 of path 0 is not one of 1 entries"),
        (lambda s, d: rl.take([1.0, 2.0], s[0] + 0.5), ValueError, "index 0.5 of path 0"),
        (lambda s, d: rl.take(np.ones((2, 2)), d.step)[2], ValueError, "index 2 is out of range"),
        (lambda s, d: rl.take([1.0], s[0] > 0), TypeError, "indices is bool"),
        (lambda s, d: rl.take(np.ones(0), d.step), ValueError, "nothing to take"),
        (lambda s, d: rl.take(np.ones(2), d.step, axis=1), ValueError, "axis 1"),
        (lambda s, d: rl.take(np.ones((2, 2)), d.step), TypeError, r"got shape \[2\]"),
        (lambda s, d: rl.take(np.ones((2, 2)), d.step)[:1], TypeError, "only single indices"),
        (lambda s, d: sum(rl.take(np.ones((2, 2)), d.step)), TypeError, "no shape, length or dtype"),
        (lambda s, d: rl.take(s[0], 0), TypeError, "only a table for x"),
        (lambda s, d: rl.interp(s[0], [1, 0], [0, 0]), ValueError, "expected increasing knots"),
        (lambda s, d: rl.interp(s[0], [0, np.nan], [0, 0]), ValueError, "finite knots"),
        (lambda s, d: rl.interp(s[0], [0, 1], [-1e308, 1e308]), ValueError, "further than f64 can hold"),
        (lambda s, d: rl.interp(s[0], [0, 1], [0]), ValueError, "to match xp"),
        (lambda s, d: d.normals([1.0, 2.0])[0], ValueError, "expected a matrix"),
        (lambda s, d: d.normals([[np.nan]])[0], ValueError, "not finite"),
        (lambda s, d: d.normals([[1j]])[0], TypeError, "expected real numbers"),
        (lambda s, d: d.normals([[s[0]]])[0], TypeError, "traced value"),
        (lambda s, d: d.normals(np.eye(65))[0], ValueError, "65 draws in a step are past the limit of 64"),
        (lambda s, d: d.normals(np.ones((65, 1)))[0], ValueError, "65 rows"),
        (lambda s, d: sum(range(400), s[0]), ValueError, "384 different numbers"),
    ],
)
def test_a_wrong_step_is_refused(value, error, message):
    with pytest.raises(error, match=message):
        ends(lambda s, draw: (value(s, draw),))


@pytest.mark.parametrize(
    ("init", "error", "message"),
    [
        ((np.zeros(2),), ValueError, "values for 2 paths, but the run goes on to path 2"),
        ((np.zeros((3, 1)),), ValueError, "one value for each path"),
        (("1",), TypeError, "a number or an array"),
        ((0.0,) * 65, ValueError, "65 values in the state are past the limit of 64"),
    ],
)
def test_a_wrong_start_is_refused(init, error, message):
    with pytest.raises(error, match=message):
        ends(lambda s, _: s, init, count=3)
