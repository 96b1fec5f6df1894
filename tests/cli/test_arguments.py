"""Literals, and what a wrong command line is told."""

import shlex
from typing import Any

import numpy as np
import pytest
from harness import BF16, Cli, assert_same


@pytest.fixture(autouse=True)
def _files(cli: Cli) -> None:
    for code in ("f2", "f4", "f8", "u1", "i1"):
        np.save(f"{code}.npy", np.array([1, -2 if code == "i1" else 2], code))


@pytest.mark.parametrize(
    ("command", "dtype", "expected"),
    [
        ("sum [[1,2],[3,4]]", "i8", 10),
        ("sum [[1,2],[3,4]] --axis 0", "i8", [4, 6]),
        ("sum [1,2.5]", "f8", 3.5),
        ("sum [1,2] --dtype f64", "f8", 3),
        ("sum [true,False,TRUE]", "i8", 2),
        ("sum []", "f8", 0),
        ("sum [[],[]] --axis 1", "f8", [0, 0]),
        ("mean [1,2]", "f8", 1.5),
        ("softmax [7,7]", "f8", [0.5, 0.5]),
        ("softmax [7,7] --mask [true,false]", "f8", [1, 0]),
        ("softmax [7,7] --mask [-inf,0]", "f8", [0, 1]),
        ("softmax [7,7] --mask [0,-1000]", "f8", [1, 0]),
        ("rms_norm [4,-4] [1,3] --eps 0", "f8", [1, -3]),
        ("rope [[1,0]] [[0]] [[1]]", "f8", [[0, 1]]),
        ("argmax [2,nan,7]", "i8", 1),
        ("max [-inf,-Infinity]", "f8", -np.inf),
        ("negative -3", "i8", 3),
        ("abs -inf", "f8", np.inf),
        ("add 1 2", "i8", 3),
        ("add [true,true] [true,false]", "i8", [2, 1]),
        ("multiply [1,2] 0.5", "f8", [0.5, 1]),
        ("divide [1,2] 2", "f8", [0.5, 1]),
        ("pow [2,3] 2", "i8", [4, 9]),
        ("pow [1] -1", "f8", [1]),
        ("powi [2,4] -1", "f8", [0.5, 0.25]),
        ("clip [1,5] 1.5 3", "f8", [1.5, 3]),
        ("clip 5 0 f4.npy", "f4", [1, 2]),
        ("logical_and [1,1,0] [true,false,true]", "?", [True, False, False]),
        ("where [1,0] [1,2] 0.5", "f8", [1, 0.5]),
        ("add f2.npy [1,2]", "f2", [2, 4]),
        ("add [0.1,0.2] f8.npy", "f8", [1.1, 2.2]),
        ("add u1.npy [1,255]", "u1", [2, 1]),
        ("pow u1.npy u1.npy", "u1", [1, 4]),
        ("greater u1.npy 1.0", "?", [False, True]),
        ("subtract 1700000001.5 1700000000.5", "f8", 1),
        ("subtract 100000.1 100000", "f8", 100000.1 - 100000),
        ("add 16777216 1.0", "f8", 2**24 + 1),
        ("multiply 1e30 1e30", "f8", 1e30 * 1e30),
        ("equal 0.1 0.10000000001", "?", False),
        ("sum [1700000001.5,-1700000000.5] --dtype f32", "f4", 1),
        ("cumsum [1000.5,-1000] --dtype bf16", BF16, [1000, 0.5]),
        ("softmax [1000,1001,-inf] --dtype bf16", BF16, [1 / (1 + np.e), 1 / (1 + 1 / np.e), 0]),
        ("floor_divide -7 2", "i8", -4),
        ("trunc_divide -7 2", "i8", -3),
        ("trunc_divide -7.5 2", "f8", -3),
        ("floor_divide 9223372036854775807 1", "i8", 2**63 - 1),
        ("pow 2.0 64", "f8", 2.0**64),
        ("pow -2 63", "i8", -(2**63)),
        ("pow -1 9007199254740993", "i8", -1),
        ("add 9223372036854775806 1", "i8", 2**63 - 1),
        ("subtract 18446744073709551615 1", "u8", 2**64 - 2),
        ("sum [9223372036854775807,1,-2]", "i8", 2**63 - 2),
        ("prod [" + "4611686018427387904," * 40 + "0]", "i8", 0),
        ("sum [200,55] --dtype u8", "u1", 255),
        ("cummin [3,1] --exclusive", "i8", [2**63 - 1, 3]),
        ("abs [0e999,5e-324,1e308]", "f8", [0, 5e-324, 1e308]),
        ("abs '[1,0,0.5, 05]'", "f8", [1, 0, 0.5, 5]),
        ("max [9007199254740993]", "i8", 2**53 + 1),
        ("max [18446744073709551615,0]", "u8", 2**64 - 1),
        ("abs [1e300,1]", "f8", [1e300, 1]),
        ("abs [1e-300]", "f8", [1e-300]),
        ("mean [16777217]", "f8", 2**24 + 1),
        ("astype [0.1] f64", "f8", [0.1]),
        ("astype [300,-1.5] u8", "u1", [255, 0]),
        ("astype [16842753] bf16", BF16, [16908288]),
        ("abs ' [ +1 , -2 , ] '", "i8", [1, 2]),
        ("abs '[[1.  .5]\n [1E1 2.]]'", "f8", [[1, 0.5], [10, 2]]),
        ("abs [[[[[[[[1]]]]]]]]", "i8", np.ones((1,) * 8)),
    ],
)
def test_literals(cli: Cli, command: str, dtype: Any, expected: Any) -> None:
    assert_same(cli.result(*shlex.split(command)), np.array(expected, dtype))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("abs [[1,2],[3]]", "ragged: one list has items of shapes [2] and [1]"),
        ("abs [1,[2]]", "ragged"),
        ("abs [[],[[]]]", "ragged"),
        ("abs [[[[[[[[[1]]]]]]]]]", "limit of 8 axes"),
        pytest.param("abs " + "[" * 100_000, "limit of 8 axes", id="deep"),
        ("abs [1,2", "a ] is missing"),
        ("abs [1,2]]", "nothing after the last ]"),
        ("abs [1,,2]", 'expected a number, got ","'),
        ("abs [1;2]", 'expected a number, got "1;2"'),
        ("abs [1,é]", 'expected a number, got "é"'),
        ("abs '[1,5 2,5]'", "both by commas and by spaces"),
        ("abs ''", "an input is blank"),
        ("abs 1,2", "a literal needs brackets"),
        ("abs \N{MINUS SIGN}2", "no file, and no number"),
        ("abs 1_000", "no file, and no number"),
        ("abs (1,2)", "a literal needs brackets"),
        ("add u1.npy [256]", "256, which u8"),
        ("add u1.npy [-1]", "-1, which u8"),
        ("maximum u1.npy [0.5]", "0.5, which u8"),
        ("maximum u1.npy [nan]", "NaN, which u8"),
        ("maximum u1.npy 0.5", "u8 cannot hold the scalar 0.5"),
        ("add f2.npy [1e-10]", "1e-10, which f16"),
        ("multiply f4.npy 1e-50", "1e-50, which f32"),
        ("divide 1e50 f2.npy", "1e50, which f32"),
        ("abs 18446744073709551616", "more than 64 bits"),
        ("abs [-9223372036854775809]", "more than 64 bits"),
        ("abs -1e999", "outside the range of f64"),
        ("abs [1e-999]", "outside the range of f64"),
        ("abs [1,000,000]", "write 1024"),
        ("abs [1,05]", "write 1024"),
        ("uniform 1,024 --seed 1", "write 1024"),
        ("add f2.npy [1e6]", "which f16"),
        ("logical_not [2]", "2, which bool"),
        ("softmax [1,2] --mask [1,0]", "ambiguous"),
        ("add f4.npy f8.npy", "cast"),
        ("exp u1.npy", "exp: x is u8, expected a float dtype"),
        ("sofmax [1]", '"softmax"'),
        ("random.exp [1]", "unknown op"),
        ("add [1]", "add is missing B; expected `add A B`"),
        ("exp [1] [2]", "got 2 inputs but takes at most 1"),
        ("where 1 2 3 4 5", "got 5 inputs but takes at most 3"),
        ("exp [1] --axis 0", "exp has no option --axis; expected `exp X`"),
        (
            "sum [1] --axes 0",
            "sum has no option --axes; expected `sum X --axis --keepdims --dtype --offsets`",
        ),
        ("rope [1] [1] [1] --bogus", "--bogus"),
        ("max [1] --dtype f32", "max has no option --dtype"),
        ("normal 2 --seed 1 --open", "normal has no option --open"),
        ("rms_norm [1] [1] --weight [1]", "got weight twice"),
        ("rms_norm [1] --eps 1 --eps 2", "cannot be used multiple times"),
        ("rms_norm [1] --eps small", 'eps has "small", expected a number'),
        ("add_rms_norm [1] [1] -o y.npy", ".npy holds one array, and the results are out and sum"),
        ("glu [1,2,3]", "no even last axis"),
        ("glu [1,2] --activation relu", 'activation has "relu", expected silu'),
        ("rms_norm [1,2] [1]", "weight has shape [1], expected [2]"),
        ("sum [1] --axis 1", "axis 1"),
        ("sum [1] --axis ''", "axis is blank"),
        ("cumsum [[1]] --axis 0,1", "expected one integer"),
        ("powi [1] 1.5", "expected an integer"),
        ("astype [1] f8", "f16, bf16, f32 or f64"),
        ("gelu [1] --approximate fast", "expected none or tanh"),
        ("uniform 2", "--seed is required"),
        ("uniform --seed 1", "missing SHAPE"),
        ("uniform 1,1,1,1,1,1,1,1,1 --seed 1", "shape is past the limit of 8"),
        ("uniform 2 --seed -1", "from 0 to 2^64 - 1"),
        ("uniform --shape -2 --seed 1", "0 or more"),
        ("uniform 2 --seed 1 --generator mt", "expected philox or xorshift32"),
        ("uniform 1000000,1000000 --seed 1", "allocate"),
    ],
)
def test_errors(cli: Cli, command: str, message: str) -> None:
    assert message in cli.error(*shlex.split(command))


