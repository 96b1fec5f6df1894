"""Gives an attention a forward of its own, in which only its rotary embedding runs on stand-ins."""

import inspect
from functools import cache
from types import CellType, FunctionType
from typing import Any

from torch import nn

from ._deferred import Unfollowable
from ._deferring import deferring
from ._trials import of_rotation

PREFIX = "_rooflight_"


@cache
def _op_of(function: Any) -> str | None:
    """Hugging Face's `kernels` turns the function into a module."""
    if not isinstance(function, (FunctionType, nn.Module)):
        return None
    takes_tables = isinstance(function, nn.Module) or len(inspect.signature(function).parameters) >= 3
    return of_rotation(function) if takes_tables else None


def rotations_in(forward: Any) -> dict[str, str]:
    """The op for each global name that it calls, and that is a rotary embedding."""
    inner = inspect.unwrap(forward)
    names = inner.__code__.co_names if isinstance(inner, FunctionType) else ()
    called = {
        name: own
        for name in names
        if isinstance(own := inner.__globals__.get(name), (FunctionType, nn.Module))
    }
    return {name: op for name, own in called.items() if (op := _op_of(own))}


def _deferring_global(names: dict[str, Any], name: str) -> Any:
    tried = names[name]

    def rotate(*arguments: Any, **named: Any) -> Any:
        return (
            deferring(tried, None, arguments, named)
            if names[name] is tried
            else names[name](*arguments, **named)
        )

    return rotate


def with_our_rotations(forward: Any) -> Any:
    """A copy that calls them by other names, inside copies of its decorators.

    Replacing the functions themselves would change every model of the family. The copy shares the original's
    globals, so it sees whatever else is replaced among them.
    """
    code, cells, names = forward.__code__, forward.__closure__, forward.__globals__
    if inner := getattr(forward, "__wrapped__", None):
        if not any(cell.cell_contents is inner for cell in cells or ()):
            raise Unfollowable("its forward has a decorator of an unknown kind")
        cells = tuple(
            CellType(with_our_rotations(inner)) if cell.cell_contents is inner else cell for cell in cells
        )
    else:
        rotations = rotations_in(forward)
        names.update({PREFIX + name: _deferring_global(names, name) for name in rotations})
        code = code.replace(co_names=tuple(PREFIX * (name in rotations) + name for name in code.co_names))
    copy = FunctionType(code, names, forward.__name__, forward.__defaults__, cells)
    copy.__kwdefaults__ = forward.__kwdefaults__
    return copy
