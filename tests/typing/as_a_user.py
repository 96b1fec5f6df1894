"""The types that a user's checker sees. scripts/lint has mypy check this file, and pyright passes it too."""

from typing import Any, assert_type

import numpy as np
import rooflight as rl
import rooflight.torch
import torch
from numpy.typing import NDArray

Numpy = NDArray[Any]
Pair = tuple[torch.Tensor, torch.Tensor]


class Foreign:
    def __dlpack__(self) -> object: ...


def what_goes_in_comes_out(array: NDArray[np.float32], tensor: torch.Tensor, ours: rl.Tensor) -> None:
    assert_type(rl.softmax(array, scale=0.5, out=array), Numpy)
    assert_type(rl.softmax(tensor, mask=tensor > 0), torch.Tensor)
    assert_type(rl.softmax(ours), rl.Tensor)
    assert_type(rl.argmax([1.0, 2.0]), Numpy)
    assert_type(rl.rms_norm(array, array), Numpy)
    assert_type(rl.exp(rl.exp(array)), Numpy)
    assert_type(rl.exp(torch.nn.Parameter(tensor)), torch.Tensor)
    assert_type(rl.sample(tensor, seed=1, offset=tensor), torch.Tensor)


def the_highest_kind_wins(array: NDArray[np.float32], tensor: torch.Tensor, ours: rl.Tensor) -> None:
    assert_type(rl.add(array, array), Numpy)
    assert_type(rl.add(2, array), Numpy)
    assert_type(rl.add(2, tensor), torch.Tensor)
    assert_type(rl.add(array, tensor), torch.Tensor)
    assert_type(rl.add(tensor, array), torch.Tensor)
    assert_type(rl.add(array, ours), rl.Tensor)
    assert_type(rl.add(ours, ours), rl.Tensor)
    assert_type(rl.where(tensor > 0, 1, 0), torch.Tensor)
    assert_type(rl.linear_scan(0.5, tensor), torch.Tensor)
    assert_type(rl.add(ours, Foreign()), Any)


def several_results(array: NDArray[np.float32], tensor: torch.Tensor, flag: bool) -> None:
    assert_type(rl.top_k(array, 2), tuple[Numpy, Numpy])
    assert_type(rl.add_rms_norm(tensor, tensor, out=(None, tensor)), Pair)
    assert_type(rl.flatnonzero(tensor), torch.Tensor)
    assert_type(rl.flatnonzero(tensor, size=3), Pair)
    assert_type(rl.token_logprobs(tensor, tensor), torch.Tensor)
    assert_type(rl.token_logprobs(tensor, tensor, entropy=True), Pair)
    assert_type(rl.token_logprobs(tensor, tensor, entropy=flag), Any)
    assert_type(rooflight.torch.linear_token_logprobs(tensor, tensor, tensor), torch.Tensor)
    assert_type(rooflight.torch.linear_token_logprobs(tensor, tensor, tensor, entropy=True), Pair)


def fills(array: NDArray[np.float32], tensor: torch.Tensor, device: str) -> None:
    assert_type(rl.random.normal(3, seed=1), Numpy)
    assert_type(rl.random.normal(3, seed=1, out=array), Numpy)
    assert_type(rl.random.normal(3, seed=1, out=tensor), torch.Tensor)
    assert_type(rl.random.normal(3, seed=1, device="cuda"), rl.Tensor)
    assert_type(rl.random.normal(3, seed=1, device=device), Any)


@rl.fuse
def doubled(x: torch.Tensor) -> torch.Tensor:
    return rl.multiply(x, 2)


def the_rest(tensor: torch.Tensor, ours: rl.Tensor) -> None:
    assert_type(doubled(tensor, out=tensor), torch.Tensor)
    assert_type((ours.T[1:] * 2 > 1).sum(), rl.Tensor)
    assert_type(ours + tensor, torch.Tensor)


def mistakes(tensor: torch.Tensor, unknown: Any) -> None:
    """With --strict, an ignore that is not needed is an error."""
    rl.softmax(tensor, dim=1)  # type: ignore[call-overload]
    rl.softmax(None)  # type: ignore[call-overload]
    rl.exp([1.0]).cuda()  # type: ignore[attr-defined]
    # No kind is assumed of an argument that has no type.
    rl.exp(unknown).cuda()
    rl.exp(unknown).strides  # noqa: B018
