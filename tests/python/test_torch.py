"""PyTorch tensors: eager, under the compiler, and on CUDA's streams and graphs."""

import subprocess
import sys
import weakref

import numpy as np
import pytest
import rooflight as rl
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad


def normal(*shape, device="cpu", dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


def every_family(x, w, table):
    """Needs scratch on a GPU if x's rows are long."""
    return (
        rl.add(x, 2),
        rl.less(1.5, x),
        rl.gelu(x, approximate="tanh"),
        rl.powi(x, 3),
        rl.clip(x, high=w),
        rl.where(rl.greater(x, w), 1.0, 0),
        rl.astype(x, "int16"),
        rl.sum(x, axis=-1, keepdims=True),
        rl.var(x, axis=(0, 1), ddof=1),
        rl.argmax(x),
        rl.cumsum(x, reverse=True),
        rl.cumsum(rl.less(x, 0), axis=0),
        rl.softmax(x, scale=0.5, mask=w, dtype=torch.float32),
        rl.rms_norm(x, w),
        rl.layer_norm(x, w, w, out=torch.empty_like(x)),
        rl.rope(x, table, table, interleaved=True),
        rl.glu(x),
        rl.glu(x, w, activation="gelu"),
        *rl.add_rms_norm(x, x.flip(0), w),
        *rl.add_layer_norm(x, x, w, w, out=(torch.empty_like(x), torch.empty_like(x))),
        *rl.rope_qk(x, x[:, :10], table, table),
        rl.any(rl.less(x, -1), axis=0),
        rl.take(x, rl.argmax(table, axis=0), axis=-1),
        rl.take_along_axis(x, rl.argmin(x, axis=-1, keepdims=True)),
        rl.interp(x, rl.cumsum(rl.exp(table[0])), table[1]),
        rl.random.normal(x.shape, seed=2**63 + 1, out=torch.empty_like(x)),
    )


def inputs(device, length, dtype=torch.float32, seed=0):
    return tuple(
        normal(*shape, device=device, dtype=dtype, seed=seed) for shape in [(3, length), (length,), (3, 4)]
    )


def assert_identical(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_values_agree_with_pytorch(device, dtype):
    x, w = normal(70, 300, device=device, dtype=dtype).T[1:], normal(70, device=device, dtype=dtype, seed=1)
    v = x.double()
    torch.testing.assert_close(rl.softmax(x), v.softmax(-1).to(dtype))
    torch.testing.assert_close(
        rl.rms_norm(x, w), torch.nn.functional.rms_norm(v, [70], w.double(), 1e-5).to(dtype)
    )
    assert_identical(rl.multiply(x, w), x * w)
    assert_identical(rl.argmax(x, axis=0), v.argmax(0))


def test_an_output_is_written_where_it_lies(device):
    x = torch.ones(4, 6, device=device)
    part = x[:, 1::2]
    assert rl.cumsum(part, out=part) is part
    assert x[3].tolist() == [1, 1, 1, 2, 1, 3]
    rl.add(x[0, :-1], 10, out=x[0, 1:])
    assert x[0].tolist() == [1, 11, 11, 11, 12, 11]


def test_kinds_mix_and_the_result_is_a_torch_tensor(device):
    x = torch.ones(3, device=device)
    assert_identical(rl.add(rl.asarray(np.float32([1, 2, 3]), device=device), x), x.cumsum(0) + 1)
    assert_identical(torch.from_dlpack(rl.asarray(x.bfloat16())), x.bfloat16())


def test_a_lazily_negated_view_has_its_values():
    assert rl.add(torch.tensor([1 + 2j]).conj().imag, 0).tolist() == [-2]


@pytest.mark.filterwarnings("ignore:.*jit.script")
def test_a_forward_gradient_is_never_lost_silently():
    x = torch.ones(3)
    with forward_ad.dual_level():
        with pytest.raises(ValueError, match="forward gradient"):
            rl.exp(forward_ad.make_dual(x, x))
        assert_identical(rl.negative(x), -x)


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    x, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (x * saved).sum()
    rl.negative(saved, out=saved)
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_outputs():
    with torch.inference_mode():
        x = torch.ones(2)
        assert rl.negative(x, out=x).tolist() == [-1, -1]
    assert rl.add(x, 3, out=x).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        (torch.ones(2, dtype=torch.complex64), TypeError, "complex64"),
        (torch.empty(2, dtype=torch.uint4), TypeError, "uint4"),
        (torch.ones(2).to_sparse(), TypeError, "sparse"),
        (torch.ones(2, device="meta"), ValueError, "meta"),
    ],
)
def test_tensors_that_kernels_cannot_read_are_refused(x, error, cause):
    with pytest.raises(error, match=cause):
        rl.exp(x)


