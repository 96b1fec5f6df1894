"""The loss of transformers' causal language models, with no copy of the logits in float32."""

import inspect
import sys
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _ops
from ._deferred import Unfollowable, is_plain

# Their loss is float32, even of float64.
NARROW = (torch.bfloat16, torch.float16, torch.float32)
LOSSES = "transformers.loss.loss_utils"


def _is_stock(function: Any) -> bool:
    """A replacement may have copied the name, but not the globals."""
    return isinstance(function, FunctionType) and function.__globals__.get("__name__") == LOSSES


def _causal_loss_of_transformers() -> Any:
    """The function that a causal model would call now, and whether it is the one that it came with."""
    module = sys.modules[LOSSES]
    function = module.LOSS_MAPPING["ForCausalLM"]
    return function, _is_stock(function) and _is_stock(module.fixed_cross_entropy)


def has_causal_loss(module: Any) -> bool:
    own = vars(module)
    is_causal = own.get("loss_type", "") == "ForCausalLM" or (
        own.get("loss_type", "") is None and type(module).__name__.endswith("LMHeadModel")
    )
    # Some models that could ask for it make a loss of their own.
    is_causal = is_causal and "loss_function" in inspect.unwrap(type(module).forward).__code__.co_names
    if is_causal and ("_loss_function" in own or not _causal_loss_of_transformers()[1]):
        raise Unfollowable("something else has replaced its loss")
    return is_causal


def causal_loss(
    logits: Tensor,
    labels: Any,
    vocab_size: int,
    num_items_in_batch: Any = None,
    ignore_index: int = -100,
    shift_labels: Any = None,
    **others: Any,
) -> Any:
    """Each token's logits against the next one's label."""
    theirs, is_stock = (None, True) if torch.compiler.is_compiling() else _causal_loss_of_transformers()
    suits = is_plain(logits) and logits.dtype in NARROW and (logits.is_cuda or logits.is_cpu)
    if not (is_stock and suits) or torch._C._get_tracing_state():
        theirs = theirs or sys.modules[LOSSES].ForCausalLMLoss
        return theirs(logits, labels, vocab_size, num_items_in_batch, ignore_index, shift_labels, **others)
    ids = (
        functional.pad(labels[..., 1:], (0, 1), value=ignore_index) if shift_labels is None else shift_labels
    )
    # PyTorch refuses a negative label, which would count from the end here.
    ids = ids.masked_fill((ids < 0) & (ids != ignore_index), vocab_size).to(logits.device)
    reduction: Any = "mean" if num_items_in_batch is None else "sum"
    loss = _ops.cross_entropy(
        logits.reshape(-1, vocab_size), ids.reshape(-1), ignore_index=ignore_index, reduction=reduction
    )
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch
