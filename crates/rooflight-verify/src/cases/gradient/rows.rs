//! The gradients of reductions, softmax, norms and lookups.

use rooflight::DType::{BF16, Bool, F32, F64, I32, I64};
use rooflight::{LayerNorm, Reduce, RmsNorm, Softmax, TopK};

use super::add_rows;
use crate::call::{Input, Recipe, given, tensor};
use crate::cases::{Cases, INF, Tier, nth};
use crate::data::Data;
use crate::ops::gradient::Formula;
use crate::ops::gradient::tape::{Tape, Var, total};
use crate::ops::sequences::{sequences, with_extent};
use crate::placement::Offsets;

pub fn mean<'t>(tape: &'t Tape, terms: &[Var<'t>]) -> Var<'t> {
    total(tape, terms) * (terms.len() as f64).recip()
}

/// The deviations from the mean, which are accurate against the spread however large the mean is.
fn centred<'t>(tape: &'t Tape, row: &[Var<'t>]) -> Vec<Var<'t>> {
    let less_mean = |row: &[Var<'t>]| {
        let centre = mean(tape, row);
        row.iter().map(|&x| x - centre).collect::<Vec<_>>()
    };
    let deviations = less_mean(row);
    let spread = (deviations.iter().map(|own| own.value * own.value).sum::<f64>() / row.len() as f64).sqrt();
    deviations.into_iter().map(|own| own.of_size(own.value.abs().max(spread))).collect()
}

pub fn log_sum_exp<'t>(tape: &'t Tape, terms: &[Var<'t>]) -> Var<'t> {
    let peak = tape.var(terms.iter().map(|own| own.value).fold(f64::MIN, f64::max));
    total(tape, &terms.iter().map(|&own| (own - peak).exp()).collect::<Vec<_>>()).ln() + peak
}

/// Ties share it evenly.
pub fn extreme<'t>(tape: &'t Tape, terms: &[Var<'t>], sign: f64) -> Var<'t> {
    let peak = terms.iter().map(|own| sign * own.value).fold(-INF, f64::max);
    mean(tape, &terms.iter().copied().filter(|own| sign * own.value == peak).collect::<Vec<_>>())
}

pub type PlainFold = for<'t> fn(&'t Tape, &[Var<'t>]) -> Var<'t>;

fn reduction(number: usize, axes: &'static [isize], keepdims: bool, x: Input) -> Recipe {
    let variance: PlainFold = |tape, all| {
        let squares: Vec<_> = centred(tape, all).into_iter().map(|own| own * own).collect();
        total(tape, &squares) * (all.len() as f64 - 1.0).recip()
    };
    let product: PlainFold = |tape, all| all.iter().fold(tape.var(1.0), |product, &own| product * own);
    let table: [(&str, Reduce, Data, PlainFold); 8] = [
        ("sum", Reduce::sum(), Data::Plain, total),
        ("mean", Reduce::mean(), Data::Plain, mean),
        ("var", Reduce::var().ddof(1), Data::Between(800.0, 900.0), variance),
        ("logsumexp", Reduce::logsumexp(), Data::Between(9990.0, 10_000.0), log_sum_exp),
        ("max", Reduce::max(), Data::Ties(9), |tape, all| extreme(tape, all, 1.0)),
        ("min", Reduce::min(), Data::Plain, |tape, all| extreme(tape, all, -1.0)),
        ("prod", Reduce::prod(), Data::Factors(200), product),
        ("prod with zeros", Reduce::prod(), Data::Mostly(-1.0, 0.0, 40), product),
    ];
    let (name, op, data, plain) = table[number].clone();
    let (op, is_reduced) = (op.axes(axes).keepdims(keepdims), |axis: usize| axes.contains(&(axis as isize)));
    let extent = |axis: usize| if is_reduced(axis) { keepdims.then_some(1) } else { Some(x.shape[axis]) };
    let upstream = tensor(x.dtype, &(0..x.shape.len()).filter_map(extent).collect::<Vec<_>>());
    let formula = Formula::new(
        format_args!("{name}{axes:?}"),
        move |x| x[0].reduce(op.clone()),
        move |x| {
            let line = Offsets::along(x[0].shape(), is_reduced);
            let terms = |start| line.from(start).map(|index| x[0].vars[index]).collect::<Vec<_>>();
            Offsets::along(x[0].shape(), |axis| !is_reduced(axis))
                .map(|start| plain(x[0].tape, &terms(start)))
                .collect()
        },
    );
    formula.gradients(1, [x.holding(data)], upstream)
}

/// Of x, the weight and any bias.
pub fn norm_formula(is_centred: bool, offset: f64) -> Formula {
    Formula::new(
        format_args!("{}_norm({offset})", if is_centred { "layer" } else { "rms" }),
        move |x| match (is_centred, Some(x[1].clone()), x.get(2).cloned()) {
            (true, weight, bias) => {
                x[0].layer_norm_with(LayerNorm::new(1e-5).weight_offset(offset), weight, bias)
            }
            (false, weight, bias) => {
                x[0].rms_norm_with(RmsNorm::new(1e-5).weight_offset(offset), weight, bias)
            }
        },
        move |x| {
            let tape = x[0].tape;
            let normed = x[0].rows().flat_map(|row| {
                let row = if is_centred { centred(tape, row) } else { row.to_vec() };
                let squares: Vec<_> = row.iter().map(|&own| own * own).collect();
                let gain = (mean(tape, &squares) + tape.var(1e-5)).powf(-0.5);
                let bias = move |at: usize| x.get(2).map_or_else(|| tape.var(0.0), |all| all.vars[at]);
                (0..row.len()).map(move |at| row[at] * gain * (x[1].vars[at] + tape.var(offset)) + bias(at))
            });
            normed.collect()
        },
    )
}

fn norm(is_centred: bool, offset: f64, x: Input, weight: rooflight::DType) -> Recipe {
    let per_feature = Input { dtype: weight, ..x.per_feature() };
    norm_formula(is_centred, offset).gradients_like_x(3, [x, per_feature.clone(), per_feature])
}

/// The softmax of logits, of which those that are None are hidden.
pub fn shares<'t>(tape: &'t Tape, logits: &[Option<Var<'t>>], log: bool) -> Vec<Var<'t>> {
    let whole = log_sum_exp(tape, &logits.iter().flatten().copied().collect::<Vec<_>>());
    let share = |logit: Var<'t>| if log { logit - whole } else { (logit - whole).exp() };
    // As in PyTorch, a hidden logarithm's upstream gradient still reaches the others.
    let hidden = || if log && whole.value.is_finite() { -whole } else { tape.var(0.0) };
    logits.iter().map(|logit| logit.map_or_else(hidden, share)).collect()
}

pub fn softmax(turn: usize, x: Input, axis: isize) -> Recipe {
    let (log, scale, cap) =
        (turn % 2 == 1, nth(&[1.0, 1.0, 0.3, -1.5], turn), (turn % 5 == 3).then_some(2.5));
    let causal = turn % 6 >= 4 && axis == -1 && x.shape.len() > 1;
    let mask = nth(&[None, None, Some(Bool), Some(x.dtype), Some(F32), None, Some(Bool)], turn);
    let op = if log { Softmax::log() } else { Softmax::new() }.axis(axis).scale(scale).causal(causal);
    let op = cap.map_or(op, |cap| op.softcap(cap));
    let formula = Formula::new(
        format_args!("softmax(log={log},axis={axis},scale={scale},cap={cap:?},causal={causal})"),
        move |x| x.get(1).map_or(x[0].softmax(op), |mask| x[0].softmax_with(op, mask)),
        move |x| {
            let (tape, shape) = (x[0].tape, x[0].shape());
            let (keys, mask) =
                (shape[shape.len() - 1], x.get(1).map(|mask| (mask.array.dtype, mask.broadcast_to(shape))));
            let logit = |index: usize| {
                let z = cap
                    .map_or(x[0].vars[index] * scale, |cap| (x[0].vars[index] * (scale / cap)).tanh() * cap);
                let queries = || shape[shape.len() - 2];
                match mask.as_ref().map(|(dtype, mask)| (*dtype, mask[index])) {
                    _ if causal && index % keys + queries() > index / keys % queries() + keys => None,
                    Some((Bool, keep)) => (keep.value != 0.0).then_some(z),
                    Some((_, addend)) => (addend.value != -INF).then(|| z + addend),
                    None => Some(z),
                }
            };
            let mut results = x[0].vars.clone();
            for line in sequences(shape, axis, None) {
                let logits: Vec<_> = line.indices(false).map(logit).collect();
                line.indices(false)
                    .zip(shares(tape, &logits, log))
                    .for_each(|(index, share)| results[index] = share);
            }
            results
        },
    );
    let shape = if turn.is_multiple_of(2) { &x.shape[..] } else { &x.shape[x.shape.len() - 1..] };
    let mask = mask.map(|dtype| tensor(dtype, shape).holding(Data::Mask));
    let varied = 1 + usize::from(mask.as_ref().is_some_and(|mask| mask.dtype != Bool));
    formula.gradients_like_x(varied, [x].into_iter().chain(mask).collect::<Vec<_>>())
}

fn lookups(cases: &mut Cases) {
    cases.group("gradient", "lookups");
    for (turn, (shape, axis)) in [([70, 131], 1), ([3, 40_000], 1), ([131, 70], 0)].into_iter().enumerate() {
        let (x, extent) = (tensor(nth(&[BF16, F32], turn), &shape), shape[axis as usize] as f64);
        let formula = Formula::new(
            "take_along_axis",
            move |x| x[0].take_along_axis(&x[1], axis),
            move |x| {
                let lines = sequences(x[0].shape(), axis, None).zip(&x[1].vars);
                let place = |index: &Var<'_>| index.value.rem_euclid(extent) as usize;
                lines
                    .map(|(line, index)| {
                        x[0].vars[line.indices(false).nth(place(index)).expect("it is in range")]
                    })
                    .collect()
            },
        );
        let indices = Input { dtype: nth(&[I64, I32], turn), ..x.without(&[axis]) }
            .holding(Data::Between(-extent, extent));
        cases.add(Tier::quick_if(turn == 0), formula.gradients(1, [x.clone(), indices], x.without(&[axis])));
    }
    for (turn, (shape, axis, k)) in
        [([70, 256], 1, 8), ([3, 9001], 1, 300), ([131, 9], 0, 5), ([4, 7], 1, 1)].into_iter().enumerate()
    {
        let (x, chosen) = (tensor(nth(&[F32, BF16], turn), &shape), with_extent(&shape, axis, k));
        let upstream = tensor(x.dtype, &chosen);
        let formula = Formula::new(
            format_args!("top_k({k})"),
            move |x| x[0].top_k(TopK::new(k).axis(axis))[0].clone(),
            move |x| {
                let mut values = x[0].vars[..chosen.iter().product()].to_vec();
                for (line, places) in sequences(x[0].shape(), axis, None).zip(sequences(&chosen, axis, None))
                {
                    let mut ranked: Vec<_> = line.indices(false).map(|index| x[0].vars[index]).collect();
                    ranked.sort_by(|a, b| b.value.total_cmp(&a.value));
                    places.indices(false).zip(ranked).for_each(|(place, value)| values[place] = value);
                }
                values
            },
        );
        cases.add(Tier::quick_if(turn == 0), formula.gradients(1, [x], upstream));
    }
    for (first, count, step) in [(3, 20, 1), (39, 14, -3)] {
        let formula = Formula::new(
            format_args!("slice({first},{count},{step})"),
            move |x| x[0].exp().slice(-1, first, count, step),
            move |x| {
                let places = || (0..count as isize).map(|number| first.wrapping_add_signed(number * step));
                x[0].rows().flat_map(|row| places().map(|at| row[at].exp())).collect()
            },
        );
        cases.add(
            Tier::quick_if(step < 0),
            formula.gradients(1, [tensor(F32, &[9, 40])], tensor(F32, &[9, count])),
        );
    }
    let slopes = Formula::new(
        "interp",
        |x| x[0].interp(&x[1], &x[2]),
        |x| {
            let slope = |x: f64| {
                if (-1.0..0.0).contains(&x) {
                    4.0
                } else if (0.0..2.0).contains(&x) {
                    -0.5
                } else {
                    0.0
                }
            };
            x[0].vars.iter().map(|&own| own * slope(own.value)).collect()
        },
    );
    let tables = [given(F32, &[-1.0, 0.0, 2.0]), given(F32, &[1.0, 5.0, 4.0])];
    let x = tensor(F32, &[300]).holding(Data::Sixteenths);
    cases.add(Tier::Quick, slopes.gradients_like_x(1, [&[x][..], &tables].concat()));
}

pub fn add(cases: &mut Cases) {
    cases.group("gradient", "reduce");
    let table: [(&[usize], &[isize]); 5] = [
        (&[70, 37], &[1]),
        (&[37, 70], &[0]),
        (&[4, 9, 6], &[0, 2]),
        (&[5, 11], &[0, 1]),
        (&[3, 50, 4], &[1]),
    ];
    for number in 0..8 {
        for (turn, (shape, axes)) in table.into_iter().enumerate() {
            let dtype =
                if number == 3 { nth(&[F32, F64], turn) } else { nth(&[F32, BF16, F32, F64], number + turn) };
            cases.add(
                Tier::quick_if(turn == number % 5),
                reduction(number, axes, turn % 2 == 1, tensor(dtype, shape)),
            );
        }
    }

    cases.group("gradient", "softmax");
    add_rows(cases, |turn, x| softmax(turn, x, -1));
    for turn in 0..14 {
        let x = tensor(F32, nth(&[&[2, 9, 5][..], &[3, 7, 40]], turn / 2));
        cases.add(Tier::quick_if(turn % 3 == 1), softmax(turn, x, if turn % 7 == 2 { 1 } else { -1 }));
    }

    cases.group("gradient", "norm");
    cases.add(Tier::Core, norm(true, 0.0, tensor(BF16, &[70, 136]), BF16));
    add_rows(cases, |turn, x| {
        norm(false, nth(&[0.0, 1.0], turn), x.clone(), nth(&[x.dtype, x.dtype, F32], turn))
    });
    add_rows(cases, |turn, x| norm(true, 0.0, x.clone(), nth(&[x.dtype, F32], turn)));
    let hard = [
        ("a large mean", Data::Between(8000.0, 8004.0)),
        ("zeros", Data::Given(vec![0.0])),
        ("a huge constant", Data::Given(vec![2f64.powi(100)])),
        ("huge values", Data::Between(-1e25, 1e25)),
        ("tiny values", Data::Between(-1e-25, 1e-25)),
    ];
    for (turn, (remark, data)) in hard.into_iter().enumerate() {
        for (is_centred, len) in [(true, 128), (false, 128), (true, 32_768)] {
            let x = tensor(F32, &[3, len]).holding(data.clone());
            cases.add_as(
                Tier::quick_if(len == 128 && (is_centred || turn == 1)),
                remark,
                norm(is_centred, 0.0, x, F32),
            );
        }
    }
    lookups(cases);
}
