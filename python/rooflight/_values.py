"""Gives a stand-in the ways of the array that it stands for. What it cannot do as that would, it refuses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ._core import Tensor, Value, described
from ._spellings import IN_PLACE, NUMPY, OPERATORS, TORCH, imported_torch, length, rows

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


def is_write(name: str) -> bool:
    """Of one of PyTorch's methods."""
    return name in IN_PLACE or name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def refuse(wanted: str) -> NoReturn:
    raise TypeError(
        f"a traced value has no {wanted} yet: Python's control flow and other libraries cannot depend on it. "
        "Use rl.where, rl.maximum and the other ops of rooflight"
    )


def _is_torch(like: object) -> bool:
    return hasattr(type(like), "__torch_function__")


def _viewed(x: Value, result: Any) -> Any:
    """Puts stand-ins in place of the views that its array gave."""
    if type(result) in (tuple, list):
        return type(result)(_viewed(x, own) for own in result)
    return x._viewed(result) if hasattr(type(result), "__dlpack__") else result


def _apply(library: str, function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """Does what one of NumPy's or PyTorch's functions would."""
    name, table = function.__name__, NUMPY if library == "NumPy" else TORCH
    if name in VIEWS and arguments and type(x := arguments[0]) is Value and x._array is not None:
        return _viewed(x, function(x._array, *arguments[1:], **named))
    if name not in table:
        raise TypeError(f"{library}'s {name} cannot be traced; use the ops of rooflight")
    return table[name](*arguments, **named)


def _method(function: Callable[..., Any], x: Any, *arguments: Any, **named: Any) -> Any:
    """PyTorch's ``x.where(condition, y)`` is the one method whose function does not take ``x`` first."""
    if function is TORCH["where"]:
        return function(arguments[0], x, *arguments[1:], **named)
    return function(x, *arguments, **named)


def _in_place(op: Callable[[Any, Any], Any]) -> Callable[[Value, Any], Any]:
    def update(x: Value, other: Any) -> Any:
        if x._array is not None:
            raise TypeError(NO_WRITES)
        result = op(x, other)
        x._outdate()
        return result

    return update


class Ways:
    """The members that `Value` gets, beside its operators."""

    @property
    def shape(self: Any) -> Any:
        if self._array is not None:
            return self._array.shape
        return (imported_torch().Size if _is_torch(self._like) else tuple)(described(self)[0])

    @property
    def dtype(self: Any) -> Any:
        if self._array is not None:
            return self._array.dtype
        like, name = self._like, described(self)[1]
        if _is_torch(like):
            return getattr(imported_torch(), name)
        return name if type(like) is Tensor else np.dtype(name)

    ndim = property(lambda self: len(self.shape))
    device = property(lambda self: "cpu" if self._like is None else self._like.device)
    astype = NUMPY["astype"]
    __len__ = length
    __iter__ = rows

    def __getattr__(self: Any, name: str) -> Any:
        """What the array has is never missing, since `hasattr` would then take the other branch."""
        array, like = self._array, self._like
        own = getattr(array if array is not None else np.ndarray if like is None else type(like), name)
        if array is not None and name in VIEWS:
            return (
                (lambda *a, **named: _viewed(self, own(*a, **named))) if callable(own) else _viewed(self, own)
            )
        if name in (table := TORCH if _is_torch(like) else NUMPY):
            return partial(_method, table[name], self)
        if name == "size":
            return math.prod(self.shape)
        if name in VIEWS:
            raise TypeError(f"in a fused function only an argument has {name}, not a value computed from one")
        refuse(name)

    def __getitem__(self: Any, index: Any) -> Any:
        if is_basic(index):
            return (
                self._picked(index, self.shape) if self._array is None else _viewed(self, self._array[index])
            )
        # PyTorch takes bytes for a mask.
        if not hasattr(index, "dtype") or str(index.dtype) in ("bool", "torch.bool", "torch.uint8"):
            raise TypeError(
                "a traced value takes a basic index or one array of integers; see rl.where and rl.take"
            )
        return NUMPY["take"](self, index, 0)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise TypeError(NO_WRITES)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy's numbers and arrays come here for their operators, as do its elementwise functions."""
        if "out" in options:
            raise TypeError(NO_WRITES)
        if method != "__call__" or options:
            raise TypeError(f"NumPy's {ufunc.__name__} can be traced only in a call with no options")
        return _apply("NumPy", ufunc, operands, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, named: dict[str, Any]) -> Any:
        if function.__module__ != "numpy":
            raise TypeError(f"{function.__module__}.{function.__name__} cannot be traced")
        return _apply("NumPy", function, arguments, named)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        # After a TypeError a tensor's operator leaves the work to this one's, and `+=` would not update it.
        name, named = function.__name__, dict(named or {})
        if is_write(name) or named.pop("inplace", False):
            raise ValueError(NO_WRITES)
        if name == "__getitem__":
            return Ways.__getitem__(*arguments)
        if function is imported_torch().Tensor.where:
            return _method(TORCH[name], *arguments, **named)
        return _apply("PyTorch", function, arguments, named)

    def __bool__(self) -> bool:
        refuse("truth")

    def __index__(self) -> int:
        refuse("number")

    def __array__(self, *_: Any, **named: Any) -> Any:
        refuse("elements")


def members(ways: type) -> dict[str, Any]:
    return {
        name: own
        for name, own in vars(ways).items()
        if callable(own) or isinstance(own, (property, classmethod))
    }


_IN_PLACE = {name: _in_place(op) for name, op in IN_PLACE.items()}
for _name, _member in (OPERATORS | _IN_PLACE | members(Ways)).items():
    setattr(Value, _name, _member)
