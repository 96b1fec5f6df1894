"""Records what a function does with its values, for `fuse` and `Paths`.

A trace has two tapes. The host's holds arguments, constants and Python's arithmetic on numbers, and is worked
out again for each call. The device's holds ops, which refer to earlier ops and to the host's entries.
"""

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ._dispatch import as_tuple, tracing

# Equal ops are merged later, so this is well above the limit of an expression.
MAX_ENTRIES = 4096
UFUNCS = {"absolute": "abs", "power": "pow", "rint": "round", "true_divide": "divide"}
UNARY_UFUNCS = {
    "negative",
    "abs",
    "floor",
    "ceil",
    "round",
    "exp",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tanh",
}
BINARY_UFUNCS = {"add", "subtract", "multiply", "divide", "minimum", "maximum", "pow"} | {
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or")
}


class Op(NamedTuple):
    name: str
    # On the device's tape, and on the host's.
    operands: tuple[int, ...]
    options: tuple[int, ...]


def is_number(value: object) -> bool:
    return isinstance(value, (Number, np.bool_))


class Trace:
    """It stands in for the native functions while a function is traced."""

    def __init__(self, arguments: Sequence[Any] = ()) -> None:
        # The arguments come first, and the results of `computed` take the places that it names.
        self.host: list[Any] = list(arguments)
        self.computed: list[tuple[int, Callable[..., Any], tuple[int, ...]]] = []
        self.ops: list[Op] = []
        # What the function asked of its arguments, and so must not change: which, its attribute, the answer.
        self.guards: list[tuple[int, str, Any]] = []
        self._loaded: dict[int, int] = {}

    def run(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        with tracing(self):
            return function(*arguments, **named)

    def evaluate(self, arguments: Sequence[Any]) -> list[Any]:
        host = [*arguments, *self.host[len(arguments) :]]
        for place, function, operands in self.computed:
            host[place] = function(*(host[operand] for operand in operands))
        return host

    def _append(self, tape: list[Any], entry: object) -> int:
        if len(tape) >= MAX_ENTRIES:
            raise ValueError("the expression is past the limit of 128 ops; split it")
        tape.append(entry)
        return len(tape) - 1

    def _own(self, value: "Value") -> "Value":
        if value.trace is not self:
            raise ValueError("a traced value is used outside the function that was given it")
        return value

    def on_host(self, option: object) -> int:
        if not isinstance(option, Value):
            return self._append(self.host, option)
        if not self._own(option).is_host_number:
            raise TypeError("an option cannot depend on an array or a draw")
        return option.place

    def on_device(self, operand: object) -> int:
        if isinstance(operand, Reduction):
            raise TypeError("a reduction must be the last op of a fused function")
        if not isinstance(operand, Value):
            return self._append(self.ops, Op("operand", (), (self.on_host(operand),)))
        if not self._own(operand).is_on_host:
            return operand.place
        if operand.place not in self._loaded:
            self._loaded[operand.place] = self._append(self.ops, Op("operand", (), (operand.place,)))
        return self._loaded[operand.place]

    def compute(self, function: Callable[..., Any], *numbers: object) -> "Value":
        operands = tuple(map(self.on_host, numbers))
        self.computed.append((self._append(self.host, None), function, operands))
        return Value(self, self.computed[-1][0], is_on_host=True, is_host_number=True)

    def record(
        self, name: str, operands: Sequence[object], options: Sequence[object] = (), out: object = None
    ) -> "Value":
        if out is not None:
            raise TypeError("an op that is traced takes no out; give it to the fused function")
        op = Op(name, tuple(map(self.on_device, operands)), tuple(map(self.on_host, options)))
        return Value(self, self._append(self.ops, op))

    def unary(self, name: str, x: object, out: object) -> "Value":
        return self.record(name, [x], out=out)

    def binary(self, name: str, a: object, b: object, out: object) -> "Value":
        return self.record(name, [a, b], out=out)

    def powi(self, x: object, n: object, out: object) -> "Value":
        return self.record("powi", [x], [n], out)

    def glu(self, activation: str, gate: object, up: object, out: object) -> "Value":
        if up is None:
            raise TypeError("a fused glu needs its gate and its up as two arguments")
        return self.record("glu", [gate, up], [activation], out)

    def clip(self, x: object, low: object, high: object, out: object) -> object:
        for name, bound in [("maximum", low), ("minimum", high)]:
            x = x if bound is None else self.binary(name, x, bound, out)
        return x

    def select(self, condition: object, a: object, b: object, out: object) -> "Value":
        return self.record("where", [condition, a, b], out=out)

    def astype(self, x: object, dtype: object, out: object) -> "Value":
        return self.record("astype", [x], [dtype], out)

    def random(
        self,
        name: str,
        shape: Sequence[object],
        words: Sequence[object],
        generator: str,
        dtype: object,
        device: object,
        out: object,
    ) -> "Value":
        return self.record("random", [], [name, generator, dtype, device, *words, *shape], out)

    def reduce(
        self, name: str, x: object, axis: Any, keepdims: object, dtype: object, ddof: object, out: object
    ) -> "Reduction":
        if axis is not None:
            axis = self.compute(lambda *axes: axes, *as_tuple(axis))
        return Reduction(self.record("reduce", [x], [name, axis, keepdims, dtype, ddof], out))

    def moments(self, x: object) -> "Reduction":
        return Reduction(self.record("moments", [x]))

    def __getattr__(self, family: str) -> NoReturn:
        if family.startswith("_"):
            raise AttributeError(family)
        raise TypeError(
            f"only elementwise ops, draws and a last reduction can be fused, and this is a {family}"
        )


def _operator(name: str | None, on_host: Callable[..., Any], *, mirrored: bool = False) -> Callable[..., Any]:
    def apply(self: "Value", *others: object) -> "Value":
        operands = [*others, self] if mirrored else [self, *others]
        if all(own.is_host_number if isinstance(own, Value) else is_number(own) for own in operands):
            return self.trace.compute(on_host, *operands)
        if name is None:
            raise TypeError(f"{on_host.__name__} is not an op of rooflight, so it takes only numbers")
        if name == "pow" and type(operands[1]) is int:
            return self.trace.powi(operands[0], operands[1], None)
        return self.trace.record(name, operands)

    return apply


def _invert(number: Any) -> Any:
    """As NumPy has it, since Python's own ``~True`` is -2."""
    return not number if isinstance(number, bool) else ~number


def _refusal(wanted: str) -> Callable[..., NoReturn]:
    def refuse(self: object, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"a traced value has no {wanted} yet: Python's control flow and other libraries cannot depend "
            "on it. Use rl.where, rl.maximum and the other ops of rooflight"
        )

    return refuse


class Value:
    """What a traced function gets in place of an array or a number."""

    def __init__(
        self, trace: Trace, place: int, *, is_on_host: bool = False, is_host_number: bool = False
    ) -> None:
        self.trace, self.place = trace, place
        self.is_on_host, self.is_host_number = is_on_host, is_host_number

    def _asked(self, attribute: str) -> Any:
        if not self.is_on_host or self.is_host_number:
            raise TypeError(f"only an array among the arguments has a {attribute} while it is traced")
        answer = getattr(self.trace.host[self.place], attribute)
        self.trace.guards.append((self.place, attribute, answer))
        return answer

    @property
    def shape(self) -> Any:
        return self._asked("shape")

    @property
    def dtype(self) -> Any:
        return self._asked("dtype")

    def astype(self, dtype: object) -> "Value":
        return self.trace.astype(self, dtype, None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: object) -> Any:
        """NumPy's numbers and arrays come here for their operators, as do its functions."""
        name = UFUNCS.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or name not in UNARY_UFUNCS | BINARY_UFUNCS:
            raise TypeError(f"NumPy's {ufunc.__name__} cannot be traced; use the ops of rooflight")
        return self.trace.record(name, operands)

    __add__, __radd__ = _operator("add", operator.add), _operator("add", operator.add, mirrored=True)
    __sub__, __rsub__ = (
        _operator("subtract", operator.sub),
        _operator("subtract", operator.sub, mirrored=True),
    )
    __mul__, __rmul__ = (
        _operator("multiply", operator.mul),
        _operator("multiply", operator.mul, mirrored=True),
    )
    __truediv__ = _operator("divide", operator.truediv)
    __rtruediv__ = _operator("divide", operator.truediv, mirrored=True)
    __pow__, __rpow__ = _operator("pow", operator.pow), _operator("pow", operator.pow, mirrored=True)
    __floordiv__, __mod__ = _operator(None, operator.floordiv), _operator(None, operator.mod)
    __rfloordiv__ = _operator(None, operator.floordiv, mirrored=True)
    __rmod__ = _operator(None, operator.mod, mirrored=True)
    __and__ = __rand__ = _operator("logical_and", operator.and_)
    __or__ = __ror__ = _operator("logical_or", operator.or_)
    __neg__, __abs__ = _operator("negative", operator.neg), _operator("abs", operator.abs)
    __invert__ = _operator("logical_not", _invert)
    __lt__, __le__ = _operator("less", operator.lt), _operator("less_equal", operator.le)
    __gt__, __ge__ = _operator("greater", operator.gt), _operator("greater_equal", operator.ge)
    __eq__, __ne__ = _operator("equal", operator.eq), _operator("not_equal", operator.ne)
    __hash__ = object.__hash__

    __bool__ = _refusal("truth")
    __float__ = __int__ = __index__ = _refusal("number")
    __array__ = __len__ = __iter__ = __getitem__ = _refusal("elements")


def _must_be_last(self: object, *_: object, **__: object) -> NoReturn:
    raise TypeError("a reduction must be the last op of a fused function")


class Reduction:
    """What a traced reduction gives. It can only be returned."""

    def __init__(self, value: Value) -> None:
        self.value = value

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _must_be_last
    __truediv__ = __rtruediv__ = __pow__ = __neg__ = __bool__ = _must_be_last
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _must_be_last
