"""The further distributions and Sobol points, as fills, in fused functions and in paths.

`rooflight check` has their references, and the tests of their fit.
"""

import pickle

import numpy as np
import pytest
import rooflight as rl
import torch
from test_paths import any_device, examples  # noqa: F401

FILLS = {
    "exponential": {},
    "gamma": {"alpha": 0.7},
    "poisson": {"rate": 40.0, "dtype": "float32"},
    "stable": {"alpha": 1.3, "beta": -0.5},
    "integers": {"low": -3, "high": 1000},
    "sobol": {},
}


def one_step(step, **options):
    return rl.Paths(
        init=(0.0,), steps=1, step=lambda s, draw: (step(draw),), result=lambda s: s[0], **options
    )


@pytest.mark.parametrize("name", FILLS)
def test_a_slice_and_a_fused_draw_are_the_fill(name):
    def draw(rows, **options):
        return getattr(rl.random, name)((rows, 3), seed=5, stream=2, **FILLS[name], **options)

    whole = draw(700)
    np.testing.assert_array_equal(draw(99, offset=301 if name == "sobol" else 903), whole[301:400])
    np.testing.assert_array_equal(rl.fuse(lambda: -draw(700))(), -whole)


@pytest.mark.parametrize(("alpha", "beta"), [(0.6, 0.9), (1.0, -0.7), (1.0, 0.0), (1.6, 1.0), (2.0, 0.5)])
def test_stable_draws_have_the_characteristic_function_of_s1(alpha, beta):
    x = rl.random.stable(100_000, seed=1, alpha=alpha, beta=beta, dtype="float64")
    for t in (0.3, 1.7):
        turn = -2 / np.pi * np.log(t) if alpha == 1 else np.tan(np.pi * alpha / 2)
        assert (
            abs(np.exp(1j * t * x).mean() - np.exp(-(t**alpha) * (1 - 1j * beta * turn))) < 4 / len(x) ** 0.5
        )


def test_counts_are_integers_unless_floats_are_asked_for():
    counts = rl.random.poisson(1000, seed=1, rate=6.5)
    assert counts.dtype == rl.random.integers(1, seed=1, high=2).dtype == np.int64
    np.testing.assert_array_equal(counts, rl.random.poisson(1000, seed=1, rate=6.5, dtype="float32"))
    # f32 would make them all even.
    assert 400 < (rl.random.poisson(1000, seed=1, rate=1e15) % 2).sum() < 600


def test_a_parameter_may_be_traced(any_device):  # noqa: F811
    # A gamma mixture of Poisson counts is negative binomial, with a mean of 6 and a variance of 18.
    paths = one_step(lambda draw: draw.poisson(2 * draw.gamma(3)), dtype="float32")
    found = paths.moments(count=50_000, seed=1, device=any_device)
    assert abs(found.mean - 6) < 4 * found.std_error
    assert found.variance == pytest.approx(18, rel=0.04)


def test_integers_pick_from_a_table():
    picked = one_step(lambda draw: rl.take([1.0, 10.0, 100.0], draw.integers(0, 3))).values(
        count=3000, seed=1
    )
    assert np.unique(picked, return_counts=True)[1] == pytest.approx([1000] * 3, abs=105)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rl.random.gamma(0, seed=1, alpha=-1), ValueError, "alpha is -1.0"),
        (lambda: rl.random.poisson(1, seed=1, rate=np.nan), ValueError, "rate is NaN"),
        (lambda: rl.random.stable(1, seed=1, alpha=1, beta=2), ValueError, "beta is 2.0"),
        (lambda: rl.random.integers(1, seed=1, low=2, high=2), ValueError, "expected low to be less"),
        (lambda: one_step(lambda draw: draw.gamma(0)), ValueError, "alpha is 0.0"),
        (lambda: one_step(lambda draw: draw.stable(draw.uniform())), TypeError, "alpha must be a number"),
        (lambda: rl.random.sobol((2, 2)), ValueError, "needs a seed"),
        (lambda: rl.random.sobol((1 << 30, 30_000), seed=1), ValueError, "limit of 21201"),
        (
            lambda: one_step(rl.Draw.normal).values(count=1, seed=1, replicates=4),
            ValueError,
            "need generator",
        ),
        (lambda: one_step(rl.Draw.normal).values(count=1, seed=1, generator="halton"), ValueError, "halton"),
    ],
)
def test_what_is_invalid_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("model", ["merton", "stable_walk"])
def test_the_jumps_have_their_exact_values(examples, device, model):  # noqa: F811
    paths, exact = getattr(examples("jumps"), model)("float64")
    found = paths.moments(count=100_000, seed=1, device=device)
    assert abs(found.mean - exact) < 4 * found.std_error < 0.03 * exact


