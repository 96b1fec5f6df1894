"""Every op and option reaches the right kernel: each against NumPy in f64."""

import inspect
import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import pytest
import rooflight as rl
from harness import BF16, Array, Cli, assert_same, sample
from rooflight._signatures import SIGNATURES

X = sample((3, 4, 6))
POSITIVE = np.abs(X) + np.float32(0.1)
WEIGHT, BIAS = sample((6,), seed=1), sample((6,), seed=2)
KEEP = sample((4, 6), bool)

erf = np.vectorize(math.erf)


def wide(x: Array) -> Array:
    return x.astype(np.float64) if x.dtype.kind in "fV" else x


def assert_close(got: Array, expected: Array, terms: Array | float = 0.0, rtol: float = 1e-5) -> None:
    """Floats are f32 within `rtol` of the larger of the result and its `terms`. The rest are exact."""
    expected = np.asarray(expected)
    if expected.dtype.kind != "f":
        return assert_same(got, expected)
    assert (got.dtype, got.shape) == (np.dtype(np.float32), expected.shape)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    limit = np.asarray(rtol * np.maximum(np.abs(expected), terms))
    assert np.all(np.abs(got[finite] - expected[finite]) <= limit[finite]), (got, expected)


def gelu_tanh(x: Array) -> Any:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def log_softmax(z: Array, axis: int = -1) -> Any:
    return z - np.logaddexp.reduce(z, axis=axis, keepdims=True)


UNARY: dict[str, Callable[[Array], Any]] = {
    **{name: getattr(np, name) for name in ["exp", "log", "log1p", "sqrt", "sin", "cos", "tanh"]},
    **{name: getattr(np, name) for name in ["negative", "abs", "floor", "ceil", "round", "logical_not"]},
    "rsqrt": lambda x: x**-0.5,
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
}
BINARY = ["add", "subtract", "multiply", "divide", "floor_divide", "minimum", "maximum", "pow"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
LOGICAL = ["logical_and", "logical_or"]
REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ["sum", "prod", "min", "max", "mean", "var", "argmin", "argmax"]},
    "any": np.any,
    "all": np.all,
    "logsumexp": lambda x, **options: np.log(np.sum(np.exp(x), **options)),
}
SCANS: dict[str, tuple[np.ufunc, float]] = {
    "cumsum": (np.add, 0),
    "cumprod": (np.multiply, 1),
    "cummin": (np.minimum, np.inf),
    "cummax": (np.maximum, -np.inf),
}


def test_help_lists_every_op(cli: Cli) -> None:
    lines = cli.text("--help").split("Ops, with")[1].splitlines()
    listed = [name for line in lines if line.startswith("  ") and line[2] != " " for name in line.split()]
    assert listed == [name.removeprefix("random.") for name in SIGNATURES]


@pytest.mark.parametrize("name", SIGNATURES)
def test_each_op_gives_what_its_example_does_in_python(cli: Cli, name: str) -> None:
    function, signature = attrgetter(name)(rl), SIGNATURES[name]
    given = eval(f"bind({signature.example})", {"bind": inspect.signature(function).bind, "np": np})
    words = [own.tolist() if isinstance(own, np.ndarray) else own for own in given.args]
    for key, value in given.kwargs.items():
        words += [f"--{key}"] if value is True else [f"--{key}", "false" if value is False else value]
    got, want = cli.results(name, *words, "--device", "cpu"), function(*given.args, **given.kwargs)
    for result, own in zip(signature.results, want if isinstance(want, tuple) else [want], strict=True):
        assert_same(got[result.name], own)


def test_lookups(cli: Cli) -> None:
    indices = sample((3, 4, 2), np.int8) % 6
    assert_same(cli.result("take", X, "[-1,0]"), X[[-1, 0]])
    assert_same(cli.result("take", X, "--indices", indices, "--axis", 2), np.take(X, indices, 2))
    assert_same(cli.result("take_along_axis", X, indices), np.take_along_axis(X, indices, -1))
    assert_close(
        cli.result("interp", X, np.sort(WEIGHT), BIAS), np.interp(X, np.sort(WEIGHT), BIAS), terms=1.0
    )
    assert "out of range" in cli.error("take", X, "[3]")


