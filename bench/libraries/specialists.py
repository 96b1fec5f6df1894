"""Libraries that have a kernel of their own for a cell. Each is a contender where it is installed."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from workloads.cells import EPS, TEMPERATURE, TOP_K, TOP_P, Op

# From a cell's inputs to the call that is timed, so that a forward pass or a change of layout is not.
Prepare = Callable[..., Callable[[], Any]]


class Specialist(NamedTuple):
    # How the names of its cells start.
    cells: str
    who: str
    module: str
    # Gets the module, and then the cell's inputs.
    prepare: Prepare


def gradients(forward: Op, dy: Tensor, *inputs: Tensor) -> Callable[[], Any]:
    # Some backward passes overwrite what the forward one saved.
    leaves = [x.clone().requires_grad_() for x in inputs]
    return partial(torch.autograd.grad, forward(*leaves), leaves, dy.clone(), retain_graph=True)


def loss_and_gradient(loss: Op, logits: Tensor, ids: Tensor) -> Callable[[], Any]:
    # Liger overwrites them, and its time does not depend on their values.
    leaf = logits.clone().requires_grad_()

    def run() -> tuple[Tensor, ...]:
        total = loss(leaf, ids)
        return total, *torch.autograd.grad(total, leaf)

    return run


def delta_step(fla: Any, state: Tensor, *token: Tensor) -> Callable[[], Any]:
    """It takes sequences, here of one token, and the logarithm of the decay."""
    q, k, v, decay, beta = (x.flatten(2).unsqueeze(1) for x in token)
    gates = {"g": decay.log().squeeze(-1), "beta": beta.squeeze(-1)}
    states = {"initial_state": state, "output_final_state": True, "state_v_first": True}
    return partial(fla.fused_recurrent_gated_delta_rule, q, k, v, scale=1.0, **gates, **states)


def top_k(k: int, finish: Op, flashinfer: Any, x: Tensor) -> Callable[[], Any]:
    """Sorted, and with ties to the lower index."""

    def run() -> tuple[Tensor, Tensor]:
        values, indices = flashinfer.top_k(x, k, sorted=True, deterministic=True, tie_break=1)
        return finish(values), indices

    return run


LIGER = "liger_kernel.transformers.functional"
ATEN = "torch.nn.functional"

SPECIALISTS = [
    Specialist(
        "rms_norm backward",
        "autograd",
        ATEN,
        lambda aten, *inputs: gradients(lambda x, w: aten.rms_norm(x, w.shape, w, EPS), *inputs),
    ),
    Specialist(
        "rms_norm backward",
        "Liger",
        LIGER,
        lambda liger, *inputs: gradients(partial(liger.liger_rms_norm, eps=EPS, in_place=False), *inputs),
    ),
    Specialist(
        "layer_norm backward",
        "autograd",
        ATEN,
        lambda aten, *inputs: gradients(lambda x, w, b: aten.layer_norm(x, w.shape, w, b, EPS), *inputs),
    ),
    Specialist(
        "layer_norm backward",
        "Liger",
        LIGER,
        lambda liger, *inputs: gradients(lambda x, w, b: liger.liger_layer_norm(x, w, b, EPS), *inputs),
    ),
    Specialist(
        "softmax backward",
        "autograd",
        ATEN,
        lambda aten, *inputs: gradients(partial(aten.softmax, dim=-1), *inputs),
    ),
    Specialist(
        "softmax backward",
        "Liger",
        LIGER,
        lambda liger, *inputs: gradients(liger.liger_softmax, *inputs),
    ),
    Specialist("glu backward", "Liger", LIGER, lambda liger, *inputs: gradients(liger.liger_swiglu, *inputs)),
    Specialist(
        "cross-entropy",
        "Liger",
        LIGER,
        lambda liger, *inputs: loss_and_gradient(liger.liger_cross_entropy, *inputs),
    ),
    Specialist(
        "gated rms_norm",
        "FLA",
        "fla.modules.norm.fused_norm_gate",
        lambda fla, *inputs: partial(fla.rms_norm_gated, *inputs, None, eps=EPS),
    ),
    Specialist("Gated DeltaNet", "FLA", "fla.ops.gated_delta_rule", delta_step),
    Specialist(
        "route top-8 ", "FlashInfer", "flashinfer.topk", partial(top_k, 8, lambda best: best.softmax(-1))
    ),
    *(
        Specialist(f"top-{k} ", "FlashInfer", "flashinfer.topk", partial(top_k, k, lambda best: best))
        for k in (50, 2048)
    ),
    # The logits are divided beforehand, where its function takes no temperature.
    Specialist(
        "sample f32",
        "FlashInfer",
        "flashinfer.sampling",
        lambda sampling, x: partial(sampling.sampling_from_logits, x / TEMPERATURE),
    ),
    Specialist(
        "sample top-k top-p",
        "FlashInfer",
        "flashinfer.sampling",
        lambda sampling, x: partial(sampling.top_k_top_p_sampling_from_logits, x / TEMPERATURE, TOP_K, TOP_P),
    ),
    Specialist(
        "sample top-p",
        "FlashInfer",
        "flashinfer.sampling",
        lambda sampling, x: (
            lambda: sampling.top_p_sampling_from_probs(sampling.softmax(x, TEMPERATURE), TOP_P)
        ),
    ),
    Specialist(
        "rms_norm bf16",
        "FlashInfer",
        "flashinfer.norm",
        lambda norm, x, weight: partial(norm.rmsnorm, x, weight, EPS),
    ),
    Specialist(
        "silu_mul",
        "FlashInfer",
        "flashinfer.activation",
        lambda activation, x: partial(activation.silu_and_mul, x),
    ),
]


def specialists(cell_name: str, device: str) -> dict[str, Prepare]:
    """Those that are installed. All but PyTorch's own need a GPU."""
    return {
        own.who: partial(lambda own, *inputs: own.prepare(import_module(own.module), *inputs), own)
        for own in SPECIALISTS
        if cell_name.startswith(own.cells)
        and (device == "cuda" or own.module == ATEN)
        and find_spec(own.module.partition(".")[0])
    }
