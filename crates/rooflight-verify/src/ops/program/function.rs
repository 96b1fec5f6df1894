//! A function of values as an op.

use std::fmt;

use rooflight::{Device, Expr, Fused, Result, Tensor};

use super::quantity::{Content, Quantity};
use crate::array::HostArray;
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, written};
use crate::judge::Judge;

struct FusedFunction<F> {
    name: String,
    body: F,
    /// For each result, the input that it overwrites in place.
    overwrites: Vec<Option<usize>>,
}

/// The call of `body` as one fused function. In place, each result overwrites the first input like it that is left.
pub fn program<F>(name: impl fmt::Display, inputs: impl Into<Vec<Input>>, body: F) -> Recipe
where
    F: for<'a> Fn(&[Quantity<'a>]) -> Vec<Quantity<'a>> + Send + Sync + 'static,
{
    let inputs = inputs.into();
    let blank = |x: &Input| Quantity { dtype: x.dtype, shape: x.shape.clone(), content: Content::Nothing };
    let mut overwrites = Vec::new();
    let output = |Quantity { dtype, shape, .. }| {
        let is_like = |x: &Input| (x.dtype, &x.shape) == (dtype, &shape) && !shape.is_empty();
        let own =
            (0..inputs.len()).find(|&input| is_like(&inputs[input]) && !overwrites.contains(&Some(input)));
        overwrites.push(own);
        Output { dtype, shape, overwrites: own }
    };
    let outputs = body(&inputs.iter().map(blank).collect::<Vec<_>>()).into_iter().map(output).collect();
    Recipe::with_outputs(FusedFunction { name: name.to_string(), body, overwrites }, inputs, outputs)
}

impl<F: for<'a> Fn(&[Quantity<'a>]) -> Vec<Quantity<'a>> + Send + Sync> TestedOp for FusedFunction<F> {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let value = |(input, arg): (usize, &Arg<'_>)| {
            let (dtype, shape, expr) =
                match (&target, self.overwrites.iter().position(|&own| own == Some(input))) {
                    (Target::InPlace(outs), Some(out)) => {
                        (outs[out].dtype(), outs[out].shape().to_vec(), Expr::target_at(out))
                    }
                    _ => (arg.view().dtype(), arg.view().shape().to_vec(), args[input].view().into()),
                };
            Quantity { dtype, shape, content: Content::Expr(expr) }
        };
        let results = (self.body)(&args.iter().enumerate().map(value).collect::<Vec<_>>());
        let fused = Fused::new(results.iter().map(Quantity::expr));
        match target {
            Target::New(_) => {
                let (described, results) = (fused.results_of(device)?, fused.run(device)?);
                let made: Vec<_> = results.iter().map(|made| (made.dtype(), *made.view().layout())).collect();
                assert_eq!(described[..], made, "results_of describes what run gives");
                Ok(results)
            }
            Target::Into(outs) | Target::InPlace(outs) => fused.run_into(device, outs).map(written),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let results = (self.body)(&inputs.iter().map(Quantity::known).collect::<Vec<_>>());
        for (number, bounds) in results.iter().map(Quantity::bounds).enumerate() {
            judge.turn_to(number);
            judge.expect_all((0..bounds.len()).map(|at| bounds.want(at)));
        }
    }
}

impl<F> fmt::Display for FusedFunction<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