@pytest.mark.parametrize(
    "command",
    [
        "pow 2 64",
        "pow 2 63",
        "pow [1,3] 1000",
        "powi 2 64",
        "floor_divide 1 0",
        "trunc_divide 0 0",
        "trunc_divide -9223372036854775808 -1",
        "add 9223372036854775807 1",
        "add 18446744073709551615 1",
        "subtract 1 18446744073709551615",
        "multiply 4294967296 4294967296",
        "negative -9223372036854775808",
        "negative 18446744073709551615",
        "abs -9223372036854775808",
        "sum [9223372036854775807,1]",
        "sum [200,56] --dtype u8",
        "prod [4294967296,4294967296]",
        "cumsum [9223372036854775807,1,-2]",
        "cumprod [4294967296,4294967296,0]",
    ],
)
def test_typed_integers_do_not_wrap(cli: Cli, command: str) -> None:
    assert "cannot hold; write a number as a float" in cli.error(*command.split())


@pytest.mark.parametrize(
    "command",
    [
        *(f"{op} u1.npy 2.0" for op in ("add", "subtract", "multiply", "divide", "floor_divide", "pow")),
        "multiply 2.0 u1.npy",
        "add u1.npy [1,2.0]",
        "add u1.npy nan",
        "divide u1.npy 255",
        "divide 1 u1.npy",
        "divide i1.npy i1.npy",
        "pow u1.npy -1",
        "pow 2 i1.npy",
        "powi i1.npy -1",
    ],
)
def test_a_file_of_integers_is_cast_for_float_arithmetic(cli: Cli, command: str) -> None:
    assert "astype FILE f32" in cli.error(*command.split())


def test_device(cli: Cli) -> None:
    assert cli.text("sum", "--device", "cpu", "[1,2]") == "i64 []\n3\n"
    done = cli.start("sum", "[1,2]", "--device", "tpu")
    assert done.returncode == 1
    assert done.stderr.startswith('error: unknown device "tpu"')
