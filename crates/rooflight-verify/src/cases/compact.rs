//! compress and flatnonzero.

use rooflight::DType::{BF16, Bool, F16, F32, F64, I64, U8, U32};

use super::{Cases, RANK_8, Tier, drawing, layouts, nth};
use crate::array::DTYPES;
use crate::call::{Form, Input, Recipe, tensor};
use crate::data::{Data, Noise};
use crate::ops::compact::{Keeping, compress, dropping, flatnonzero, keeping};
use crate::placement::Arrangement::{self, Misaligned, Reversed, Stepped};

/// More than one tile on every device, and ragged.
const LONG: usize = 70_003;

pub fn add(cases: &mut Cases) {
    cases.group("compact", "kernels");
    for call in [
        compress(0, 40_000).of(tensor(F32, &[LONG]), Data::Plain),
        compress(0, 90).of(tensor(U8, &[131]), Data::Plain),
        compress(1, 50).of(tensor(BF16, &[3, 77, 24]), Data::Plain),
        flatnonzero(300).of(tensor(F32, &[9, 1001]).arranged(Arrangement::Ragged), keeping(40)),
        flatnonzero(0).of(tensor(Bool, &[LONG]), Data::Plain),
        // Its tiles are further apart than one look back reaches.
        flatnonzero(30_000).of(tensor(I64, &[1_300_001]), keeping(50)),
    ] {
        cases.add(Tier::Core, call);
    }
    dtypes(cases);
    shapes(cases);
    views(cases);
    sizes(cases);
    waiting(cases);

    cases.group("compact", "200-repeats");
    cases.add_repeats(compress(0, 20_000).of(tensor(F32, &[30_001]), Data::Plain), true);
    cases.add_repeats(compress(0, 600_000).of(tensor(F32, &[1_100_000]), Data::Plain), true);
}

/// Zeros of either sign, NaN with its payload, subnormals, and integers whose low words are 0.
fn dtypes(cases: &mut Cases) {
    cases.group("compact", "dtypes");
    for (turn, &dtype) in DTYPES.iter().enumerate() {
        let (tier, x) = (Tier::quick_if(turn % 3 == 0), tensor(dtype, &[LONG]).holding(Data::Special));
        cases.add(tier, compress(0, LONG / 2).of(x.clone(), Data::Plain).in_form(Form::Allocating));
        cases.add(Tier::Full, compress(0, 99).of(x.clone().shaped(&[200, 19]), Data::Plain));
        cases.add(Tier::quick_if(dtype.is_float()), flatnonzero(LONG).of(x.clone(), Data::Special));
        cases.add(tier, flatnonzero(LONG / 3).of(x, keeping(3)).giving(U32).in_form(Form::Allocating));
    }
    let high_words = Data::Given(vec![0.0, 2f64.powi(32), 0.0, -(2f64.powi(63)), 0.0]);
    cases.add_as(Tier::Quick, "high words", flatnonzero(9).of(tensor(I64, &[20]), high_words));
}

fn shapes(cases: &mut Cases) {
    cases.group("compact", "lengths");
    let lengths = [1, 2, 4, 16, 64, 128, 1024, 2048, 4096, 6144, 8192, 12_288, 16_384, 32_768, 65_536];
    for (turn, length) in lengths.into_iter().flat_map(|length| [length - 1, length, length + 1]).enumerate()
    {
        for (number, dtype) in [F32, U8, F16, I64].into_iter().enumerate() {
            let (tier, x) = (Tier::quick_if((turn + 5 * number) % 20 == 0), tensor(dtype, &[length]));
            cases.add(tier, compress(0, length).of(x.clone(), dropping(4)));
            cases.add(tier, flatnonzero(length).of(x, dropping(4)));
        }
    }
    cases.group("compact", "shapes");
    let shapes: [&[usize]; _] =
        [&[3001, 3], &[3, 3001], &[1, 9001, 1], &[70, 1, 130], &[0, 5], &[5, 0], &[2, 0, 3], &RANK_8];
    for (turn, shape) in shapes.into_iter().enumerate() {
        let x = tensor(nth(&[F32, BF16, I64, U8], turn), shape);
        for (axis, &extent) in (0..).zip(shape) {
            let op = compress(axis - (turn % 2 * shape.len()) as isize, extent * 2 / 3 + 1);
            cases.add(Tier::quick_if(axis == 1), op.of(x.clone(), Data::Plain));
        }
        cases.add(Tier::Quick, flatnonzero(2000).of(x.arranged(Arrangement::ColumnMajor), keeping(3)));
    }
    cases.add(Tier::Quick, flatnonzero(2).of(tensor(F32, &[]), Data::Plain));
}

