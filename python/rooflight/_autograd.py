"""PyTorch's autograd for eager calls. The native module comes here once it meets a tensor that needs it.

A call saves its inputs and nothing else. Its backward pass computes again whatever it needs.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _core, _gradients
from ._tracing import run

# From a call's arguments, the upstream gradients and what is wanted, to a gradient for each argument.
Backward = Callable[[Sequence[Any], Sequence[Any], Sequence[bool]], list[Any]]


def refuse_out(out: Any) -> None:
    """Integers and bools have no gradient to lose."""
    outs = out if isinstance(out, (tuple, list)) else (out,)
    if any([own is not None and "float" in str(own.dtype) for own in outs]):
        raise ValueError(
            "out cannot be used where a tensor requires a gradient; leave it out, or use torch.no_grad()"
        )


def save(ctx: Any, arguments: Sequence[Any]) -> None:
    """Tensors go through autograd, which checks their versions and lets checkpointing drop them."""
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*[own for own in arguments if isinstance(own, Tensor)])
    ctx.others = [Tensor if isinstance(own, Tensor) else own for own in arguments]


def saved(ctx: Any) -> list[Any]:
    tensors = iter(ctx.saved_tensors)
    return [next(tensors) if own is Tensor else own for own in ctx.others]


class Final(torch.autograd.Function):
    """Gradients that are part of a graph, and refuse to be differentiated."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], list[Any]], *_: Any) -> Any:
        return tuple(compute())

    backward = staticmethod(_gradients.refuse_second_derivative)


class Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Callable[[Any], Any], backward: Backward, *arguments: Any) -> Any:
        save(ctx, arguments)
        ctx.differentiate = backward
        return forward(arguments)

    @staticmethod
    def backward(ctx: Any, *upstreams: Any) -> Any:
        arguments = saved(ctx)
        compute = partial(ctx.differentiate, arguments, upstreams, ctx.needs_input_grad[2:])
        return None, None, *(Final.apply(compute, *arguments, *upstreams) if torch.is_grad_enabled() else compute())


def _kept(argument: Any) -> Any:
    """Autograd cannot tell whether any other array changes before the backward pass."""
    if isinstance(argument, (np.ndarray, list)):
        return copy.deepcopy(argument)
    is_foreign = hasattr(argument, "__dlpack__") and not isinstance(argument, Tensor)
    return torch.from_dlpack(argument).clone() if is_foreign else argument


def call(name: str, arguments: tuple[Any, ...], out: Any) -> Any:
    """Takes over from the native `call`."""
    if out is not None:
        refuse_out(out)
        with torch.no_grad():
            return _core.call(name, arguments, out)
    forward = lambda own: _core.call(name, own, None)  # noqa: E731
    return Call.apply(forward, partial(_gradients.of_op, name), *map(_kept, arguments))


def fused(function: Callable[..., Any], arrays: Sequence[Any], out: Any) -> list[Any]:
    """Takes over from the native `fused`, with a function that replays its trace."""
    if out is not None:
        refuse_out(out)
        with torch.no_grad():
            return list(run(function, tuple(arrays), {}, out if isinstance(out, tuple) else (out,)))
    tensors = [torch.as_tensor(_kept(array)) for array in arrays]
    forward = lambda own: tuple(run(function, own, {}, None))  # noqa: E731
    return list(Call.apply(forward, partial(_gradients.of_function, function), *tensors))
