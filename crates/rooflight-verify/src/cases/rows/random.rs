//! Programs drawn from a seed.
//!
//! A step is drawn, worked out by the reference, and kept only if its bounds stay narrow. So a program is as deep as
//! its conditioning allows, and a slip in any step still shows.

use std::fmt::Write;

use rooflight::DType::{self, BF16, Bool, F16, F32, F64, I32};

use super::interp::tables;
use super::take::{ALONG_ROWS, FROM_TABLE, Take};
use crate::array::HostArray;
use crate::call::{Input, Recipe, tensor};
use crate::cases::drawing::laid_out;
use crate::cases::repeatable::rows_in_batches;
use crate::cases::{Cases, Tier, Trial, nth};
use crate::data::{Data, Noise};
use crate::failure::Verdict;
use crate::limits;
use crate::ops::norm::{LAYER_NORM, RMS_NORM};
use crate::ops::program::{Quantity, program};
use crate::ops::random::Distribution::{Normal, Uniform};
use crate::ops::reduce::Reduction::{All, Any, ArgMax, ArgMin, LogSumExp, Mean, Var};
use crate::ops::reduce::{MAX, MIN, PROD, Reduce, SUM};
use crate::ops::softmax::{LOG_SOFTMAX, SOFTMAX, Softmax};

type OfOne<'a> = fn(&Quantity<'a>) -> Quantity<'a>;

const KNOTS: usize = 7;
/// How many of the inputs are not operands: a mask and two tables.
const FIXTURES: usize = 3;

/// x comes first and the fixtures last.
fn inputs(x: Input) -> Vec<Input> {
    let [knots, values] = tables(x.dtype, KNOTS);
    vec![x.clone(), x.clone(), x.per_feature(), x.without(&[-1]), tensor(Bool, &x.shape), knots, values]
}

/// What a step may use. None may go by an extent but the rows' length, since a program is run on any number of rows.
struct Operands<'v, 'a> {
    a: &'v Quantity<'a>,
    b: &'v Quantity<'a>,
    /// From 0.25 to 2.
    number: f64,
    inputs: &'v [Quantity<'a>],
    dice: Noise,
}

impl<'a> Operands<'_, 'a> {
    /// `a`, with an element for each of x's.
    fn whole(&self) -> Quantity<'a> {
        self.a + &self.inputs[1]
    }

    fn any_axis(&mut self) -> isize {
        self.dice.below(self.inputs[0].shape.len()) as isize
    }
}

type Growth = (&'static str, for<'v, 'a> fn(&mut Operands<'v, 'a>) -> Quantity<'a>);

const ELEMENTWISE: &[Growth] = &[
    ("add", |o| o.a + o.b),
    ("subtract", |o| o.a - o.b),
    ("multiply", |o| o.a * o.b),
    ("scale", |o| o.a * o.number - o.b),
    ("divide", |o| o.a / (o.b.abs() + o.number)),
    ("clip", |o| o.a.minimum(o.b).maximum(-o.number)),
    ("function", |o| {
        o.dice.pick::<OfOne>(&[
            Quantity::tanh,
            Quantity::sigmoid,
            Quantity::sin,
            Quantity::silu,
            Quantity::gelu,
        ])(o.a)
    }),
    ("function of a positive", |o| {
        o.dice.pick::<OfOne>(&[Quantity::sqrt, Quantity::rsqrt, Quantity::log])(&(o.a.abs() + o.number))
    }),
    ("where", |o| o.a.less(o.b).select(&(o.a * o.number), o.b)),
    ("mask", |o| o.inputs[4].select(o.a, o.number)),
    ("round", |o| o.a.cast(o.dice.pick(&[BF16, F16, F32])).cast(o.a.dtype)),
    ("position", |o| o.a + o.inputs[0].positions().cast(o.a.dtype) * (1.0 / o.inputs[0].length() as f64)),
    ("interp", |o| o.a.interp(&o.inputs[5], &o.inputs[6])),
    ("take", |o| o.b * o.inputs[6].take(FROM_TABLE, &o.a.cast(I32).minimum(6.0).maximum(-7.0))),
];

