"""A linear layer of steps that were put off. It would save its input, which the backward pass makes again."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import _core
from ._autograd import final
from ._passes import Plan, as_function, planned
from ._steps import Step
from ._tracing import run


class Input:
    """The layer's, as a function of the tensors that a hollow step reads."""

    def __init__(self, step: Step) -> None:
        self.plan: Plan = planned([step])
        self._function = None if step.joins else as_function(step)

    def with_gradients(self, tensors: Sequence[Tensor], places: Sequence[int], upstream: Tensor) -> Any:
        """Itself, and then the gradients of the tensors at these places."""
        leaves = [own.detach() for own in tensors]
        if function := self._function:

            def both(upstream: Any, *stand_ins: Any) -> Any:
                (x,) = function(*stand_ins)
                return x, *_core.gradients([x], [upstream.to(x.dtype)], [stand_ins[own] for own in places])

            # An op refuses what it does not take, and then the plan has left it to PyTorch.
            with suppress(TypeError, ValueError):
                return run(both, (upstream, *leaves), {}, None)
        wanted = [leaves[place].requires_grad_() for place in places]
        with torch.enable_grad():
            (x,) = self.plan(*leaves)
        if not x.requires_grad:
            return x, *[None] * len(places)
        return x.detach(), *torch.autograd.grad(x, wanted, upstream, allow_unused=True)


def _gradients(ctx: Any, upstream: Tensor, weight: Tensor, *tensors: Tensor) -> list[Tensor | None]:
    _, _, needs_bias, *needs = ctx.needs_input_grad
    # Under autocast the product had the dtype of its result.
    dtype, rows = upstream.dtype, upstream.reshape(-1, upstream.shape[-1])
    if places := [place for place, is_needed in enumerate(needs) if is_needed]:
        x, *made = ctx.input.with_gradients(tensors, places, upstream @ weight.to(dtype))
    else:
        x, *made = ctx.input.plan(*tensors)
    of_weight, found = (
        rows.T @ x.reshape(len(rows), x.shape[-1]).to(dtype),
        dict(zip(places, made, strict=True)),
    )
    return [of_weight, rows.sum(0) if needs_bias else None, *map(found.get, range(len(needs)))]


class Projected(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Input, weight: Tensor, bias: Tensor | None, *tensors: Tensor) -> Tensor:
        ctx.input = input
        ctx.save_for_backward(weight, *tensors)
        return functional.linear(input.plan(*tensors)[0], weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        sources = upstream, *ctx.saved_tensors
        return None, *final(partial(_gradients, ctx, *sources), *sources)


def projected(input: Input, layer: nn.Linear, *tensors: Tensor) -> Any:
    return Projected.apply(input, layer.weight, layer.bias, *tensors)
