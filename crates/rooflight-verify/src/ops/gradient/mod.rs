//! Gradients. A formula is written twice, for the library and on a tape, and each takes its own gradient.

pub mod tape;

use std::fmt;
use std::sync::Arc;

use rooflight::{DType, Device, Expr, Fused, Result, Tensor};

use self::tape::{Tape, Var};
use crate::array::HostArray;
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, tensor, written};
use crate::judge::{Judge, Tolerance};
use crate::placement::Offsets;

/// An input on the tape.
pub struct Taped<'t> {
    pub tape: &'t Tape,
    pub array: &'t HostArray,
    pub vars: Vec<Var<'t>>,
}

impl<'t> Taped<'t> {
    pub fn shape(&self) -> &'t [usize] {
        &self.array.shape
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Vec<Var<'t>> {
        Offsets::broadcast(self.shape(), shape).map(|index| self.vars[index]).collect()
    }

    /// Along its last axis.
    pub fn rows(&self) -> impl Iterator<Item = &[Var<'t>]> {
        self.vars.chunks(self.shape()[self.shape().len() - 1].max(1))
    }
}

type InLibrary = dyn for<'a> Fn(&[Expr<'a>]) -> Expr<'a> + Send + Sync;
type OnTape = dyn for<'t> Fn(&[Taped<'t>]) -> Vec<Var<'t>> + Send + Sync;

#[derive(Clone)]
pub struct Formula {
    name: String,
    in_library: Arc<InLibrary>,
    on_tape: Arc<OnTape>,
    /// The inputs that get a gradient, which come first. With none, it is the result that is judged.
    varied: usize,
}

impl Formula {
    pub fn new(
        name: impl fmt::Display,
        in_library: impl for<'a> Fn(&[Expr<'a>]) -> Expr<'a> + Send + Sync + 'static,
        on_tape: impl for<'t> Fn(&[Taped<'t>]) -> Vec<Var<'t>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_string(),
            in_library: Arc::new(in_library),
            on_tape: Arc::new(on_tape),
            varied: 0,
        }
    }

    /// Its result, which is like `result`.
    pub fn of(self, inputs: impl Into<Vec<Input>>, result: Input) -> Recipe {
        let output = Output { dtype: result.dtype, shape: result.shape, overwrites: None };
        Recipe::with_outputs(self, inputs.into(), vec![output])
    }

    /// The gradients of the first `varied` inputs, given an upstream gradient as a last one.
    pub fn gradients(self, varied: usize, inputs: impl Into<Vec<Input>>, upstream: Input) -> Recipe {
        let mut inputs = inputs.into();
        let like = |x: &Input| Output { dtype: x.dtype, shape: x.shape.clone(), overwrites: None };
        let outputs = inputs[..varied].iter().map(like).collect();
        inputs.push(upstream);
        Recipe::with_outputs(Self { varied, ..self }, inputs, outputs)
    }

    /// As [`gradients`](Self::gradients), for a result like the first input.
    pub fn gradients_like_x(self, varied: usize, inputs: impl Into<Vec<Input>>) -> Recipe {
        let inputs = inputs.into();
        let upstream = tensor(inputs[0].dtype, &inputs[0].shape);
        self.gradients(varied, inputs, upstream)
    }
}

impl TestedOp for Formula {
    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let all: Vec<_> = args.iter().map(|arg| Expr::from(arg.operand())).collect();
        let fused = match all.split_last() {
            Some((upstream, inputs)) if self.varied > 0 => {
                Fused::new((self.in_library)(inputs).gradients(upstream, &inputs[..self.varied])?)
            }
            _ => Fused::new([(self.in_library)(&all)]),
        };
        match target {
            Target::New(_) => fused.run(device),
            Target::Into(outs) | Target::InPlace(outs) => fused.run_into(device, outs).map(written),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (tape, count) = (&Tape::default(), inputs.len() - usize::from(self.varied > 0));
        let taped = |array| Taped {
            tape,
            array,
            vars: HostArray::floats(array).iter().map(|&own| tape.var(own)).collect(),
        };
        let taped: Vec<_> = inputs[..count].iter().map(taped).collect();
        let results = (self.on_tape)(&taped);
        let tolerance = |dtype| Tolerance::of(if inputs[0].dtype == DType::F64 { dtype } else { DType::F32 });
        if self.varied == 0 {
            let tolerance = tolerance(judge.dtype());
            return judge
                .expect_all(results.iter().map(|result| tolerance.against(result.value, result.size)));
        }
        let gradients = tape.gradients(results.into_iter().zip(inputs[count].floats()));
        for (number, input) in taped[..self.varied].iter().enumerate() {
            judge.turn_to(number);
            let (tolerance, own) =
                (tolerance(input.array.dtype), input.vars.iter().map(|var| gradients[var.id]));
            judge.expect_all(own.map(|gradient| tolerance.against(gradient.value, gradient.size)));
        }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
