//! One call of an op, described apart from any device.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rooflight::{DType, Device, Operand, Result, Scalar, Tensor, View, ViewMut};

use crate::array::{HostArray, compute_type};
use crate::data::Data;
use crate::failure::Verdict;
use crate::judge::Judge;
use crate::placement::Arrangement::{self, Dense};
use crate::placement::axis_of;

/// An op with its options. It displays as its name and the options that are set.
pub trait TestedOp: fmt::Display + Send + Sync {
    /// Calls the library. It returns tensors only for [`Target::New`].
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>>;

    /// Tells the judge what each element of each result must be.
    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>);

    /// False for an op that only moves, compares or converts elements, which no device may flush.
    fn computes(&self) -> bool {
        true
    }

    /// False for an op with no form in place, even where its result is like its input.
    fn runs_in_place(&self) -> bool {
        true
    }
}

/// Where the results go. Each form has an entry for each of them.
pub enum Target<'a> {
    New(&'a [Output]),
    Into(Vec<ViewMut<'a>>),
    /// Each holds the input that it [overwrites](Output::overwrites), if it has one.
    InPlace(Vec<ViewMut<'a>>),
}

/// The outputs of an op that has `N`.
pub fn each<const N: usize>(outs: Vec<ViewMut<'_>>) -> [ViewMut<'_>; N] {
    outs.try_into().unwrap_or_else(|_| unreachable!("the op has {N} results"))
}

/// The output of an op that has one.
pub fn only(outs: Vec<ViewMut<'_>>) -> ViewMut<'_> {
    let [out] = each(outs);
    out
}

/// What [`TestedOp::launch`] returns once the results have gone to the outputs.
pub fn written((): ()) -> Vec<Tensor> {
    Vec::new()
}

/// Calls the form of a library op that a [`Target`] asks for, with `x` and any operands after it.
macro_rules! launch {
    ($op:expr, $device:expr, $target:expr, $x:expr $(, $rest:expr)*) => {
        match $target {
            Target::InPlace(x) => {
                $op.run_in_place($device, crate::call::only(x) $(, $rest)*).map(crate::call::written)
            }
            target => crate::call::launch_apart!($op, $device, target, $x $(, $rest)*),
        }
    };
}

/// As [`launch`], for an op that cannot run in place.
macro_rules! launch_apart {
    ($op:expr, $device:expr, $target:expr $(, $operand:expr)*) => {
        match $target {
            Target::New(_) => $op.run($device $(, $operand)*).map(|result| vec![result]),
            Target::Into(out) => {
                $op.run_into($device $(, $operand)*, crate::call::only(out)).map(crate::call::written)
            }
            Target::InPlace(_) => unreachable!("the op has no form in place"),
        }
    };
}

/// As [`launch`], for an op that has to be told its result's dtype and shape.
macro_rules! launch_fill {
    ($op:expr, $device:expr, $target:expr) => {
        match $target {
            Target::New(new) => $op.run($device, new[0].dtype, &new[0].shape).map(|result| vec![result]),
            Target::Into(out) | Target::InPlace(out) => {
                $op.run_into($device, crate::call::only(out)).map(crate::call::written)
            }
        }
    };
}

pub(crate) use {launch, launch_apart, launch_fill};

/// An input as the library takes it.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    View(View<'a>),
    Scalar(Scalar),
    /// The target holds it.
    Overwritten,
}

impl<'a> Arg<'a> {
    pub fn scalar(array: &HostArray) -> Self {
        Self::Scalar(match array.dtype {
            DType::Bool => (array.integer(0) != 0).into(),
            dtype if dtype.is_float() => array.float(0).into(),
            dtype if dtype.is_signed() => (array.integer(0) as i64).into(),
            _ => (array.integer(0) as u64).into(),
        })
    }

    pub fn view(self) -> View<'a> {
        match self {
            Self::View(view) => view,
            _ => unreachable!("the op reads a view here"),
        }
    }

    pub fn operand(self) -> Operand<'a> {
        match self {
            Self::View(view) => view.into(),
            Self::Scalar(value) => value.into(),
            Self::Overwritten => unreachable!("the target holds this input"),
        }
    }
}

#[derive(Clone)]
pub struct Input {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// None for a scalar.
    pub arrangement: Option<Arrangement>,
    pub data: Data,
}

pub fn tensor(dtype: DType, shape: &[usize]) -> Input {
    Input { dtype, shape: shape.to_vec(), arrangement: Some(Dense), data: Data::Plain }
}

/// A vector of these values.
pub fn given(dtype: DType, values: &[f64]) -> Input {
    tensor(dtype, &[values.len()]).holding(Data::Given(values.to_vec()))
}

/// A scalar that goes with tensors of `dtype`.
pub fn scalar(dtype: DType, value: f64) -> Input {
    Input { dtype: compute_type(dtype), shape: Vec::new(), arrangement: None, data: Data::Given(vec![value]) }
}

impl Input {
    pub fn holding(self, data: Data) -> Self {
        Self { data, ..self }
    }

    pub fn arranged(self, arrangement: Arrangement) -> Self {
        Self { arrangement: Some(arrangement), ..self }
    }

