//! Softmax with sinks: by itself, as a step, and its gradients.

use rooflight::DType::{BF16, Bool, F32, I32};
use rooflight::ErrorKind::{Argument, DType};
use rooflight::Expr;

use super::gradient::shares;
use super::lines::PATHS;
use super::softmax::options_of;
use super::{Cases, FLOATS, INF, NAN, Tier, layouts, nth};
use crate::call::{Input, Recipe, given, tensor};
use crate::data::Data;
use crate::failure::refused;
use crate::ops::gradient::Formula;
use crate::ops::sequences::sequences;
use crate::ops::softmax::{LOG_SOFTMAX, SOFTMAX, Softmax};
use crate::placement::Arrangement::{Dense, Reversed, Stepped};
use crate::placement::axis_of;

/// For an x of three axes: one for each line in either form, some that broadcast, and one for all.
fn sinks_of(turn: usize, x: &Input, axis: isize) -> Input {
    let mut rows = x.shape.clone();
    rows.remove(axis_of(&x.shape, axis));
    let shapes = [rows.clone(), vec![rows[0], 1], x.without(&[axis, 0]).shape, vec![rows[1]], vec![]];
    let sinks = tensor(nth(&[x.dtype, F32, BF16], turn), &shapes[turn % shapes.len()])
        .holding(Data::Between(-4.0, 9.0));
    if sinks.shape.is_empty() { sinks } else { sinks.arranged(nth(&[Dense, Stepped, Dense, Reversed], turn)) }
}

fn variant(turn: usize, x: Input, axis: isize) -> Recipe {
    let ((op, mask), sinks) = (options_of(turn, &x, axis), sinks_of(turn, &x, axis));
    op.sunk(x, mask, sinks)
}

/// Of x, the sinks and perhaps a mask of bools, with no soft cap and no causal mask.
fn formula(op: Softmax) -> Formula {
    Formula::new(
        Softmax { has_sinks: true, ..op },
        move |x| x[0].softmax_with_sinks(op.in_library(), x.get(2).map(Expr::from), Some(x[1].clone())),
        move |x| {
            let (shape, mut results) = (x[0].shape(), x[0].vars.clone());
            let keeps = |index: usize| x.get(2).is_none_or(|mask| mask.vars[index].value != 0.0);
            for (line, sink) in sequences(shape, op.axis, None).zip(op.sinks_of_lines(x[1].shape(), shape)) {
                let logit = |index: usize| keeps(index).then(|| x[0].vars[index] * op.scale);
                let mut logits: Vec<_> = line.indices(false).map(logit).collect();
                // A line with nothing left has no gradient.
                logits.push(logits.iter().any(Option::is_some).then_some(x[1].vars[sink]));
                let own = shares(x[0].tape, &logits, op.log);
                line.indices(false).zip(own).for_each(|(index, share)| results[index] = share);
            }
            results
        },
    )
}

pub fn add(cases: &mut Cases) {
    cases.group("sinks", "lengths");
    for (turn, (rows, length)) in PATHS.into_iter().chain([(40, 1), (0, 7)]).enumerate() {
        for round in 0..3 {
            let x = tensor(nth(&FLOATS, turn + round), &[2, rows.div_ceil(2), length]);
            cases.add(Tier::quick_if(round == 0 && length < 100_000), variant(3 * turn + round, x, -1));
        }
    }
    let attention = Softmax { scale: 0.125, causal: true, window: Some(50), ..SOFTMAX };
    cases.add(Tier::Quick, attention.sunk(tensor(BF16, &[2, 3, 70, 200]), None, tensor(BF16, &[3, 1])));

    cases.group("sinks", "layouts");
    for (turn, (arrangement, form)) in layouts().enumerate() {
        let x = tensor(nth(&[F32, BF16], turn), &[3, 9, 131]).arranged(arrangement);
        cases.add(Tier::quick_if(turn % 5 == 2), variant(turn, x, nth(&[-1, -1, 1, 0], turn)).in_form(form));
    }

    cases.group("sinks", "special-values");
    let sinks = given(F32, &[-INF, INF, NAN, 0.0, -80.0, 80.0, 9995.0, 1e30, -1e30]);
    let values = [
        Data::Plain,
        Data::Between(9990.0, 1e4),
        Data::Given(vec![-INF]),
        Data::Holes(40),
        Data::Between(-1e30, 1e30),
    ];
    for data in values {
        for op in
            [SOFTMAX, LOG_SOFTMAX, Softmax { scale: 5.0, ..LOG_SOFTMAX }, Softmax { scale: -3.0, ..SOFTMAX }]
        {
            let x = tensor(F32, &[4, sinks.length(), 13]).holding(data.clone());
            cases.add_as(Tier::Quick, format_args!("{data:?}"), op.sunk(x, None, sinks.clone()));
        }
    }

    cases.group("sinks", "gradients");
    for turn in 0..12 {
        let op = Softmax {
            log: turn % 2 == 1,
            scale: nth(&[1.0, 0.3, -1.5], turn),
            axis: nth(&[-1, -1, -1, 1, -1], turn),
            ..SOFTMAX
        };
        let x = tensor(
            nth(&[F32, F32, BF16], turn),
            nth(&[&[3, 20, 3][..], &[2, 7, 136], &[2, 3, 3001]], turn / 4),
        );
        let mask = (turn % 4 >= 2).then(|| tensor(Bool, &x.shape));
        let inputs: Vec<_> = [x.clone(), sinks_of(turn, &x, op.axis)].into_iter().chain(mask).collect();
        if !op.log {
            cases.add(Tier::quick_if(turn % 6 == 0), formula(op).of(inputs.clone(), x));
        }
        cases.add(Tier::quick_if(turn % 3 == 0), formula(op).gradients_like_x(2, inputs));
    }
    // One less the other shares would leave no digit of a sink's own.
    let faint = [tensor(F32, &[9, 40]), tensor(F32, &[9]).holding(Data::Between(-30.0, -20.0))];
    cases.add_as(Tier::Quick, "faint sinks", formula(SOFTMAX).gradients_like_x(2, faint));

    cases.group("sinks", "errors");
    let wrong = [
        (tensor(I32, &[3]), DType, "sinks is i32, expected a float"),
        (
            tensor(F32, &[5]),
            Argument,
            "sinks has shape [5], which does not broadcast to the rows [3] of x [3, 5]",
        ),
        (tensor(F32, &[3, 5]), Argument, "sinks has shape [3, 5]"),
        (tensor(F32, &[1, 3, 1]), Argument, "sinks has shape [1, 3, 1]"),
    ];
    for (sinks, kind, words) in wrong {
        let x = tensor(F32, &[3, 5]);
        let calls =
            [SOFTMAX.sunk(x.clone(), None, sinks.clone()), formula(SOFTMAX).of([x.clone(), sinks], x)];
        cases.script(Tier::Quick, words, move |trial| {
            trial.judge(|| {
                calls
                    .iter()
                    .try_for_each(|call| refused(trial.results(call, &mut call.generate()), kind, words))
            })
        });
    }
}
