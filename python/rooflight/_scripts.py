"""What one call of a module did with real tensors, so that a later one needs no stand-ins."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor


class Diverged(Exception):
    """A result is not like the one that the module's code went on from."""


class Slot(int):
    """A tensor, by its place among those of a script."""


class Action(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    # The `look` of its result.
    expected: Any


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Through tuples, lists and dicts."""
    kind = type(value)
    if kind is tuple or kind is list or kind.__module__ == "torch.return_types":
        return kind([mapped(function, own) for own in value])
    return {key: mapped(function, own) for key, own in value.items()} if kind is dict else function(value)


def look(value: Any) -> Any:
    """All that a module's code can learn of a value with no further action."""
    if isinstance(value, Tensor):
        return type(value), value.dtype, None if value.is_nested else value.shape, value.device
    return list(map(look, value)) if isinstance(value, (tuple, list)) else value


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (tuple, list)):
        return [tensor for own in value for tensor in _tensors_in(own)]
    return [value] if isinstance(value, Tensor) else []


class Script:
    def __init__(self, arguments: Sequence[Any]) -> None:
        self.actions: list[Action] = []
        # Questions about the module, each with its arguments and its answer.
        self.facts: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = []
        self._result: Any = None
        # Only until it ends, so that each id stays that of one tensor.
        self._tensors = _tensors_in(arguments)
        self._weights: list[Tensor] = []
        # Whether it can be replayed. A pattern may have rested on two arguments being one tensor.
        self.is_whole = len(set(map(id, self._tensors))) == len(self._tensors)

    def _slot(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or any([own is value for own in self._weights]):
            return value
        places = [place for place, own in enumerate(self._tensors) if own is value]
        self.is_whole &= bool(places)
        return Slot(places[-1]) if places else None

    def run(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        given = mapped(self._slot, (arguments, named))
        result = function(*arguments, **named)
        self.actions.append(Action(function, given[0], given[1], look(result)))
        self.is_whole &= isinstance(result, (Tensor, tuple, list, bool, int, float, type(None)))
        self._tensors += _tensors_in(result)
        return result

    def ask(self, question: Callable[..., Any], *about: Any) -> Any:
        """The script holds only while the answer is the very same."""
        self.facts.append((question, about, answer := question(*about)))
        if isinstance(answer, Tensor):
            self._weights.append(answer)
            self.facts.append((_looks, (answer, look(answer)), True))
        return answer

    def end(self, result: Any) -> None:
        self._result = mapped(self._slot, result)
        self._tensors = []

    def holds(self) -> bool:
        return all([question(*about) is answer for question, about, answer in self.facts])

    def replay(self, arguments: Sequence[Any]) -> Any:
        tensors = [own for own in arguments if isinstance(own, Tensor)]

        def filled(value: Any) -> Any:
            return tensors[value] if type(value) is Slot else value

        for function, given, named, expected in self.actions:
            own = [
                tensors[value]
                if type(value) is Slot
                else mapped(filled, value)
                if type(value) in (tuple, list)
                else value
                for value in given
            ]
            result = function(*own, **mapped(filled, named)) if named else function(*own)
            if look(result) != expected:
                raise Diverged
            tensors += [result] if type(result) is Tensor else _tensors_in(result)
        return mapped(filled, self._result)


def _looks(tensor: Tensor, expected: Any) -> bool:
    return bool(look(tensor) == expected)
