"""Run by test_training.py on each of two ranks. Each also does the whole job alone, and compares."""

import copy
from functools import partial

import pytest
import rooflight as rl
import torch
from rooflight.torch import patch
from small_models import model_of
from test_autograd import compiled, leaves
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from transformers import AutoModelForCausalLM

TOKENS = torch.randint(1, 99, (4, 7), generator=torch.Generator().manual_seed(1))


def whole(own):
    return own.full_tensor() if isinstance(own, DTensor) else own


def trained(model, tokens):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(2):
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return [whole(own.detach()) for own in model.parameters()]


def models(mesh):
    plain = model_of("llama", AutoModelForCausalLM).requires_grad_()
    replicated, sharded = copy.deepcopy(plain), copy.deepcopy(plain)
    want, own = trained(plain, TOKENS), TOKENS.chunk(2)[distributed.get_rank()]
    patch(replicated)
    patch(sharded)
    for module in (*sharded.model.layers, sharded):
        fully_shard(module, mesh=mesh)
    for model in (torch.nn.parallel.DistributedDataParallel(replicated), sharded):
        torch.testing.assert_close(trained(model, own), want, rtol=1e-4, atol=1e-5)


def results_and_gradients(function, inputs):
    results = function(*inputs)
    results = [whole(own) for own in (results if isinstance(results, tuple) else [results])]
    loss = sum((own * torch.arange(own.numel()).cos().reshape(own.shape)).sum() for own in results)
    return results, [
        whole(own) for own in torch.autograd.grad(loss, [own for own in inputs if own.requires_grad])
    ]


def ops(mesh):
    x, other, weight, table = leaves((3, 5, 8), (3, 5, 8), (8,), (5, 4))
    ids, table = torch.arange(15).reshape(3, 5) % 8, table.detach()
    ids[1, 2] = -100
    calls = [
        (rl.layer_norm, x, weight, weight * 2),
        (compiled(lambda *inputs: rl.add_rms_norm(*inputs)), x, other, weight),
        (lambda x, mask: rl.softmax(x, mask=mask), x, other[:, :1]),
        (rl.glu, x),
        (rl.multiply, x, weight),
        (partial(rl.var, axis=-1), x),
        (partial(rl.linear_scan, 0.5), x),
        (rl.rope, x, table, table.cos()),
        (partial(rl.token_logprobs, entropy=True), x, ids),
        (rl.cross_entropy, x, ids),
        (rl.cross_entropy, x, ids, weight.detach().abs()),
    ]
    for function, *inputs in calls:
        inputs = [own.detach().requires_grad_(own.requires_grad) for own in inputs]
        want = results_and_gradients(function, inputs)
        for axis in (0, 1):
            placements = [Shard(axis), *[Replicate()] * (len(inputs) - 1)]
            spread = [
                distribute_tensor(own, mesh, [place]) for own, place in zip(inputs, placements, strict=True)
            ]
            torch.testing.assert_close(results_and_gradients(function, spread), want)

    by_features = distribute_tensor(x, mesh, [Shard(2)])
    with pytest.raises(ValueError, match="sharded along an axis that the op works on"):
        rl.rms_norm(by_features)
    with pytest.raises(TypeError, match="weight must be a DTensor"):
        rl.rms_norm(distribute_tensor(x, mesh, [Shard(0)]), weight)


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    for part in (models, ops):
        part(init_device_mesh("cpu", (2,)))
    distributed.destroy_process_group()
