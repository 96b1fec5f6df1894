"""Runs an op on DTensors that are sharded across its rows, each rank on its own part."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from ._autograd import mean_of_kept
from ._signatures import SIGNATURES, Signature

Given = dict[str, Any]
# For each axis of an array, the axis of the op's main input that it goes along, if any.
Alignment = Sequence[int | None]

# Their results depend on where a row lies among the others, or on rows of other ranks.
REFUSED = ("dropout", "sample", "take", "interp", "compress", "flatnonzero", "bincount", "histogram")
ON_LAST_AXIS = ("norm", "rope", "rope_qk", "token_logprobs", "cross_entropy", "quantize")


def _worked_axes(name: str, given: Given, rank: int) -> set[int]:
    """Those along which an element's result depends on its neighbours, or on its own position."""
    if name.endswith(ON_LAST_AXIS) or (name == "glu" and given["up"] is None):
        return {rank - 1}
    axis = given.get("axis", ())
    axes = range(rank) if axis is None else axis if isinstance(axis, (tuple, list)) else [axis]
    return {own % rank for own in [*axes, *[-2] * bool(given.get("causal"))]}


def _alignment(parameter: str, own: int, given: Given, rank: int) -> Alignment:
    """For an input with `own` axes."""
    if parameter == "offsets" or (parameter in ("cos", "sin") and given["positions"] is not None):
        return [None] * own
    if parameter in ("cos", "sin", "positions"):
        leading = [0, given["seq_axis"] % rank][2 - own + (parameter != "positions") :]
        return [*leading, *[None] * (own - len(leading))]
    lacks = rank - 1 if parameter == "ids" else None
    if (parameter == "initial" and given["offsets"] is None) or (parameter == "sinks" and own < rank):
        lacks = given["axis"] % rank
    axes = [axis for axis in range(rank) if axis != lacks]
    return axes[len(axes) - own :]


def _local(array: DTensor, alignment: Alignment, placements: Sequence[Any]) -> Tensor:
    """An input that all ranks share gets from each only a part of its gradient."""
    spans = [(own, axis) for own, axis in enumerate(alignment) if axis is not None and array.shape[own] != 1]
    wanted = [
        [*[Shard(own) for own, axis in spans if main.is_shard(axis)], Replicate()][0] for main in placements
    ]
    pairs = zip(wanted, placements, strict=True)
    of_gradient = [Partial() if main.is_shard() and not own.is_shard() else own for own, main in pairs]
    return array.redistribute(placements=wanted).to_local(grad_placements=of_gradient)


def _whole(local: Tensor, like: DTensor, placements: Sequence[Any], gone: set[int]) -> DTensor:
    """`gone` are the axes of `like` that it lacks."""
    shape, kept = list(local.shape), [axis for axis in range(like.ndim) if axis not in gone]
    moved = list(placements)
    for number, own in enumerate(placements):
        # The compiler may take a placement's axis for a variable, so it is only compared.
        for axis, source in enumerate(kept):
            if own.is_shard(source):
                moved[number], shape[axis] = Shard(axis), like.shape[source]
    strides = torch.empty(shape, device="meta").stride()
    return DTensor.from_local(
        local.contiguous(), like.device_mesh, moved, shape=torch.Size(shape), stride=strides
    )


def _main_input(signature: Signature, given: Given) -> Any:
    arrays = {own.name: given[own.name] for own in signature.parameters if own.kind == "Input"}
    for parameter, array in arrays.items():
        if not isinstance(array, (DTensor, int, float, type(None))):
            raise TypeError(f"{signature.name}: {parameter} must be a DTensor, since another input is one")
    if signature.results[0].shape in ("Broadcast", "Gated"):
        operands = [own for own in arrays.values() if isinstance(own, DTensor)]
        return operands[0].expand(torch.broadcast_shapes(*[own.shape for own in operands]))
    return given[signature.results[0].source]


def call(name: str, arguments: tuple[Any, ...], out: Any, run: Callable[..., Any]) -> Any:
    """`run` does the op on plain tensors."""
    signature = SIGNATURES[name]
    given = {own.name: value for own, value in zip(signature.parameters, arguments, strict=True)}
    if out is not None or name in REFUSED or given.get("gradient"):
        raise TypeError(f"{name}: this call takes no DTensor; call it on to_local() of each")
    if given.get("reduction", "none") != "none":
        total = call(name, tuple((given | {"reduction": "none"}).values()), None, run).sum()
        options = (given["ids"], given["weight"], given["ignore_index"])
        return mean_of_kept(total, *options) if given["reduction"] == "mean" else total

    main = _main_input(signature, given)
    rank, worked = main.ndim, _worked_axes(name, given, main.ndim)
    if any([own.is_shard() and own.dim in worked for own in main.placements]):
        raise ValueError(f"{name}: a DTensor is sharded along an axis that the op works on; redistribute it")
    # A partial sum is completed, and an axis of extent 1 is shared.
    placements = [
        own if own.is_shard() and main.shape[own.dim] != 1 else Replicate() for own in main.placements
    ]
    parts = [
        _local(own, _alignment(key, own.ndim, given, rank), placements) if isinstance(own, DTensor) else own
        for key, own in given.items()
    ]
    results = run(name, tuple(parts), None)
    each = results if isinstance(results, tuple) else (results,)
    likes = [given[rule.source] if name == "rope_qk" else main for rule in signature.results]
    wholes = [
        _whole(own, like, placements, worked if own.ndim < rank else set())
        for own, like in zip(each, likes, strict=False)
    ]
    return tuple(wholes) if isinstance(results, tuple) else wholes[0]
