"""A fused function gives what the undecorated function gives, or raises."""

import dataclasses
import enum
import math
import operator
import types
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import pytest
import rooflight as rl
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

KINDS = [np.float32, torch.Tensor]


def assert_as_plain(function, *arguments, **named):
    got, want = rl.fuse(function)(*arguments, **named), function(*arguments, **named)
    assert type(got) is type(want)
    assert_array_equal(got, want, strict=True)


def test_captured_values_are_current():
    lr, weights, x = 0.1, np.ones(1), np.ones(1)
    scaled = rl.fuse(lambda a: a * lr * weights)
    assert scaled(x) == 0.1
    lr = 0.5
    assert scaled(x) == 0.5
    weights = np.array([3.0])
    assert scaled(x) == 1.5


class Mode(enum.IntEnum):
    A = 1
    B = 2


class Answers(dict):
    """As many configurations do, it answers to any name."""

    __getattr__ = dict.get


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda a, k: a * 2 if k is Mode.A else a, [Mode.A, Mode.B, 1]),
        (lambda a, k: a * 2 if isinstance(k, float) else a, [1.0, 1, np.float32([1])]),
        (
            lambda a, k: a * 2 if isinstance(k, np.ndarray) and isinstance(-a, np.ndarray) else a,
            [1.0, np.ones(1)],
        ),
        (lambda a, k: a * 2 if hasattr(k, "shape") or hasattr(a, "scale") else a, [1.0, np.ones(1)]),
        (
            lambda a, k: a * getattr(k, "scale", 1.0),
            [types.SimpleNamespace(scale=3.0), object(), Answers(scale=2)],
        ),
        (lambda a, k: a * math.exp(k) if k > 0 else a * max(k, -1), [0.5, -3, np.float32(2).item()]),
        (lambda a, k: sum((a * own for own in k), a), [[1, 2.5], (3,), range(3), []]),
        (lambda a, k: k(a) * len(a) * a.ndim * np.shape(a)[0], [abs, np.negative, rl.floor]),
        (lambda a, k: a * 2 if k == 0 and math.copysign(1, k) < 0 else a, [0.0, -0.0, 0]),
        (lambda a, k: k, [None, 1.5, np.ones(2)]),
    ],
)
def test_what_is_no_array_is_itself(function, arguments):
    fused, x = rl.fuse(function), np.float32([1.5, -2])
    for argument in arguments:
        assert_array_equal(fused(x, argument), function(x, argument), strict=True)


def test_numbers_are_computed_by_python():
    annuity = rl.fuse(lambda x, k, dt: x * ((1 - np.exp(-k * dt)) / k))
    assert_allclose(annuity(np.float32([1]), 1e-6, 1 / 252), 0.00396825, 2e-6)
    in_rooflight = rl.fuse(lambda x, k, dt: x * ((1 - rl.exp(-rl.maximum(k, 0) * rl.clip(1, 0, dt))) / k))
    assert_allclose(in_rooflight(np.float32([1]), 1e-6, 1 / 252), 0.00396825, 2e-6)


class Pair(NamedTuple):
    weight: object
    scale: float


@dataclasses.dataclass
class Layer:
    weight: object
    scale: float

    @rl.fuse
    def forward(self, x):
        return x * (self.weight * self.scale)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    weight: object
    scale: float


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda *both: both, tuple),
        (lambda *both: list(both), tuple),
        (lambda weight, scale: {"w": weight, 3: scale}, dict.values),
        (lambda weight, scale: OrderedDict(w=[(weight,)], s=scale), lambda own: (own["w"][0][0], own["s"])),
        *((kind, lambda own: (own.weight, own.scale)) for kind in (Pair, Layer, Frozen)),
    ],
)
def test_arrays_in_containers_are_fused(pack, unpack):
    def shifted(held):
        assert type(held) is type(container)
        weight, scale = unpack(held)
        return (weight + scale) - scale

    # Unfused, the sum would be rounded.
    weight = torch.tensor([1 + 2**-7], dtype=torch.bfloat16)
    container = pack(weight, 256)
    assert rl.fuse(shifted)(container).item() == rl.fuse(shifted)(held=container).item() == 1 + 2**-7
    assert next(iter(unpack(container))) is weight