const STATISTICS: &[Growth] = &[
    ("statistic", |o| o.a.per_row(o.dice.pick(&[SUM, MIN, MAX, Mean, Var, LogSumExp]))),
    ("less a statistic", |o| o.b - o.whole().per_row(o.dice.pick(&[MIN, MAX, Mean, LogSumExp]))),
    ("over a spread", |o| o.b * (o.whole().per_row(Var) + o.number).rsqrt()),
    ("dot", |o| (o.whole() * o.b).per_row(SUM) * (1.0 / o.inputs[0].length() as f64)),
    ("prod", |o| (o.whole().tanh() * (1.0 / o.inputs[0].length() as f64) + 1.0).per_row(PROD)),
    ("count", |o| o.whole().greater(o.number).per_row(SUM).cast(o.a.dtype).sqrt()),
    ("truth", |o| o.whole().less(4.0 * o.number).per_row(o.dice.pick(&[Any, All])).select(o.b, o.a)),
    ("pick", |o| (o.b * &o.inputs[0]).take(ALONG_ROWS, &o.whole().per_row(o.dice.pick(&[ArgMin, ArgMax])))),
    ("softmax", |o| {
        let op = Softmax { scale: o.number, softcap: o.dice.one_in(4).then_some(3.0), ..SOFTMAX };
        o.whole().softmax(op, o.inputs.get(4).filter(|_| o.dice.one_in(3))) * o.inputs[0].length() as f64
    }),
    ("log_softmax", |o| o.a.softmax(LOG_SOFTMAX, None)),
    ("norm", |o| {
        let [weight, bias] = [(); 2].map(|()| o.inputs.get(2).filter(|_| o.dice.one_in(2)));
        o.whole().norm(o.dice.pick(&[RMS_NORM, LAYER_NORM]), weight, bias)
    }),
];

/// After these, a row's result depends on the other rows or on its place among them.
const ACROSS_ROWS: &[Growth] = &[
    ("draw", |o| o.a + o.b.draw(o.dice.pick(&[Uniform, Normal]).seeded(o.dice.word()))),
    ("less a statistic of any axis", |o| {
        let reduction = o.dice.pick(&[MIN, MAX, Mean, Var, LogSumExp]);
        o.b - o.whole().reduce(&Reduce { keepdims: true, ..reduction.over(&[o.any_axis()]) })
    }),
    ("softmax along any axis", |o| o.whole().softmax(Softmax { axis: o.any_axis(), ..SOFTMAX }, None)),
];

/// These move values from one axis to another, so they need an x whose extents are all the same.
const ACROSS_AXES: &[Growth] = &[
    ("reduce some axes", |o| {
        let (rank, kept) = (o.a.shape.len(), o.dice.below(o.a.shape.len()));
        let axes: Vec<_> =
            (0..rank).filter(|&axis| axis != kept && !o.dice.one_in(3)).map(|axis| axis as isize).collect();
        o.a.reduce(&Reduce { keepdims: o.dice.one_in(3), ..o.dice.pick(&[SUM, Mean, MAX]).over(&axes) })
    }),
    ("drop the rows' axis", |o| o.whole().reduce(&o.dice.pick(&[SUM, Mean, MIN, Var]).over(&[-1]))),
    ("add or drop an axis of 1", |o| {
        match (o.a.shape.len(), o.a.shape.iter().rposition(|&extent| extent == 1)) {
            (2.., Some(axis)) if o.dice.one_in(2) => o.a.squeeze(axis as isize),
            (rank, _) if rank < 3 => o.a.unsqueeze(o.dice.below(rank + 1) as isize),
            _ => o.a.clone(),
        }
    }),
    ("softmax along an axis of its own", |o| {
        o.a.softmax(Softmax { axis: o.dice.below(o.a.shape.len()) as isize, ..LOG_SOFTMAX }, None)
    }),
    ("reverse an axis", |o| {
        let backwards = -&o.inputs[0].positions() - 1.0;
        o.whole().take(Take { along: false, axis: o.any_axis() }, &backwards)
    }),
    ("pick along any axis", |o| {
        let axis = o.any_axis();
        let peak = (o.b + &o.inputs[0]).reduce(&Reduce { keepdims: true, ..ArgMax.over(&[axis]) });
        o.whole().take(Take { along: true, axis }, &peak)
    }),
];

