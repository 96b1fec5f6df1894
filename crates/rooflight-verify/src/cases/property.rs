//! Calls drawn from a seed: any shape, strides, offset and options, and then the same with one argument spoilt.

use rooflight::DType::{Bool, I64, U32};
use rooflight::ErrorKind;
use rooflight::Generator::{Philox, Xorshift32};

use super::drawing::{laid_out, part_of, shape};
use super::lines::Family;
use super::{Cases, FLOATS, Tier, Trial, added, fuse, linear, norm, reduce, sample, scan, softmax};
use crate::array::DTYPES;
use crate::call::{Form, Input, Output, Recipe, tensor};
use crate::data::{Data, Noise};
use crate::failure::{Failure, Verdict};
use crate::ops::map::{OPERATORS, astype, select};
use crate::ops::random::Distribution::{Bits, Normal, OpenUniform, Uniform};
use crate::ops::random::Random;
use crate::ops::reduce::Reduction::{self, ArgMax, ArgMin};
use crate::ops::reduce::SUM;
use crate::ops::rope::{ROPE, Rope};
use crate::ops::unary::FUNCTIONS;
use crate::placement::Arrangement::Dense;

type RecipeMaker = fn(&mut Noise) -> Recipe;

const FAMILIES: &[(&str, RecipeMaker)] = &[
    ("map", elementwise),
    ("reduce", |dice| along_an_axis(dice, &reduce::FAMILY)),
    ("reduce", over_axes),
    ("scan", |dice| along_an_axis(dice, &scan::FAMILY)),
    ("softmax", |dice| along_an_axis(dice, &softmax::FAMILY)),
    ("norm", |dice| along_an_axis(dice, &norm::FAMILY)),
    ("rope", rotation),
    ("random", fill),
    ("sample", sampling),
    ("fuse", |dice| fused(dice, false)),
    ("fuse", |dice| fused(dice, true)),
    ("norm", with_residual),
    ("linear", |dice| along_an_axis(dice, &linear::FAMILY)),
    ("compact", super::compact::drawn),
    ("count", super::count::drawn),
    ("top_k", super::top_k::drawn),
];

pub fn add(cases: &mut Cases) {
    // On a GPU nearly every call has a kernel to compile.
    let (quick, full) = if cases.device.is_cpu() { (10, 200) } else { (1, 12) };
    for (number, &(family, draw)) in (0..).zip(FAMILIES) {
        cases.group(family, "property");
        for seed in 0..full {
            let (tier, dice) = (Tier::quick_if(seed < quick), &mut Noise(number << 32 | seed));
            let call = laid_out(draw(dice), dice);
            let spoilt = spoilt(call.clone(), dice);
            cases.add(tier, call);
            cases.script(tier, format!("{spoilt}, spoilt"), move |trial| {
                trial.judge(|| right_or_refused(trial, &spoilt))
            });
        }
    }
}

fn elementwise(dice: &mut Noise) -> Recipe {
    let x = tensor(dice.pick(DTYPES), &shape(dice, 0));
    let other = tensor(x.dtype, &part_of(dice, &x.shape));
    let operators: Vec<_> = OPERATORS.iter().filter(|operator| operator.takes(x.dtype)).collect();
    let functions: Vec<_> = FUNCTIONS.iter().filter(|function| function.takes(x.dtype)).collect();
    match dice.below(5) {
        0 => dice.pick(&operators).of(x, other),
        1 => dice.pick(&operators).of(other, x),
        2 => dice.pick(&functions).of(x),
        3 => astype(x, dice.pick(DTYPES)),
        _ => select(tensor(Bool, &part_of(dice, &x.shape)), x.clone(), other, x.dtype),
    }
}

fn along_an_axis(dice: &mut Noise, family: &Family) -> Recipe {
    let x = tensor(dice.pick(family.dtypes), &shape(dice, 1));
    let rank = x.shape.len();
    let axis = if family.any_axis { dice.below(2 * rank) as isize - rank as isize } else { -1 };
    (family.variant)(dice.below(1 << 16), x, axis)
}

fn with_residual(dice: &mut Noise) -> Recipe {
    let shape = shape(dice, 1);
    added::added(dice.below(60), tensor(dice.pick(&FLOATS), &shape))
}

