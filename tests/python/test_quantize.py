"""fp8, quantize, dequantize and softmax's sinks, beside ml_dtypes and PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import rooflight as rl
import torch

FP8 = ["float8_e4m3fn", "float8_e5m2"]
TOPS = {"float8_e4m3fn": 448, "float8_e5m2": 57344, "int8": 127}
EVERY_BF16 = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16)


def normals(*shape, device="cpu", dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(device, dtype)


def assert_same_bytes(got, want):
    for own, theirs in zip(got, want, strict=True):
        assert (own.dtype, own.shape) == (theirs.dtype, theirs.shape)
        assert torch.equal(own.view(torch.uint8), theirs.view(torch.uint8))


@pytest.mark.parametrize("name", FP8)
def test_fp8_is_cast_as_by_pytorch_in_every_kind_of_array(device, name):
    dtype, codes = getattr(torch, name), np.arange(256, dtype=np.uint8)
    want = codes.view(name).astype(np.float32)
    tensor = torch.from_numpy(codes).to(device).view(dtype)
    np.testing.assert_array_equal(rl.astype(codes.view(name), "float32"), want)
    np.testing.assert_array_equal(rl.astype(tensor, torch.float32).cpu(), want)
    np.testing.assert_array_equal(rl.asarray(tensor).numpy().view(np.uint8), codes)
    assert_same_bytes([torch.from_dlpack(rl.asarray(tensor))], [tensor])
    assert (rl.asarray(tensor).dtype, rl.asarray(tensor)[64].item()) == (name, 2)

    # Older versions of PyTorch do not saturate.
    x = torch.from_numpy(EVERY_BF16.view(np.int16)).to(device).view(torch.bfloat16)
    x = x[~x.isnan()]
    assert_same_bytes([rl.astype(x, dtype)], [(x.clamp(-448, 448) if name == FP8[0] else x).to(dtype)])
    with pytest.raises(TypeError, match="only for storage; cast or dequantize it first"):
        rl.add(tensor, tensor)


@pytest.mark.parametrize("name", TOPS)
@pytest.mark.parametrize("group", [None, 32])
def test_quantize_gives_the_bytes_of_ml_dtypes(name, group):
    with np.errstate(invalid="ignore"):
        x = EVERY_BF16[np.isfinite(EVERY_BF16)].reshape(-1, 256)
    groups = x.astype(np.float32).reshape(len(x), -1, group or 256)
    scale = np.maximum(np.abs(groups).max(-1, keepdims=True), np.float32(1e-10)) / np.float32(TOPS[name])
    quotients = np.clip(groups / scale, -TOPS[name], TOPS[name])
    want = (np.rint(quotients) if name == "int8" else quotients).astype(name)

    q, got_scale = rl.quantize(x, name, group=group)
    assert (q.dtype, q.shape, q.tobytes()) == (want.dtype, x.shape, want.tobytes())
    np.testing.assert_array_equal(got_scale, scale[..., 0], strict=True)
    with np.errstate(over="ignore"):
        restored = (want.astype(np.float32) * scale).reshape(x.shape)
    np.testing.assert_array_equal(rl.dequantize(q, got_scale), restored, strict=True)


def test_a_given_scale_is_used_as_it_is(device):
    x = torch.tensor([[1000.0, -1000.0, 3.0]], device=device)
    for scale in (1, 1.0, torch.ones((), device=device)):
        q, scales = rl.quantize(x, scale=scale)
        assert (q.float().tolist(), scales.tolist()) == ([[448, -448, 3]], [[1]])
    assert rl.dequantize(q, 0.5, torch.bfloat16).tolist() == [[224, -224, 1.5]]
    assert rl.quantize(x, power_of_two=True)[1].item() == 4


def layer(x, residual, weight):
    y, h = rl.add_rms_norm(x, residual, weight)
    q, scale = rl.quantize(rl.glu(x, residual), torch.float8_e5m2, group=16, power_of_two=True)
    return *rl.quantize(y), h, rl.dequantize(q, scale), q, x.to(torch.float8_e4m3fn)


def test_fused_and_compiled_functions_give_the_same_bytes(device):
    inputs = (
        normals(6, 64, device=device),
        normals(1, 64, device=device).expand(6, 64),
        normals(64, device=device),
    )
    fused, plain = rl.fuse(layer)(*inputs), layer(*inputs)
    assert_same_bytes(fused[2:], plain[2:])
    torch.testing.assert_close(rl.dequantize(*fused[:2]), rl.dequantize(*plain[:2]), rtol=1 / 8, atol=1e-4)
    for function, want in ((layer, plain), (rl.fuse(layer), fused)):
        assert_same_bytes(torch.compile(function, fullgraph=True, backend="aot_eager")(*inputs), want)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "int8"])
@pytest.mark.parametrize("wrap", [lambda function: function, rl.fuse])
def test_only_a_scale_of_dequantize_has_a_gradient(device, name, wrap):
    x = normals(3, 8, device=device).requires_grad_()
    with pytest.raises((TypeError, ValueError, NotImplementedError), match="has no gradient"):
        wrap(lambda x: rl.dequantize(*rl.quantize(x, name, group=4)))(x).sum().backward()
    q, scale = rl.quantize(x.detach(), name, group=4)
    wrap(rl.dequantize)(q, scale.requires_grad_()).sum().backward()
    torch.testing.assert_close(scale.grad, q.float().view(3, 2, 4).sum(-1))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("shape", [(3, 1), (1, 3, 1, 1)])
def test_a_sink_is_one_more_logit(device, name, shape):
    x, sinks = (
        normals(*own, device=device, dtype=torch.float64).requires_grad_() for own in ((2, 3, 5, 7), shape)
    )
    upstream = normals(2, 3, 5, 7, device=device, dtype=torch.float64).flip(0).tril(2)
    hidden = torch.ones(5, 7, dtype=torch.bool, device=device).triu(3)
    logits = (0.5 * x).masked_fill(hidden, -torch.inf), sinks.view(3, 1, 1).expand(2, 3, 5, 1)
    want = getattr(torch, name)(torch.cat(logits, -1), -1)[..., :-1]
    gradients = torch.autograd.grad(want, (x, sinks), upstream)

    def attend(x, sinks):
        return getattr(rl, name)(x, scale=0.5, causal=True, sinks=sinks)

    for function in (attend, rl.fuse(attend), torch.compile(attend, fullgraph=True, backend="aot_eager")):
        got = function(x, sinks)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(torch.autograd.grad(got, (x, sinks), upstream), gradients)