def test_plain_points_are_pytorchs():
    engine = torch.quasirandom.SobolEngine(1111).fast_forward(100)
    points = rl.random.sobol((300, 1111), scramble=False, offset=100, dtype="float64")
    np.testing.assert_array_equal(points, engine.draw(300, dtype=torch.float64))


def test_a_scramble_keeps_one_point_in_each_cell():
    points = rl.random.sobol((1024, 40), seed=1)
    assert 0 < points.min() < points.max() < 1
    assert (np.arange(1024) == np.sort(np.floor(points * 1024), axis=0).T).all()
    assert len(np.unique(np.floor(points[:, :2] * 32), axis=0)) == 1024


def test_a_graph_captures_a_fill_of_sobol_points(cuda):
    # So many dimensions need direction numbers that the GPU has yet to get.
    points, graph = torch.zeros(300, 2000, device=cuda), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rl.random.sobol(points.shape, seed=5, offset=9, out=points)
    graph.replay()
    np.testing.assert_array_equal(points.cpu(), rl.random.sobol(points.shape, seed=5, offset=9))


def test_a_replicate_is_a_fill():
    paths = rl.Paths(init=(0.0,), steps=5, step=lambda s, draw: (draw.uniform(),), result=lambda s: s[0])
    got = paths.trajectories(count=200, seed=3, first=7, generator="sobol", replicates=2)[:, 1:]
    fills = [rl.random.sobol((100, 5), seed=3, stream=first, dtype="float64") for first in (7, 107)]
    np.testing.assert_array_equal(got, np.concatenate(fills))


def test_replicates_travel_and_merge():
    paths = one_step(rl.Draw.exponential)

    def run(method, replicates, first=0):
        return method(count=64 * replicates, seed=1, first=first, generator="sobol", replicates=replicates)

    means = run(paths.values, 4).reshape(4, -1).mean(axis=1)
    for method, last in ((paths.moments, lambda own: own), (paths.trajectory_moments, lambda own: own[-1])):
        alone, others = (
            pickle.loads(pickle.dumps(own)) for own in (run(method, 1), run(method, 3, first=64))
        )
        assert np.isnan(last(alone).std_error)
        for both in (last(alone.merge(others)), last(run(method, 4))):
            assert (both.count, both.std_error) == (256, pytest.approx(means.std(ddof=1) / 2))


def test_sobol_errs_a_fifth_as_much_and_its_interval_holds(examples, device):  # noqa: F811
    sobol = examples("sobol")
    paths, many = sobol.asian("float64"), 1 << 20
    plain, even = (
        paths.moments(count=many, seed=1, generator=own, device=device) for own in sobol.GENERATORS
    )
    assert all(own.std_error < other.std_error / 5 for own, other in zip(even, plain, strict=True))
    assert abs(even[1].mean - sobol.EXACT_GEOMETRIC) < plain[1].std_error / 5
    count = 1 << 12 if device == "cpu" else many
    calls = [
        paths.moments(count=count, seed=seed, generator="sobol", device=device)[1] for seed in range(200)
    ]
    assert 175 <= sum(abs(own.mean - sobol.EXACT_GEOMETRIC) <= 1.96 * own.std_error for own in calls) <= 198


def test_the_sobol_example_plots(examples, tmp_path, monkeypatch):  # noqa: F811
    plot = tmp_path / "errors.png"
    monkeypatch.setattr("sys.argv", ["sobol.py", "--device", "cpu", "--power", "12", "--plot", str(plot)])
    examples("sobol").main()
    assert plot.read_bytes().startswith(b"\x89PNG")