@pytest.mark.parametrize("start", [0, 2])
def test_tensors_with_no_memory_are_refused(start):
    def op(x):
        return rl.exp(x[start:])

    with pytest.raises(ValueError, match="no memory"):
        op(FakeTensorMode().from_tensor(torch.ones(4)))
    for transform in [torch.vmap, torch.func.functionalize]:
        with pytest.raises(ValueError, match="no memory"):
            transform(op)(torch.ones(4, 4))
    freed = torch.ones(4)[start:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory"):
        rl.exp(torch.ones(freed.shape), out=freed)


def test_a_proxy_of_a_tensor_is_read_through_dlpack():
    x = torch.ones(2)
    assert rl.negative(weakref.proxy(x)).numpy().tolist() == [-1, -1]


WITHOUT_THE_EXCHANGE_API = """
import torch, rooflight as rl
if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    del torch.Tensor.__dlpack_c_exchange_api__
"""


def output_of(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()


def test_a_version_without_the_exchange_api_works(device):
    script = f"""{WITHOUT_THE_EXCHANGE_API}
x = torch.ones(2, 4, dtype=torch.bfloat16, device="{device}")
rl.cumsum(x[:, 1:], out=x[:, 1:])
print(rl.sum(x.T, axis=1).tolist())
"""
    assert output_of(script) == ["[2.0, 2.0, 4.0, 6.0]"]


@pytest.mark.thorough
def test_a_version_that_is_too_old_is_refused_but_troubles_no_other_array():
    script = f"""{WITHOUT_THE_EXCHANGE_API}
import torch._dynamo
torch.__version__ = type(torch.__version__)("2.2.0")
del torch.compiler.is_dynamo_compiling
print(rl.negative([1]))
try:
    rl.negative(torch.ones(1))
except RuntimeError as error:
    print(error)
"""
    assert output_of(script) == ["[-1]", "PyTorch is at 2.2.0, but rooflight needs 2.4 or later"]


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch is built without CUDA")
def test_pytorch_has_the_private_functions_that_only_a_gpu_would_miss():
    assert callable(torch._C._cuda_getCurrentRawStream)
    assert callable(torch._C._dynamo.guards._empty_strided_cuda)
    assert callable(torch.cuda._exchange_device)
    assert callable(torch.cuda._maybe_exchange_device)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_every_family_compiles_to_one_graph(device, backend):
    compiled = torch.compile(every_family, fullgraph=True, backend=backend)
    for length in [16, 24]:  # The second is traced with a symbolic length.
        arguments = inputs(device, length, torch.bfloat16)
        assert_identical(compiled(*arguments), every_family(*arguments))


@pytest.mark.parametrize("dtype", [float, int, bool, "bf16", "u16", "int8", np.float16])
def test_a_dtype_means_the_same_when_compiled(dtype):
    def cast(x):
        return rl.astype(x, dtype)

    torch.compiler.reset()
    assert torch.compile(cast, fullgraph=True, backend="eager")(normal(3)).dtype == cast(normal(3)).dtype


def test_a_wrong_device_is_refused(cuda):
    x, out = torch.ones(2, device=cuda), torch.zeros(2)
    with pytest.raises(ValueError, match="is on cpu"):
        rl.add(x, np.ones(2, "f4"))
    with pytest.raises(ValueError, match="out is on cpu"):
        rl.exp(x, out=out)
    assert not out.any()


def test_calls_run_on_the_current_stream(cuda):
    source = inputs(cuda, 600_000)
    want, arguments = every_family(*source), [torch.zeros_like(tensor) for tensor in source]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # On any other stream, the calls would see zeros.
        for argument, tensor in zip(arguments, source, strict=True):
            argument.copy_(tensor)
        assert_identical(every_family(*arguments), want)


def test_calls_replay_from_a_graph(cuda):
    arguments, graph = inputs(cuda, 600_000), torch.cuda.CUDAGraph()
    every_family(*arguments)
    with torch.cuda.graph(graph):
        results = every_family(*arguments)
    for seed in [1, 2, 3]:
        for argument, fresh in zip(arguments, inputs(cuda, 600_000, seed=seed), strict=True):
            argument.copy_(fresh)
        graph.replay()
        assert_identical(results, every_family(*arguments))


def test_outputs_come_from_pytorchs_allocator(cuda):
    x = torch.ones(1 << 20, device=cuda)
    before = torch.cuda.memory_allocated()
    result = rl.exp(x)
    assert torch.cuda.memory_allocated() - before == result.nbytes


def test_cupy_arrays_keep_their_streams_order(cuda):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(1 << 26, cupy.float32)
        for _ in range(50):
            x += 1
        result = rl.add(x, 1)
        assert isinstance(result, cupy.ndarray)
        assert bool((result == 51).all())


def test_jax_arrays_come_back_as_such_and_are_never_written(cuda):
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.ones(5)
    assert type(rl.cumsum(x)) is type(x)
    assert rl.cumsum(x).tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="read-only"):
        rl.exp(x, out=x)