    pub fn shaped(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self }
    }

    /// The length of its rows.
    pub fn length(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// A dense input of its dtype, with an element for each of a row's.
    pub fn per_feature(&self) -> Self {
        tensor(self.dtype, &[self.length()])
    }

    /// A dense input of its dtype, which broadcasts along these of its axes.
    pub fn without(&self, axes: &[isize]) -> Self {
        let mut shape = self.shape.clone();
        axes.iter().for_each(|&axis| shape[axis_of(&self.shape, axis)] = 1);
        tensor(self.dtype, &shape)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The input whose memory it shares, in the forms that share any.
    pub overwrites: Option<usize>,
}

/// Where the results go. One that overwrites no input has a dense output of its own in the last two forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Allocating,
    Into(Arrangement),
    InPlace,
    /// An input and its output are the halves of the rows of one buffer.
    Split,
}

#[derive(Clone)]
pub struct Recipe {
    pub op: Arc<dyn TestedOp>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub form: Form,
    /// An axis along which the outputs lie end to end in one buffer, and in another the inputs that they may overwrite.
    pub joined: Option<usize>,
}

impl Recipe {
    pub fn with_outputs(op: impl TestedOp + 'static, inputs: Vec<Input>, outputs: Vec<Output>) -> Self {
        Self { op: Arc::new(op), inputs, outputs, form: Form::Into(Dense), joined: None }
    }

    /// A call with one result.
    pub fn new(op: impl TestedOp + 'static, inputs: Vec<Input>, dtype: DType, shape: Vec<usize>) -> Self {
        Self::with_outputs(op, inputs, vec![Output { dtype, shape, overwrites: Some(0) }])
    }

    /// A call whose result has the first input's shape.
    pub fn like_input(op: impl TestedOp + 'static, inputs: Vec<Input>, dtype: Option<DType>) -> Self {
        let (dtype, shape) = (dtype.unwrap_or(inputs[0].dtype), inputs[0].shape.clone());
        Self::new(op, inputs, dtype, shape)
    }

    /// A call that has a result like each of its first `count` inputs.
    pub fn like_inputs(op: impl TestedOp + 'static, inputs: Vec<Input>, count: usize) -> Self {
        let like = |(number, x): (usize, &Input)| Output {
            dtype: x.dtype,
            shape: x.shape.clone(),
            overwrites: Some(number),
        };
        let outputs = inputs[..count].iter().enumerate().map(like).collect();
        Self::with_outputs(op, inputs, outputs)
    }

    /// Asks for the first result in `dtype`.
    pub fn giving(mut self, dtype: DType) -> Self {
        self.outputs[0].dtype = dtype;
        self
    }

    /// Takes `form`, unless a result cannot share the memory of its input; then it allocates.
    pub fn in_form(self, form: Form) -> Self {
        let shares = self.outputs.iter().all(|out| {
            out.overwrites.is_none_or(|number| {
                self.inputs.get(number).is_some_and(|x| {
                    let writable = x.arrangement.is_some_and(Arrangement::is_writable);
                    writable && (x.dtype, &x.shape) == (out.dtype, &out.shape) && !x.shape.is_empty()
                })
            })
        });
        let shares = shares && (form != Form::InPlace || self.op.runs_in_place());
        let possible = shares || matches!(form, Form::Into(_));
        Self { form: if possible { form } else { Form::Allocating }, ..self }
    }

    /// Arranges the first input.
    pub fn arranged(mut self, arrangement: Arrangement) -> Self {
        self.inputs[0].arrangement = Some(arrangement);
        self
    }

    /// In the first input, or without one in the first result.
    pub fn elements(&self) -> usize {
        self.inputs.first().map_or(&self.outputs[0].shape, |x| &x.shape).iter().product()
    }

    /// The inputs' values, which depend on nothing but the call.
    pub fn generate(&self) -> Vec<HostArray> {
        let mut hasher = DefaultHasher::new();
        self.to_string().hash(&mut hasher);
        let generate = |input: &Input| {
            hasher.write_u8(0);
            input.data.generate(input.dtype, &input.shape, hasher.finish())
        };
        self.inputs.iter().map(generate).collect()
    }

    /// Compares the results with the reference. They start at element `start` of the whole ones.
    pub fn judge(&self, inputs: &[HostArray], got: &[HostArray], start: usize) -> Verdict {
        let mut judge = Judge::new(got);
        judge.start = start;
        self.op.reference(inputs, &mut judge);
        judge.complete_verdict()
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |debug: &dyn fmt::Debug| format!("{debug:?}").replace(' ', "").to_lowercase();
        write!(f, "{}", self.op)?;
        for input in &self.inputs {
            match input.arrangement {
                None => write!(f, " scalar")?,
                Some(Dense) => write!(f, " {}{}", input.dtype, word(&input.shape))?,
                Some(other) => write!(f, " {}{}:{}", input.dtype, word(&input.shape), word(&other))?,
            }
        }
        f.write_str(" ->")?;
        for output in &self.outputs {
            write!(f, " {}", output.dtype)?;
            if self.inputs.is_empty() {
                f.write_str(&word(&output.shape))?;
            }
        }
        self.joined.iter().try_for_each(|axis| write!(f, " joined({axis})"))?;
        if self.form == Form::Into(Dense) { Ok(()) } else { write!(f, " {}", word(&self.form)) }
    }
}