fn some_axes(dice: &mut Noise, shape: &[usize]) -> Vec<isize> {
    (0..shape.len() as isize).filter(|_| dice.one_in(2)).collect()
}

fn over_axes(dice: &mut Noise) -> Recipe {
    let x = tensor(dice.pick(DTYPES), &shape(dice, 0));
    let op = match dice.pick(Reduction::all_for(x.dtype)) {
        position @ (ArgMin | ArgMax) => position.over_all(),
        reduction => reduction.over(&some_axes(dice, &x.shape)),
    };
    reduce::telling(op, x)
}

fn rotation(dice: &mut Noise) -> Recipe {
    let x = tensor(dice.pick(&FLOATS), &shape(dice, 3));
    let (rank, from_end) = (x.shape.len(), dice.pick(&[2, 3]));
    let op = Rope { interleaved: dice.one_in(2), seq_axis: -(from_end as isize), ..ROPE };
    let (most, tokens) = (x.shape[rank - 1] / 2, x.shape[rank - from_end]);
    let pairs = if dice.one_in(2) { most } else { dice.below(most + 1) };
    let entries = if rank > from_end && dice.one_in(3) { vec![x.shape[0], tokens] } else { vec![tokens] };
    let positions = dice.one_in(3).then(|| tensor(I64, &entries).holding(Data::Between(-2.0, 22.0)));
    let table = [if positions.is_some() { vec![20] } else { entries }, vec![pairs]].concat();
    op.of(x, [(); 2].map(|()| tensor(dice.pick(&FLOATS), &table)), positions)
}

fn fill(dice: &mut Noise) -> Recipe {
    let distribution = dice.pick(&[Bits, Uniform, OpenUniform, Normal]);
    let (generator, offset) = (dice.pick(&[Philox, Xorshift32]), dice.word() >> (1 + dice.below(63)));
    let op = Random { generator, stream: dice.word(), offset, ..distribution.seeded(dice.word()) };
    op.of(if distribution == Bits { U32 } else { dice.pick(&FLOATS) }, &shape(dice, 0))
}

fn sampling(dice: &mut Noise) -> Recipe {
    dice.pick(&sample::OPTIONS).of(tensor(dice.pick(&FLOATS), &shape(dice, 1)))
}

fn fused(dice: &mut Noise, reduced: bool) -> Recipe {
    let (dtype, shape) = (dice.pick(&FLOATS), shape(dice, 0));
    let inputs = [fuse::coarse(dtype, &shape), fuse::coarse(dtype, &part_of(dice, &shape))];
    let chain = fuse::DISTANCE.giving(dtype, &shape);
    if reduced { chain.reduced(SUM.over(&some_axes(dice, &shape)), inputs) } else { chain.of(inputs) }
}

/// With another dtype or shape for an input or an output. It may still be valid.
fn spoilt(mut call: Recipe, dice: &mut Noise) -> Recipe {
    let last = call.outputs.len() - 1;
    let (dtype, shape) = match (call.inputs.get_mut(dice.below(4)), &mut call.outputs[last]) {
        (Some(Input { dtype, shape, .. }), _) | (None, Output { dtype, shape, .. }) => (dtype, shape),
    };
    let axis = dice.below(shape.len());
    match dice.below(5) {
        0 | 1 if !shape.is_empty() => {
            shape[axis] = dice.pick(&[0, 1, shape[axis] - shape[axis].min(1), shape[axis] + 1])
        }
        2 if !shape.is_empty() => drop(shape.remove(axis)),
        3 if shape.len() < rooflight::MAX_RANK => shape.insert(axis, dice.pick(&[0, 1, 2])),
        _ => *dtype = dice.pick(DTYPES),
    }
    let form = if matches!(call.form, Form::Into(_)) { call.form } else { Form::Into(Dense) };
    Recipe { form, joined: None, ..call }
}

/// A refusal that had written anything would be a mismatch.
fn right_or_refused(trial: &Trial<'_>, call: &Recipe) -> Verdict {
    match trial.check(call) {
        Err(Failure::Error(error))
            if matches!(error.kind(), ErrorKind::Argument | ErrorKind::DType | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}
