from collections.abc import Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

__version__: str

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(self, dtype: object = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __bool__(self) -> bool: ...

_Parts: TypeAlias = tuple[int, tuple[float, float, float, float]]
_Tapes: TypeAlias = tuple[Sequence[object], Sequence[object]]

@final
class Paths:
    def __init__(
        self, init: Sequence[float], steps: int, step: _Tapes, results: _Tapes, dtype: object
    ) -> None: ...
    def moments(self, range: Sequence[int], device: object, progress: object) -> list[_Parts]: ...
    def stored(self, range: Sequence[int], device: object, progress: object, traced: bool) -> list[Any]: ...

def fused(tape: Sequence[object], host: Sequence[object], out: object) -> Any: ...
def merge_moments(first: _Parts, second: _Parts) -> _Parts: ...
def statistics(of: _Parts) -> list[float]: ...
def blocks() -> list[str]: ...
def asarray(x: object, *, device: object = None) -> Tensor: ...
def devices() -> list[str]: ...
def unary(name: str, x: object, out: object) -> Any: ...
def powi(x: object, n: int, out: object) -> Any: ...
def binary(name: str, a: object, b: object, out: object) -> Any: ...
def glu(activation: str, gate: object, up: object, out: object) -> Any: ...
def clip(x: object, low: object, high: object, out: object) -> Any: ...
def select(condition: object, a: object, b: object, out: object) -> Any: ...
def astype(x: object, dtype: object, out: object) -> Any: ...
def reduce(
    name: str,
    x: object,
    axis: int | Sequence[int] | None,
    keepdims: bool,
    dtype: object,
    ddof: int,
    out: object,
) -> Any: ...
def scan(
    name: str, x: object, axis: int, exclusive: bool, reverse: bool, dtype: object, out: object
) -> Any: ...
def softmax(
    log: bool,
    x: object,
    axis: int,
    scale: float,
    mask: object,
    causal: bool,
    window: int | None,
    softcap: float | None,
    dtype: object,
    out: object,
) -> Any: ...
def norm(
    centred: bool, x: object, weight: object, bias: object, eps: float, weight_offset: float, out: object
) -> Any: ...
def added_norm(
    centred: bool,
    x: object,
    residual: object,
    weight: object,
    bias: object,
    eps: float,
    weight_offset: float,
    out: object,
) -> tuple[Any, Any]: ...
def rope(
    x: object, cos: object, sin: object, interleaved: bool, positions: object, seq_axis: int, out: object
) -> Any: ...
def rope_qk(
    q: object,
    k: object,
    cos: object,
    sin: object,
    interleaved: bool,
    positions: object,
    seq_axis: int,
    out: object,
) -> tuple[Any, Any]: ...
def random(
    name: str,
    shape: Sequence[int],
    words: Sequence[int],
    generator: str,
    dtype: object,
    device: object,
    out: object,
) -> Any: ...
def sample(logits: object, settings: Sequence[object], out: object) -> Any: ...
