"""Lets heads share their keys and values in a decode step, where transformers would copy them for each head.

It does that whenever there is a mask, since some of PyTorch's kernels take no groups then. This asks PyTorch.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from ._deferred import is_plain
from ._renaming import renamed

# The global through which an attention finds the function that attends.
REGISTRY = "ALL_ATTENTION_FUNCTIONS"
SDPA, QUESTION = "transformers.integrations.sdpa_attention", "use_gqa_in_sdpa"


def _has_kernel(query: Tensor, key: Tensor, value: Tensor, mask: Any, options: dict[str, Any]) -> bool:
    if not all(map(is_plain, (query, key, value, mask))) or query.shape[-2] != 1 or query.requires_grad:
        return False
    if options.get("dropout") or options.get("position_bias") is not None or torch._C._get_tracing_state():
        return False
    is_grouped = key.shape == value.shape and key.shape[1] < query.shape[1]
    if not (is_grouped and query.dtype == key.dtype == value.dtype and (query.is_cuda or query.is_cpu)):
        return False
    # With no plain kernel to fall back on, the question itself may fail.
    if not torch.backends.cuda.math_sdp_enabled():
        return False
    return bool(torch._fused_sdp_choice(query, key, value, mask, enable_gqa=True) != SDPBackend.MATH.value)


@cache
def _sharing(attend: FunctionType) -> Callable[..., Any]:
    grouped = renamed(attend, {QUESTION: lambda *_: True})

    def either(module: Any, *tensors: Any, **options: Any) -> Any:
        shares = len(tensors) == 4 and _has_kernel(*tensors, options)
        return (grouped if shares else attend)(module, *tensors, **options)

    return either


def _ours(attend: Any) -> Any:
    if torch.compiler.is_compiling() or type(attend) is not FunctionType:
        return attend
    is_stock = attend.__globals__.get("__name__") == SDPA and QUESTION in attend.__code__.co_names
    return _sharing(attend) if is_stock else attend


class Registry:
    """Stands in for the one among these globals."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names

    def get_interface(self, *arguments: Any, **named: Any) -> Any:
        return _ours(self._names[REGISTRY].get_interface(*arguments, **named))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._names[REGISTRY], name)

    def __contains__(self, key: Any) -> bool:
        return key in self._names[REGISTRY]

    def __getitem__(self, key: Any) -> Any:
        return _ours(self._names[REGISTRY][key])
