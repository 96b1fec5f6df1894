//! Scans and reductions of packed sequences.

use rooflight::DType::{self, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use rooflight::testing;

use super::drawing::{laid_out, shape};
use super::hard::known;
use super::{Cases, FLOATS, FORMS, INF, NAN, Tier, layouts, linear, nth, scan};
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::Packing::{self, Even, Mixed, Random};
use crate::data::{Data, Noise};
use crate::ops::Fold::{Max, Sum};
use crate::ops::reduce::Reduction::Mean;
use crate::ops::reduce::{MAX, MIN, Reduce, SUM};
use crate::ops::scan::Scan;
use crate::ops::sequences::{end_to_end, packed};
use crate::placement::Arrangement::{self, Misaligned, Reversed, Stepped};
use crate::placement::axis_of;

/// An op with the options and values whose turn it is.
type Variant = fn(turn: usize, x: Input, axis: isize, offsets: Input) -> Recipe;

const KINDS: [(Variant, &[DType]); 3] = [
    (running, &[F32, BF16, I32, F64, U8, F16, I64]),
    (|turn, b, axis, offsets| linear::variant(turn, b, axis, Some(offsets)), &FLOATS),
    (reducing, &[F32, BF16, I32, F64, U8, F16, I64]),
];

fn running(turn: usize, x: Input, axis: isize, offsets: Input) -> Recipe {
    let mut call = (scan::FAMILY.variant)(turn, x, axis);
    call.inputs.push(offsets);
    call
}

fn reducing(turn: usize, x: Input, axis: isize, offsets: Input) -> Recipe {
    let reduction = nth(&[SUM, MAX, if x.dtype.is_float() { Mean } else { SUM }, MIN, SUM], turn);
    let dtype = (matches!(x.dtype, F16 | BF16) && turn.is_multiple_of(2)).then_some(F32);
    let data = if reduction == MAX || reduction == MIN { Data::HeavyTails } else { Data::Plain };
    Reduce { dtype, ..reduction.over(&[axis]) }.of_segments(x.holding(data), offsets)
}

fn cut(kind: Variant, turn: usize, x: Input, axis: isize, (packing, count): (Packing, usize)) -> Recipe {
    let length = x.shape[axis_of(&x.shape, axis)];
    kind(turn, x, axis, packed(packing, count, length))
}

pub fn add(cases: &mut Cases) {
    for (kind, dtypes) in KINDS {
        mixtures(cases, kind, dtypes);
        lengths(cases, kind);
        arrangements(cases, kind, dtypes);
        drawn(cases, kind, dtypes);
    }
    dtypes(cases);
    special_values(cases);
    hard_inputs(cases);
}

/// From a million segments of a few elements to a few of millions, along rows and down columns.
fn mixtures(cases: &mut Cases, kind: Variant, dtypes: &[DType]) {
    cases.group("segments", "mixtures");
    type Cuts = (Packing, usize);
    let table: [(Tier, &[usize], isize, Cuts); _] = [
        (Tier::Core, &[130_001], 0, (Mixed, 3000)),
        (Tier::Core, &[20_001, 6], 0, (Mixed, 500)),
        (Tier::Quick, &[5, 3001], 1, (Random, 40)),
        (Tier::Quick, &[300, 1000], 0, (Random, 19)),
        (Tier::Quick, &[700, 9], 1, (Random, 3)),
        (Tier::Full, &[3_000_001], 0, (Random, 1_000_000)),
        (Tier::Full, &[5_000_003], 0, (Random, 3)),
        (Tier::Full, &[3_000_001], 0, (Mixed, 200_000)),
        (Tier::Full, &[1 << 20], 0, (Even, 256)),
        (Tier::Full, &[1 << 20], 0, (Even, 1 << 20)),
        (Tier::Full, &[1 << 20], 0, (Even, 1)),
        (Tier::Full, &[1000], 0, (Random, 300_000)),
        (Tier::Full, &[3, 400_001], 1, (Mixed, 70)),
        (Tier::Full, &[65_536, 32], 0, (Random, 32)),
        (Tier::Full, &[600_001, 2], 0, (Random, 200_000)),
        (Tier::Full, &[600_001, 3], 0, (Random, 2)),
        (Tier::Full, &[2100, 1031], 0, (Mixed, 130)),
        (Tier::Full, &[3, 9001, 24], 1, (Mixed, 50)),
        (Tier::Full, &[40, 20], 0, (Random, 5000)),
    ];
    for (turn, (tier, shape, axis, packing)) in table.into_iter().enumerate() {
        let dtype = if turn < 2 { F32 } else { nth(dtypes, turn / 2) };
        cases.add(tier, cut(kind, turn, tensor(dtype, shape), axis, packing).in_form(nth(&FORMS[..3], turn)));
    }
}

/// Segments on either side of each threshold, in one call.
fn lengths(cases: &mut Cases, kind: Variant) {
    cases.group("segments", "lengths");
    for (turn, (dtype, width, longest)) in
        [(F32, 1, 1 << 17), (BF16, 1, 1 << 20), (F32, 1, 1 << 21), (F32, 8, 1 << 15), (BF16, 130, 1 << 11)]
            .into_iter()
            .enumerate()
    {
        let thresholds = testing::thresholds(&cases.device, dtype).into_iter().filter(|&len| len <= longest);
        let lengths: Vec<_> = (0..20).chain(thresholds.flat_map(|len| [len - 1, len, 0, len + 1])).collect();
        let x = tensor(dtype, &[lengths.iter().sum(), width]);
        cases.add(Tier::quick_if(turn == 0), kind(3 * turn, x, 0, end_to_end(&lengths)));
    }
}

fn arrangements(cases: &mut Cases, kind: Variant, dtypes: &[DType]) {
    cases.group("segments", "layouts");
    let shapes: [&[usize]; 4] = [&[3, 5, 72], &[2, 7, 1031], &[2, 3, 20_488], &[3, 130, 19]];
    for (turn, (arrangement, form)) in layouts().enumerate().step_by(2) {
        let x = tensor(nth(dtypes, turn / 4), nth(&shapes, turn / 2)).arranged(arrangement);
        let call = cut(kind, turn, x, nth(&[-1, 1, -1, 2, -2], turn / 2), (Random, 6));
        cases.add(Tier::quick_if(turn % 16 == 2), call.in_form(form));
    }
    cases.group("segments", "shapes");
    let odd: [(&[usize], usize); _] =
        [(&[0], 0), (&[0, 3], 2), (&[4, 0], 2), (&[1], 1), (&[1, 5], 3), (&[9, 1], 2)];
    for (turn, (shape, count)) in odd.into_iter().enumerate() {
        cases.add(Tier::quick_if(turn < 2), cut(kind, turn, tensor(F32, shape), 0, (Random, count)));
    }
}

/// Any shape, strides and packing, from a seed.
fn drawn(cases: &mut Cases, kind: Variant, dtypes: &[DType]) {
    cases.group("segments", "property");
    let (quick, full) = if cases.device.is_cpu() { (10, 200) } else { (1, 12) };
    for seed in 0..full {
        let dice = &mut Noise(seed);
        let x = tensor(dice.pick(dtypes), &shape(dice, 1));
        let axis = dice.below(x.shape.len());
        let packing =
            (dice.pick(&[Random, Mixed, Even]), 1 + (dice.below(2 * x.shape[axis]) >> dice.below(10)));
        let mut call = laid_out(cut(kind, dice.below(1 << 16), x, axis as isize, packing), dice);
        // An arrangement that repeats an entry would not rise.
        call.inputs.last_mut().expect("it has offsets").arrangement = Some(dice.pick(&Arrangement::WRITABLE));
        cases.add(Tier::quick_if(seed < quick), call);
    }
}

fn dtypes(cases: &mut Cases) {
    cases.group("segments", "dtypes");
    for (number, &dtype) in DTYPES.iter().enumerate() {
        for (turn, kind) in [running as Variant, reducing, reducing].into_iter().enumerate() {
            let (shape, axis) = nth(&[([2, 9001], -1), ([3003, 40], 0)], number + turn);
            let call = cut(kind, number + 2 * turn, tensor(dtype, &shape), axis, (Mixed, 60));
            cases.add(Tier::quick_if((number + turn) % 9 == 0), call);
        }
    }
    cases.group("segments", "offsets");
    for (turn, dtype) in [I32, U32, U64, U8, I8, U16, I16].into_iter().enumerate() {
        let offsets =
            Input { dtype, ..packed(Random, 9, 127) }.arranged(nth(&[Misaligned, Stepped, Reversed], turn));
        let (shape, axis) = nth(&[([3, 127], -1), ([127, 5], 0)], turn);
        cases.add(Tier::quick_if(turn == 0), nth(&KINDS, turn).0(0, tensor(F32, &shape), axis, offsets));
    }
}

/// What one segment holds must not reach its neighbours.
fn special_values(cases: &mut Cases) {
    cases.group("segments", "special-values");
    for (turn, shape) in [[70_001, 1], [9001, 12]].into_iter().enumerate() {
        for (number, (kind, _)) in KINDS.into_iter().enumerate() {
            // The turns at which a recurrence's factors are positive, and a scan takes no product.
            for variant in [1, 2, 9] {
                let mut call = cut(kind, variant, tensor(F32, &shape), 0, (Mixed, 400));
                call.inputs[0].data = Data::Holes(300);
                cases.add(Tier::quick_if(variant == 2 && turn == number % 2), call);
            }
        }
        let chances = tensor(F32, &shape).holding(Data::Chances);
        let call = Scan::along(Sum, 0).of_segments(chances, packed(Mixed, 20, shape[0]));
        cases.add_as(Tier::Quick, "chances", call.in_form(Form::InPlace));
        let large = tensor(F32, &shape).holding(Data::Between(1e38, 3e38));
        cases.add_as(
            Tier::Full,
            "large terms",
            Mean.over(&[0]).of_segments(large, packed(Mixed, 50, shape[0])),
        );
    }
}

fn hard_inputs(cases: &mut Cases) {
    cases.group("hard", "segments");
    let (x, offsets) = (|| given(F32, &[1e9, 1.0, 1.0]), || end_to_end(&[1, 0, 2]));
    let peaks = Scan { exclusive: true, reverse: true, ..Scan::along(Max, 0) };
    let cancelling = given(F32, &[3e38, 3e38, -3e38]);
    let table: [(&str, Recipe, &[f64]); _] = [
        ("a large neighbour", Scan::along(Sum, 0).of_segments(x(), offsets()), &[1e9, 1.0, 2.0]),
        ("a fresh start", peaks.of_segments(x(), offsets()), &[-INF, 1.0, -INF]),
        ("an empty segment", SUM.over(&[0]).of_segments(x(), offsets()), &[1e9, 0.0, 2.0]),
        ("an empty segment", Mean.over(&[0]).of_segments(x(), offsets()), &[1e9, NAN, 1.0]),
        ("an empty segment", MIN.over(&[0]).of_segments(x(), offsets()), &[1e9, INF, 1.0]),
        ("overflow on the way", SUM.over(&[0]).of_segments(cancelling, end_to_end(&[3])), &[3e38]),
    ];
    for (kind, call, ending) in table {
        known(cases, Tier::Quick, kind, call, ending);
    }
}
