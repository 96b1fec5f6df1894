"""Gradients in PyTorch, beside its own autograd in f64. The conformance suite checks each rule."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
import rooflight as rl
import torch
from rooflight._signatures import SIGNATURES
from test_signatures import example
from test_torch import assert_identical
from test_tracers import Dispatches
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

OFFSETS = [0, 2, 2, 7]


def leaves(*shapes, device="cpu", dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(own, generator=generator).to(device, dtype).requires_grad_() for own in shapes]


def gradients(function, inputs):
    """With an upstream gradient that differs from element to element."""
    results = function(*inputs)
    results = [own for own in (results if isinstance(results, tuple) else [results]) if own.requires_grad]
    upstreams = [torch.arange(own.numel()).sin().reshape(own.shape).to(own) for own in results]
    return torch.autograd.grad(results, inputs, upstreams)


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend)


def like(x, values):
    return torch.tensor(values, device=x.device)


def masked_softmax(x, mask):
    logits = 2 * torch.tanh(x * 0.7 / 2) + mask
    return logits.masked_fill(torch.ones(5, 7, device=x.device).triu(3).bool(), -np.inf).softmax(-1)


def tables(x):
    angles = torch.arange(15, device=x.device).reshape(5, 3).to(x.dtype)
    return angles.cos(), angles.sin()


def rotated(x):
    (cos, sin), (a, b) = tables(x), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def looped(a, b, state):
    return torch.stack([state := a[:, step] * state + b[:, step] for step in range(b.shape[1])], 1)


def parts(x):
    return x.split(np.diff(OFFSETS).tolist(), -1)


def entropy_too(x):
    logs = (x * 0.5).log_softmax(-1)
    return logs[range(3), [1, 6, 0]], -(logs.exp() * logs).sum(-1)


PAIRS = {
    "a product that broadcasts": (rl.multiply, torch.mul, [(4, 1, 7), (3, 1)]),
    "one tensor twice": (lambda x: rl.multiply(x, x), lambda x: x * x, [(5,)]),
    "clip": (rl.clip, lambda x, low: x.clamp(low), [(4, 7), (7,)]),
    "where": (lambda x, y: rl.where(rl.less(x, y), x, y), torch.minimum, [(4, 7), (7,)]),
    "var": (partial(rl.var, axis=(0, 2), ddof=1), lambda x: x.var((0, 2)), [(3, 4, 5)]),
    "logsumexp": (partial(rl.logsumexp, axis=0), lambda x: x.logsumexp(0), [(6, 5)]),
    "softmax": (
        lambda x, mask: rl.softmax(x, scale=0.7, softcap=2.0, mask=mask, causal=True),
        masked_softmax,
        [(2, 5, 7), (7,)],
    ),
    "layer_norm": (
        rl.layer_norm,
        lambda x, w, b: functional.layer_norm(x, [7], w, b),
        [(2, 3, 7), (7,), (7,)],
    ),
    "add_rms_norm": (
        partial(rl.add_rms_norm, weight_offset=1.0),
        lambda x, r, w: (functional.rms_norm(x + r, [7], 1 + w, 1e-5), x + r),
        [(3, 7), (3, 7), (7,)],
    ),
    "glu of halves": (rl.glu, lambda x: functional.silu(x[..., :4]) * x[..., 4:], [(3, 8)]),
    "rope": (lambda x: rl.rope(x, *tables(x)), rotated, [(2, 5, 6)]),
    "rope_qk": (
        lambda q, k: rl.rope_qk(q, k, *tables(q)),
        lambda q, k: (rotated(q), rotated(k)),
        [(4, 5, 6), (2, 5, 6)],
    ),
    "cumsum": (
        lambda x: rl.cumsum(x, offsets=like(x, OFFSETS)),
        lambda x: torch.cat([own.cumsum(-1) for own in parts(x)], -1),
        [(3, 7)],
    ),
    "sums of segments": (
        lambda x: rl.sum(x, axis=-1, offsets=like(x, OFFSETS)),
        lambda x: torch.stack([own.sum(-1) for own in parts(x)], -1),
        [(3, 7)],
    ),
    "logcumsumexp": (rl.logcumsumexp, lambda x: x.logcumsumexp(-1), [(3, 7)]),
    "linear_scan": (lambda a, b, state: rl.linear_scan(a, b, initial=state), looped, [(3, 7), (3, 7), (3,)]),
    "take_along_axis": (
        lambda x: rl.take_along_axis(x, like(x, [[1], [-1]])),
        lambda x: x[[0, 1], [1, -1]][:, None],
        [(2, 7)],
    ),
    "top_k": (lambda x: rl.top_k(x, 5, axis=0), lambda x: x.topk(5, 0).values, [(30, 3)]),
    "token_logprobs": (
        lambda x: rl.token_logprobs(x, like(x, [1, 6, 0]), scale=0.5, entropy=True),
        entropy_too,
        [(3, 7)],
    ),
    "cross_entropy": (
        lambda x: rl.cross_entropy(x, like(x, [1, -100, 6]), x.new_ones(7).cumsum(0), label_smoothing=0.2),
        lambda x: functional.cross_entropy(
            x, like(x, [1, -100, 6]), x.new_ones(7).cumsum(0), label_smoothing=0.2
        ),
        [(3, 7)],
    ),
    "dropout": (
        lambda x: rl.dropout(x, 0.3, seed=2**63 + 1),
        lambda x: x * like(x, rl.random.uniform((4, 7), seed=2**63 + 1) >= 0.3) / 0.7,
        [(4, 7)],
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_ops_agree_with_pytorch_eagerly_fused_and_compiled(device, name):
    ours, theirs, shapes = PAIRS[name]
    inputs = leaves(*shapes, device=device)
    got = gradients(ours, inputs)
    torch.testing.assert_close(got, gradients(theirs, inputs), rtol=1e-10, atol=1e-12)
    assert_identical(gradients(compiled(lambda *inputs: ours(*inputs)), inputs), got)
    if name not in (
        "rope",
        "rope_qk",
        "cross_entropy",
    ):  # Their arguments are made by methods that only tensors have.
        torch.testing.assert_close(gradients(rl.fuse(lambda *inputs: ours(*inputs)), inputs), got)


def gated(x, bias, weight):
    hidden = x + bias
    mixed = functional.gelu(hidden[..., :4]) * hidden[..., 4:].relu()
    return mixed * torch.rsqrt(mixed.pow(2).mean(-1, keepdim=True) + 0.1) * weight, x[0].softmax(-1)


def with_constants(x, y):
    with torch.no_grad():
        scale = x.abs().amax(-1, keepdim=True)
    return x / scale * (y * 2).detach() + y * x.detach() + x.clamp(-0.5, 0.5).std(0)


def of_many(*terms):
    return sum([term * terms[number - 1] for number, term in enumerate(terms)]).tanh()


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(gated, [(3, 5, 8), (8,), (4,)]), (with_constants, [(6, 5), (5,)]), (of_many, [(3, 4)] * 16)],
)
def test_a_fused_function_has_the_gradients_of_the_plain_one(device, function, shapes):
    inputs, fused = leaves(*shapes, device=device), rl.fuse(function)
    want = gradients(function, inputs)
    torch.testing.assert_close(gradients(fused, inputs), want)
    torch.testing.assert_close(gradients(compiled(fused), inputs), want)


def test_a_fused_function_keeps_what_it_read_when_it_ran():
    (x, weight), table, settings = leaves((3,), (3,)), np.ones(3), {"rate": 2.0}
    result = rl.fuse(lambda x: x * weight * table * settings["rate"])(x)
    table[:], settings["rate"] = 5, 7.0
    result.sum().backward()
    torch.testing.assert_close((x.grad, weight.grad), (2 * weight.detach(), 2 * x.detach()))


def test_kinks_take_pytorchs_value():
    def kinked(x):
        ties = x.amax(-1, keepdim=True) + x.maximum(x * 0) + (x * 0).std()
        return x.relu() + 2 * x.abs() + 8 * ties + x.floor()

    x = torch.tensor([-1.0, 0.0, 1.0, 1.0], requires_grad=True)
    torch.testing.assert_close(gradients(rl.fuse(kinked), [x]), gradients(kinked, [x]))
    # Older versions of PyTorch pass all of it at a bound.
    assert torch.autograd.grad(rl.clip(x, 0, 2).sum(), x)[0].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", [name for name, own in SIGNATURES.items() if own.fuses])
def test_each_custom_op_passes_opcheck(name):
    function, tensors, rest = example(name, "cpu")
    first = next(iter(tensors))
    if first == "out" or name in ("cumprod", "cummin", "cummax", "take"):
        pytest.skip("it has no gradient")
    floats = tensors[first].double() if SIGNATURES[name].domain in ("Floats", "Numbers", "All") else None
    if floats is None or name in ("where", "dequantize"):
        pytest.skip("its first input takes no floats")
    operands = [
        own.name for own in SIGNATURES[name].parameters if own.detail == "Operand" and own.name in tensors
    ]
    tensors |= {key: tensors[key].double().requires_grad_() for key in operands}

    class Seen(Dispatches):
        def __torch_dispatch__(self, op, types, arguments=(), named=None):
            calls.extend([(op, arguments)] * (op.namespace == "rooflight"))
            return op(*arguments, **(named or {}))

    calls = []
    with Seen():
        function(**tensors, **rest)
    torch.library.opcheck(
        *calls[0], test_utils=("test_schema", "test_autograd_registration", "test_faketensor")
    )


def test_opcheck_traces_forward_and_backward():
    x, weight = leaves((3, 7), (7,))
    torch.library.opcheck(torch.ops.rooflight.rms_norm.default, (1e-5, 0.0, x, weight, None, None))
    program = "([(False, '__mul__', [('tensors', 0), ('tensors', 1)], [])], [('values', 0)])"
    torch.library.opcheck(torch.ops.rooflight.fused.default, (program, [x, weight], [], []))


def block(x, weight, rate):
    return rl.fuse(lambda x: rl.silu(x) * rate + x)(rl.rms_norm(x @ torch.outer(weight, weight), weight))


def test_inductor_with_a_changing_float(device):
    inputs, step = leaves((4, 8), (8,), device=device, dtype=torch.float32), compiled(block, "inductor")
    for rate in (0.5, 0.25, 2.0):
        want = gradients(partial(block, rate=rate), inputs)
        torch.testing.assert_close(gradients(partial(step, rate=rate), inputs), want)


@pytest.mark.parametrize("wrap", [lambda own: own, compiled])
def test_checkpointing_and_autocast(device, wrap):
    inputs = leaves((4, 8), (8,), device=device, dtype=torch.float32)
    with torch.autocast(inputs[0].device.type, torch.bfloat16):
        want = gradients(partial(block, rate=0.5), inputs)
        got = gradients(wrap(lambda *own: checkpoint(block, *own, 0.5, use_reentrant=False)), inputs)
    assert [own.dtype for own in got] == [torch.float32] * 2
    torch.testing.assert_close(got, want, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("function", [rl.layer_norm, rl.fuse(lambda x, w: rl.softmax(x * w).exp())])
def test_only_the_inputs_are_saved(function):
    inputs, kept = leaves((9, 7), (7,)), []
    hidden = inputs[0] * 1
    watched = weakref.ref(hidden)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda own: kept.append(own.shape) or own.tolist(), np.array
    ):
        result = function(hidden, inputs[1])
    del hidden
    gc.collect()
    assert (kept, watched(), result.requires_grad) == ([(9, 7), (7,)], None, True)


def test_halves_round_once_and_keep_their_dtypes(device):
    (x,), (weight,) = (
        leaves((300, 64), device=device, dtype=torch.bfloat16),
        leaves((64,), device=device, dtype=torch.float32),
    )
    got = gradients(lambda x, w: rl.rms_norm(x, w).float(), [x, weight])
    exact = [own.detach().double().requires_grad_() for own in (x, weight)]
    want = gradients(lambda x, w: functional.rms_norm(x, [64], w, 1e-5).bfloat16().float(), exact)
    torch.testing.assert_close(got[0], want[0].bfloat16(), rtol=2**-7, atol=1e-5)
    torch.testing.assert_close(got[1], want[1].float(), rtol=1e-5, atol=1e-4)


def test_results_that_are_no_floats_need_no_gradient():
    (x,) = leaves((3, 4))
    assert rl.argmax(x, axis=1, out=torch.empty(3, dtype=torch.int64)).tolist() == x.argmax(1).tolist()
    assert not rl.less(x, 0).requires_grad


@pytest.mark.parametrize("wrap", [lambda own: own, partial(torch.compile, backend="aot_eager")])
@pytest.mark.parametrize("function", [rl.exp, rl.fuse(lambda x: x.exp())])
def test_out_is_refused(wrap, function):
    (x,), out = leaves((3,)), torch.zeros(3, dtype=torch.float64)
    with pytest.raises(ValueError, match="out cannot be used where a tensor requires a gradient"):
        wrap(lambda x, out: function(x, out=out))(x, out)
    assert not out.any()


@pytest.mark.parametrize("mode", [torch.enable_grad, Dispatches])
@pytest.mark.parametrize("function", [rl.exp, rl.fuse(lambda x: x.exp())])
def test_a_second_derivative_is_refused(mode, function):
    (x,) = leaves((3,))
    with mode():
        (first,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
    torch.testing.assert_close(first, x.exp())
    with pytest.raises(RuntimeError, match="no second derivatives"):
        (first.sum() + x.sum()).backward()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (rl.cumprod, "cumprod has no gradient for x"),
        (lambda x: rl.take(x, [0, 0]), "take has no gradient for x"),
        (lambda x: rl.take_along_axis(x, [[0, 0]]), "where a line has several indices"),
        (lambda x: rl.rope(torch.ones(2, 6, dtype=x.dtype), x, x), "rope has no gradient for cos or sin"),
        (lambda x: rl.compress([True, False], x), "compress has no gradient"),
        (rl.moments, "requires a gradient, which this call would lose"),
    ],
)
def test_a_gradient_that_does_not_exist_is_an_error(function, message):
    with pytest.raises(ValueError, match=message):
        function(*leaves((2, 3))).sum().backward()


def test_a_write_to_a_saved_input_is_noticed():
    hidden = leaves((3,))[0] * 1
    result = rl.exp(hidden)
    hidden += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
