//! Rotary embedding.

use rooflight::DType::{self, BF16, F32};
use rooflight::{Fill, Tensor};

use super::hard::ends_with;
use super::{Cases, FLOATS, FORMS, INF, NAN, RANK_8, Tier, layouts, nth};
use crate::array::{DTYPES, HostArray};
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::Data;
use crate::ops::rope::{ROPE, Rope};
use crate::placement::Arrangement::{ColumnMajor, Dense, Misaligned, Padded, Reversed, Stepped, Transposed};
use crate::placement::axis_of;

fn tables(dtype: DType, shape: &[usize]) -> [Input; 2] {
    [(); 2].map(|()| tensor(dtype, shape).holding(Data::Between(-1.0, 1.0)))
}

/// With f32 tables of one row per token.
fn rotating(op: Rope, x: Input, pairs: usize) -> Recipe {
    let tokens = x.shape[axis_of(&x.shape, op.seq_axis)];
    op.of(x, tables(F32, &[tokens, pairs]), None)
}

/// Both pairings and both orders of the axes, by turns.
fn style(turn: usize) -> Rope {
    Rope { interleaved: turn % 2 == 1, seq_axis: nth(&[-2, -3], turn / 2), ..ROPE }
}

pub fn add(cases: &mut Cases) {
    cases.group("rope", "widths");
    let widths = [(128, 64), (80, 16), (7, 3), (2, 1), (96, 12), (64, 31), (5, 0), (2056, 1028), (130, 65)];
    for (number, (features, pairs)) in widths.into_iter().enumerate() {
        for turn in 2 * number..2 * number + 2 {
            let tier = if number == 0 || number == 2 { Tier::Core } else { Tier::quick_if(number == 1) };
            let call = rotating(
                style(turn),
                tensor(nth(&[BF16, F32, DType::F16], number), &[2, 5, 19, features]),
                pairs,
            );
            cases.add(tier, call.clone());
            cases.add(tier.max(Tier::Quick), call.in_form(Form::InPlace));
        }
    }

    cases.group("rope", "per-feature");
    for (number, (features, pairs)) in widths.into_iter().enumerate() {
        for turn in 2 * number..2 * number + 2 {
            let (op, x) = (
                Rope { per_feature: true, ..style(turn) },
                tensor(nth(&FLOATS, number), &[2, 7, 7, features]),
            );
            let positions = (number % 3 == 1).then(|| given(DType::I32, &[3.0, 0.0, 7.0, 6.0]).shaped(&[7]));
            let arrangement = nth(&[Dense, Dense, Misaligned, Stepped], number);
            let own =
                tables(nth(&[BF16, F32], number / 2), &[7, 2 * pairs]).map(|own| own.arranged(arrangement));
            cases.add(Tier::quick_if(number < 3), op.of(x, own, positions).in_form(nth(&FORMS, turn)));
        }
    }

    cases.group("rope", "tables");
    for turn in 0..16 {
        let [cos, sin] = tables(nth(&FLOATS, turn), nth(&[&[6, 16][..], &[3, 6, 16], &[1, 6, 16]], turn));
        let arrangement =
            |turn| nth(&[Dense, Padded, Misaligned, Transposed, Stepped, Reversed, Dense], turn);
        let sin =
            Input { dtype: nth(&FLOATS, turn + turn / 13), ..sin.arranged(arrangement(turn + turn / 7)) };
        let call = style(turn + turn / 4).of(
            tensor(FLOATS[turn / 4], &[3, 6, 6, 40]),
            [cos.arranged(arrangement(turn)), sin],
            None,
        );
        cases.add(Tier::quick_if(turn % 5 == 0), call.in_form(nth(&FORMS, turn)));
    }

    cases.group("rope", "positions");
    // An id past 2^32 must not wrap into range, and the infinities stand for the dtype's ends.
    let ids = [3.0, 0.0, 49.0, 50.0, -1.0, 17.0, INF, -INF, 4_294_967_299.0, 3.0, 21.0];
    for (turn, &dtype) in DTYPES.iter().rev().filter(|dtype| dtype.is_integer()).enumerate() {
        let positions = given(dtype, &ids).shaped(nth(&[&[3, 13][..], &[13], &[1, 13]], turn));
        let x = tensor(nth(&[BF16, F32], turn / 2), &[3, 13, 13, 72]);
        let call = style(turn).of(
            x,
            tables(F32, &[50, 32]),
            Some(positions.arranged(nth(&[Dense, Dense, Stepped], turn))),
        );
        cases.add(
            if turn == 0 { Tier::Core } else { Tier::quick_if(turn == 3) },
            call.in_form(nth(&FORMS, turn)),
        );
    }
    for rows in [0, 1] {
        cases.add(
            Tier::Full,
            ROPE.of(tensor(F32, &[2, 11, 8]), tables(F32, &[rows, 3]), Some(given(DType::I64, &ids))),
        );
    }

    // Elsewhere the memory round a table is NaN, so a read of it would give the right result.
    cases.script(Tier::Quick, "just outside a table that has finite neighbours", |trial| {
        let ones = |rows, columns| Fill::new(1).run(trial.device, F32, &[rows, columns]);
        let (x, rows) = (ones(2, 8)?, ones(5, 4)?);
        let (table, positions) =
            (rows.view().narrow(0, 1, 3)?, Tensor::from_slice(trial.device, &[-1, 3], &[2])?);
        let turned = rooflight::Rope::new(table, table).positions(&positions).run(trial.device, &x)?;
        trial.judge(|| ends_with(&HostArray::of_tensor(&turned)?, &[NAN; 16]))
    });

    cases.group("rope", "layouts");
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let x = tensor(nth(&[BF16, F32], turn / 4), &[2, 3, 11, 48]).arranged(arrangement);
        cases.add(
            Tier::quick_if(turn % 6 == 0),
            rotating(style(turn), x, nth(&[24, 8, 24], turn)).in_form(form),
        );
    }
    // Features that lie far apart, and enough narrow vectors that a thread takes those of many heads.
    for (turn, (features, pairs)) in
        [(208, 104), (208, 72), (74, 37), (80, 17), (6, 3), (12, 6)].into_iter().enumerate()
    {
        for arrangement in [ColumnMajor, Transposed, Dense] {
            let x = tensor(nth(&[BF16, F32], turn / 3), &[3, 13, 1301, features]).arranged(arrangement);
            cases.add(Tier::Full, rotating(style(turn), x, pairs));
        }
    }
    let shapes: [&[usize]; 6] =
        [&[9, 6], &[2, 0, 6], &[0, 4, 6], &[1, 32, 1, 128], &[70_001, 2], &[2, 8, 300, 128]];
    for (turn, shape) in shapes.into_iter().enumerate() {
        cases.add(Tier::quick_if(turn < 4), rotating(ROPE, tensor(BF16, shape), shape[shape.len() - 1] / 2));
    }
    cases.add(
        Tier::Full,
        rotating(Rope { seq_axis: 1, ..ROPE }, tensor(F32, &RANK_8).arranged(ColumnMajor), 2),
    );
    cases.add_as(
        Tier::Full,
        "holes",
        rotating(ROPE, tensor(BF16, &[2, 5, 19, 80]).holding(Data::Holes(9)), 16),
    );
    queries_and_keys(cases);
}

