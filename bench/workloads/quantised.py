"""The wide grid's cells that end in fp8."""

from typing import Any

import rooflight as rl
import torch
from torch import Tensor
from torch.nn import functional

from .cells import EPS, Ways

TOP, GROUP = 448, 128
# What a rounding to bf16 on the way can change.
SLACK = 2**-7


def quantised(y: Tensor, group: int) -> tuple[Tensor, Tensor]:
    groups = y.unflatten(-1, (-1, group))
    scale = groups.abs().amax(-1, keepdim=True).clamp_min(1e-10) / TOP
    return (groups / scale).clamp(-TOP, TOP).to(torch.float8_e4m3fn).flatten(-2), scale.squeeze(-1)


def stands_for(y: Tensor, q: Tensor, scale: Tensor) -> bool:
    """Whether each scale is its group's, and each q within half a step of its quotient."""
    groups, scale = y.unflatten(-1, (scale.shape[-1], -1)), scale[..., None]
    quotients = groups / scale
    return torch.allclose(scale * TOP, groups.abs().amax(-1, keepdim=True), SLACK, 0) and torch.allclose(
        q.float(), quotients.flatten(-2), 2**-4 + SLACK, 2**-10
    )


def normed(h: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(h.float(), weight.shape, weight.float(), EPS)


@rl.fuse
def add_rms_norm_to_fp8(x: Any, residual: Any, weight: Any) -> Any:
    y, h = rl.add_rms_norm(x, residual, weight, eps=EPS)
    return *rl.quantize(y), h


def torch_add_rms_norm_to_fp8(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    h = x + residual
    return *quantised(normed(h, weight), len(weight)), h


def is_norm_of_sum(x: Tensor, residual: Tensor, weight: Tensor, got: tuple[Tensor, ...]) -> bool:
    return torch.equal(got[2], x + residual) and stands_for(normed(x.float() + residual, weight), *got[:2])


def gated(x: Tensor) -> Tensor:
    gate, up = x.float().chunk(2, -1)
    return functional.silu(gate) * up


ADD_RMS_NORM_TO_FP8 = Ways(add_rms_norm_to_fp8, torch_add_rms_norm_to_fp8, None, plausible=is_norm_of_sum)
GLU_TO_FP8 = Ways(
    rl.fuse(lambda x: rl.quantize(rl.glu(x), group=GROUP)),
    lambda x: quantised(gated(x), GROUP),
    None,
    plausible=lambda x, got: stands_for(gated(x), *got),
)