def test_methods_see_their_object_as_it_is_now():
    class Scaler:
        weight, calls = np.float32([1, 2]), 0

        @rl.fuse
        def __call__(self, x):
            self.calls += 1
            return x * self.weight * self.calls

    scaler, layer, x = Scaler(), Layer(np.float32([1, 2]), 2), np.float32([1, 1])
    assert_array_equal([scaler(x), scaler(x)], [[1, 2], [2, 4]])
    assert_array_equal(layer.forward(x), [2, 4])
    layer.scale = 3
    assert_array_equal(layer.forward(x), [3, 6])


def test_pytorchs_compiler_leaves_a_trace_alone():
    scaled = rl.fuse(lambda x, k: x * k + 1)
    paths = rl.Paths(init=(1.0,), steps=2, step=lambda s, _: (s[0] * 2,), result=lambda s: s[0])

    def model(x, k):
        return scaled(x + 1, k) * rl.moments(x).mean + paths.moments(count=1, seed=0).mean

    compiled = torch.compile(model, backend="eager")
    for k in range(12):
        assert compiled(torch.full((k + 1,), 2.0), k).tolist() == [(3 * k + 1) * 2 + 4] * (k + 1)


def test_what_came_twice_is_one_object():
    x, log = np.float32([1]), []
    circle = {"x": x, "log": log}
    circle["itself"] = circle
    assert_as_plain(lambda a, b: b["log"].append(1) or (a * 2 if a is b["x"] else a), x, circle)
    assert log == [1, 1]


def decay(m):
    m *= 0.9
    return m


def assign(m):
    m[0] = 0
    return m


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", [decay, assign, lambda m: np.multiply(m, 0.9, out=m)])
def test_an_argument_is_not_updated_in_silence(kind, function):
    m = kind([1.0])
    with pytest.raises(TypeError, match="in place"):
        rl.fuse(function)(m)
    assert m == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "update", [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ipow]
)
def test_nor_is_an_outside_array(kind, update):
    outside = kind([2.0])
    with pytest.raises((TypeError, ValueError), match="in place"):
        rl.fuse(lambda x: update(outside, x))(kind([3.0]))
    assert outside == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "pow", "lt", "ge", "eq"])
def test_an_outside_array_may_stand_on_either_side(kind, name):
    outside, op = kind([4.0, 2.0]), getattr(operator, name)
    assert_as_plain(lambda x: op(outside, x), kind([2.0, 2.0]))
    assert_as_plain(lambda x: op(x, outside), kind([2.0, 2.0]))


def test_a_computed_value_may_be_updated_but_not_under_two_names():
    def accumulate(x, aliased):
        total = alias = x * 2
        total += x
        total *= total
        return alias if aliased else total

    assert_as_plain(accumulate, np.float32([2]), False)
    with pytest.raises(TypeError, match="under another name"):
        rl.fuse(accumulate)(np.float32([2]), True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "read", [lambda x, buffer: x + buffer, lambda x, buffer: x + buffer[:1], lambda x, _: -x]
)
def test_an_array_cannot_change_between_its_op_and_the_pass(kind, read):
    buffer = kind([1.0, 2.0])

    def reuse(x):
        y = read(x, buffer)
        buffer[0] = 5
        return y

    with pytest.raises(ValueError, match="has read"):
        rl.fuse(reuse)(buffer)
    buffer[0] = 7


def test_what_cannot_be_watched_is_read_at_its_op():
    def reuse(x, buffer):
        for level in (1.0, 2.0):
            buffer.held[0] = level
            x = rl.add(x, buffer.held)
        return x

    assert_as_plain(reuse, np.float32([0]), types.SimpleNamespace(held=[0.0]))
    with torch.inference_mode():
        assert_as_plain(reuse, torch.zeros(1), types.SimpleNamespace(held=torch.zeros(1)))


def test_a_read_only_array_stays_so():
    x = np.frombuffer(bytes(8))
    assert_as_plain(operator.neg, x)
    assert not x.flags.writeable


@pytest.mark.parametrize(
    "change", [lambda state: state.update(m=state["m"] * 0.9), lambda state: state.update(step=1), dict.clear]
)
def test_a_container_of_arrays_cannot_be_changed(change):
    state = {"m": np.ones(1), "step": 0}
    with pytest.raises(TypeError, match="cannot change a dict"):
        rl.fuse(lambda x, state: change(state) or -x)(np.ones(1), state)
    assert state == {"m": 1, "step": 0}


def test_a_stand_in_cannot_be_kept():
    kept, out = [], np.zeros(1)
    with pytest.raises(TypeError, match="cannot keep a traced value"):
        rl.fuse(lambda x: kept.append(x * 2) or -x)(np.ones(1), out=out)
    assert out == 0
    for use in [operator.neg, lambda old: rl.fuse(lambda x: x + old)(out)]:
        with pytest.raises(ValueError, match="outside the function"):
            use(kept[0])


