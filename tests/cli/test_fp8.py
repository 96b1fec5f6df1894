"""fp8 in files, quantize and dequantize, and softmax's sinks."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import Cli, assert_same, sample
from safetensors import deserialize


@pytest.mark.parametrize(("name", "stored"), [("float8_e4m3fn", "F8_E4M3"), ("float8_e5m2", "F8_E5M2")])
def test_fp8_goes_through_a_safetensors_file(cli: Cli, name: str, stored: str) -> None:
    x = sample((3, 8))
    scale = np.abs(x).reshape(3, 2, 4).max(-1) / np.float32(ml_dtypes.finfo(name).max)
    q = (x / scale.repeat(4, -1)).astype(name)
    cli.text("quantize", x, name, "--group", 4, "-o", "x.safetensors")
    written = dict(deserialize(Path("x.safetensors").read_bytes()))["q"]
    assert (written["dtype"], written["data"]) == (stored, q.tobytes())
    restored = cli.result("dequantize", "x.safetensors:q", "x.safetensors:scale")
    assert_same(restored, q.astype(np.float32) * scale.repeat(4, -1))

    assert "cast or dequantize" in cli.error("add", "x.safetensors:q", 1)
    assert "holds f32" in cli.start("astype", "x.safetensors:q", name, "-o", "q.npy").stderr
    assert_same(np.load("q.npy"), q.astype(np.float32))


def test_literals(cli: Cli) -> None:
    results = cli.results("quantize", "[1000,-1000,3]", "--dtype", "i8", "--scale", 2)
    assert (results["q"].tolist(), results["scale"].tolist()) == ([127, -127, 2], [2])
    assert cli.result("dequantize", "[127,2,-1,-127]", "[2,1]").tolist() == [254, 4, -1, -127]
    assert cli.result("softmax", "[0]", "--sinks", 0).tolist() == [0.5]
