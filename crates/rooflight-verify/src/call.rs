//! One call of an op, described apart from any device.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rooflight::{DType, Device, Operand, Result, Scalar, Tensor, View, ViewMut};

use crate::array::{Array, compute_type};
use crate::data::Data;
use crate::failure::Verdict;
use crate::judge::Judge;
use crate::limits;
use crate::placement::Arrangement::{self, Dense};

/// An op with its options. It displays as its name and the options that are set.
pub trait Op: fmt::Display + Send + Sync {
    /// Calls the library. It returns a tensor for [`Target::New`].
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Option<Tensor>>;

    /// Tells the judge what each element of the result must be.
    fn reference(&self, inputs: &[Array], judge: &mut Judge<'_>);

    /// False for an op that only moves, compares or converts elements, which no device may flush.
    fn computes(&self) -> bool {
        true
    }

    /// False for an op with no form in place, even where its result is like its input.
    fn runs_in_place(&self) -> bool {
        true
    }
}

pub enum Target<'a> {
    New(DType, &'a [usize]),
    Into(ViewMut<'a>),
    /// The first input.
    InPlace(ViewMut<'a>),
}

/// Calls the form of a library op that a [`Target`] asks for, with `x` and any operands after it.
macro_rules! launch {
    ($op:expr, $device:expr, $target:expr, $x:expr $(, $rest:expr)*) => {
        match $target {
            Target::New(..) => $op.run($device, $x $(, $rest)*).map(Some),
            Target::Into(out) => $op.run_into($device, $x $(, $rest)*, out).map(|()| None),
            Target::InPlace(x) => $op.run_in_place($device, x $(, $rest)*).map(|()| None),
        }
    };
}

/// As [`launch`], for an op that cannot run in place.
macro_rules! launch_apart {
    ($op:expr, $device:expr, $target:expr, $x:expr) => {
        match $target {
            Target::New(..) => $op.run($device, $x).map(Some),
            Target::Into(out) => $op.run_into($device, $x, out).map(|()| None),
            Target::InPlace(_) => unreachable!("the op has no form in place"),
        }
    };
}

pub(crate) use {launch, launch_apart};

/// An input as the library takes it.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    View(View<'a>),
    Scalar(Scalar),
}

impl<'a> Arg<'a> {
    pub fn scalar(array: &Array) -> Self {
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
            Self::Scalar(_) => unreachable!("only elementwise ops take scalars"),
        }
    }

    pub fn operand(self) -> Operand<'a> {
        match self {
            Self::View(view) => view.into(),
            Self::Scalar(value) => value.into(),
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
}

/// Where a result goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Allocating,
    Into(Arrangement),
    InPlace,
    /// The first input and the output are the halves of the rows of one buffer.
    Split,
}

#[derive(Clone)]
pub struct Call {
    pub op: Arc<dyn Op>,
    pub inputs: Vec<Input>,
    /// The result's.
    pub dtype: DType,
    /// The result's.
    pub shape: Vec<usize>,
    pub form: Form,
}

impl Call {
    pub fn new(op: impl Op + 'static, inputs: Vec<Input>, dtype: DType, shape: Vec<usize>) -> Self {
        Self { op: Arc::new(op), inputs, dtype, shape, form: Form::Into(Dense) }
    }

    /// A call whose result has the first input's shape.
    pub fn like_input(op: impl Op + 'static, inputs: Vec<Input>, dtype: Option<DType>) -> Self {
        let (dtype, shape) = (dtype.unwrap_or(inputs[0].dtype), inputs[0].shape.clone());
        Self::new(op, inputs, dtype, shape)
    }

    /// Takes `form`, unless the result cannot share the first input's memory; then it allocates.
    pub fn in_form(self, form: Form) -> Self {
        let shares = self.inputs.first().is_some_and(|x| {
            let writable = x.arrangement.is_some_and(Arrangement::is_writable);
            writable && (x.dtype, &x.shape) == (self.dtype, &self.shape) && !x.shape.is_empty()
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

    /// In the first input, or without one in the result.
    pub fn elements(&self) -> usize {
        self.inputs.first().map_or(&self.shape, |x| &x.shape).iter().product()
    }

    /// The inputs' values, which depend on nothing but the call.
    pub fn generate(&self) -> Vec<Array> {
        let mut hasher = DefaultHasher::new();
        self.to_string().hash(&mut hasher);
        let generate = |input: &Input| {
            hasher.write_u8(0);
            input.data.generate(input.dtype, &input.shape, hasher.finish())
        };
        self.inputs.iter().map(generate).collect()
    }

    /// Compares `got` with the reference. It starts at element `start` of the whole result.
    pub fn judge(&self, inputs: &[Array], got: &Array, start: usize) -> Verdict {
        let mut judge = Judge::new(got);
        judge.start = start;
        self.op.reference(inputs, &mut judge);
        judge.complete_verdict()
    }

    /// As [`judge`](Self::judge), but wgpu's arithmetic may take subnormal inputs and results for 0.
    pub fn judge_on(&self, device: &Device, inputs: &[Array], got: &Array) -> Verdict {
        let verdict = self.judge(inputs, got, 0);
        if verdict.is_ok() || !self.op.computes() || !limits::is_wgpu(device) {
            return verdict;
        }
        let mut judge = Judge::flushing(got);
        self.op.reference(inputs, &mut judge);
        let mut judge = judge.appeal();
        self.op.reference(&inputs.iter().map(Array::flushed).collect::<Vec<_>>(), &mut judge);
        judge.complete_verdict()
    }
}

impl fmt::Display for Call {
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
        write!(f, " -> {}", self.dtype)?;
        if self.inputs.is_empty() {
            f.write_str(&word(&self.shape))?;
        }
        if self.form == Form::Into(Dense) { Ok(()) } else { write!(f, " {}", word(&self.form)) }
    }
}
