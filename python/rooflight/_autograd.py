"""PyTorch's autograd for eager calls. The native module comes here once it meets a tensor that needs it.

A call saves its inputs and nothing else. Its backward pass computes again whatever it needs.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from . import _core, _gradients
from ._tracing import run

# Ops that are linear in their first few arguments, of which a backward pass needs only the shapes and dtypes.
LINEAR_IN = dict.fromkeys(["negative", "astype", "sum", "mean", "cumsum", "dropout", "rope"], 1)
LINEAR_IN |= dict.fromkeys(["add", "subtract", "rope_qk"], 2)


def refuse_out(out: Any) -> None:
    """Integers and bools have no gradient to lose."""
    outs = out if isinstance(out, (tuple, list)) else (out,)
    if any([own is not None and "float" in str(own.dtype) for own in outs]):
        raise ValueError(
            "out cannot be used where a tensor requires a gradient; leave it out, or use torch.no_grad()"
        )


def mean_of_kept(total: Tensor, ids: Tensor, weight: Tensor | None, ignore_index: int) -> Tensor:
    """What `cross_entropy` makes of the sum of its rows' losses. With none kept it is a constant NaN."""
    kept = ids != ignore_index
    shares = (
        kept
        if weight is None
        else torch.nn.functional.embedding(ids * kept % len(weight), weight[:, None])[..., 0] * kept
    )
    divisor = shares.sum(dtype=total.dtype)
    return torch.where(divisor == 0, torch.nan, total / torch.where(divisor == 0, 1, divisor))


def save(ctx: Any, arguments: Sequence[Any], linear: int = 0) -> None:
    """Tensors go through autograd, which checks their versions and lets checkpointing drop them."""
    ctx.set_materialize_grads(False)
    kept = [
        own.new_empty(()).expand(own.shape) if place < linear else own
        for place, own in enumerate(arguments)
        if isinstance(own, Tensor)
    ]
    ctx.save_for_backward(*kept)
    ctx.others = [Tensor if isinstance(own, Tensor) else own for own in arguments]


def saved(ctx: Any) -> list[Any]:
    tensors = iter(ctx.saved_tensors)
    return [next(tensors) if own is Tensor else own for own in ctx.others]


class Ways(NamedTuple):
    forward: Callable[[Any], Any]
    # From a call's arguments, the upstream gradients and what is wanted, to a gradient for each argument.
    backward: Callable[[Sequence[Any], Sequence[Any], Sequence[bool]], list[Any]]
    linear: int = 0


class Final(torch.autograd.Function):
    """Gradients that are part of a graph, and refuse to be differentiated."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], list[Any]], *_: Any) -> Any:
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        _gradients.refuse_second_derivative()


def final(compute: Callable[[], list[Any]], *sources: Any) -> Any:
    """The gradients that `compute` makes of these tensors."""
    return Final.apply(compute, *sources) if torch.is_grad_enabled() else compute()


class Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ways: Ways, *arguments: Any) -> Any:
        save(ctx, arguments, ways.linear)
        ctx.differentiate = ways.backward
        return ways.forward(arguments)

    @staticmethod
    def backward(ctx: Any, *upstreams: Any) -> Any:
        arguments = saved(ctx)
        compute = partial(ctx.differentiate, arguments, upstreams, ctx.needs_input_grad[1:])
        return None, *final(compute, *arguments, *upstreams)


def _is_spare(tensor: Tensor) -> bool:
    """Whether nothing will read a saved tensor's memory once this step of the backward pass is done."""
    # Before PyTorch 2.5 there is no way to ask.
    keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)
    if keeps_graph() or type(tensor) is not Tensor or not tensor.is_contiguous():
        return False
    storage = tensor.untyped_storage()
    is_private = storage.resizable() and (tensor.is_cuda or not storage.is_shared())
    # One use is the tensor's, and one is that of `storage`.
    return is_private and torch._C._storage_Use_Count(storage._cdata) == 2


class Loss(torch.autograd.Function):
    """A call on logits, whose gradient takes their place if nothing else still has them."""

    @staticmethod
    def forward(ctx: Any, name: str, link: Tensor, logits: Tensor, *others: Any) -> Any:
        # An alias keeps the memory alive, but not the tensor. The empty link leads back to the graph.
        save(ctx, (link, logits.detach(), *others))
        ctx.op = name
        return _core.call(name, (logits, *others), None)

    @staticmethod
    def backward(ctx: Any, *upstreams: Any) -> Any:
        link, *arguments = saved(ctx)
        out = arguments[0] if not torch.is_grad_enabled() and _is_spare(arguments[0]) else None
        compute = partial(_gradients.of_op, ctx.op, arguments, upstreams, ctx.needs_input_grad[2:], out)
        return None, None, *final(compute, link, *upstreams)


def _kept(argument: Any) -> Any:
    """Autograd cannot tell whether any other array changes before the backward pass."""
    if isinstance(argument, (np.ndarray, list)):
        return copy.deepcopy(argument)
    is_foreign = hasattr(argument, "__dlpack__") and not isinstance(argument, Tensor)
    return from_dlpack(argument).clone() if is_foreign else argument


def call(name: str, arguments: tuple[Any, ...], out: Any) -> Any:
    """Takes over from the native `call`."""
    if out is not None:
        refuse_out(out)
        with torch.no_grad():
            return _core.call(name, arguments, out)
    if name in ("cross_entropy", "token_logprobs") and isinstance(arguments[0], Tensor):
        return Loss.apply(name, arguments[0][None][:0].clone(), *map(_kept, arguments))
    ways = Ways(
        lambda own: _core.call(name, own, None), partial(_gradients.of_op, name), LINEAR_IN.get(name, 0)
    )
    return Call.apply(ways, *map(_kept, arguments))


def fused(function: Callable[..., Any], arrays: Sequence[Any], out: Any) -> list[Any]:
    """Takes over from the native `fused`, with a function that replays its trace."""
    if out is not None:
        refuse_out(out)
        with torch.no_grad():
            return list(run(function, tuple(arrays), {}, out if isinstance(out, tuple) else (out,)))
    tensors = [torch.as_tensor(_kept(array)) for array in arrays]
    ways = Ways(lambda own: tuple(run(function, own, {}, None)), partial(_gradients.of_function, function))
    return list(Call.apply(ways, *tensors))