def test_garbage_that_holds_a_stand_in_does_not_keep_it():
    def power(x):
        def times(n):
            return x if n == 1 else x * times(n - 1)

        return times(3)

    assert_as_plain(power, np.float32([2]))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x * hasattr(x, "flat"), np.ones(1)),
        (lambda x: x * getattr(-x, "T", 2), np.ones(1)),
        (lambda x: x * np.array_equal(x, x), np.ones(1)),
        (lambda x: x * torch.is_tensor(x), torch.ones(1)),
        (torch.lgamma, torch.ones(1)),
        (torch.as_tensor, torch.ones(1)),
        (lambda x: x * x, np.ones((2, 2)).view(np.matrix)),
        (lambda x: x * rl.where(x > 0, 0.1, 0), np.ones(1)),
    ],
)
def test_what_a_stand_in_cannot_answer_is_an_error(function, x):
    with pytest.raises(TypeError):
        rl.fuse(function)(x)


# Every op here is exact or correctly rounded in both NumPy and rooflight, so the bits must agree.
UNARY = [
    "-{}",
    "abs({})",
    "~{}",
    "{} ** 2",
    "rl.floor({})",
    "rl.tanh({})",
    "np.sqrt({})",
    "rl.clip({}, 0, 2)",
    "np.clip({}, 1, 50.0)",
    "np.square({})",
    "{}[..., None, :][..., 0, :]",
    "{}.max(-1, keepdims=True)",
]
UNARY += [f"rl.astype({{}}, '{name}')" for name in ("float32", "int32", "uint8")]
BINARY = [f"{{}} {symbol} {{}}" for symbol in ["+", "-", "*", "/", "//", "%", "<", ">=", "==", "&", "|", "^"]]
BINARY += [f"rl.{name}({{}}, {{}})" for name in ("maximum", "multiply", "divide", "trunc_divide", "less")]
BINARY += [
    "np.minimum({}, {})",
    "{} if k > 1 else {}",
    "{} if mode is Mode.A else {}",
    "rl.where(a > b, {}, {})",
    "np.where(a > b, {}, {})",
]
ARRAYS = ["a", "b", "held['c']", "layer.weight", "outside"]
NUMBERS = ["k", "captured", "layer.scale", "math.exp(-k)", "3", "0.1", "2.0", "True"]
ENDINGS = ["{}", "{}", "rl.max({}, axis=-1)", "rl.argmin({})", "np.min({})"]


def applied(forms, *operands):
    return st.builds(lambda form, *own: f"({form.format(*own)})", st.sampled_from(forms), *operands)


def grown(arrays):
    numbers = st.sampled_from(NUMBERS)
    pairs = [(arrays, arrays), (arrays, numbers), (numbers, arrays)]
    choices = applied(["rl.where(b < a, {}, {})"], numbers, numbers)
    return st.one_of(applied(UNARY, arrays), *(applied(BINARY, *pair) for pair in pairs), choices)


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except (TypeError, ValueError, OverflowError, ZeroDivisionError) as error:
        return error


@settings(max_examples=3000)
@given(
    applied(ENDINGS, st.recursive(st.sampled_from(ARRAYS), grown, max_leaves=5)),
    st.sampled_from([np.float32, np.float64, np.int32, np.uint8]),
    st.lists(
        st.tuples(*[st.sampled_from([0, 2, 200, -1.5, 2.0, 1e-6])] * 2, st.sampled_from(Mode)),
        min_size=2,
        max_size=2,
    ),
)
def test_generated_functions(body, dtype, calls):
    a, b, c, d, outside = np.random.default_rng(0).uniform(-9, 200, (5, 2, 7)).astype(int).astype(dtype)
    names = {"rl": rl, "np": np, "math": math, "Mode": Mode, "outside": outside}
    function = eval(f"lambda a, b, held, layer, k, mode: {body}", names)
    fused = rl.fuse(function)
    for k, names["captured"], mode in calls:
        arguments = a, b[0], {"c": c}, Layer(d, -k), k, mode
        got, want = outcome(fused, *arguments), outcome(function, *arguments)
        if isinstance(got, Exception) and not isinstance(want, Exception):
            # The one reason to refuse these is a dtype that NumPy would have changed.
            assert "cast" in str(got) or "cannot hold" in str(got)
        elif not isinstance(want, Exception):
            assert_array_equal(got, want, strict=True)