def test_compaction_and_counting(cli: Cli) -> None:
    assert_same(cli.result("compress", KEEP[0], X, "--axis", -1), X[..., KEEP[0]])
    assert_same(cli.result("flatnonzero", KEEP), np.flatnonzero(KEEP))
    assert cli.text("flatnonzero", "[0,3,4]", "--size", 1) == "out: i64 [1]\n[1]\ncount: i64 []\n2\n"
    assert_same(cli.result("bincount", KEEP, "--length", 2), np.bincount(KEEP.ravel()))
    assert_same(
        cli.result("histogram", X, "--bins", 7, "--range", "-1,100"), np.histogram(X, 7, (-1, 100))[0]
    )
    assert "expected two numbers" in cli.error("histogram", X, "--bins", 7, "--range", 1)
    assert "--length is required" in cli.error("bincount", KEEP)


@pytest.mark.parametrize("op", UNARY)
def test_unary(cli: Cli, op: str) -> None:
    x = KEEP if op == "logical_not" else POSITIVE if op in ("log", "log1p", "sqrt", "rsqrt") else X
    terms = np.abs(x) if op.startswith("gelu") else 1.0 if op in ("sin", "cos") else 0.0
    assert_close(cli.result(op, x), UNARY[op](wide(x)), terms)


def test_gelu_approximate(cli: Cli) -> None:
    assert_close(cli.result("gelu", X, "--approximate", "tanh"), gelu_tanh(wide(X)), np.abs(X))
    assert_same(cli.result("gelu", X, "--approximate", "none"), cli.result("gelu", X))


@pytest.mark.parametrize("op", BINARY + COMPARISONS + LOGICAL)
def test_binary_broadcasts(cli: Cli, op: str) -> None:
    a = KEEP if op in LOGICAL else POSITIVE if op == "pow" else X
    assert_close(cli.result(op, a, a[1]), getattr(np, op)(wide(a), wide(a[1])))


def test_integer_divisions(cli: Cli) -> None:
    a, b = np.int32([-7, 7, -7, 6, 5]), np.int32([2, -2, -2, 3, 0])
    assert_same(cli.result("floor_divide", a, b), np.int32([-4, -4, 3, 2, 0]))
    assert_same(cli.result("trunc_divide", a, b), np.int32([-3, -3, 3, 2, 0]))


def test_scalars_on_either_side(cli: Cli) -> None:
    assert_close(cli.result("subtract", X, "-2.5"), wide(X) + 2.5)
    assert_close(cli.result("divide", "-1e-3", X), -1e-3 / wide(X))
    assert_close(cli.result("maximum", "-inf", X), wide(X))
    assert_close(cli.result("multiply", X, "-.5"), wide(X) / -2)


def test_a_scalar_is_not_rounded_to_a_half_dtype(cli: Cli) -> None:
    assert_same(cli.result("subtract", np.array([256], BF16), 257), np.array([-1], BF16))


@pytest.mark.parametrize("n", [5, 0, -2])
def test_powi(cli: Cli, n: int) -> None:
    assert_close(cli.result("powi", X, n), wide(X) ** n)
    assert_close(cli.result("powi", X, "--n", n), wide(X) ** n)


def test_clip(cli: Cli) -> None:
    assert_same(cli.result("clip", X, -1, 0.5), X.clip(-1, 0.5))
    assert_same(cli.result("clip", X, 0), X.clip(0, None))
    assert_same(cli.result("clip", X, "None", 0), X.clip(None, 0))
    assert_same(cli.result("clip", X, "--high", WEIGHT, "--low", "-inf"), X.clip(None, WEIGHT))


def test_where(cli: Cli) -> None:
    assert_same(cli.result("where", KEEP, X, WEIGHT), np.where(KEEP, X, WEIGHT))
    assert_same(cli.result("where", KEEP, X, "-inf"), np.where(KEEP, X, -np.inf))
    assert_same(cli.result("where", KEEP, 1, 0), KEEP.astype(np.int64))


