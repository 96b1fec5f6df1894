"""PyTorch's tracers and modes see each op, or get an error. None takes a result for a constant."""

import contextlib
import io
import threading

import numpy as np
import pytest
import rooflight as rl
import torch
from rooflight import _traced
from test_torch import assert_identical, every_family, inputs, normal, output_of
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._trace import trace as jit_trace  # Later versions keep it only for ONNX export.
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
needs_variable_floats = pytest.mark.skipif(_traced.IS_STATIC is None, reason="every float is compiled in")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def exported(function, *arguments, strict=False):
    return torch.export.export(Calling(function), arguments, strict=strict)


TRACERS = {
    "make_fx": lambda function, *arguments: make_fx(function)(*arguments),
    "make_fx, symbolic": lambda function, *arguments: make_fx(
        function, tracing_mode="symbolic", _allow_non_fake_inputs=True
    )(*arguments),
    "make_fx, before dispatch": lambda function, *arguments: make_fx(function, pre_dispatch=True)(*arguments),
    "jit.trace": lambda function, *arguments: jit_trace(Calling(function), arguments),
    "export": lambda function, *arguments: exported(function, *arguments).module(),
    "strict export": lambda function, *arguments: exported(function, *arguments, strict=True).module(),
}


class Dispatches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        self.seen.append(str(function))
        return function(*arguments, **(named or {}))


class Functions(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    __torch_function__ = Dispatches.__torch_dispatch__


def every_op(x, w, table):
    return (
        *every_family(x, w, table),
        rl.exp(x) + 1,
        rl.logical_and(x > 0, True),
        rl.where(x > 0, True, False),
        rl.clip(x, -np.inf, 0.5),
        rl.sample(x, seed=2**64 - 1, offset=3, temperature=0.7, top_p=w[:3].sigmoid()),
    )


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_follows_its_inputs(device, tracer):
    traced, arguments = TRACERS[tracer](every_op, *inputs(device, 16)), inputs(device, 16, seed=1)
    assert_identical(tuple(traced(*arguments)), every_op(*arguments))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_writes_to_its_input(tracer):
    x = torch.ones(2)
    TRACERS[tracer](lambda x: rl.add(x, 2, out=x) + 1, torch.zeros(2))(x)
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize(
    "function",
    [lambda x: x + rl.moments(x).mean, lambda x: torch.from_dlpack(rl.asarray(x))],
    ids=["moments", "asarray"],
)
def test_what_a_tracer_cannot_see_is_refused(tracer, function):
    cause = "" if tracer == "strict export" else "tracer or mode is active|no memory"
    with pytest.raises(Exception, match=cause or None):
        TRACERS[tracer](lambda x: function(x), torch.zeros(2))


def test_the_compiler_runs_what_it_cannot_trace():
    double = rl.fuse(lambda x: x * 2)

    def function(x):
        return double(x + 1) + rl.moments(x).mean + torch.from_numpy(rl.exp(np.zeros(2, "f4")))

    compiled = torch.compile(function, backend="eager")
    for value in [1.0, 2.0, 3.0]:
        assert compiled(torch.full((2,), value)).tolist() == [3 * value + 3] * 2


def test_onnx_export_names_the_op_that_it_lacks():
    legacy = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    with pytest.raises(torch.onnx.errors.UnsupportedOperatorError, match="rooflight::"):
        torch.onnx.export(Calling(lambda x: rl.exp(x) + 1), (torch.zeros(2),), io.BytesIO(), **legacy)


def test_the_jit_does_not_fix_a_length_in_an_option():
    with pytest.raises(TypeError, match="an option must be a number"):
        jit_trace(lambda x: rl.softmax(x, scale=x.shape[-1] ** -0.5), normal(2, 4))


def test_an_option_follows_a_symbolic_length():
    traced = make_fx(lambda x: rl.softmax(x, scale=x.shape[-1] ** -0.5), tracing_mode="symbolic")(
        normal(2, 4)
    )
    assert_identical(traced(normal(2, 16)), rl.softmax(normal(2, 16), scale=0.25))


@pytest.mark.parametrize("function", [lambda x: rl.exp(x), lambda x: rl.add(torch.ones(2), x)])
def test_symbolic_trace_gets_an_error_that_names_it(function):
    with pytest.raises(TypeError, match="symbolic_trace cannot record"):
        torch.fx.symbolic_trace(function)


def test_fake_tensors_get_shapes_and_dtypes(device):
    arguments = inputs(device, 16)
    with FakeTensorMode() as mode:
        fakes = every_op(*map(mode.from_tensor, arguments))
    for fake, real in zip(fakes, every_op(*arguments), strict=True):
        assert (fake.shape, fake.stride(), fake.dtype) == (real.shape, real.stride(), real.dtype)


@pytest.mark.parametrize("mode", [Dispatches, Functions])
def test_a_mode_sees_the_ops(device, mode):
    arguments = inputs(device, 16)
    with mode() as outer, mode() as inner:
        got = every_op(*arguments)
    assert_identical(got, every_op(*arguments))
    assert "rooflight.softmax.default" in set(outer.seen) & set(inner.seen)


@pytest.mark.parametrize("mode", [Dispatches, Functions, FakeTensorMode])
def test_a_mode_leaves_other_arrays_alone(mode):
    walk = rl.Paths(init=(1.0,), steps=3, step=lambda s, _: (2 * s[0],), result=lambda s: s[0])
    with mode():
        assert rl.add([1, 2], 1).tolist() == [2, 3]
        assert rl.random.bits(1, seed=42, stream=7, offset=5).tolist() == [1611620758]
        assert rl.moments(np.ones(2)).mean == 1
        assert walk.values(count=1, seed=0).tolist() == [8]


def test_a_mode_sees_the_first_op_of_a_process():
    script = """
import sys, rooflight as rl, torch
class Printing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), named=None):
        if "rooflight" in str(function):
            print(function)
        return function(*arguments, **(named or {}))
x = torch.ones(1)
print("torch._dynamo" in sys.modules)
with Printing():
    y = rl.negative(x)
print(y.tolist())
"""
    assert output_of(script) == ["False", "rooflight.negative.default", "[-1.0]"]


def test_custom_ops_pass_opcheck(device):
    calls = {}

    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), named=None):
            if function.namespace == "rooflight":
                calls[str(function._schema).partition("(")[2]] = function, arguments
            return function(*arguments, **(named or {}))

    arguments = inputs(device, 16)
    with Calls():
        every_op(*arguments)
        rl.softmax(arguments[0], scale=np.array(0.5))
    assert "softmax_held" in str(calls.values())
    for op, own in calls.values():
        assert set(torch.library.opcheck(op, own).values()) == {"SUCCESS"}


