"""Puts stand-ins in place of the arrays among a fused function's arguments, and finds them in its result."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import is_
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias

from ._core import Value

Entries: TypeAlias = dict[Any, Any]
# Makes a function's result from the arrays of the pass.
Assemble: TypeAlias = Callable[[Sequence[Any]], Any]

ATOMS = frozenset([bool, int, float, str, type(None)])


class Container(NamedTuple):
    """How to read what one holds, and how to copy one with other entries."""

    entries: Callable[[Any], Entries]
    holding: Callable[[Any, Entries], Any]


def _numbered(sequence: Any) -> Entries:
    return dict(enumerate(sequence))


def _dict_holding(original: Any, entries: Entries) -> Any:
    duplicate = original.copy()
    duplicate.update(entries)
    return duplicate


def _dataclass(kind: Any, slots: list[str]) -> Container:
    def entries(own: object) -> Entries:
        in_slots = {name: getattr(own, name) for name in slots if hasattr(own, name)} if slots else {}
        return {**in_slots, **getattr(own, "__dict__", {})}

    def holding(_: object, entries: Entries) -> object:
        duplicate: object = object.__new__(kind)
        for name, entry in entries.items():
            object.__setattr__(duplicate, name, entry)
        return duplicate

    return Container(entries, holding)


def _form(kind: Any) -> str:
    """What kind of container it is, and for a dataclass its slots. No other object is opened."""
    if kind in (dict, OrderedDict, defaultdict):
        return "dict"
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "__match_args__")):
        return "named" if "_make" in vars(kind) else "sequence"
    is_dataclass = bool(dataclasses.is_dataclass(kind))
    if not is_dataclass or kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
        return "other"
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return " ".join(["dataclass", *(name for name, own in members if isinstance(own, MemberDescriptorType))])


# As `torch.compiler.assume_constant_result` marks it. The compiler cannot look into a class so closely.
vars(_form)["_dynamo_marked_constant"] = True


def container_of(kind: Any) -> Container | None:
    form, *slots = _form(kind).split()
    if form == "named":
        return Container(_numbered, lambda _, entries: kind(*entries.values()))
    if form == "sequence":
        return Container(_numbered, lambda _, entries: getattr(kind, "_make", kind)(list(entries.values())))
    if form == "dict":
        return Container(dict, _dict_holding)
    return _dataclass(kind, slots) if form == "dataclass" else None


class StandIns:
    """A container with arrays is copied. All else stays itself, and what came twice stays one object."""

    # PyTorch's compiler needs others in place of these.
    kind: type = Value
    identity: Callable[..., int] = id
    same: Callable[..., bool] = is_
    container: Callable[[Any], Container | None] = staticmethod(lru_cache(container_of))

    def __init__(self, trace: Any) -> None:
        self._trace = trace
        self._replaced: dict[int, Any] = {}
        # Each container that was copied and its copy, with the entries of each at that time.
        self._copied: list[tuple[Container, Any, Any, Entries, Entries]] = []

    def call_on_stand_ins(
        self, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]
    ) -> Any:
        if named:
            named = {name: self.replace(argument) for name, argument in named.items()}
        result = self._trace.run(function, tuple(map(self.replace, arguments)), named)
        for container, original, duplicate, before, replaced in self._copied:
            if not self.agree(container.entries(original), before) or not self.agree(
                container.entries(duplicate), replaced
            ):
                raise TypeError(
                    f"a fused function cannot change a {type(original).__name__} that holds arrays, since it "
                    "gets a copy; change it before or after the call"
                )
        return result

    def agree(self, first: Entries, second: Entries) -> bool:
        return list(first) == list(second) and all(map(self.same, first.values(), second.values()))

    def replace(self, argument: Any) -> Any:
        kind: Any = type(argument)
        if kind in ATOMS:
            return argument
        key = self.identity(argument)
        if key in self._replaced:
            return self._replaced[key]
        # It is noted before it is opened, since it may hold itself.
        own = self._replaced[key] = self._trace.stand_in(argument)
        if own is argument and (container := self.container(kind)):
            own = self._replaced[key] = self._opened(container, argument)
        return own

    def _opened(self, container: Container, argument: Any) -> Any:
        entries = container.entries(argument)
        replaced = {key: own if type(own) in ATOMS else self.replace(own) for key, own in entries.items()}
        if self.agree(entries, replaced):
            return argument
        duplicate = container.holding(argument, replaced)
        self._copied.append((container, argument, duplicate, entries, replaced))
        return duplicate

    def gather(self, result: Any, out: Any, made: list[tuple[int, Any]]) -> Assemble | None:
        """Notes in `made` the place and the output of each new array. None if `result` stays as it is."""
        kind, container = type(result), self.container(type(result))
        if container is None:
            if out is None and kind is not self.kind:
                return None
            if out is None and result._array is not None:
                return constant(result._array)
            return _noted(self._trace.place(result), out, made)
        for _, original, duplicate, _, _ in self._copied:
            if out is None and self.same(result, duplicate):
                return constant(original)
        entries, holder = container.entries(result), self.container(type(out))
        outs = {} if holder is None else holder.entries(out)
        if out is not None and set(outs) != set(entries):
            raise TypeError(f"out must have an array or None for each of the results {list(entries)}")
        found = {key: self.gather(own, outs.get(key), made) for key, own in entries.items()}
        if all([part is None for part in found.values()]):
            return None
        parts = {key: constant(own) if found[key] is None else found[key] for key, own in entries.items()}
        # Nothing here may hold a stand-in, so that any that is left has been kept elsewhere.
        hollow = container.holding(result, dict.fromkeys(entries))
        return _filling(container, hollow, parts)


def constant(value: Any) -> Assemble:
    return lambda _: value


def _noted(place: int, out: Any, made: list[tuple[int, Any]]) -> Assemble:
    """A value that is returned twice is one array."""
    equal = [number for number, own in enumerate(made) if own[0] == place and own[1] is None and out is None]
    number = equal[0] if equal else len(made)
    made += [] if equal else [(place, out)]
    return lambda arrays: arrays[number]


def _filling(container: Container, hollow: Any, parts: Entries) -> Assemble:
    return lambda arrays: container.holding(hollow, {key: part(arrays) for key, part in parts.items()})