def test_astype(cli: Cli) -> None:
    assert_same(cli.result("astype", X, "bf16"), X.astype(BF16))
    assert_same(cli.result("astype", X * 10, "--dtype", "int8"), (X * 10).astype(np.int8))


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions(cli: Cli, op: str) -> None:
    x, reference = wide(POSITIVE), REDUCTIONS[op]
    assert_close(cli.result(op, POSITIVE), reference(x))
    assert_close(cli.result(op, POSITIVE, "--axis", -2, "--keepdims"), reference(x, axis=-2, keepdims=True))


@pytest.mark.parametrize("axes", ["0,2", "-1,0", "(0, -1)", "[0,2]", "0 --axis 2"])
def test_several_axes(cli: Cli, axes: str) -> None:
    arguments = axes.split() if "--" in axes else [axes]
    assert_same(cli.result("max", "--axis", *arguments, X), X.max(axis=(0, 2)))


def test_reduction_options(cli: Cli) -> None:
    halves = POSITIVE.astype(BF16)
    assert_close(cli.result("sum", halves, "--dtype", "f32"), wide(halves).sum(), rtol=2**-19)
    assert_close(cli.result("var", X, "--ddof", 1, "--axis", "None"), wide(X).var(ddof=1))


@pytest.mark.parametrize("op", SCANS)
def test_scans(cli: Cli, op: str) -> None:
    (fold, identity), x = SCANS[op], wide(POSITIVE)
    assert_close(cli.result(op, POSITIVE), fold.accumulate(x, axis=-1), rtol=2**-19)
    shifted = np.concatenate([np.full((1, 4, 6), identity), x[:0:-1]])
    got = cli.result(op, POSITIVE, "--axis", 0, "--exclusive", "--reverse")
    assert_close(got, fold.accumulate(shifted, axis=0)[::-1], rtol=2**-19)


def test_scan_dtype(cli: Cli) -> None:
    x = sample((9,), np.uint8)
    assert_same(cli.result("cumsum", x), x.cumsum())
    assert_same(cli.result("cumsum", x, "--dtype", "u8"), x.cumsum(dtype=np.uint8))


def test_recurrences_and_segments(cli: Cli) -> None:
    assert (
        cli.text("linear_scan", "[0,2,3]", "[1,1,1]", "--device", "cpu").strip().endswith("1.0,  3.0, 10.0]")
    )
    gates, offsets = np.tanh(X), np.int32([0, 1, 1, 4])
    got = cli.result("linear_scan", gates, X, "--axis", 1, "--offsets", offsets, "--initial", X[:, :3])
    assert_close(got[:, 1], wide(gates[:, 1]) * X[:, 2] + X[:, 1], terms=1.0)
    assert_close(cli.result("logcumsumexp", X), np.logaddexp.accumulate(wide(X), -1), terms=1.0)
    assert_same(
        cli.result("max", X, "--axis", -1, "--offsets", "[0,2,6]"), np.maximum.reduceat(X, [0, 2], -1)
    )
    assert "offsets ends with 5, expected the axis's length 6" in cli.error("cumsum", X, "--offsets", "[0,5]")


QUERY, KEY = np.indices((4, 6))
SHOWN = KEEP | (KEY == 0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], log_softmax(wide(X))),
        (["--axis", 1], log_softmax(wide(X), 1)),
        (["--scale", -3, "--softcap", 2], log_softmax(2 * np.tanh(-1.5 * wide(X)))),
        (["--mask", SHOWN], log_softmax(np.where(SHOWN, wide(X), -np.inf))),
        (["--mask", BIAS], log_softmax(wide(X) + BIAS)),
        (["--causal"], log_softmax(np.where(KEY <= QUERY + 2, wide(X), -np.inf))),
        (["--causal", "--window", 3], log_softmax(np.where(abs(KEY - QUERY - 1) <= 1, wide(X), -np.inf))),
    ],
)
def test_softmax(cli: Cli, options: list[object], expected: Array) -> None:
    assert_close(cli.result("softmax", X, *options), np.exp(expected))
    assert_close(cli.result("log_softmax", X, *options), expected, terms=1.0)


