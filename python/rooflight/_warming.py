"""Compiles a patched model's kernels side by side, which its first pass would do one after another.

A module's code runs on tensors that have no elements. The passes that come of it then run on zeros.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import _ops
from ._attention import rotations_called_by
from ._causal_loss import causal_loss
from ._deferred import Deferred
from ._deferring import Call
from ._passes import planned
from ._steps import Step
from ._trials import ANY_WIDTH, BATCH, HEADS, TOKENS, Finding, Trial, attempt

# The kinds of device whose kernels are compiled at first use.
COMPILING = ("cuda",)
# A prompt and a decode step, since few rows get other kernels than many.
PROMPT, STEP = 256, 1


class Job(NamedTuple):
    run: Callable[..., Sequence[Tensor]]
    # With no elements.
    inputs: Sequence[Tensor]


class Rehearsal(Trial):
    """A trial in the module's own dtypes, which keeps a job for each pass."""

    def __init__(self, trains: bool) -> None:
        super().__init__()
        self.trains = trains
        self.jobs: list[Job] = []

    def stand_in(self, value: Any) -> Any:
        if type(value) is not Deferred and isinstance(value, Tensor) and not value.is_meta:
            value = torch.empty_like(value, device="meta", requires_grad=self.trains and value.requires_grad)
        return Call.stand_in(self, value)

    def compute(self, steps: Sequence[Step], tensors: Sequence[Tensor]) -> Any:
        self.jobs.append(Job(planned(steps), tensors))
        return [own.requires_grad_(self.trains) for own in super().compute(steps, tensors)]

    def top_k(self, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
        self.jobs.append(Job(partial(_ops.top_k, k=k, axis=dim, largest=largest), [x]))
        return torch.topk(x, k, dim, largest, sorted)

    def run_part(self, part: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
        return super().run_part(part, arguments, named).requires_grad_(self.trains)


class Warmer:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        # By the looks of the module that they are for, since most of a model's layers are alike.
        self.jobs: dict[Any, list[tuple[Job, torch.device]]] = {}

    def add_method(self, module: nn.Module, method: Any, finding: Finding) -> None:
        def jobs(new: Callable[..., Tensor], tokens: int) -> list[Job]:
            rows = {BATCH: 1, TOKENS: tokens}
            shapes = [[*[rows.get(own, own) for own in shape[:-1]], shape[-1]] for shape in finding.shapes]
            return _rehearse(method, module, list(map(new, shapes)), module.training)

        self._add(module, finding.shapes, jobs)

    def add_attention(self, module: nn.Module, forward: Any) -> None:
        """Its sizes are known only if it keeps them as transformers does."""
        config, width = getattr(module, "config", None), getattr(module, "head_dim", None)
        queries = getattr(config, "num_attention_heads", None)
        keys = getattr(config, "num_key_value_heads", queries)
        if not (isinstance(width, int) and isinstance(queries, int) and isinstance(keys, int)):
            return

        def jobs(new: Callable[..., Tensor], tokens: int) -> Iterator[Job]:
            def operand(shape: Sequence[int], heads: int) -> Tensor:
                sizes = {BATCH: 1, TOKENS: tokens, HEADS: heads, ANY_WIDTH: width, ANY_WIDTH // 2: width // 2}
                if shape[1:3] == (HEADS, TOKENS):
                    return new([1, tokens, heads, width]).transpose(1, 2)
                made = new([sizes[own] for own in shape])
                return made if HEADS in shape else made.detach()

            for function, finding in rotations_called_by(forward).values():
                operands = list(map(operand, finding.shapes, (queries, keys, 0, 0)))
                yield from _rehearse(function, None, operands, module.training)

        self._add(module, (queries, keys, width), jobs)

    def add_loss(self, module: nn.Module) -> None:
        size = getattr(getattr(module, "config", None), "vocab_size", None)

        def jobs(new: Callable[..., Tensor], tokens: int) -> list[Job]:
            inputs = [new([1, tokens, size]), torch.empty(1, tokens, dtype=torch.int64, device="meta")]
            return [Job(lambda x, labels: [causal_loss(x, labels, x.shape[-1])], inputs)] * (tokens > STEP)

        if isinstance(size, int):
            self._add(module, size, jobs)

    def _add(self, module: nn.Module, sizes: Any, jobs: Callable[..., Any]) -> None:
        weights = (own for part in (module, self.model) for own in part.parameters())
        like = next((own for own in weights if own.is_floating_point()), None)
        if like is None or like.device.type not in COMPILING:
            return
        looks = [(own.shape, own.dtype, own.requires_grad) for own in module.parameters()]
        key = (type(module), sizes, like.device, module.training, *looks)
        if key not in self.jobs:
            new = partial(torch.empty, dtype=like.dtype, device="meta", requires_grad=module.training)
            self.jobs[key] = [(job, like.device) for tokens in (PROMPT, STEP) for job in jobs(new, tokens)]

    def run(self) -> None:
        """An op releases the GIL while it compiles."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda own: _on_zeros(*own), chain(*self.jobs.values())))


def _rehearse(function: Any, module: Any, arguments: Sequence[Tensor], trains: bool) -> list[Job]:
    attempt(rehearsal := Rehearsal(trains), function, module, arguments)
    return rehearsal.jobs


def _on_zeros(job: Job, device: torch.device) -> None:
    # The shapes are a guess. If a real call fails too, it will say why.
    with suppress(TypeError, ValueError, RuntimeError), torch.autograd.set_multithreading_enabled(False):
        inputs = [
            torch.empty_strided(own.shape, own.stride(), dtype=own.dtype, device=device)
            .zero_()
            .requires_grad_(own.requires_grad)
            for own in job.inputs
        ]
        if results := [own for own in job.run(*inputs) if own.requires_grad]:
            torch.autograd.backward(results, list(map(torch.zeros_like, results)))
