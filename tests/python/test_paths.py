"""Simulations, and the examples that use them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl
from numpy.testing import assert_allclose, assert_array_equal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return __import__


def walk(steps=9, **options):
    usual = {"init": (0.0,), "step": lambda s, draw: (s[0] + draw.normal(),), "result": lambda s: s[0]}
    return rl.Paths(steps=steps, **usual | options)


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.numpy()


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def any_device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)


def test_a_path_draws_the_documented_elements_of_its_stream(any_device):
    paths = walk(
        init=(0.0,) * 4,
        step=lambda s, draw: (draw.normal(), draw.uniform(), draw.normal(), s[3] + draw.step),
        result=lambda s: s,
        dtype="float32",
    )
    first, uniform, second, total = map(
        on_host, paths.trajectories(count=3, seed=5, first=2**40, device=any_device)
    )
    for path in range(3):
        stream = {"seed": 5, "stream": 2**40 + path}
        assert_allclose(
            np.stack([first[path, 1:], second[path, 1:]], -1), rl.random.normal((9, 2), **stream), 0, 4e-5
        )
        assert_array_equal(uniform[path, 1:], rl.random.uniform(9, offset=2**63, open=True, **stream))
    assert_array_equal(total, [np.cumsum([0, *range(9)])] * 3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_trajectories_and_moments_agree_in_any_split(dtype):
    paths = walk(dtype=dtype)
    values = paths.values(count=1000, seed=1)
    assert (values.shape, values.dtype) == ((1000,), dtype)
    assert_array_equal(paths.trajectories(count=1000, seed=1)[:, -1], values)
    assert_array_equal(paths.values(count=377, seed=1, first=623), values[623:])
    merged = paths.moments(count=623, seed=1).merge(paths.moments(count=377, seed=1, first=623))
    assert_allclose(
        [merged.mean, merged.variance], [values.mean(dtype="f8"), values.var(ddof=1, dtype="f8")], 1e-12
    )
    assert paths.values(count=0, seed=1).shape == (0,)


def test_a_long_run_reports_progress_and_can_be_stopped():
    shares = []
    walk(10_000).moments(count=10, seed=0, progress=shares.append)
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert shares[-1] == 1
    with pytest.raises(ZeroDivisionError):
        walk().moments(count=10**15, seed=0, progress=lambda _: 1 / 0)


def test_a_bar_shows_the_progress_and_ends_its_line(capsys):
    paths = walk(10_000)
    assert paths.moments(count=10, seed=0, progress=True) == paths.moments(count=10, seed=0, progress=False)
    shown = capsys.readouterr()
    assert (shown.out, shown.err[:5], shown.err[-1]) == ("", "\r  0%", "\n")
    assert shown.err.split("\r")[-1].startswith(f"100% |{'#' * 30}|")
    with pytest.raises(TypeError, match="progress must be True"):
        paths.moments(count=10, seed=0, progress="yes")


def test_by_default_many_small_steps_have_no_bias(device):
    dt = 1 / 1000

    def growth(volatility):
        def step(s, draw):
            return (s[0] * (1 + 0.05 * dt + volatility * dt**0.5 * draw.normal()),)

        return walk(1000, init=(100.0,), step=step)

    shocks = np.stack([rl.random.normal(1000, seed=1, stream=path, dtype="float64") for path in range(9)])
    exact = 100 * np.prod(1 + 0.05 * dt + 0.01 * dt**0.5 * shocks, axis=1)
    assert_allclose(on_host(growth(0.01).values(count=9, seed=1, device=device)), exact, 1e-11)
    # In float32 the mean is 0.006 too low.
    ends = growth(0.001).moments(count=20_000, seed=1, device=device)
    assert abs(ends.mean - 105.12698) < 3 * ends.std_error < 0.003


@pytest.mark.parametrize("method", ["values", "trajectories", "moments"])
def test_wgpu_says_to_name_float32(wgpu, method):
    with pytest.raises(ValueError, match="name float32"):
        getattr(walk(), method)(count=3, seed=0, device=wgpu)


def test_each_run_reads_what_is_captured_afresh():
    rates, scale = np.array([0.1, 1.0]), 1
    paths = walk(
        2, step=lambda s, _: (s[0] + rates[0],), result=lambda s: s[0] * scale if scale else (s[0],) * 2
    )
    assert paths.values(count=1, seed=0) == 0.2
    rates[0], scale = 0.5, 3
    assert paths.moments(count=1, seed=0).mean == 3
    scale = 0
    assert_array_equal(paths.trajectories(count=1, seed=0), [[[0, 0.5, 1]]] * 2)


def test_a_step_computes_as_it_would_on_numbers():
    def step(s, draw):
        x = s[0]
        x += rl.exp(0.1) + rl.where(s[0] > 0, 1, 0) / 4 + rl.where(draw.step < 0, 0.3, 0.1)
        return x, s[0] // 0.75

    ends = walk(1, init=(2.0, 0.0), step=step, result=lambda s: s).values(count=1, seed=0)
    assert_allclose(ends, [[2 + np.exp(0.1) + 0.25 + 0.1], [2]], 1e-14)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"init": 0.0}, TypeError, "init must be a sequence"),
        ({"steps": -1}, ValueError, "steps is -1"),
        ({"steps": 2**24 + 1}, ValueError, "past the limit"),
        ({"dtype": "float16"}, TypeError, "expected f32 or f64"),
        ({"step": lambda s, draw: (s[0], s[0])}, ValueError, "step gives 2 values, but init has 1"),
        ({"step": lambda s, draw: None}, TypeError, "step must give numbers"),
        ({"step": lambda s, draw: (s[0] if draw.step else 0,)}, TypeError, "control flow"),
        ({"step": lambda s, draw: (s[0] + np.zeros(3),)}, TypeError, "one number at a time"),
        ({"step": lambda s, draw: (rl.random.normal((), seed=0),)}, TypeError, "not fills"),
        ({"result": lambda s: rl.sum(s[0])}, TypeError, "cannot reduce"),
        ({"result": lambda s: s[0].astype("int32") / 2}, TypeError, "cast them to f32"),
        ({"result": lambda s: s[0] > 0}, TypeError, "result gives bool"),
    ],
)
def test_a_wrong_simulation_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        walk(**options)


def test_a_wrong_range_is_refused():
    with pytest.raises(ValueError, match="count is -1"):
        walk().values(count=-1, seed=0)
    with pytest.raises(MemoryError):
        walk().trajectories(count=10**15, seed=0)


def test_the_interval_holds_the_true_price_95_times_in_100(examples, device):
    options = examples("options")
    assert pytest.approx(10.450583572, abs=1e-9) == options.EXACT_EUROPEAN
    calls = {
        options.EXACT_EUROPEAN: [options.european(100_000, seed, device) for seed in range(200)],
        options.EXACT_GEOMETRIC: [
            options.ASIAN.moments(count=4000, seed=seed, device=device)[1] for seed in range(200)
        ],
    }
    for price, estimates in calls.items():
        assert 180 <= sum(abs(own.mean - price) <= 1.96 * own.std_error for own in estimates) <= 198


def test_the_processes_have_their_known_moments(examples, any_device):
    processes = examples("processes")
    for paths, mean, variance in processes.PROCESSES.values():
        ends = paths.moments(count=300_000, seed=1, device=any_device)
        for estimate, truth, error in processes.compare(ends, mean, variance).values():
            assert abs(estimate - truth) < 4 * error


@pytest.mark.parametrize("model", ["basket", "local_volatility", "heston"])
def test_the_models_have_their_exact_prices(examples, device, model):
    paths, prices = getattr(examples("models"), model)("float64")
    calls = paths.moments(count=50_000 if device == "cpu" else 200_000, seed=1, device=device)
    for call, exact in zip(calls, prices, strict=True):
        assert abs(call.mean - exact) < 4 * call.std_error < 0.1 * exact


def test_the_geometric_call_controls_the_arithmetic_one(examples, device):
    options = examples("options")
    calls = options.ASIAN.covariance(count=100_000, seed=1, device=device)
    price, error = options.controlled(calls)
    assert abs(price - arithmetic_asian(options)) < 4 * error
    assert error < np.sqrt(calls.covariance[0, 0] / calls.count) / 30


def arithmetic_asian(options):
    """By recursion on the density of log(1 + the later fixings over this one), on a grid."""
    deviation, drift = options.VOLATILITY * options.DT**0.5, options.DRIFT * options.DT
    offsets = np.arange(-9, 9.1, 0.5) * deviation
    points, weights = np.zeros(1), np.ones(1)
    for _ in range(options.FIXINGS):
        grid = np.arange(points[0] + offsets[0], points[-1] + offsets[-1], deviation / 2) + drift
        density = np.exp(-0.5 * ((grid[:, None] - drift - points) / deviation) ** 2) @ weights
        kept, before = density > 1e-14 * density.max(), (points, weights)
        points, weights = np.log1p(np.exp(grid[kept])), density[kept] / density.sum()
    # The last return is integrated exactly, since the payoff has a kink.
    scale = np.log(options.DT)
    return sum(
        w * options.lognormal_call(x + scale + drift, deviation**2) for x, w in zip(*before, strict=True)
    )


def test_the_options_example_plots(tmp_path):
    command = [sys.executable, EXAMPLES / "options.py", "--device", "cpu"]
    assert "exactly 10.450583572" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert (tmp_path / "convergence.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("ranks", [2, *(pytest.param(n, marks=pytest.mark.thorough) for n in (1, 3))])
def test_ranks_agree_with_one_process(examples, ranks):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks)]
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [*launcher, *rendezvous, EXAMPLES / "distributed.py", "--count", "100001"]
    merged = json.loads(subprocess.check_output(command, text=True, timeout=300))
    alone = examples("options").ASIAN.moments(count=100_001, seed=1)[0]
    assert merged == pytest.approx({name: getattr(alone, name) for name in merged}, rel=1e-6)
    assert merged["count"] == 100_001


def test_no_device_is_the_cpu():
    still = rl.Paths(init=(2.0,), steps=1, step=lambda s, _: s, result=lambda s: s[0])
    assert still.values(count=2, seed=0, device=None).tolist() == [2, 2]


def test_a_step_may_multiply_by_a_mask():
    paths = walk(3, init=(-1.5,), step=lambda s, _: (s[0] + 1 + np.where(s[0] > 0, 1, 0.0) * (s[0] > 0),))
    assert paths.values(count=1, seed=0).tolist() == [2.5]
