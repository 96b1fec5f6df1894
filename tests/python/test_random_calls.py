"""The benchmark of random calls, at a small size."""

from importlib import import_module
from itertools import islice
from pathlib import Path

import pytest
import rooflight as rl

LARGEST = 1 << 15


@pytest.fixture
def shapes(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    module = import_module("shapes")
    monkeypatch.setattr(module, "warm_the_heap", lambda: None)
    monkeypatch.setattr(module.Shapes, "time", lambda *_, **__: 1.0)
    return module


def drawn(shapes, seed, ops, count):
    return list(islice(shapes.random_calls(seed, ops, list(shapes.FLOATS), (LARGEST // 8, LARGEST)), count))


def test_a_seed_gives_the_same_calls_and_every_op_is_verified(shapes):
    ops = list(shapes.KINDS)
    assert drawn(shapes, 1, ops, 20) == drawn(shapes, 1, ops, 20) != drawn(shapes, 2, ops, 20)
    bench = shapes.Shapes("cpu", shapes.FLOATS, LARGEST)
    rows = [bench.measure(call) for seed, op in enumerate(ops) for call in drawn(shapes, seed, [op], 3)]
    assert f"Of {3 * len(ops)} calls, 0 are under 0.9" in shapes.summary(rows, 0)


def test_a_wrong_result_ends_the_run(shapes, monkeypatch):
    monkeypatch.setattr(rl, "max", rl.min)
    with pytest.raises(SystemExit, match="wrong result for max"):
        shapes.Shapes("cpu", shapes.FLOATS, LARGEST).measure(*drawn(shapes, 1, ["max"], 1))
