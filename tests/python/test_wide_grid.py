"""The wide grid's cells at a small size. The benchmark must accept right results, and only those."""

from importlib import import_module
from pathlib import Path

import pytest

SHRINK = 512


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return import_module("peers")


def spoil(result):
    """In fp8, 2% would round away."""
    return result * 1.02 if result.itemsize > 1 else (result.float() * 0.9).to(result.dtype)


def test_each_cell_is_verified_in_every_result(peers, device):
    for cell in peers.wide(str(device), SHRINK):
        inputs = cell.inputs()
        results = peers.each_of(cell.ways.rooflight(*inputs))
        peers.verify(cell, inputs, results, "rooflight")
        for wrong in results:
            spoilt = tuple(spoil(result) if result is wrong else result for result in results)
            with pytest.raises(SystemExit, match="wrong result"):
                peers.verify(cell, inputs, spoilt, "rooflight")


def test_a_specialist_is_timed_only_if_it_agrees(peers, capsys):
    (cell,) = (cell for cell in peers.wide("cpu", SHRINK) if cell.name.startswith("softmax backward"))
    inputs = cell.inputs()
    result = cell.ways.rooflight(*inputs)
    assert list(peers.specialist_calls(cell, [inputs], result, "cpu")) == ["autograd"]
    assert not peers.specialist_calls(cell, [inputs], 2 * result, "cpu")
    assert "autograd fails on softmax backward" in capsys.readouterr().err
