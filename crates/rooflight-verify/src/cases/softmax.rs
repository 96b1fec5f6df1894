//! Softmax and log-softmax.

use rooflight::DType::{BF16, Bool, F16, F32, F64};

use super::lines::Family;
use super::{Cases, FLOATS, FORMS, INF, NAN, Tier, nth};
use crate::call::{Input, Recipe, tensor};
use crate::data::{Data, Noise};
use crate::ops::softmax::{LOG_SOFTMAX, SOFTMAX, Softmax};
use crate::placement::Arrangement::{Constant, Dense, Misaligned, Permuted, Reversed, Stepped, Transposed};
use crate::placement::axis_of;

const CAUSAL: Softmax = Softmax { causal: true, ..SOFTMAX };

pub const FAMILY: Family = Family {
    name: "softmax",
    dtypes: &FLOATS,
    variant,
    plain: &[|x| SOFTMAX.of(x), |x| LOG_SOFTMAX.of(x)],
    any_axis: true,
};

/// Short rows, rows that a block holds, and rows that it does not.
const ROWS: [[usize; 2]; 3] = [[200, 13], [24, 2048], [8, 140_001]];

fn variant(turn: usize, x: Input, axis: isize) -> Recipe {
    let (op, mask) = options_of(turn, &x, axis);
    op.masked(x, mask)
}

/// The options and the mask whose turn it is.
pub fn options_of(turn: usize, x: &Input, axis: isize) -> (Softmax, Option<Input>) {
    let mut dice = Noise(turn as u64);
    let rank = x.shape.len();
    let causal = dice.one_in(4) && rank >= 2 && axis_of(&x.shape, axis) == rank - 1;
    let op = Softmax {
        log: dice.one_in(3),
        axis,
        scale: dice.pick(&[1.0, 0.125, -2.5]),
        softcap: dice.one_in(5).then_some(3.0),
        causal,
        window: (dice.one_in(2) && causal).then_some(x.shape[rank - 1] / 2 + 1),
        dtype: (dice.one_in(3) && x.dtype != F64).then_some(F32),
        has_sinks: false,
    };
    let (dtype, skipped) = (dice.pick(&[Bool, x.dtype, F32]), dice.pick(&[0, rank - 1]));
    let mask = dice.one_in(3).then(|| tensor(dtype, &x.shape[skipped..]).holding(Data::Mask));
    (op, mask)
}

pub fn add(cases: &mut Cases) {
    FAMILY.add(cases);
    options(cases);
    cases.group("softmax", "special-values");
    special(cases, Softmax::masked);
}

fn options(cases: &mut Cases) {
    cases.group("softmax", "masks");
    let shapes: [&[usize]; 7] =
        [&[2, 3, 9, 136], &[2, 1, 1, 136], &[9, 136], &[3, 9, 1], &[136], &[], &[2, 1, 9, 136]];
    for (turn, dtype) in
        FLOATS.into_iter().flat_map(|x| [Bool, F16, BF16, F32, F64].map(|mask| (x, mask))).enumerate()
    {
        let arrangement =
            nth(&[Dense, Misaligned, Transposed, Dense, Stepped, Reversed, Permuted, Constant], turn);
        let mask = tensor(dtype.1, nth(&shapes, turn)).arranged(arrangement).holding(Data::Mask);
        let op = Softmax { log: turn % 3 == 1, scale: 0.125, axis: nth(&[-1, -1, -1, 2], turn), ..SOFTMAX };
        cases.add(
            Tier::quick_if(turn % 4 == 0),
            op.masked(tensor(dtype.0, shapes[0]), Some(mask)).in_form(nth(&FORMS, turn)),
        );
    }

    cases.group("softmax", "causal");
    let shapes =
        [[2, 72, 72], [3, 5, 133], [2, 40, 9], [2, 1, 3001], [1, 3, 70_001], [1, 520, 520], [4, 6, 1]];
    for (turn, shape) in shapes.into_iter().enumerate() {
        for window in [None, Some(1), Some(7), Some(shape[2] / 2 + 1), Some(usize::MAX)] {
            let op = Softmax { log: turn % 3 == 2, window, ..CAUSAL };
            // Hidden elements may be anything.
            let x = tensor(nth(&FLOATS, turn), &shape).holding(Data::Holes(shape[2]));
            cases.add(Tier::quick_if(turn < 3), op.of(x).in_form(nth(&FORMS, turn)));
        }
    }
    let everything =
        Softmax { scale: 9.0, softcap: Some(30.0), window: Some(50), dtype: Some(F32), ..CAUSAL };
    for (tier, arrangement) in [(Tier::Core, Dense), (Tier::Full, Transposed), (Tier::Full, Permuted)] {
        let mask = tensor(F32, &[2, 1, 1, 200]).holding(Data::Mask);
        cases.add(tier, everything.masked(tensor(BF16, &[2, 3, 70, 200]).arranged(arrangement), Some(mask)));
    }
}

