"""What follows from the ops' declarations. These tests loop over them, so a new op needs no line here."""

import inspect
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import rooflight as rl
import torch
from rooflight._signatures import SIGNATURES
from test_torch import assert_identical
from test_tracers import Dispatches
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

DTYPES = {
    "Floats": ["float32", "float64"],
    "Numbers": ["float32", "int32"],
    "Integers": ["int32", "uint8"],
    "IntegersAndBools": ["int32", "bool"],
    "Bools": ["bool"],
    "All": ["float32", "int32", "bool"],
}
ELEMENTWISE = [
    (name, dtype)
    for name, signature in SIGNATURES.items()
    if [own.name for own in signature.parameters] in (["x"], ["a", "b"])
    for dtype in DTYPES[signature.domain]
    if (name, dtype) != ("divide", "int32")
]
# Those that neither NumPy nor PyTorch has by the same name.
REFERENCES = {"trunc_divide": lambda a, b: np.trunc(a / b).astype(a.dtype)}


def reference(name):
    if own := REFERENCES.get(name) or getattr(np, name, None):
        return own
    [theirs, *_] = filter(
        None, (getattr(own, name, None) for own in (torch, torch.special, torch.nn.functional))
    )
    return lambda *operands: theirs(*map(torch.from_numpy, operands)).numpy()


@pytest.mark.parametrize(("name", "dtype"), ELEMENTWISE)
def test_each_elementwise_function_agrees_with_numpy(name, dtype):
    if dtype.startswith("float"):
        a, b = [-np.inf, -2.5, -0.5, 0, 0.125, 0.75, 1.5, 7, np.inf, np.nan], [-2, 0.75, 3]
    else:
        a, b = [-7, -1, 0, 1, 2, 7, 100], [0, 1] if dtype == "bool" else [1, 2, 3]
    operands = [np.array(a).astype(dtype), np.array(b).astype(dtype)[:, None]][: SIGNATURES[name].positional]
    with np.errstate(all="ignore"):
        want = reference(name)(*(own.astype("f8") if own.dtype.kind == "f" else own for own in operands))
    if name == "silu":
        want[0] = 0  # Its limit, where PyTorch has NaN.
    got = getattr(rl, name)(*operands)
    assert got.dtype == (bool if want.dtype == bool else dtype)
    np.testing.assert_allclose(got, want, rtol={"float32": 1e-5, "float64": 1e-12}.get(dtype, 0))


def test_the_generated_functions_are_current():
    subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "scripts/generate_python.py", "--check"], check=True
    )


def example(name, device):
    """The call in its docstring: the function, its arrays as tensors, and its other arguments."""
    function, signature = attrgetter(name)(rl), SIGNATURES[name]
    given = eval(f"bind({signature.example})", {"bind": inspect.signature(function).bind, "np": np}).arguments
    arrays = [key for key, value in given.items() if isinstance(value, list | np.ndarray)]
    dtype = torch.float32 if signature.domain == "Floats" else None
    indices = [own.name for own in signature.parameters if own.detail == "Indices"]
    dtypes = {key: None if key in indices else dtype for key in arrays}
    tensors = {key: torch.as_tensor(given.pop(key), dtype=own, device=device) for key, own in dtypes.items()}
    return function, tensors or {"out": torch.as_tensor(function(**given), device=device)}, given


def every_example(device):
    examples = [example(name, device) for name in SIGNATURES]

    def run(inputs):
        return [function(**own, **rest) for (function, _, rest), own in zip(examples, inputs, strict=True)]

    return run, [tensors for _, tensors, _ in examples]


def test_every_op_compiles_into_one_graph(device):
    run, inputs = every_example(device)
    got = torch.compile(run, fullgraph=True, backend="aot_eager")(inputs)
    torch.testing.assert_close(got, run(inputs), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", SIGNATURES)
def test_each_op_is_seen_by_a_mode_and_has_the_rules_of_its_results(device, name):
    function, tensors, rest = example(name, device)
    with Dispatches() as mode:
        real = function(**tensors, **rest)
    assert f"rooflight.{name.replace('.', '_')}.default" in mode.seen
    with FakeTensorMode() as mode:
        fake = function(**{key: mode.from_tensor(own) for key, own in tensors.items()}, **rest)
    for got, want in zip(*(own if isinstance(own, tuple) else (own,) for own in (fake, real)), strict=True):
        assert (got.shape, got.stride(), got.dtype, got.device) == (
            want.shape,
            want.stride(),
            want.dtype,
            want.device,
        )


def test_lookups_follow_symbolic_extents():
    def lookups(x, indices):
        taken = [rl.take(x, indices, axis=axis) for axis in (0, -1)]
        return (
            *taken,
            rl.take(x, 1),
            rl.take_along_axis(x, indices),
            rl.take_along_axis(x.T, indices.T, axis=0),
        )

    def with_shapes(*inputs):
        return [own + torch.zeros(own.shape) for own in lookups(*inputs)]

    traced = make_fx(with_shapes, tracing_mode="symbolic")(torch.rand(3, 4), torch.randint(3, (1, 5)))
    inputs = torch.rand(6, 7), torch.randint(6, (1, 2))
    assert_identical(traced(*inputs), lookups(*inputs))
