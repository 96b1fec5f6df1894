"""The wide grid's cells at a small size. The benchmark must accept right results, and only those."""

import pytest
from parts import peers
from workloads.cells import each_of
from workloads.verifying import verify
from workloads.wide import wide

SHRINK = 512


def spoil(result):
    """In fp8, 2% would round away."""
    return result * 1.02 if result.itemsize > 1 else (result.float() * 0.9).to(result.dtype)


def test_each_cell_is_verified_in_every_result(device):
    for cell in wide(str(device), SHRINK):
        inputs = cell.inputs()
        results = each_of(cell.ways.rooflight(*inputs))
        verify(cell, inputs, results, "rooflight")
        for wrong in results:
            spoilt = tuple(spoil(result) if result is wrong else result for result in results)
            with pytest.raises(SystemExit, match="wrong result"):
                verify(cell, inputs, spoilt, "rooflight")


def test_a_specialist_is_timed_only_if_it_agrees(capsys):
    (cell,) = (cell for cell in wide("cpu", SHRINK) if cell.name.startswith("softmax backward"))
    inputs = cell.inputs()
    result = cell.ways.rooflight(*inputs)
    assert list(peers.specialist_calls(cell, [inputs], result, "cpu")) == ["autograd"]
    assert not peers.specialist_calls(cell, [inputs], 2 * result, "cpu")
    assert "autograd fails on softmax backward" in capsys.readouterr().err
