"""The wide grid's recurrences and packed sequences, as each library spells them."""

from functools import partial

import rooflight as rl
import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan

from .cells import Ways

# Past so many steps, nobody would loop over time.
LONGEST_LOOP = 1 << 14


def by_doubling(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """Each pass lets a state see twice as far back."""
    a, states = a.movedim(axis, 0).clone(), b.movedim(axis, 0).clone()
    for reach in (1 << power for power in range((len(states) - 1).bit_length())):
        states[reach:] += a[reach:] * states[:-reach]
        a[reach:] = a[reach:] * a[:-reach]
    return states.movedim(0, axis)


def in_eager(a: Tensor, b: Tensor, axis: int) -> Tensor:
    if b.shape[axis] > LONGEST_LOOP:
        return by_doubling(a, b, axis)
    states, state = torch.empty_like(b), torch.zeros_like(b.select(axis, 0), dtype=torch.float32)
    for factor, term, out in zip(a.unbind(axis), b.unbind(axis), states.unbind(axis), strict=True):
        state = torch.addcmul(term, factor, state)
        out.copy_(state)
    return states


def for_compiler(a: Tensor, b: Tensor, axis: int) -> Tensor:
    def after(early: tuple[Tensor, Tensor], late: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return early[0] * late[0], early[1] * late[0] + late[1]

    mode = "pointwise" if b.is_cuda else "generic"
    states: Tensor = associative_scan(after, (a.float(), b.float()), dim=axis, combine_mode=mode)[1]
    return states.to(b.dtype)


def recurrence(axis: int) -> Ways:
    return Ways(
        partial(rl.linear_scan, axis=axis),
        partial(in_eager, axis=axis),
        None,
        terms=lambda a, b: by_doubling(a, b.abs(), axis),
        reference=partial(by_doubling, axis=axis),
        for_compiler=partial(for_compiler, axis=axis),
    )


def by_subtraction(x: Tensor, offsets: Tensor) -> Tensor:
    """One running sum, less its value before each segment. Only in f64 is that accurate."""
    total, starts = x.cumsum(0), offsets[:-1]
    before = total[starts] - x[starts]
    return total - before.repeat_interleave(offsets.diff(), dim=0, output_size=len(x))


def segment_sums(x: Tensor, offsets: Tensor) -> Tensor:
    return torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True)


def with_offsets(x: Tensor, segments: int) -> list[Tensor]:
    cuts = torch.randint(1, len(x), (segments - 1,), device=x.device).sort().values
    return [x, torch.cat([cuts.new_zeros(1), cuts, cuts.new_full((1,), len(x))])]


PACKED_CUMSUM = Ways(
    lambda x, offsets: rl.cumsum(x, axis=0, offsets=offsets),
    by_subtraction,
    None,
    lambda x, offsets: by_subtraction(x.abs(), offsets),
)
PACKED_SUM = Ways(
    lambda x, offsets: rl.sum(x, axis=0, offsets=offsets),
    segment_sums,
    None,
    lambda x, offsets: segment_sums(x.abs(), offsets),
)
LOGCUMSUMEXP = Ways(rl.logcumsumexp, lambda x: x.logcumsumexp(-1), None, lambda x: 1)
