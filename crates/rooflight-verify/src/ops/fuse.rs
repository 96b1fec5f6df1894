//! Fused expressions. A chain is written twice: for the library, and in f64.

use std::fmt;

use rooflight::{DType, Device, Expr, Result, Tensor};

use super::random::{Distribution, NORMAL_ERROR, Random};
use super::reduce::Reduce;
use crate::array::{HostArray, bits_of_float, compute_type, rounded};
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, only, tensor, written};
use crate::judge::{Judge, Tolerance, Want};
use crate::placement::{Offsets, common_shape};

#[derive(Clone, Copy)]
pub struct Chain {
    pub name: &'static str,
    /// Of the inputs, and then the draws.
    pub build: for<'a> fn(&[Expr<'a>]) -> Expr<'a>,
    /// Its value, and the size of its terms.
    pub value: fn(&[f64]) -> (f64, f64),
}

#[derive(Clone)]
pub struct Chained {
    chain: Chain,
    draws: Vec<(Random, DType, Vec<usize>)>,
    /// Its chain must be exact in the compute type, for the reduction's own tolerance to hold.
    reduce: Option<Reduce>,
    /// The chain's.
    dtype: DType,
    shape: Vec<usize>,
}

impl Chain {
    pub fn giving(self, dtype: DType, shape: &[usize]) -> Chained {
        Chained { chain: self, draws: Vec::new(), reduce: None, dtype, shape: shape.to_vec() }
    }
}

impl Chained {
    pub fn drawing(mut self, random: Random, dtype: DType, shape: &[usize]) -> Self {
        self.draws.push((random, dtype, shape.to_vec()));
        self
    }

    pub fn of(self, inputs: impl Into<Vec<Input>>) -> Recipe {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        Recipe::new(self, inputs.into(), dtype, shape)
    }

    pub fn reduced(self, reduce: Reduce, inputs: impl Into<Vec<Input>>) -> Recipe {
        let Output { dtype, shape, .. } =
            reduce.clone().of(tensor(self.dtype, &self.shape)).outputs.remove(0);
        Recipe::new(Self { reduce: Some(reduce), ..self }, inputs.into(), dtype, shape)
    }

    pub fn expression<'a>(&self, args: &[Arg<'a>]) -> Expr<'a> {
        let input = |arg: &Arg<'a>| match arg {
            Arg::Overwritten => Expr::target(),
            _ => arg.operand().into(),
        };
        let draws = self
            .draws
            .iter()
            .map(|(random, dtype, shape)| Expr::random(random.in_library().1, *dtype, shape));
        (self.chain.build)(&args.iter().map(input).chain(draws).collect::<Vec<_>>())
    }

    fn shape_of(&self, inputs: &[HostArray]) -> Vec<usize> {
        common_shape(inputs.iter().map(|input| &input.shape).chain(self.draws.iter().map(|draw| &draw.2)))
    }

    /// The chain's value and terms at each element.
    pub fn values(&self, inputs: &[HostArray]) -> Vec<(f64, f64)> {
        let drawn = |(random, dtype, shape): &(Random, DType, Vec<usize>)| {
            let element = |index: u64| random.value(*dtype, u128::from(random.offset) + u128::from(index));
            HostArray::from_bits(*dtype, shape, (0..).map(|index| bits_of_float(*dtype, element(index))))
        };
        let (draws, shape): (Vec<_>, _) = (self.draws.iter().map(drawn).collect(), self.shape_of(inputs));
        let mut operands: Vec<_> =
            inputs.iter().chain(&draws).map(|own| (own, Offsets::broadcast(&own.shape, &shape))).collect();
        let mut at = Vec::new();
        let value = |_| {
            at.clear();
            at.extend(
                operands.iter_mut().map(|(own, places)| own.float(places.next().expect("it broadcasts"))),
            );
            (self.chain.value)(&at)
        };
        (0..shape.iter().product::<usize>()).map(value).collect()
    }
}

impl TestedOp for Chained {
    fn runs_in_place(&self) -> bool {
        self.reduce.is_none()
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let expr = self.expression(args);
        match (self.reduce.as_ref().map(|reduce| expr.reduce(reduce.with_options())), target) {
            (Some(reduced), Target::New(_)) => reduced.run(device).map(|result| vec![result]),
            (Some(reduced), Target::Into(out) | Target::InPlace(out)) => {
                reduced.run_into(device, only(out)).map(written)
            }
            (None, Target::New(_)) => expr.run(device).map(|result| vec![result]),
            (None, Target::Into(out) | Target::InPlace(out)) => expr.run_into(device, only(out)).map(written),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        // A device with no f64 is given the same chain on f32.
        let dtype = inputs.first().filter(|_| self.dtype == DType::F64).map_or(self.dtype, |x| x.dtype);
        let (values, dtype) = (self.values(inputs), compute_type(dtype));
        if let Some(reduce) = &self.reduce {
            let exact = values.iter().all(|&(value, _)| rounded(dtype, value) == value);
            assert!(exact, "{} is not exact in {dtype}", self.chain.name);
            let bits = values.iter().map(|&(value, _)| bits_of_float(dtype, value));
            return reduce.reference(&[HostArray::from_bits(dtype, &self.shape_of(inputs), bits)], judge);
        }
        let rough = |(random, dtype, _): &&(Random, DType, _)| {
            random.distribution == Distribution::Normal && *dtype != DType::F64
        };
        let slack = NORMAL_ERROR * self.draws.iter().filter(rough).count() as f64;
        judge.expect_all(values.into_iter().map(|(value, terms)| match dtype.is_float() {
            true => Want::near(value, Tolerance::of(dtype).error(terms) + slack),
            false => Want::exact(dtype, value),
        }));
    }
}

impl fmt::Display for Chained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.chain.name)?;
        self.reduce.iter().try_for_each(|reduce| write!(f, " {reduce}"))?;
        let word = |shape: &[usize]| format!("{shape:?}").replace(' ', "");
        self.draws.iter().try_for_each(|(random, dtype, shape)| write!(f, " {random}:{dtype}{}", word(shape)))
    }
}