def test_a_default_device_is_no_mode():
    with torch.device("cpu"):
        assert rl.add(torch.ones(2), [1, 2]).tolist() == [2, 3]


def test_under_a_mode_arrays_of_other_kinds_do_not_mix_with_tensors():
    x, out = torch.ones(2), np.zeros(2, "f4")
    for call in [lambda: rl.add(x, [1, 2]), lambda: rl.rms_norm(x, out), lambda: rl.exp(x, out=out)]:
        with Dispatches(), pytest.raises(TypeError, match="every array must be a tensor"):
            call()
    assert not out.any()


def test_under_a_mode_an_inference_tensor_can_be_an_output():
    with torch.inference_mode():
        x = torch.ones(2)
    with Dispatches():
        rl.negative(x, out=x)
    assert x.tolist() == [-1, -1]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, Dispatches])
def test_no_transform_loses_a_gradient(mode):
    x = torch.ones(3)
    for transform in [torch.func.grad, torch.func.jacrev, torch.func.jacfwd]:
        with mode(), pytest.raises(ValueError, match=r"gradient|no memory"):
            transform(lambda x: rl.exp(x).sum())(x)
    with mode(), forward_ad.dual_level(), pytest.raises(ValueError, match="forward gradient"):
        rl.exp(forward_ad.make_dual(x, x))


def test_a_traced_graph_loses_no_gradient():
    x = torch.ones(3)
    graph = make_fx(lambda x: rl.exp(x) + x)(x)
    with pytest.raises(ValueError, match="forward gradient"):
        torch.func.jvp(graph, (x,), (x,))
    graph(x.requires_grad_()).sum().backward()
    torch.testing.assert_close(x.grad, x.exp() + 1)


def test_a_list_of_tensors_is_not_taken_for_constants():
    with pytest.raises(TypeError, match="must be a tensor"):
        make_fx(lambda x: torch.as_tensor(rl.exp([x, x])))(torch.zeros(2))


def test_a_subclass_that_dispatches_for_itself_is_refused():
    class Halved(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), named=None):
            raise NotImplementedError

    with pytest.raises(TypeError, match="x is a Halved, whose __torch_dispatch__"):
        rl.exp(torch.Tensor._make_subclass(Halved, torch.ones(2)))


def test_an_export_does_not_trouble_another_thread():
    results = []

    def elsewhere():
        results.extend([rl.negative(np.ones(1)).tolist(), rl.add(torch.ones(1), [1]).tolist()])

    def function(x):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return rl.exp(x)

    exported(function, torch.ones(2))
    assert results[:2] == [[-1], [2]]


