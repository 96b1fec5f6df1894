"""Under PyTorch's compiler and tracers a fused function is one custom op."""

import numpy as np
import pytest
import rooflight as rl
import torch
from test_fuse_as_plain import Layer
from test_fuse_rows import (
    IN_ANY_LIBRARY,
    IN_PYTORCH,
    MODELS,
    arguments_of,
    assert_same,
    function_of,
    operands,
)
from test_torch import normal
from test_tracers import TRACERS, Dispatches, needs_variable_floats
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, backend=counter, **{"fullgraph": True} | options), counter


@pytest.mark.parametrize("body", IN_ANY_LIBRARY + IN_PYTORCH)
def test_every_spelling_is_replayed_and_has_its_shapes(body, device):
    fused, tensors = rl.fuse(function_of(body)), [torch.from_numpy(own).to(device) for own in operands()]
    want = fused(*tensors)
    with Dispatches():
        got = fused(*tensors)
    assert_same(got, want)
    with FakeTensorMode() as mode:
        fakes = fused(*map(mode.from_tensor, tensors))
    for fake, real in zip(tree_leaves(fakes), tree_leaves(want), strict=True):
        assert (fake.shape, fake.dtype) == (real.shape, real.dtype) if torch.is_tensor(real) else fake == real


@pytest.mark.parametrize("body", [*IN_ANY_LIBRARY[10::2], *IN_PYTORCH[1:2], *IN_PYTORCH[4::2]])
def test_the_compiler_follows_each_kind_of_spelling(body):
    fused, tensors = rl.fuse(function_of(body)), list(map(torch.from_numpy, operands()))
    assert_same(compiled(fused)[0](*tensors), fused(*tensors))


@pytest.mark.parametrize("function", MODELS)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_models_step_compiles_once_for_all_shapes(function, in_place, device):
    def step(*arguments):
        return fused(*arguments, out=MODELS[function][1](*arguments) if in_place else None)

    fused = rl.fuse(function)
    ours, counter = compiled(step, dynamic=True)
    for size in (4, 9, 11):
        arguments, others = arguments_of(function, device, size), arguments_of(function, device, size)
        assert_same((ours(*arguments), arguments), (step(*others), others))
    assert counter.frame_count == 1


def test_inductor_writes_in_place_with_no_copy(device):
    update = rl.fuse(lambda x, w: (x - x.mean(-1, keepdim=True) * w, x.amax(-1)))
    x, w = normal(3, 8, device=device), normal(8, device=device)
    want = update(x, w)
    got, (code,) = run_and_get_code(torch.compile(lambda x: update(x, w, out=(x, None)), fullgraph=True), x)
    assert_same((got, x), (want, want[0]))
    assert code.count("torch.ops.rooflight.fused_into.default(") == 1
    assert "async_compile.cpp" not in code
    assert "triton.jit" not in code


@needs_variable_floats
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_numbers_that_change_are_not_compiled_in(device, backend):
    @rl.fuse
    def noisy(x, rate, step):
        noise = rl.random.normal(x.shape, seed=2**64 - 1, offset=step * 1000)
        return rl.softmax(x * (1 - rate) + noise * rate / step, scale=rate)

    ours, counter = compiled(noisy, backend)
    x = normal(4, 50, device=device)
    for step in range(2, 12):
        assert torch.equal(ours(x, step / 13, step), noisy(x, step / 13, step))
    assert counter.frame_count <= 2


def test_what_the_function_reads_from_outside_is_current():
    class Block(torch.nn.Module):
        scale, weight = 2.0, torch.ones(2)

        @rl.fuse
        def forward(self, x, state, layer):
            return {
                "y": self.weight * x * self.scale + state["m"][0] * layer.weight * rl.sqrt(layer.scale),
                "n": 1,
            }

    block, x = Block(), torch.ones(2)
    ours, counter = compiled(block)
    for level in (1.0, 2.0, 3.0):
        state, layer = {"m": [x * level]}, Layer(x * 3, 4.0)
        block.weight = x * level
        assert ours(x + 0, state, layer)["y"].tolist() == [level * 8] * 2
    assert counter.frame_count == 1
    block.scale = 5.0
    assert ours(x, state, layer)["y"].tolist() == [33] * 2