def test_none_stands_for_the_default(cli: Cli) -> None:
    nones = [word for name in ("dtype", "window", "softcap", "mask") for word in (f"--{name}", "None")]
    assert_same(cli.result("softmax", X, *nones), cli.result("softmax", X))


def test_softmax_dtype(cli: Cli) -> None:
    halves = X.astype(np.float16)
    assert_close(cli.result("softmax", halves, "--dtype", "float32"), np.exp(log_softmax(wide(halves))))


def test_rms_norm(cli: Cli) -> None:
    # Small enough for eps to count.
    x = X / 256
    mean_square = np.mean(wide(x) ** 2, axis=-1, keepdims=True)
    assert_close(cli.result("rms_norm", x), x / np.sqrt(mean_square + 1e-5))
    assert_close(cli.result("rms_norm", x, WEIGHT, "--eps", 1e-6), x / np.sqrt(mean_square + 1e-6) * WEIGHT)
    for spelling in ("--weight-offset", "--weight_offset"):
        got = cli.result("rms_norm", x, "--weight", WEIGHT, spelling, 4)
        assert_close(got, x / np.sqrt(mean_square + 1e-5) * (wide(WEIGHT) + 4))


def test_layer_norm(cli: Cli) -> None:
    x = wide(X)
    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.5)
    assert_close(cli.result("layer_norm", X, WEIGHT, BIAS, "--eps", 0.5), normed * WEIGHT + BIAS, terms=1.0)
    assert_close(cli.result("layer_norm", X, "--bias", BIAS, "--eps", 0.5), normed + BIAS, terms=1.0)


@pytest.mark.parametrize(
    ("options", "first", "second", "rows"),
    [
        ([], [0, 1], [2, 3], [0, 1, 2, 3]),
        (["--interleaved"], [0, 2], [1, 3], [0, 1, 2, 3]),
        (["--positions", "[3,3,0,1]"], [0, 1], [2, 3], [3, 3, 0, 1]),
        (["--seq-axis", -3, "--positions", np.array([2, 0, 1], "i4")], [0, 1], [2, 3], [[2], [0], [1]]),
    ],
)
def test_rope(cli: Cli, options: list[object], first: list[int], second: list[int], rows: list[Any]) -> None:
    angles = sample((4, 2))
    cos, sin, expected = np.cos(angles), np.sin(angles), wide(X)
    turned = (expected[..., first] + 1j * expected[..., second]) * (cos + 1j * sin)[np.array(rows)]
    expected[..., first], expected[..., second] = turned.real, turned.imag
    assert_close(cli.result("rope", X, cos, sin, *options), expected, terms=1.0)
    both = cli.results("rope_qk", X, -X, cos, sin, *options)
    assert_close(both["q"], expected, terms=1.0)
    assert_close(both["k"], -expected, terms=1.0)


@pytest.mark.parametrize("activation", ["silu", "gelu", "gelu_tanh", "sigmoid"])
def test_glu(cli: Cli, activation: str) -> None:
    gate, up = X[..., :3], X[..., 3:]
    options = [] if activation == "silu" else ["--activation", activation]
    expected = UNARY.get(activation, gelu_tanh)(wide(gate)) * up
    for inputs in ([gate, up], [X]):
        assert_close(cli.result("glu", *inputs, *options), expected, abs(gate * up))


@pytest.mark.parametrize("norm", ["rms_norm", "layer_norm"])
def test_added_norms_equal_the_separate_ops(cli: Cli, norm: str) -> None:
    both = cli.results(f"add_{norm}", X, POSITIVE, WEIGHT, "--bias", BIAS, "--eps", 0.5)
    assert_same(both["sum"], X + POSITIVE)
    assert_same(both["out"], cli.result(norm, X + POSITIVE, WEIGHT, "--bias", BIAS, "--eps", 0.5))