fn views(cases: &mut Cases) {
    cases.group("compact", "layouts");
    for (turn, (arrangement, form)) in layouts().filter(|(_, form)| matches!(form, Form::Into(_))).enumerate()
    {
        let x = |shape: &[usize]| tensor(nth(&[F32, U8, BF16, F64], turn), shape).arranged(arrangement);
        let mut calls = [
            compress(0, 9000).of(x(&[17_001]), Data::Plain),
            compress(nth(&[0, 1, 2], turn), 11).of(x(&[17, 19, 35]), Data::Plain),
            flatnonzero(9000).of(x(nth(&[&[5, 41, 83], &[3001, 2, 3], &[17_001]], turn)), keeping(2)),
        ];
        for call in &mut calls[..2] {
            call.inputs[1].arrangement =
                Some(nth(&[Misaligned, Arrangement::Dense, Reversed, Stepped, Arrangement::Constant], turn));
        }
        for (number, call) in calls.into_iter().enumerate() {
            cases.add(Tier::quick_if((turn + number) % 6 == 0), call.in_form(form));
        }
    }
}

/// Results that are cut, full and padded, where none, few, most and all are kept.
fn sizes(cases: &mut Cases) {
    cases.group("compact", "sizes");
    let runs = [vec![1.0; 9000], vec![0.0; 20_001]].concat();
    let patterns = [
        ("none", Data::Given(vec![0.0])),
        ("all", Data::Given(vec![1.0])),
        ("the ends", Data::Marked(0.0, vec![(0, 1.0), (LONG - 1, 1.0)])),
        ("few", keeping(3000)),
        ("most", dropping(3000)),
        ("runs", Data::Given(runs)),
    ];
    for (number, (name, data)) in patterns.into_iter().enumerate() {
        for (turn, size) in [0, 1, 2, 9001, LONG - 1, LONG, LONG + 777].into_iter().enumerate() {
            let tier = Tier::quick_if((turn + number) % 3 == 0);
            cases.add_as(tier, name, compress(0, size).of(tensor(F32, &[LONG]), data.clone()));
            cases.add_as(tier, name, flatnonzero(size).of(tensor(Bool, &[LONG]), data.clone()));
            cases.add_as(Tier::Full, name, compress(1, size).of(tensor(F16, &[2, LONG]), data.clone()));
        }
    }
}

/// With no size, the result is as long as the data make it.
fn waiting(cases: &mut Cases) {
    cases.group("compact", "waiting");
    let table: [(Option<isize>, Input, Data); _] = [
        (Some(0), tensor(F32, &[LONG]), Data::Plain),
        (Some(0), tensor(F32, &[LONG]), Data::Given(vec![0.0])),
        (Some(-1), tensor(BF16, &[4, 999]), keeping(9)),
        (Some(0), tensor(F32, &[0, 3]), Data::Plain),
        (Some(0), tensor(F32, &[30, 0]), Data::Plain),
        (None, tensor(F32, &[7, 10_001]).arranged(Arrangement::Transposed), Data::Special),
        (None, tensor(Bool, &[2_000_003]), keeping(1000)),
    ];
    for (turn, (axis, x, data)) in table.into_iter().enumerate() {
        let call = move |size, waits| Keeping { axis, size, waits }.of(x.clone(), data.clone());
        cases.script(Tier::Quick, format!("{} number {turn}", call(0, true)), move |trial| {
            let inputs = call(0, true).generate();
            // A device that only compiles has no count to wait for.
            let call = call(Keeping::kept(&inputs).count(), trial.judging);
            trial
                .check_on(&if turn % 2 == 0 { call.in_form(Form::Allocating) } else { call }, inputs)
                .map(drop)
        });
    }
}

pub fn drawn(dice: &mut Noise) -> Recipe {
    let (dtype, data) = (
        dice.pick(DTYPES),
        dice.pick::<fn(usize) -> Data>(&[keeping, dropping])(dice.pick(&[2, 3, 50, 5000])),
    );
    let x = tensor(dtype, &drawing::shape(dice, 1));
    let (rank, elements) = (x.shape.len(), x.shape.iter().product::<usize>());
    let axis = dice.below(rank);
    match dice.one_in(2) {
        true => compress(axis as isize, dice.below(x.shape[axis] * 5 / 4 + 2)).of(x, data),
        false => flatnonzero(dice.below(elements * 5 / 4 + 2)).of(x, data),
    }
}