fn queries_and_keys(cases: &mut Cases) {
    cases.group("rope", "qk");
    // The heads of queries and of keys, the tokens, the features and the pairs.
    let models =
        [(32, 8, 1, 128, 64), (9, 3, 19, 64, 32), (4, 1, 5, 80, 16), (1, 1, 300, 7, 3), (2, 0, 3, 8, 4)];
    // They are mostly parts of one buffer, as a fused projection leaves them.
    let both = |turn: usize, (queries, keys, tokens, features, _), x: Input, tables, positions| {
        let op = style(turn);
        let heads = |count| {
            let [first, second] = if op.seq_axis == -2 { [count, tokens] } else { [tokens, count] };
            x.clone().shaped(&[2, first, second, features])
        };
        let joined = (turn % 3 != 2).then_some(if op.seq_axis == -2 { 1 } else { 2 });
        Recipe { joined, ..op.of_each([queries, keys].map(heads), tables, positions) }
    };
    for (number, model) in models.into_iter().enumerate() {
        for turn in number..number + 3 {
            let x = tensor(nth(&[BF16, F32], number), &[]);
            let call = both(turn, model, x, tables(F32, &[model.2, model.4]), None);
            let tier = if number < 2 && turn == 1 { Tier::Core } else { Tier::quick_if(turn == 2) };
            cases.add(tier, call.in_form(nth(&FORMS, turn)));
        }
    }
    for (turn, (arrangement, form)) in layouts().enumerate().step_by(3) {
        let x = tensor(nth(&FLOATS, turn / 6), &[]).arranged(arrangement);
        let positions = given(DType::I64, &[3.0, 0.0, 49.0, 50.0, 17.0]).shaped(&[2, 19]);
        let call = both(turn / 3, models[1], x, tables(F32, &[50, 24]), Some(positions));
        cases.add(Tier::quick_if(turn == 0), call.in_form(form));
    }
}
