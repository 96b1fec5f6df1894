"""Finds all that some code could read besides its arguments, so that a change to any of it is noticed."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from operator import is_
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size)
STATELESS_MODULES = ("math", "torch", "torch.nn", "torch.nn.functional")
# What draws, asks after a state, or acts on the world. Scripts go by autocast and autograd already.
STATEFUL_NAMES = re.compile(
    r"rand.*|normal|print|open|(get|set|has)attr|backends|cuda|distributed|get_(?!autocast_dtype).*"
    r"|is_(?!cuda|tensor|grad_enabled|autocast_enabled|floating).*"
)


class Unwatchable(Exception):
    """It may read something whose changes cannot be seen."""


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(own) for own in code.co_consts if isinstance(own, CodeType)]
    return set(code.co_names).union(*inner)


def _is_part_of_torch(value: Any) -> bool:
    """Most are found only because some attribute has their name."""
    name = (
        value.__name__
        if isinstance(value, ModuleType)
        else value.__module__
        if isinstance(value, type)
        else ""
    )
    return name.partition(".")[0] == "torch"


class Watch:
    """Of functions and the objects that they ran on. Any name in the code may be any object's attribute."""

    def __init__(self, roots: list[Any]) -> None:
        self._names: set[str] = set()
        # The texts with which it could look something up.
        self._keys: set[str] = set()
        count = -1
        while count != len(self._names) + len(self._keys):
            count = len(self._names) + len(self._keys)
            self._entries: dict[tuple[int, Any], tuple[Mapping[Any, Any], Any]] = {}
            self._cells: list[CellType] = []
            self._seen: set[int] = set()
            for root in roots:
                self._visit(root, is_root=True)
        if any(map(STATEFUL_NAMES.fullmatch, self._names)):
            raise Unwatchable("it may draw, or read a state")
        self._getters = [partial(table.get, key) for table, key in self._entries.values()]
        self._getters += [partial(getattr, cell, "cell_contents") for cell in self._cells]
        self._values = [getter() for getter in self._getters]

    def holds(self) -> bool:
        return all(map(is_, [getter() for getter in self._getters], self._values))

    def _table(self, table: Mapping[Any, Any], keys: Any, identity: Any = None) -> None:
        for key in keys:
            self._entries[id(table if identity is None else identity), key] = table, key
            self._visit(dict.get(table, key) if isinstance(table, dict) else table.get(key))

    def _attributes(self, value: Any) -> None:
        """One that an object's class has could be hidden by its own later."""
        own, classes = vars(value), value.__mro__ if isinstance(value, type) else type(value).__mro__
        for kind in [kind for kind in classes if kind not in (object, nn.Module)]:
            names = self._names & vars(kind).keys()
            self._table(vars(kind), names, kind)
            if not isinstance(value, type):
                self._table(own, names)
        if not isinstance(value, type):
            self._table(own, self._names & own.keys())

    def _visit(self, value: Any, is_root: bool = False) -> None:
        if isinstance(value, str):
            self._keys.add(value)
        if (
            isinstance(value, (*CONSTANTS, BuiltinFunctionType))
            or value is nullcontext
            or id(value) in self._seen
        ):
            return
        self._seen.add(id(value))
        if isinstance(value, FunctionType):
            if is_root or not value.__globals__.get("__name__", "").startswith(("torch.", "rooflight.")):
                self._keys |= {own for own in value.__code__.co_consts if isinstance(own, str)}
                self._names |= (names := _names_in(value.__code__))
                self._table(value.__globals__, names & value.__globals__.keys())
                self._cells += value.__closure__ or ()
                self._visit(tuple([cell.cell_contents for cell in value.__closure__ or ()]))
        elif isinstance(value, ModuleType) and value.__name__ in STATELESS_MODULES:
            self._table(vars(value), self._names & vars(value).keys())
        elif isinstance(value, (tuple, partial, property, staticmethod, MethodType)):
            parts = [getattr(value, name, None) for name in ("func", "args", "fget", "__func__")]
            # A tuple made just now may have the id of an earlier one.
            self._seen.discard(id(value))
            for part in value if isinstance(value, tuple) else parts:
                self._visit(part)
        elif isinstance(value, dict):
            self._table(value, [key for key in value if not isinstance(key, str) or key in self._keys])
        elif isinstance(value, type) and issubclass(value, nn.Module):
            self._names.add("forward")
            self._attributes(value)
        elif is_root or type(value).__module__.startswith("transformers."):
            self._attributes(value)
        elif not _is_part_of_torch(value):
            raise Unwatchable(f"it reads a {type(value).__name__} whose changes cannot be seen")