def test_two_results_are_printed_by_name(cli: Cli) -> None:
    text = cli.text("add_rms_norm", "[1,-3]", "[3,-1]", "--eps", 0)
    assert text == "out: f64 [2]\n[ 1.0, -1.0]\nsum: f64 [2]\n[ 4.0, -4.0]\n"


def test_top_k_gives_values_and_indices(cli: Cli) -> None:
    assert cli.text("top_k", "[1,7,3,7]", 2) == "values: i64 [2]\n[7, 7]\nindices: i64 [2]\n[1, 3]\n"
    x = np.array([[4, 0], [2, 9], [2, 1]], np.float16)
    results = cli.results("top_k", x, 2, "--axis", 0, "--largest", "false", "--index-dtype", "u32")
    assert_same(results["values"], np.array([[2, 0], [2, 1]], np.float16))
    assert_same(results["indices"], np.array([[1, 0], [2, 2]], np.uint32))
    assert "is missing K" in cli.error("top_k", "[1,2]")
    assert "k is 3, but x has shape [2]" in cli.error("top_k", "[1,2]", 3)
    assert "expected true or false" in cli.error("top_k", "[1,2]", 1, "--largest=maybe")
    assert "an index is i64 or u32, not f32" in cli.error("top_k", "[1,2]", 1, "--index-dtype", "f32")


def test_bits_match_curand(cli: Cli) -> None:
    expected = np.array([1611620758, 2412640497, 747558969, 619510894, 4026575565], np.uint32)
    for op in ("bits", "random.bits"):
        assert_same(cli.result(op, "--shape", 5, "--seed", 42, "--stream", 7, "--offset", 5), expected)


def test_uniforms_and_normals_follow_from_the_bits(cli: Cli) -> None:
    drawn = {}
    for generator in ("philox", "xorshift32"):
        options = ["4,6", "--seed", 2**64 - 1, "--generator", generator]
        words = drawn[generator] = cli.result("bits", *options)
        assert words.shape == (4, 6)
        assert_same(cli.result("uniform", *options), ((words >> 8) / 2**24).astype(np.float32))
        got = cli.result("random.uniform", *options, "--open", "--dtype", "bf16")
        assert_same(got, ((words >> 24 | 1) / 2**8).astype(BF16))
        a, b = (words.reshape(-1, 2).T + 0.5) / 2**32
        normals = np.sqrt(-2 * np.log(a)) * np.array([np.sin(2 * np.pi * b), np.cos(2 * np.pi * b)])
        np.testing.assert_allclose(cli.result("normal", *options), normals.T.reshape(4, 6), rtol=0, atol=2e-5)
    assert not np.any(drawn["philox"] == drawn["xorshift32"])


@pytest.mark.parametrize(
    ("text", "shape"), [("2x3", (2, 3)), ("(3,)", (3,)), ("[2, 0]", (2, 0)), ("()", ()), ("0x5", (0, 5))]
)
def test_shapes(cli: Cli, text: str, shape: tuple[int, ...]) -> None:
    assert cli.result("uniform", "--shape", text, "--seed", 0).shape == shape


def test_sample_takes_numbers_and_inputs_as_settings(cli: Cli) -> None:
    logits = "[[0,1,2,3],[0,1,2,3],[0,1,2,3]]"
    draw = ["sample", logits, "--seed", 42, "--offset", 5]
    # The first rows of the example in the docs.
    expected = np.array([2, 3, 1])
    assert_same(cli.result(*draw, "--temperature", 2, "--top-k", 3), expected)
    unlimited = cli.result(*draw, "--temperature", 9)
    assert_same(cli.result(*draw, "--temperature", 9, "--top-k", -1), unlimited)
    per_row = cli.result(*draw, "--temperature", "[2,0,2]", "--top-k", np.int8([3, 3, 1]))
    assert_same(per_row, np.array([expected[0], 3, 3]))
    assert "top_p is 0, expected more than 0" in cli.error(*draw, "--top-p", 0)
    assert "--offset is required" in cli.error("sample", logits, "--seed", 42)
