"""A model's last matrix product and its loss together, a chunk of tokens at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from . import _gradients, _ops
from ._autograd import final, mean_of_kept

# The logits of one chunk: enough rows for a matrix product to be efficient, at any usual vocabulary.
CHUNK_ELEMENTS = 1 << 27
# A weight's gradient in halves is rounded once a chunk, so after this many it goes into a sum in float32.
NARROW_CHUNKS = 8

# From a chunk's logits and ids to a tuple with values for its rows.
OfRows = Callable[[Tensor, Tensor], tuple[Tensor, ...]]


class Head(NamedTuple):
    """Its hidden states are a matrix, with an id for each row."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None
    ids: Tensor

    def chunks(self) -> Iterator[slice]:
        rows = max(CHUNK_ELEMENTS // len(self.weight), 1)
        return (slice(first, first + rows) for first in range(0, max(len(self.hidden), 1), rows))

    def logits(self, rows: slice) -> Tensor:
        with torch.autocast(self.hidden.device.type, enabled=False):
            return functional.linear(self.hidden[rows], self.weight, self.bias)

    def gradients(self, needed: tuple[bool, ...], of_logits: Callable[[Tensor, slice], Tensor]) -> list[Any]:
        """Of the first three fields. `of_logits` gives a chunk's gradient, and may overwrite its logits."""
        hidden, weight, bias, _ = self
        wide = torch.promote_types(weight.dtype, torch.float32)
        of_hidden = torch.empty_like(hidden, memory_format=torch.contiguous_format) if needed[0] else None
        of_bias = weight.new_zeros(len(weight), dtype=wide) if needed[2] else None
        recent, earlier = weight.new_empty(weight.shape) if needed[1] else None, None
        for number, rows in enumerate(self.chunks()):
            gradient = of_logits(self.logits(rows), rows)
            if of_hidden is not None:
                torch.mm(gradient, weight, out=of_hidden[rows])
            if of_bias is not None:
                of_bias += _ops.sum(gradient, axis=0, dtype=wide)
            if recent is not None:
                restarts = number > 0 and number % NARROW_CHUNKS == 0 and weight.dtype != wide
                if restarts:
                    earlier = recent.to(wide) if earlier is None else earlier.add_(recent)
                recent.addmm_(gradient.T, hidden[rows], beta=int(number > 0 and not restarts))
            del gradient
        if recent is not None and earlier is not None:
            recent.copy_(earlier.add_(recent))
        return [of_hidden, recent, None if of_bias is None or bias is None else of_bias.to(bias.dtype)]


def _joined(parts: list[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return tuple([torch.cat(own) for own in zip(*parts, strict=True)])


class Recomputed(torch.autograd.Function):
    """Each row has an upstream gradient of its own, so the backward pass makes the logits again."""

    @staticmethod
    def forward(ctx: Any, of_rows: OfRows, *fields: Any) -> Any:
        ctx.of_rows, head = of_rows, Head(*fields)
        ctx.save_for_backward(*fields)
        ctx.set_materialize_grads(False)
        return _joined([of_rows(head.logits(rows), head.ids[rows]) for rows in head.chunks()])

    @staticmethod
    def backward(ctx: Any, *upstreams: Any) -> Any:
        head = Head(*ctx.saved_tensors)

        def of_logits(logits: Tensor, rows: slice) -> Tensor:
            own = [None if upstream is None else upstream[rows] for upstream in upstreams]
            _gradients.of_function(ctx.of_rows, [logits, head.ids[rows]], own, [True, False], [logits, None])
            return logits

        compute = partial(head.gradients, ctx.needs_input_grad[1:], of_logits)
        return None, *final(compute, *head, *upstreams), None


class Summed(torch.autograd.Function):
    """The rows' losses are only added up, so a chunk's gradient is found while its logits are at hand."""

    @staticmethod
    def forward(ctx: Any, options: dict[str, Any], *fields: Any) -> Any:
        head, losses = Head(*fields), []

        def of_logits(logits: Tensor, rows: slice) -> Tensor:
            both = _ops.cross_entropy(logits, head.ids[rows], **options, gradient=True, out=(None, logits))
            losses.append(both[0])
            return logits

        ctx.save_for_backward(*head.gradients(ctx.needs_input_grad[1:], of_logits), *fields[:3])
        return _ops.sum(torch.cat(losses))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        saved = ctx.saved_tensors
        scaled = lambda: [None if own is None else own * upstream for own in saved[:3]]  # noqa: E731
        return None, *final(scaled, upstream, *saved[3:]), None


def _head(name: str, hidden: Tensor, weight: Tensor, bias: Tensor | None, ids: Tensor) -> Head:
    """In the dtype that a linear layer would compute in."""
    if weight.ndim != 2 or not len(weight) or hidden.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"{name}: weight has shape {list(weight.shape)}, expected [classes, features] for hidden "
            f"{list(hidden.shape)}"
        )
    if ids.shape != hidden.shape[:-1]:
        raise ValueError(f"{name}: ids has shape {list(ids.shape)}, expected {list(hidden.shape[:-1])}")
    kind = hidden.device.type
    if torch.is_autocast_enabled(kind) and hidden.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(kind)
        hidden, weight, bias = hidden.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    return Head(hidden.reshape(-1, hidden.shape[-1]), weight, bias, ids.reshape(-1))


def _by_rows(head: Head, of_rows: OfRows) -> tuple[Tensor, ...]:
    if not torch.compiler.is_compiling():
        results: tuple[Tensor, ...] = Recomputed.apply(of_rows, *head)
        return results

    def chunk(hidden: Tensor, weight: Tensor, bias: Tensor | None, ids: Tensor) -> tuple[Tensor, ...]:
        return of_rows(functional.linear(hidden, weight, bias), ids)

    parts = [(head.hidden[rows], head.weight, head.bias, head.ids[rows]) for rows in head.chunks()]
    return _joined([checkpoint(chunk, *own, use_reentrant=False) for own in parts])


@overload
def linear_token_logprobs(
    hidden: Tensor,
    weight: Tensor,
    ids: Tensor,
    *,
    bias: Tensor | None = ...,
    scale: float = ...,
    softcap: float | None = ...,
    ignore_index: int = ...,
    entropy: Literal[False] = ...,
) -> Tensor: ...
@overload
def linear_token_logprobs(
    hidden: Tensor,
    weight: Tensor,
    ids: Tensor,
    *,
    bias: Tensor | None = ...,
    scale: float = ...,
    softcap: float | None = ...,
    ignore_index: int = ...,
    entropy: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def linear_token_logprobs(
    hidden: Tensor,
    weight: Tensor,
    ids: Tensor,
    *,
    bias: Tensor | None = ...,
    scale: float = ...,
    softcap: float | None = ...,
    ignore_index: int = ...,
    entropy: bool,
) -> Any: ...


def linear_token_logprobs(
    hidden: Tensor,
    weight: Tensor,
    ids: Tensor,
    *,
    bias: Tensor | None = None,
    scale: float = 1.0,
    softcap: float | None = None,
    ignore_index: int = -100,
    entropy: bool = False,
) -> Any:
    """`rooflight.token_logprobs` of ``hidden @ weight.T + bias``, with only some rows made at a time.

    >>> rl.torch.linear_token_logprobs(torch.zeros(1, 3), torch.ones(2, 3), torch.tensor([1]))
    tensor([-0.6931])
    """

    def of_rows(logits: Tensor, ids: Tensor) -> Any:
        results = _ops.token_logprobs(
            logits, ids, scale=scale, softcap=softcap, ignore_index=ignore_index, entropy=entropy
        )
        return results if entropy else (results,)

    head = _head("linear_token_logprobs", hidden, weight, bias, ids)
    results = tuple([own.reshape(ids.shape) for own in _by_rows(head, of_rows)])
    return results if entropy else results[0]


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    ids: Tensor,
    *,
    bias: Tensor | None = None,
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """`rooflight.cross_entropy` of ``hidden @ weight.T + bias``, with only some rows made at a time.

    ``class_weight`` is that function's ``weight``.

    >>> rl.torch.linear_cross_entropy(torch.zeros(1, 3), torch.ones(2, 3), torch.tensor([1]))
    tensor(0.6931)
    """
    name = "linear_cross_entropy"
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction is {reduction!r}, expected mean, sum or none")
    if class_weight is not None and class_weight.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} has no gradient for class_weight; detach it")
    head = _head(name, hidden, weight, bias, ids)
    options: dict[str, Any] = {"weight": class_weight, "ignore_index": ignore_index, "reduction": "none"}
    options |= {"label_smoothing": label_smoothing, "z_loss": z_loss, "softcap": softcap}
    # In float16 a gradient must wait for the loss's scale.
    is_eager = torch.is_grad_enabled() and not torch.compiler.is_compiling()
    total: Tensor
    if is_eager and reduction != "none" and head.weight.dtype != torch.float16:
        total = Summed.apply(options, *head)
    else:
        (losses,) = _by_rows(head, lambda logits, ids: (_ops.cross_entropy(logits, ids, **options),))
        total = losses.reshape(ids.shape) if reduction == "none" else _ops.sum(losses)
    return mean_of_kept(total, ids, class_weight, ignore_index) if reduction == "mean" else total
