"""Finds out what a module's method or a function computes, by running it on tensors that have no elements."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ._deferred import Deferred, Unfollowable, is_plain
from ._deferring import Call, on_stand_ins
from ._passes import recognised
from ._scripts import Script
from ._steps import Step
from ._watching import Unwatchable, Watch

# For a module that gives no hint of its width.
ANY_WIDTH = 16
MOST_WIDTHS, MOST_HEIGHTS = 8, 2
# Each stand-in costs a little, so a module with a loop or a long body would lose.
MOST_STAND_INS = 100
BATCH, HEADS, TOKENS = 2, 3, 5
NOTHING_KNOWN = "none of its steps make a norm, a gate or a top-k"
NO_SHAPE_FITS = "it does not run on shapes alone"


class Finding(NamedTuple):
    op: str | None
    # Why there is none.
    why: str = ""
    # Of the arguments with which it was found.
    shapes: tuple[tuple[int, ...], ...] = ()


def _hollow(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


class Trial(Call):
    """It computes nothing and calls no other module, so no hook runs and no state changes."""

    def __init__(self) -> None:
        super().__init__("meta", Script([]))
        self.ops: list[str] = []

    def stand_in(self, value: Any) -> Any:
        if type(value) is not Deferred and isinstance(value, Tensor) and not value.is_meta:
            value = _hollow(*value.shape, dtype=torch.float32 if value.is_floating_point() else value.dtype)
        return super().stand_in(value.float() if is_plain(value) and value.is_floating_point() else value)

    def compute(self, steps: Sequence[Step], tensors: Sequence[Tensor]) -> Any:
        self.ops += recognised(steps)
        return [_hollow(*step.shape, dtype=step.dtype) for step in steps]

    def top_k(self, *arguments: Any, **named: Any) -> Any:
        self.ops.append("top_k")
        return torch.topk(*arguments, **named)

    def may_skip_call(self, module: nn.Module) -> bool:
        """A hook may be gone by the time that it runs."""
        return True

    def run_part(self, part: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
        x = (*arguments, *named.values())[0]
        return _hollow(*x.shape[:-1], getattr(part, "out_features", x.shape[-1]), dtype=x.dtype)


def attempt(trial: Trial, function: Any, module: Any, arguments: Sequence[Tensor]) -> Exception | None:
    """What the function raised, if anything."""
    try:
        with (
            warnings.catch_warnings(),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.device("meta"),
        ):
            warnings.simplefilter("ignore")
            on_stand_ins(trial, function, module, arguments, {})
    # It is other people's code, on arguments that are a guess.
    except Exception as error:
        return error
    return None


def _try(function: Any, module: Any, shapes: Sequence[tuple[int, ...]]) -> Finding | Exception:
    """An exception is most likely the fault of the shapes."""
    if error := attempt(trial := Trial(), function, module, [_hollow(*shape) for shape in shapes]):
        return Finding(None, str(error)) if isinstance(error, Unfollowable) else error
    if any([own() is not None for own in trial.stand_ins]):
        return Finding(None, "it keeps a tensor, or returns one in an object")
    if trial.ops and len(trial.stand_ins) > MOST_STAND_INS:
        return Finding(None, "it has too many other steps")
    if not trial.ops:
        return Finding(None, NOTHING_KNOWN)
    try:
        Watch(trial.followed)
    except Unwatchable as why:
        return Finding(None, str(why))
    return Finding(trial.ops[0], shapes=tuple(shapes))


def _best(outcomes: Iterator[Finding | Exception]) -> Finding:
    tried = []
    for outcome in outcomes:
        if isinstance(outcome, Finding) and outcome.why != NOTHING_KNOWN:
            return outcome
        tried.append(outcome)
    if any([isinstance(own, Finding) for own in tried]):
        return Finding(None, NOTHING_KNOWN)
    cause = f"{type(tried[0]).__name__}: {tried[0]}".splitlines()[0] if tried else "it takes no tensor"
    return Finding(None, f"{NO_SHAPE_FITS} ({cause[:80]})")


def _widths(module: nn.Module) -> list[int]:
    """Those that its input may have, the likeliest first."""
    of_parts = [getattr(part, "in_features", None) for part in module.children()]
    of_weights = [own.shape[-1] for own in module.parameters(recurse=False) if own.ndim]
    of_options = [own[-1] if type(own) is tuple and own else own for own in vars(module).values()]
    every = [own for own in (*of_parts, *of_weights, *of_options) if type(own) is int and own > 1]
    return [*list(dict.fromkeys(every))[:MOST_WIDTHS], ANY_WIDTH]


def _heights(module: nn.Module) -> list[int]:
    """How many heads or experts it may have."""
    every = [own.shape[0] for own in module.parameters() if is_plain(own) and own.ndim > 1]
    return list(dict.fromkeys(every))[:MOST_HEIGHTS]


def of_method(module: nn.Module, method: Any) -> Finding:
    _, *parameters = inspect.signature(method).parameters.values()
    defaults = [own.default for own in parameters if own.kind <= own.POSITIONAL_OR_KEYWORD]
    required = defaults.count(inspect.Parameter.empty)
    # A gate is often optional.
    counts = [
        count
        for count in (required, required + 1)
        if count and (count == required or defaults[required:][:1] == [None])
    ]
    guesses = product(counts, [(BATCH, TOKENS), (TOKENS,), (BATCH, TOKENS, HEADS)], _widths(module))
    finding = _best(_try(method, module, [(*rows, width)] * count) for count, rows, width in guesses)
    if not finding.why.startswith(NO_SHAPE_FITS):
        return finding
    # It may have a weight for each head, or take a bias for each expert.
    rarer = (
        [(*rows, width), *[(height,)] * (count - 1)]
        for count, height, width in product(counts, _heights(module), _widths(module))
        for rows in [(BATCH, TOKENS), (BATCH, TOKENS, height), (BATCH, height, TOKENS)]
    )
    second = _best(_try(method, module, shapes) for shapes in rarer)
    return finding if second.why.startswith(NO_SHAPE_FITS) else second


def of_rotation(function: Any) -> Finding | None:
    """If the function turns one or two tensors by two tables."""
    layouts = [
        ((BATCH, HEADS, TOKENS), (BATCH, TOKENS)),
        ((TOKENS, HEADS), (TOKENS,)),
        ((BATCH, TOKENS, HEADS), (BATCH, TOKENS)),
    ]
    guesses = product((2, 1), layouts, (ANY_WIDTH, ANY_WIDTH // 2))
    shapes = ([(*x, ANY_WIDTH)] * count + [(*table, entries)] * 2 for count, (x, table), entries in guesses)
    finding = _best(_try(function, None, own) for own in shapes)
    return finding if finding.op in ("rope", "rope_qk") else None
