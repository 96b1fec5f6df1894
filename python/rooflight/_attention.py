"""Gives an attention a forward of its own, in which its rotary embedding runs on stand-ins."""

import inspect
from functools import cache
from types import CellType, FunctionType
from typing import Any

import torch
from torch import nn

from ._deferred import Unfollowable
from ._deferring import only_runs_forward
from ._grouped import REGISTRY, Registry
from ._renaming import renamed
from ._swapped import swapped
from ._trials import Finding, of_rotation


def _plain(value: Any) -> Any:
    """Hugging Face's `kernels` turns a function into a module."""
    if isinstance(value, nn.Module) and type(value).forward.__globals__["__name__"].startswith("kernels."):
        return inspect.getclosurevars(type(value).forward).nonlocals.get("func")
    return value


@cache
def _finding_of(function: FunctionType) -> Finding | None:
    return of_rotation(function) if len(inspect.signature(function).parameters) >= 3 else None


def rotations_called_by(forward: Any) -> dict[str, tuple[FunctionType, Finding]]:
    """The rotary embeddings among the functions that it calls, by their global names."""
    inner = inspect.unwrap(forward)
    names = inner.__code__.co_names if isinstance(inner, FunctionType) else ()
    called = {name: _plain(inner.__globals__.get(name)) for name in names}
    functions = {name: own for name, own in called.items() if isinstance(own, FunctionType)}
    return {name: (own, finding) for name, own in functions.items() if (finding := _finding_of(own))}


def _swapped_global(names: dict[str, Any], name: str) -> Any:
    tried, function = names[name], _plain(names[name])

    def rotate(*arguments: Any, **named: Any) -> Any:
        if (
            torch.compiler.is_compiling()
            or names[name] is not tried
            or not (tried is function or only_runs_forward(tried))
        ):
            return names[name](*arguments, **named)
        return swapped(function, None, arguments, named)

    return rotate


def with_our_rotations(forward: Any) -> Any:
    """A copy that calls them by other names, inside copies of its decorators."""
    cells, names = forward.__closure__, forward.__globals__
    if (inner := getattr(forward, "__wrapped__", None)) is None:
        rotations = {name: _swapped_global(names, name) for name in rotations_called_by(forward)}
        return renamed(forward, rotations | ({REGISTRY: Registry(names)} if REGISTRY in names else {}))
    if not any(cell.cell_contents is inner for cell in cells or ()):
        raise Unfollowable("its forward has a decorator of an unknown kind")
    copies = (CellType(with_our_rotations(inner)) if cell.cell_contents is inner else cell for cell in cells)
    return renamed(forward, {}, tuple(copies))
