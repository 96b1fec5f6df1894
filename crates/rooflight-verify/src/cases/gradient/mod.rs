//! Gradients, and the losses and dropout that training adds.

mod elementwise;
mod losses;
mod rows;
mod sequences;

use rooflight::DType::{BF16, F16, F32, F64};

pub use self::elementwise::swiglu;
pub use self::rows::{norm_formula, shares, softmax};
use super::lines::PATHS;
use super::repeatable::{rows_in_batches, run_to_run};
use super::{Cases, Tier, nth};
use crate::call::{Form, Input, Recipe, tensor};
use crate::data::Data;
use crate::placement::Arrangement::{Misaligned, Stepped, Transposed};

pub(super) fn add(cases: &mut Cases) {
    elementwise::add(cases);
    rows::add(cases);
    sequences::add(cases);
    losses::add(cases);
}

/// A call on an x whose rows are its last axis, with the options whose turn it is.
type OfRows = fn(turn: usize, x: Input) -> Recipe;

/// Every way to cut a row, some layouts, and the same bits from run to run and in any batch.
fn add_rows(cases: &mut Cases, call: OfRows) {
    for (turn, &(rows, len)) in PATHS[..5].iter().enumerate() {
        for (number, dtype) in [nth(&[BF16, F32], turn), nth(&[F32, F64, F16], turn)].into_iter().enumerate()
        {
            let x = tensor(dtype, &[rows.min(200_000 / len + 1), len]);
            cases.add(Tier::quick_if(number == 0 && turn % 2 == 1), call(2 * turn + number, x));
        }
    }
    for (turn, arrangement) in [Misaligned, Transposed, Stepped].into_iter().enumerate() {
        let x = tensor(nth(&[BF16, F32], turn), &[3, 40, 131]).arranged(arrangement);
        cases.add(Tier::quick_if(turn == 0), call(10 + turn, x).in_form(Form::Allocating));
    }
    for shape in [&[0, 7][..], &[1, 1], &[9]] {
        cases.add(Tier::Full, call(1, tensor(F32, shape)));
    }
    let large = call(0, tensor(F32, &[900, 700]));
    cases.add_repeats(large.clone(), false);
    cases.script(Tier::Full, format!("{large}, on any threads"), move |trial| run_to_run(trial, &large));
    for len in [131, 4104] {
        let of_rows = move |rows| call(0, tensor(F32, &[rows, len]));
        cases.script(Tier::quick_if(len == 131), format!("{}, in any batch", of_rows(1)), move |trial| {
            rows_in_batches(trial, of_rows, &[Data::Plain, Data::Between(-9.0, 9.0)])
        });
    }
}
