"""The wide grid's gradients and losses. PyTorch's are written out, so that its compiler can fuse them."""

from functools import partial
from typing import Any

import rooflight as rl
import torch
from rooflight import _gradients
from torch import Tensor
from torch.nn import functional

from .cells import EPS, Op, Ways, each_of, widened


def backward(forward: Op, in_torch: Op, terms: Op) -> Ways:
    """Of the upstream gradient and the inputs. Ours is what autograd calls, which needs no forward pass."""

    def ours(dy: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_gradients.of_function(lambda *own: [forward(*own)], inputs, [dy], [True] * len(inputs)))

    def theirs(*inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.to(inputs[0].dtype) for x in each_of(in_torch(*map(widened, inputs))))

    return Ways(ours, theirs, None, terms)


def norm_backward(dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """Only layer norm has a bias."""
    if bias is not None:
        x = x - x.mean(-1, keepdim=True)
    gain = ((x * x).mean(-1, keepdim=True) + EPS).rsqrt()
    unit, scaled = x * gain, dy * weight
    dx = scaled - unit * (scaled * unit).mean(-1, keepdim=True)
    if bias is None:
        return dx * gain, (dy * unit).sum(0)
    return (dx - scaled.mean(-1, keepdim=True)) * gain, (dy * unit).sum(0), dy.sum(0)


def norm_terms(dy: Tensor, x: Tensor, weight: Tensor, *_: Tensor) -> Any:
    """x is normal, so it is about its own norm."""
    return (dy * weight).abs() + x.abs() + 1, (dy * x).abs().sum(0), dy.abs().sum(0)


def softmax_backward(dy: Tensor, x: Tensor) -> Tensor:
    y = x.softmax(-1)
    return y * (dy - (dy * y).sum(-1, keepdim=True))


def glu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> Any:
    share = gate.sigmoid()
    return dy * up * share * (1 + gate * (1 - share)), dy * gate * share


def log_prob_and_entropy(logits: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    logs = widened(logits).log_softmax(-1)
    return logs.gather(-1, ids[:, None])[:, 0], -(logs.exp() * logs).sum(-1)


def loss_and_gradient(logits: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    logs = widened(logits).log_softmax(-1)
    is_target = torch.arange(logits.shape[1], device=ids.device) == ids[:, None]
    return functional.nll_loss(logs, ids), ((logs.exp() - is_target.to(logs.dtype)) / len(ids)).to(
        logits.dtype
    )


RMS_NORM_BACKWARD = backward(partial(rl.rms_norm, eps=EPS), norm_backward, norm_terms)
LAYER_NORM_BACKWARD = backward(partial(rl.layer_norm, eps=EPS), norm_backward, norm_terms)
SOFTMAX_BACKWARD = backward(rl.softmax, softmax_backward, lambda dy, x: x.softmax(-1) * (dy.abs() + 1))
GLU_BACKWARD = backward(rl.glu, glu_backward, lambda dy, gate, up: ((dy * up).abs(), 0))
LOG_PROB = Ways(
    partial(rl.token_logprobs, entropy=True),
    log_prob_and_entropy,
    None,
    lambda logits, ids: logits.abs().max(),
)
CROSS_ENTROPY = Ways(partial(rl.cross_entropy, gradient=True), loss_and_gradient, None)