@pytest.mark.thorough
def test_a_saved_program_loads_in_another_process(tmp_path):
    arguments = inputs("cpu", 16, seed=1)
    torch.export.save(exported(every_op, *inputs("cpu", 16)), tmp_path / "program.pt2")
    torch.save((arguments, every_op(*arguments)), tmp_path / "values.pt")
    script = f"""
import rooflight.torch, torch
arguments, want = torch.load({str(tmp_path / "values.pt")!r}, weights_only=False)
got = torch.export.load({str(tmp_path / "program.pt2")!r}).module()(*arguments)
print(all(map(torch.equal, got, want)), len(got) == len(want))
"""
    assert output_of(script) == ["True True"]


def with_floats(x, value):
    return (
        rl.sample(x, seed=1, offset=0, temperature=value, top_p=value, min_p=value),
        rl.softmax(x, scale=value, softcap=value),
        rl.rms_norm(x, x[0], eps=value, weight_offset=value),
        *rl.add_layer_norm(x, x, eps=value),
        rl.multiply(x, value),
        rl.clip(x, high=value),
        rl.where(x > 0, value, 0),
    )


def graphs_for(function, values, x, backend="aot_eager"):
    """Checks the function at each value, and counts how often it was compiled."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(function, backend=counter, fullgraph=True)
    for value in values:
        assert_identical(compiled(x, value), function(x, value))
    return counter.frame_count


@needs_variable_floats
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_float_that_changes_is_not_compiled_in(device, backend):
    x = normal(4, 50, device=device, dtype=torch.float64)
    assert graphs_for(with_floats, [step / 13 for step in range(1, 13)], x, backend) <= 2


@needs_variable_floats
def test_a_float_that_changes_is_not_fixed_in_a_cuda_graph(cuda):
    torch.compiler.reset()
    x, compiled = (
        normal(4, 50, device=cuda),
        torch.compile(with_floats, mode="reduce-overhead", fullgraph=True),
    )
    for step in range(1, 13):
        assert_identical(compiled(x, step / 13), with_floats(x, step / 13))


def test_a_seed_that_changes_is_not_compiled_in():
    def draw(x, seed):
        noise = rl.random.normal(x.shape, seed=seed, out=torch.empty_like(x))
        return noise, rl.sample(x, seed=seed, offset=seed)

    assert graphs_for(draw, [7**power for power in range(10, 22)], normal(4, 50)) <= 2
    with pytest.raises(ValueError, match="seed"):
        torch.compile(draw, backend="eager", fullgraph=True)(normal(4, 50), -1)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_numpy_float_is_an_option_when_compiled(device, kind):
    assert (
        graphs_for(with_floats, [kind(step / 13) for step in range(1, 13)], normal(4, 50, device=device)) <= 2
    )


def with_numpy_scalars(x, n):
    return (
        rl.softmax(x, scale=1 / np.sqrt(64), causal=True, window=n),
        rl.cumsum(x, axis=n - 2),
        rl.var(x, ddof=n),
        rl.powi(x, n),
        rl.where(x > 0, n, 0),
        rl.sample(x, seed=n, offset=n, top_k=n),
        rl.random.uniform(x.shape, seed=n, out=torch.empty_like(x)),
    )


def test_a_numpy_integer_is_an_option_when_compiled(device):
    graphs_for(with_numpy_scalars, [np.int64(2), np.int64(3)], normal(4, 50, device=device))


@pytest.mark.parametrize("tracer", ["make_fx", "jit.trace", "export"])
def test_numpy_scalars_are_options_under_a_tracer(device, tracer):
    x, n = normal(4, 50, device=device), np.int64(2)

    def function(x):
        return (*with_numpy_scalars(x, n), rl.sum(x, axis=(n - 1,)), rl.argmax(x, axis=n - 2))

    assert_identical(tuple(TRACERS[tracer](function, -x)(x)), function(x))


def test_a_graph_does_not_depend_on_the_imported_modules():
    guards = torch._dynamo.explain(lambda x: rl.exp(x))(normal(3)).out_guards
    assert guards
    assert not [guard.name for guard in guards if "sys" in guard.name and "modules" in guard.name]


def test_a_numpy_integer_is_an_axis_when_compiled():
    compiled, x = torch.compile(lambda x, axis: rl.sum(x, axis=axis), backend="aot_eager"), normal(3, 4)
    for axis in np.arange(2):
        assert_identical(compiled(x, axis), rl.sum(x, axis=axis))
