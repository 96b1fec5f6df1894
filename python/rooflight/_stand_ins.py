"""Puts stand-ins in place of the arrays among a fused function's arguments, and finds them in its result."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import is_
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias

Entries: TypeAlias = dict[Any, Any]
# Makes a function's result from the arrays of the pass.
Assemble: TypeAlias = Callable[[Sequence[Any]], Any]

ATOMS = frozenset([bool, int, float, str, type(None)])


class Container(NamedTuple):
    """How to read what one holds, and how to copy one with other entries."""

    entries: Callable[[Any], Entries]
    holding: Callable[[Any, Entries], Any]


def _dict_holding(original: Any, entries: Entries) -> Any:
    duplicate = original.copy()
    duplicate.update(entries)
    return duplicate


def _dataclass(kind: Any) -> Container:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType)]

    def entries(own: object) -> Entries:
        in_slots = {name: getattr(own, name) for name in slots if hasattr(own, name)} if slots else {}
        return in_slots | getattr(own, "__dict__", {})

    def holding(_: object, entries: Entries) -> object:
        duplicate: object = object.__new__(kind)
        for name, entry in entries.items():
            object.__setattr__(duplicate, name, entry)
        return duplicate

    return Container(entries, holding)


@lru_cache
def _container(kind: Any) -> Container | None:
    """For tuples, lists, dicts and dataclasses. No other object is opened."""
    if kind in (dict, OrderedDict, defaultdict):
        return Container(dict, _dict_holding)
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "__match_args__")):
        make = getattr(kind, "_make", kind)
        return Container(lambda own: dict(enumerate(own)), lambda _, entries: make(entries.values()))
    is_only_data = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    return _dataclass(kind) if is_only_data and dataclasses.is_dataclass(kind) else None


def _have_same_values(first: Entries, second: Entries) -> bool:
    return all(map(is_, first.values(), second.values()))


class StandIns:
    """A container with arrays is copied. All else stays itself, and what came twice stays one object."""

    __slots__ = ("_copied", "_identity", "_kind", "_replaced", "_trace")

    def __init__(self, trace: Any, kind: type, identity: Callable[[Any], int]) -> None:
        self._trace, self._kind, self._identity = trace, kind, identity
        self._replaced: dict[int, Any] = {}
        # Each container that was copied and its copy, with the entries of each at that time.
        self._copied: list[tuple[Any, Any, Entries, Entries]] = []

    def call(self, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        if named:
            named = {name: self.replace(argument) for name, argument in named.items()}
        result = self._trace.run(function, tuple(map(self.replace, arguments)), named)
        for original, duplicate, before, replaced in self._copied:
            _check_unchanged(original, before)
            _check_unchanged(duplicate, replaced)
        return result

    def replace(self, argument: Any) -> Any:
        kind: Any = type(argument)
        if kind in ATOMS:
            return argument
        key = self._identity(argument)
        if key in self._replaced:
            return self._replaced[key]
        # It is noted before it is opened, since it may hold itself.
        own = self._replaced[key] = self._trace.stand_in(argument)
        if own is argument and (container := _container(kind)):
            own = self._replaced[key] = self._opened(container, argument)
        return own

    def _opened(self, container: Container, argument: Any) -> Any:
        entries = container.entries(argument)
        replaced = {key: own if type(own) in ATOMS else self.replace(own) for key, own in entries.items()}
        if _have_same_values(entries, replaced):
            return argument
        duplicate = container.holding(argument, replaced)
        self._copied.append((argument, duplicate, entries, replaced))
        return duplicate

    def gather(self, result: Any, out: Any, made: list[tuple[int, Any]]) -> Assemble | None:
        """Notes in `made` the place and the output of each new array. None if `result` stays as it is."""
        kind: Any = type(result)
        container = _container(kind)
        if container is None:
            if out is None and kind is not self._kind:
                return None
            if out is None and result._array is not None:
                return constant(result._array)
            return _noted(self._trace.place(result), out, made)
        for original, duplicate, _, _ in self._copied:
            if out is None and result is duplicate:
                return constant(original)
        entries, outs = container.entries(result), {} if out is None else _entries(out)
        if outs is None or (outs.keys() != entries.keys() and out is not None):
            raise TypeError(f"out must have an array or None for each of the results {list(entries)}")
        parts = {key: self.gather(own, outs.get(key), made) for key, own in entries.items()}
        if all([part is None for part in parts.values()]):
            return None
        # Nothing here may hold a stand-in, so that any that is left has been kept elsewhere.
        hollow = container.holding(result, dict.fromkeys(entries))
        return _filling(container, hollow, {key: parts[key] or constant(own) for key, own in entries.items()})


def _entries(own: Any) -> Entries | None:
    kind: Any = type(own)
    container = _container(kind)
    return None if container is None else container.entries(own)


def _check_unchanged(own: Any, before: Entries) -> None:
    now = _entries(own) or {}
    if list(now) != list(before) or not _have_same_values(now, before):
        raise TypeError(
            f"a fused function cannot change a {type(own).__name__} that holds arrays, since it gets "
            "a copy; change it before or after the call"
        )


def constant(value: Any) -> Assemble:
    return lambda _: value


def _noted(place: int, out: Any, made: list[tuple[int, Any]]) -> Assemble:
    """A value that is returned twice is one array."""
    equal = [number for number, own in enumerate(made) if own[0] == place and own[1] is None and out is None]
    number = equal[0] if equal else len(made)
    made += [] if equal else [(place, out)]
    return lambda arrays: arrays[number]


def _filling(container: Container, hollow: Any, parts: dict[Any, Assemble]) -> Assemble:
    return lambda arrays: container.holding(hollow, {key: part(arrays) for key, part in parts.items()})
