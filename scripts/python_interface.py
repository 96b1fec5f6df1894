"""Prints each public name of the Python package, with its parameters and their defaults."""

import inspect
from collections.abc import Iterator

import rooflight
import rooflight.torch

PROTOCOLS = {"__array__", "__dlpack__", "__dlpack_device__"}


def parameters(item: object) -> str:
    """Without annotations, which each version of Python prints in its own way."""
    try:
        signature = inspect.signature(item)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return ""
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(bare))


def lines(path: str, item: object) -> Iterator[str]:
    # Only the package makes these.
    yield path + ("" if item in (rooflight.Draw, rooflight.torch.Report) else parameters(item))
    if inspect.ismodule(item):
        names = item.__all__
    else:
        members = vars(item) if inspect.isclass(item) else {}
        names = [name for name in members if not name.startswith("_") or name in PROTOCOLS]
        names += getattr(item, "__dataclass_fields__", [])
    for name in sorted(names):
        yield from lines(f"{path}.{name}", getattr(item, name, None))


if __name__ == "__main__":
    print(*lines("rooflight", rooflight), *lines("rooflight.torch", rooflight.torch), sep="\n")
