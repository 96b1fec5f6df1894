"""The benchmark of random calls, at a small size."""

from itertools import islice

import pytest
import rooflight as rl
from parts import timing
from parts.random_shapes import Shapes
from workloads.random_calls import FLOATS, KINDS, random_calls

LARGEST = 1 << 15


@pytest.fixture
def shapes(monkeypatch):
    monkeypatch.setattr(timing, "warm_the_heap", lambda: None)
    monkeypatch.setattr(Shapes, "time", lambda *_, **__: 1.0)
    return Shapes("cpu", FLOATS, LARGEST)


def drawn(seed, ops, count):
    return list(islice(random_calls(seed, ops, list(FLOATS), (LARGEST // 8, LARGEST)), count))


def test_a_seed_gives_the_same_calls_and_every_op_is_verified(shapes):
    ops = list(KINDS)
    assert drawn(1, ops, 20) == drawn(1, ops, 20) != drawn(2, ops, 20)
    rows = [shapes.measure(call) for seed, op in enumerate(ops) for call in drawn(seed, [op], 3)]
    assert [row["name"].split()[0] for row in rows[::3]] == ops


def test_a_wrong_result_ends_the_run(shapes, monkeypatch):
    monkeypatch.setattr(rl, "max", rl.min)
    with pytest.raises(SystemExit, match="wrong result for max"):
        shapes.measure(*drawn(1, ["max"], 1))
