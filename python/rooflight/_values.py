"""Gives a stand-in the ways of the array that it stands for. What it cannot do as that would, it refuses."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ._core import Tensor, Value, described
from ._ops import take
from ._spellings import IN_PLACE, NUMPY, OPERATORS, TORCH, Table, imported_torch, length, rows

NO_WRITES = "a fused function cannot update an array in place; return the new values, and pass it as out"

# What an argument's own library answers, since it only lays the elements out anew or tells about them.
_VIEWS = """T mT t reshape view ravel flatten unflatten transpose permute swapaxes moveaxis movedim squeeze
unsqueeze expand_dims expand broadcast_to narrow select split chunk unbind detach contiguous size itemsize
nbytes strides stride is_cuda is_contiguous is_floating_point requires_grad"""
VIEWS = frozenset(_VIEWS.split())


def is_basic(index: Any) -> bool:
    entries = index if type(index) is tuple else (index,)
    kinds = (slice, type(None), type(...), int, np.integer)
    return all([issubclass(type(entry), kinds) and type(entry) is not bool for entry in entries])


def refuse(wanted: str) -> NoReturn:
    raise TypeError(
        f"a traced value has no {wanted} yet: Python's control flow and other libraries cannot depend on it. "
        "Use rl.where, rl.take and the other ops of rooflight"
    )


def _viewed(x: Any, result: Any) -> Any:
    """Puts stand-ins in place of the views that its array gave."""
    if type(result) in (tuple, list):
        return type(result)([_viewed(x, own) for own in result])
    return x._viewed(result) if hasattr(result, "__dlpack__") else result


def _apply(kind: Any, table: Table, function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """Does what one of NumPy's or PyTorch's functions would."""
    name = function.__name__
    if name in VIEWS and arguments and type(x := arguments[0]) is kind and x._array is not None:
        return _viewed(x, function(x._array, *arguments[1:], **named))
    if name not in table:
        raise TypeError(f"{name} cannot be traced; use the ops of rooflight")
    return table[name](*arguments, **named)


def _in_place(op: Callable[[Any, Any], Any]) -> Callable[[Value, Any], Any]:
    def update(x: Value, other: Any) -> Any:
        if x._array is not None:
            raise TypeError(NO_WRITES)
        result = op(x, other)
        x._outdate()
        return result

    return update


class StandIn:
    """What a `Value` shares with the stand-ins of PyTorch's tracers.

    Each has the `_array` of an argument or None, an array that it is `_like`, and a `_table` of spellings.
    """

    shape = property(lambda self: self._described()[0] if self._array is None else self._array.shape)
    dtype = property(lambda self: self._described()[1] if self._array is None else self._array.dtype)
    ndim = property(lambda self: len(self.shape))
    device = property(lambda self: "cpu" if self._like is None else self._like.device)
    astype = NUMPY["astype"]
    __len__ = length
    __iter__ = rows

    def __getattr__(self: Any, name: str) -> Any:
        """What the array has is never missing, since `hasattr` would then take the other branch."""
        array, table = self._array, self._table
        member = getattr(np.ndarray if self._like is None else type(self._like), name)
        if array is not None and name in VIEWS:
            if not callable(member):
                return _viewed(self, getattr(array, name))
            return lambda *arguments, **named: _viewed(self, getattr(array, name)(*arguments, **named))
        if name == "where":
            return lambda condition, other: table[name](condition, self, other)
        if name in table:
            return lambda *arguments, **named: table[name](self, *arguments, **named)
        if name in VIEWS:
            raise TypeError(f"in a fused function only an argument has {name}, not a value computed from one")
        refuse(name)

    def __getitem__(self: Any, index: Any) -> Any:
        if is_basic(index):
            return self._part(index) if self._array is None else _viewed(self, self._array[index])
        # PyTorch takes bytes for a mask.
        if not hasattr(index, "dtype") or str(index.dtype) in ("bool", "torch.bool", "torch.uint8"):
            raise TypeError("a traced value takes a basic index or one array of integers; see rl.where")
        return NUMPY["take"](self, index, 0)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise TypeError(NO_WRITES)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy's numbers and arrays come here for their operators, as do its elementwise functions."""
        if "out" in options:
            raise TypeError(NO_WRITES)
        if method != "__call__" or options:
            raise TypeError(f"NumPy's {ufunc.__name__} can be traced only in a call with no options")
        return _apply(Value, NUMPY, ufunc, operands, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, named: dict[str, Any]) -> Any:
        if function.__module__ != "numpy":
            raise TypeError(f"{function.__module__}.{function.__name__} cannot be traced")
        return _apply(Value, NUMPY, function, arguments, named)

    @classmethod
    def __torch_function__(
        cls: Any, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        # After a TypeError a tensor's operator leaves the work to this one's, and `+=` would not update it.
        name, named = (
            function.__name__,
            {key: own for key, own in (named or {}).items() if key != "_stacklevel"},
        )
        is_update = name in IN_PLACE and type(arguments[0]) is not cls
        if (
            is_update
            or name == "__setitem__"
            or (name[-1] == "_" and name[0] != "_")
            or named.pop("inplace", False)
        ):
            raise ValueError(NO_WRITES)
        if function is imported_torch().Tensor.where:
            arguments = arguments[1], arguments[0], *arguments[2:]
        return _apply(cls, cls._torch, function, arguments, named)

    def __bool__(self) -> bool:
        refuse("truth")

    def __index__(self) -> int:
        refuse("number")

    def __array__(self, *_: Any, **named: Any) -> Any:
        refuse("elements")


class Native:
    """What `Value` alone gets."""

    _torch = TORCH
    _table = property(lambda self: TORCH if hasattr(self._like, "__torch_function__") else NUMPY)

    def __getitem__(self: Any, index: Any) -> Any:
        if not self._is_simulated:
            return StandIn.__getitem__(self, index)
        for entry in index if type(index) is tuple else (index,):
            if type(entry) is not Value and not isinstance(entry, (int, np.integer)):
                raise TypeError("in a simulation a traced value takes only single indices; see rl.take")
            self = take(self, entry)
        return self

    def _described(self: Any) -> tuple[Any, Any]:
        if self._is_simulated:
            raise TypeError("in a simulation a traced value has no shape, length or dtype to ask for")
        if self._table is TORCH:
            with (torch := imported_torch()).no_grad():
                shape, name = described(self)
            return torch.Size(shape), getattr(torch, name)
        shape, name = described(self)
        return tuple(shape), name if type(self._like) is Tensor else np.dtype(name)

    def _part(self: Any, index: Any) -> Any:
        return self._picked(index, self.shape)


def extend(kind: type, *others: Any) -> None:
    """Gives a class the members of these dicts, but for those that every class has."""
    for members in others:
        for name in members.keys() - {"__dict__", "__doc__", "__module__", "__weakref__"}:
            setattr(kind, name, members[name])


extend(Value, OPERATORS, {name: _in_place(op) for name, op in IN_PLACE.items()}, vars(StandIn), vars(Native))
