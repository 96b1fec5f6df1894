"""Copies a function so that it finds something else under some of its global names."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

PREFIX = "_rooflight_"


def renamed(function: Any, replacements: Mapping[str, Any], cells: Any = None) -> Any:
    """Replacing the globals themselves would change every model of the family.

    The copy shares the original's globals, so it sees whatever else is replaced among them.
    """
    code, names = function.__code__, function.__globals__
    names.update({PREFIX + name: own for name, own in replacements.items()})
    code = code.replace(co_names=tuple(PREFIX * (name in replacements) + name for name in code.co_names))
    copy = FunctionType(code, names, function.__name__, function.__defaults__, cells or function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