def test_a_function_of_a_length_follows_it():
    ours, _ = compiled(rl.fuse(lambda x: x * rl.maximum(x.shape[0], 3) / len(x + 1)), dynamic=True)
    assert [ours(torch.ones(size))[0].item() for size in (2, 4)] == [1.5, 1]


def test_an_outside_tensor_is_read_at_its_op():
    buffer = torch.ones(2)

    def reuse(x):
        y = x + buffer
        buffer.add_(1)
        return y * buffer

    assert compiled(rl.fuse(reuse))[0](torch.ones(2)).tolist() == [4, 4]


def test_each_fused_function_has_its_own_count_of_compilations():
    for n in range(12):
        fused = rl.fuse(eval(f"lambda x: x + {n}"))
        assert torch.compile(fused, backend="eager", fullgraph=True)(torch.zeros(1)).item() == n


def test_what_the_compiler_cannot_follow_runs_as_usual(capsys):
    chatty = rl.fuse(lambda x: print("here") or (x + 256) - 256)
    ours, _ = compiled(lambda x: chatty(x) * rl.fuse(np.square)(np.float32([2])).item(), fullgraph=False)
    assert ours(torch.tensor([1 + 2**-7], dtype=torch.bfloat16)).item() == 4 + 2**-5
    assert capsys.readouterr().out == "here\n"
    assert type(rl.exp(torch.ones(1))) is torch.Tensor


def decay(m):
    m *= 0.9
    return m


def doubled_if_tensor(x):
    return x * 2 if isinstance(x, torch.Tensor) else x


def written_by_another_name():
    x = torch.ones(2)
    return rl.fuse(lambda same: (same * 2, x[:1].add_(1))[0])(x)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: rl.fuse(lambda x: doubled_if_tensor(x) + 1)(torch.ones(2)), "isinstance"),
        (written_by_another_name, "has read"),
    ],
)
def test_a_misuse_that_hides_from_a_tracer_is_refused(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compiled(misuse, fullgraph=False)[0]()
    with pytest.raises((TypeError, ValueError), match=message), Dispatches():
        misuse()


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: x if x > 0 else -x, torch.ones(1), "control flow"),
        (lambda x: x * 2 if isinstance(x, torch.Tensor) else x, torch.ones(1), "isinstance"),
        (decay, torch.ones(1), "in place"),
    ],
)
def test_what_is_refused_stays_so(function, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compiled(rl.fuse(function), fullgraph=False)[0](x)
    assert x == 1


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_follows_its_inputs_and_writes_to_them(tracer, device):
    fused = rl.fuse(lambda x, w: (rl.rms_norm(x * 0.5, w)[..., None].sum(0), x + w))

    def function(x, w):
        return fused(x, w)[0] + fused(x, w, out=(None, x))[0]

    traced = TRACERS[tracer](function, normal(3, 8, device=device), normal(8, device=device))
    x, other, w = normal(3, 8, device=device) + 1, normal(3, 8, device=device) + 1, -normal(8, device=device)
    assert_same((traced(x, w), x), (function(other, w), other))


def test_a_mode_sees_one_op():
    x = torch.ones(2)
    with Dispatches() as mode:
        y = rl.fuse(lambda x: rl.exp(x - x.amax()) * 2)(x)
    assert (mode.seen, y.tolist()) == (["rooflight.fused.default"], [2, 2])


@pytest.mark.parametrize("function", MODELS)
def test_a_compiled_step_is_replayed_from_a_cuda_graph(function, cuda):
    torch.compiler.reset()
    fused = rl.fuse(function)
    ours = torch.compile(fused, mode="reduce-overhead", fullgraph=True)
    for level in range(1, 5):
        arguments = [own / level for own in arguments_of(function, cuda)]
        assert_same(ours(*arguments), fused(*arguments))