/// The hard inputs, in the calls that `masked` makes of the op, x and the mask.
pub fn special(cases: &mut Cases, masked: fn(Softmax, Input, Option<Input>) -> Recipe) {
    let of = |op, x| masked(op, x, None);
    // No width is a multiple of 3, or a finite mask would add -1e9 to a whole column, whose logits f32 then cannot hold.
    let walks = ROWS.map(|shape| (shape, -1)).into_iter().chain([([3001, 40], 0), ([3001, 104], 0)]);
    for (turn, (shape, axis)) in walks.enumerate() {
        let (tier, len) = (Tier::quick_if(turn == 0), shape[axis_of(&shape, axis)]);
        let x = |data| tensor(F32, &shape).holding(data);
        let values = [
            Data::Holes(len),
            Data::Mask,
            Data::Between(-100.0, 20.0),
            Data::Between(9990.0, 1e4),
            Data::Between(-3e38, -1e38),
            Data::Marked(-INF, vec![(len - 1, -1e30)]),
            Data::Marked(-INF, vec![(len - 1, NAN)]),
        ];
        for data in values {
            for op in [SOFTMAX, LOG_SOFTMAX] {
                cases.add_as(tier, format_args!("{data:?}"), of(Softmax { axis, ..op }, x(data.clone())));
            }
        }
        let op = Softmax { axis, ..SOFTMAX };
        cases.add_as(
            tier,
            "infinities",
            of(Softmax { softcap: Some(50.0), ..op }, x(Data::Given(vec![INF, -INF, 1e-3, 40.0, 3e38]))),
        );
        cases.add_as(tier, "holes", of(Softmax { scale: -1.0, ..op }, x(Data::Holes(len))));
        for log in [false, true] {
            let sharp = Softmax { log, scale: 5.0, ..op };
            cases.add(tier, of(sharp, x(Data::Mask)));
            cases.add(tier, masked(sharp, x(Data::Plain), Some(x(Data::Mask))));
        }
        cases.add(tier, of(Softmax { scale: 0.0, ..op }, x(Data::Plain)));
        for (dtype, hide, keep) in [(Bool, 0.0, 1.0), (F32, -INF, 0.5)] {
            let mask = |values: &[f64]| Some(tensor(dtype, &shape).holding(Data::Given(values.to_vec())));
            let poisoned = || x(Data::Given(vec![NAN, 1.0, INF, 2.0, 0.0, 3.0, -1.0]));
            cases.add_as(
                tier,
                "hidden NaN",
                masked(op, poisoned(), mask(&[hide, keep, hide, keep, keep, hide, keep])),
            );
            cases.add_as(tier, "nothing left", masked(op, poisoned(), mask(&[hide])));
        }
        cases.add_as(tier, "holes in the mask", masked(op, x(Data::Plain), Some(x(Data::Holes(len)))));
        cases.add_as(
            tier,
            "a finite mask",
            masked(op, x(Data::Plain), Some(x(Data::Given(vec![0.0, -3.4e38, -1e9])))),
        );
    }
}
