//! Scans, softmax and norms whose operands lie in different orders, or in columns that no vector fits.

use rooflight::DType::{BF16, F32};

use super::lines::Family;
use super::{Cases, Tier, linear, norm, nth, scan, softmax};
use crate::call::{Form, tensor};
use crate::data::Data;
use crate::judge::same_bits;
use crate::placement::Arrangement::{
    self, ColumnMajor, Dense, Drawn, Misaligned, Permuted, Ragged, Transposed,
};

/// A shape, an axis and how x lies. They are large enough for CUDA to take in bricks, and reach each way in which
/// it cuts those: a line in a thread, a block, a cluster and many blocks, bricks as large as they get, and so many lines
/// that a block takes them in turns.
const BRICKS: [(&[usize], isize, Arrangement); 16] = [
    (&[2101, 130], -1, Transposed),
    (&[301, 181, 5], -1, Permuted),
    (&[91, 3001], -1, Transposed),
    (&[9, 70_001], -1, Transposed),
    (&[40_001, 7], -1, Transposed),
    (&[140, 59, 33], 1, ColumnMajor),
    (&[4100, 77], 0, Transposed),
    (&[37, 300, 41], 1, ColumnMajor),
    (&[35_000, 32, 2], 1, Dense),
    (&[220_001, 2, 5], 0, Ragged),
    (&[9001, 515], 0, Misaligned),
    (&[35, 4000, 33], 1, ColumnMajor),
    (&[60_001, 77], -1, Transposed),
    (&[700, 300, 21], -1, Permuted),
    (&[401, 75, 347], 1, ColumnMajor),
    (&[35, 9001, 33], 1, ColumnMajor),
];

pub fn add(cases: &mut Cases) {
    for family in [&scan::FAMILY, &linear::FAMILY, &softmax::FAMILY, &norm::FAMILY] {
        cases.group(family.name, "permuted");
        add_bricks(cases, family);
        add_drawn(cases, family);
        add_same_bits(cases, family);
    }
}

fn add_bricks(cases: &mut Cases, family: &Family) {
    for (turn, (shape, axis, arrangement)) in BRICKS.into_iter().enumerate() {
        if axis != -1 && !family.any_axis {
            continue;
        }
        let tier = match (family.name, turn) {
            ("scan", 0 | 1) | ("softmax", 2) => Tier::Core,
            ("softmax", 3) => Tier::Quick,
            _ => Tier::Full,
        };
        let x = |turn| tensor(nth(&[F32, BF16], turn), shape).arranged(arrangement);
        cases.add(tier, (family.variant)(turn, x(turn), axis));
        cases.add(Tier::Full, (family.variant)(turn + 1, x(turn + 1), axis).in_form(Form::Into(Misaligned)));
    }
    // So many tiny rows go in bricks wherever they lie.
    for (turn, len) in [2, 3, 7].into_iter().enumerate() {
        let x = tensor(nth(&[F32, BF16, BF16], turn), &[2_200_000 / len, len]);
        cases.add(Tier::Full, (family.variant)(turn, x, -1));
    }
    for (shape, _, arrangement) in [BRICKS[2], BRICKS[3]] {
        cases.add_repeats(family.plain[0](tensor(F32, shape).arranged(arrangement)), true);
    }
}

/// Any order of the axes, with gaps and in either direction, for x and for the result.
fn add_drawn(cases: &mut Cases, family: &Family) {
    let shapes: [&[usize]; 3] = [&[19, 170, 85], &[5, 6, 600, 18], &[130, 2100]];
    for turn in 0..9 {
        let shape = nth(&shapes, turn);
        let axis = if family.any_axis { (turn / 3 % shape.len()) as isize } else { -1 };
        let x = tensor(nth(family.dtypes, turn), shape).arranged(Drawn(turn as u16));
        cases.add(Tier::Full, (family.variant)(turn, x, axis).in_form(Form::Into(Drawn(100 + turn as u16))));
    }
}

/// A dense row has the same bits wherever its neighbours lie.
fn add_same_bits(cases: &mut Cases, family: &Family) {
    for (turn, len) in [5, 21, 50].into_iter().enumerate() {
        let x = tensor(nth(&[F32, BF16, F32], turn), &[301, 181, len]).holding(Data::Spikes);
        let [dense, permuted] = [Dense, Permuted].map(|own| family.plain[0](x.clone().arranged(own)));
        cases.script(Tier::Full, format!("{permuted} as if dense"), move |trial| {
            let [got, wanted] = [&permuted, &dense].map(|call| trial.results(call, &mut dense.generate()));
            let (got, wanted) = (got?, wanted?);
            trial.judge(|| same_bits(&got, &wanted))
        });
    }
}