/// Which steps a program may have. Each has those of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    OneRow,
    AcrossRows,
    AcrossAxes,
}

/// A program as the seeds of its choices, which can be run on quantities of any kind.
#[derive(Clone)]
pub struct SeededProgram {
    /// The seed of each step.
    steps: Vec<u64>,
    /// The seed of the choice of results.
    results: u64,
    reach: Reach,
    x: Input,
}

impl SeededProgram {
    /// Gives the program, its inputs, and its steps in words.
    pub fn new(dice: &mut Noise, dtype: DType, reach: Reach) -> (Self, Vec<HostArray>, String) {
        let bits = dice.pick(&[4.0, 8.0, 11.0, 13.0, 16.5]);
        let len = dice.between(0.0, bits).max(dice.between(0.0, bits)).exp2() as usize;
        let len = if dice.one_in(3) { len.next_multiple_of(8) } else { len };
        let rows = 1 + dice.below((30_000 / len).clamp(2, 300));
        let shape = match reach {
            Reach::AcrossAxes => vec![dice.pick(&[2, 3, 8, 17]); 3],
            Reach::AcrossRows if dice.one_in(3) => vec![rows.div_ceil(3), 3, len],
            _ => vec![rows, len],
        };
        let mut drawn = Self { steps: Vec::new(), results: dice.word(), reach, x: tensor(dtype, &shape) };

        let generate = |input: Input| input.data.generate(input.dtype, &input.shape, dice.word());
        let arrays: Vec<_> = inputs(drawn.x.clone()).into_iter().map(generate).collect();
        let inputs: Vec<_> = arrays.iter().map(Quantity::known).collect();
        let (mut values, mut words) = (inputs[..inputs.len() - FIXTURES].to_vec(), String::new());
        for _ in 0..3 + dice.below(14) {
            let seed = dice.word();
            let (value, step) = drawn.step(seed, &inputs, &values);
            let bounds = value.bounds();
            if bounds.is_telling() && (0..bounds.len()).all(|at| bounds.size(at) < 1e4) {
                write!(words, "v{} = {step}; ", values.len()).expect("a string has room");
                values.push(value);
                drawn.steps.push(seed);
            }
        }
        (drawn, arrays, words)
    }

