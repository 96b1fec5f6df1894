"""Records a fused function for PyTorch's tracers, as the program of one custom op.

The compiler follows this code and the function itself, and so guards whatever they read.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch._dynamo  # Until this is imported, the package's ops look for no recorder.
from torch import Tensor

from . import _core, _traced
from ._dispatch import recording
from ._misuse import ASKED, asks_for_tensor, call_unasked, check_unwritten, note_read
from ._replay import FUSED, ON_STAND_INS
from ._signatures import SIGNATURES, count_results
from ._spellings import ARITHMETIC, SIZES, TORCH, Table
from ._stand_ins import Container, StandIns, container_of
from ._tracing import run, uncompiled
from ._values import StandIn, extend

# Some versions of the compiler cannot list an object's attributes, so a dataclass stays itself.
OPENED = (tuple, list, dict)
AS_HARMLESS = getattr(
    torch._dynamo.utils, "_disable_side_effect_safety_checks_for_current_subtracer", lambda do: do()
)


def _recorded(name: str, order: int = 1) -> Callable[..., Any]:
    def step(*arguments: Any, **named: Any) -> Any:
        # A step cannot name a device, so only a plain cast is one.
        if name in ("to", "type_as") and not isinstance([*arguments, *named.values()][1], torch.dtype):
            return TORCH[name](*arguments, **named)
        if recording.recorder is None:
            raise ValueError(STRAY)
        return recording.recorder.result(recording.recorder.step(False, name, arguments[::order], named))

    return step


STRAY = "a traced value is used outside the function that was given it"
RECORDED: Table = {name: _recorded(name) for name in ON_STAND_INS} | SIZES
RECORDED |= {f"__r{own}__": _recorded(f"__{own}__", -1) for own in ARITHMETIC}
RECORDED |= {f"__{side}div__": RECORDED[f"__{side}truediv__"] for side in ("", "r", "i")}


class Symbol(StandIn):
    """Stands for an argument's `array`, or for the value of the step at `place`."""

    _table = _torch = RECORDED
    _like = property(lambda self: self._recorder.like if self._array is None else self._array)
    _part = RECORDED["__getitem__"]

    def __init__(self, recorder: "Recorder", array: Any, place: int | None) -> None:
        self._recorder, self._array, self._place = recorder, array, place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Other tracers than the compiler run the function itself, and so `isinstance` comes here."""
        if asks_for_tensor(sys._getframe(1).f_code):
            raise TypeError(ASKED)
        return Symbol

    def _viewed(self, view: Tensor) -> "Symbol":
        return Symbol(self._recorder, view, None)

    def _described(self) -> tuple[Any, Any]:
        like = self._recorder.unfilled([self._recorder.place(self)])[0]
        return like.shape, like.dtype


extend(Symbol, {name: own for name, own in RECORDED.items() if name[0] == "_" and name != "__getitem__"})


class Recorder(StandIns):
    """It is its own trace. A place is a constant, or a tag and what `_replay` makes an argument from."""

    kind = Symbol
    container = staticmethod(container_of)

    def __init__(self) -> None:
        super().__init__(self)
        # A tensor on the device of the pass.
        self.like: Any = None
        self._known: list[Tensor | None] = []
        self._steps: list[Any] = []
        self._tensors: list[Tensor] = []
        self._integers: list[int] = []
        self._held: list[Tensor] = []
        self._had_gradients = torch.is_grad_enabled()

    def identity(self, argument: Any) -> int:
        """With `id`, the compiler would start anew for each new tensor."""
        tensor = argument if isinstance(argument, Tensor) else None
        for place, own in enumerate(self._known):
            if tensor is not None and own is tensor:
                return place
        self._known.append(tensor)
        return len(self._known) - 1

    def same(self, a: Any, b: Any) -> bool:
        """The compiler cannot ask whether two containers are one."""
        if type(a) is not type(b):
            return False
        container = container_of(type(a)) if isinstance(a, OPENED) else None
        return a is b if container is None else self.agree(container.entries(a), container.entries(b))

    def _opened(self, container: Container, argument: Any) -> Any:
        return super()._opened(container, argument) if isinstance(argument, OPENED) else argument

    def stand_in(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        self.like = argument if self.like is None else self.like
        return Symbol(self, argument, None)

    def run(self, function: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
        result = call_unasked(function, arguments, named)
        for tensor in self._tensors:
            check_unwritten(tensor)
        return result

    def place(self, own: Any) -> Any:
        if type(own) is Symbol:
            if own._recorder is not self:
                raise ValueError(STRAY)
            return ("values", own._place) if own._array is None else self._tensor(own._array)
        if isinstance(own, Tensor):
            # The function may write to it before the pass reads it. If not, the compiler drops the copy.
            _traced.check_arrays(own)
            return self._tensor(own.clone())
        if isinstance(own, (tuple, list)):
            return ("list" if isinstance(own, list) else "tuple", *[self.place(entry) for entry in own])
        if isinstance(own, slice):
            return ("slice", self.place(own.start), self.place(own.stop), self.place(own.step))
        if own is ...:
            return ("ellipsis",)
        if own is None or isinstance(own, str):
            return own
        if isinstance(own, torch.device):
            return str(own)
        if isinstance(own, (torch.dtype, np.dtype, type)):
            return ("dtype", str(_traced.dtype_named(own)).removeprefix("torch."))
        if not _traced.is_number(own):
            raise TypeError(
                f"under a PyTorch tracer or mode, every array must be a tensor, got {type(own).__name__}"
            )
        return self._number(own.item() if isinstance(own, np.generic) else own)

    def _tensor(self, tensor: Tensor) -> Any:
        known = [place for place, own in enumerate(self._tensors) if own is tensor]
        if not known:
            _traced.check_arrays(tensor)
            note_read(tensor)
            self._tensors.append(tensor)
            self.like = tensor
        return ("tensors", known[0] if known else len(self._tensors) - 1)

    def _number(self, number: Any) -> Any:
        if isinstance(number, (bool, torch.SymBool)):
            return bool(number)
        holder = _traced.holder_of(number)
        if holder is not None and holder.is_floating_point():
            self._held.append(holder)
            return ("floats", len(self._held) - 1)
        if isinstance(number, (float, torch.SymFloat)):
            return ("float", repr(float(_traced.fixed(number))))
        number = operator.index(number) if holder is not None else number
        # A custom op's integers are signed.
        if number >= 2**63:
            return ("word", self._number(number - 2**64))
        self._integers.append(number)
        return ("integers", len(self._integers) - 1)

    def step(self, is_op: bool, name: str, arguments: Sequence[Any], named: dict[str, Any]) -> Symbol:
        options = [(key, self.place(own)) for key, own in named.items()]
        self._steps.append((is_op, name, [self.place(own) for own in arguments], options))
        return Symbol(self, None, len(self._steps) - 1)

    def result(self, symbol: Symbol) -> Symbol:
        """It is detached if the function itself has turned gradients off."""
        is_detached = self._had_gradients and not torch.is_grad_enabled()
        return self.step(False, "detach", (symbol,), {}) if is_detached else symbol

    def call(self, name: str, arguments: tuple[Any, ...], out: Any) -> Any:
        """Takes the place of the native `call`."""
        if out is not None:
            raise TypeError("an op that is traced takes no out; give it to the fused function")
        if name == "glu" and arguments[1] is None and arguments[0].shape[-1] % 2 == 0:
            # Views that are made here are in the graph, and so pass their gradients on.
            both, half = arguments[0], arguments[0].shape[-1] // 2
            arguments = (both[..., :half], both[..., half:], *arguments[2:])
        result, count = self.step(True, name, arguments, {}), count_results(SIGNATURES[name], arguments)
        return self.result(result) if count == 1 else tuple([result[number] for number in range(count)])

    def moments(self, x: Any, axes: Any) -> Any:
        raise RuntimeError("a PyTorch tracer or mode is active, and cannot see moments; call them outside it")

    def _program(self, places: Sequence[Any]) -> str:
        return repr((self._steps, list(places)))

    def unfilled(self, places: Sequence[Any]) -> Any:
        """Tensors with the shapes and dtypes of these values, and no memory."""
        tensors = [torch.empty_like(own, device="meta") for own in self._tensors or [torch.empty(0)]]
        return FUSED[0][0](self._program(places), tensors, self._integers, [tensors[0]] * len(self._held))

    def finish(self, made: list[tuple[Any, Any]]) -> Any:
        """Calls the op, for the place and the output of each result."""
        places, outs = [place for place, _ in made], [out for _, out in made]
        _traced.check_outs(outs, self._tensors)
        tensors, holds = self._tensors or [torch.empty(0, device=self.like.device)], int(len(self._held) > 0)
        arguments = self._program(places), tensors, self._integers, self._held
        # TorchScript would drop an op that only writes to a list of tensors.
        if all([out is None for out in outs]) or torch._C._get_tracing_state():
            return _traced.copied_into(outs, FUSED[0][holds](*arguments))
        if any([out is None for out in outs]):
            pairs = zip(outs, self.unfilled(places), strict=True)
            outs = [
                torch.empty_like(like, device=self.like.device) if out is None else out for out, like in pairs
            ]
        FUSED[1][holds](*arguments, outs)
        return outs


def _set_recorder(recorder: Recorder | None) -> None:
    """The compiler forbids such a write under checkpointing, unless it is told that it does no harm."""

    def write() -> None:
        recording.recorder = recorder

    AS_HARMLESS(write)


def record(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
    # Where the compiler fails within `try`, it runs all of this function as it is.
    try:
        if torch.compiler.is_dynamo_compiling() or _core.is_recorded():
            recorder = Recorder()
            made: list[tuple[Any, Any]] = []
            for own in (*arguments, *named.values(), out):
                recorder.replace(own)
            # A call with no tensor is none of PyTorch's business.
            if recorder.like is not None:
                _set_recorder(recorder)
                result = recorder.call_on_stand_ins(function, arguments, named)
                assemble = recorder.gather(result, out, made)
                _set_recorder(None)
                return result if assemble is None else assemble(recorder.finish(made) if made else [])
    finally:
        _set_recorder(None)
    return uncompiled(run)(function, arguments, named, out)