    /// The step that `seed` adds to the values so far, and its name with its operands.
    fn step<'a>(
        &self,
        seed: u64,
        inputs: &[Quantity<'a>],
        values: &[Quantity<'a>],
    ) -> (Quantity<'a>, String) {
        let mut dice = Noise(seed);
        let kind = match (self.reach, dice.below(6)) {
            (Reach::AcrossAxes, 0 | 1 | 3) => ACROSS_AXES,
            (Reach::AcrossRows | Reach::AcrossAxes, 2) => ACROSS_ROWS,
            _ => dice.pick(&[ELEMENTWISE, STATISTICS]),
        };
        let (name, step) = dice.pick(kind);
        // The latest value is the likeliest, so that programs are deep and few of their steps dead.
        let a = if dice.one_in(4) { dice.below(values.len()) } else { values.len() - 1 };
        let (b, number) = (dice.below(values.len()), dice.between(0.25, 2.0));
        let value = step(&mut Operands { a: &values[a], b: &values[b], number, inputs, dice });
        (value, format!("{name}(v{a}, v{b})"))
    }

    /// The results, after `spoil` has had the value from which the first comes.
    fn run<'a>(
        &self,
        inputs: &[Quantity<'a>],
        spoil: impl Fn(&Quantity<'a>) -> Quantity<'a>,
    ) -> Vec<Quantity<'a>> {
        let mut values = inputs[..inputs.len() - FIXTURES].to_vec();
        let dice = &mut Noise(self.results);
        let first = values.len() + self.steps.len() - 1 - dice.below(self.steps.len().min(2));
        for step in 0..=self.steps.len() {
            if values.len() - 1 == first {
                values[first] = spoil(&values[first]);
            }
            values.extend(self.steps.get(step).map(|&seed| self.step(seed, inputs, &values).0));
        }
        let others = (0..dice.pick(&[0, 0, 1, 2, 3, 6])).map(|_| dice.below(values.len()));
        let chosen: Vec<_> = [first, values.len() - 1].into_iter().chain(others).collect();
        let finish = |number: usize| match (&values[number], dice.below(8)) {
            (value, 0) => value.over_rows(SUM),
            (value, 1) => value.over_rows(Mean),
            (value, 2) => value.reduce(&MAX.over(&[-1])),
            (value, _) => value.clone(),
        };
        chosen.into_iter().map(finish).collect()
    }

    pub fn call(&self) -> Recipe {
        self.spoilt(|value| value.clone())
    }

    pub fn spoilt(
        &self,
        spoil: impl for<'a> Fn(&Quantity<'a>) -> Quantity<'a> + Send + Sync + 'static,
    ) -> Recipe {
        let drawn = self.clone();
        program("drawn", inputs(self.x.clone()), move |inputs| drawn.run(inputs, &spoil))
    }
}

pub fn add(cases: &mut Cases) {
    let device = cases.device.clone();
    let dtype = |dice: &mut Noise| limits::within(&device, dice.pick(&[F32, F32, BF16, F16, F64]));
    // On a GPU each has kernels to compile.
    let (quick, full) = if cases.device.is_cpu() { (24, 240) } else { (4, 48) };
    cases.group("rows", "random");
    for seed in 0..full {
        let dtype = dtype(&mut Noise(!seed));
        cases
            .script(Tier::quick_if(seed < quick), format_args!("{dtype} seed {seed}"), move |trial| {
                agrees(trial, seed, dtype)
            })
            .cheap = seed < 2 * quick;
    }
    cases.group("rows", "random-batch-invariance");
    for seed in 0..full / 6 {
        let dtype = dtype(&mut Noise(!seed));
        let tier = Tier::quick_if(seed < quick / 6);
        cases
            .script(tier, format_args!("{dtype} seed {seed}"), move |trial| is_invariant(trial, seed, dtype));
    }
}

fn agrees(trial: &Trial<'_>, seed: u64, dtype: DType) -> Verdict {
    let dice = &mut Noise(seed);
    let (drawn, inputs, words) = SeededProgram::new(
        dice,
        dtype,
        nth(&[Reach::OneRow, Reach::AcrossRows, Reach::OneRow, Reach::AcrossAxes], seed as usize),
    );
    let mut call = drawn.call();
    // Most real calls are dense.
    if !seed.is_multiple_of(3) {
        call = laid_out(call, dice);
    }
    trial.check_on(&call, inputs).map(drop).map_err(|failure| failure.during(format_args!("{words}{call}")))
}

fn is_invariant(trial: &Trial<'_>, seed: u64, dtype: DType) -> Verdict {
    let (drawn, _, words) = SeededProgram::new(&mut Noise(1 << 32 | seed), dtype, Reach::OneRow);
    let of_rows =
        |rows| SeededProgram { x: tensor(dtype, &[rows, drawn.x.length()]), ..drawn.clone() }.call();
    rows_in_batches(trial, of_rows, &[const { Data::Plain }; 3]).map_err(|failure| failure.during(words))
}
