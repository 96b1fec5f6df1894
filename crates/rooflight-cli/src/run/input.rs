//! An op's inputs, and the dtypes that literals take among them.

use anyhow::{Context, Result, ensure};
use rooflight::{DType, Device, Operand, Scalar, Tensor};

use super::files::Source;
use super::literal::{Literal, Number};

pub enum Input {
    /// From a file, so its dtype never changes.
    Tensor(Tensor),
    Literal(Literal),
}

/// What an op needs its literals to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Any,
    Bool,
    Number,
    Float,
}

impl Input {
    pub fn read(device: &Device, text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "an input is blank, expected a file or a literal");
        let source = Source::parse(text);
        let is_list = text.trim_start().starts_with('[') && !source.exists();
        if !is_list && Number::parse(text).is_none() {
            ensure!(
                source.exists() || !lacks_brackets(text),
                "{} is no file, and a literal needs brackets, as in [1,2]",
                start_of(text)
            );
            return source.read(device).map(Self::Tensor);
        }
        Literal::parse(text).map(Self::Literal).with_context(|| format!("literal {}", start_of(text)))
    }

    /// A literal's numbers, and none for a file.
    pub fn numbers(&self) -> &[Number] {
        match self {
            Self::Tensor(_) => &[],
            Self::Literal(literal) => &literal.numbers,
        }
    }

    pub fn is_bare_number(&self) -> bool {
        matches!(self, Self::Literal(literal) if literal.shape.is_empty())
    }

    /// A file's tensor as it is, or a literal in `dtype`.
    pub fn into_tensor(self, device: &Device, dtype: DType) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Literal(literal) => literal.to_tensor(device, dtype),
        }
    }

    /// As [`into_tensor`](Self::into_tensor), except that a bare number is a scalar.
    pub fn into_operand(self, device: &Device, dtype: DType) -> Result<OwnedOperand> {
        if self.is_bare_number() {
            return Ok(OwnedOperand::Scalar(self.numbers()[0].into()));
        }
        self.into_tensor(device, dtype).map(OwnedOperand::Tensor)
    }
}

/// As much of a bad literal as its error repeats.
fn start_of(text: &str) -> String {
    const MOST_CHARS: usize = 40;
    text.char_indices().nth(MOST_CHARS).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// Whether `text` starts as `1,2` or `(1, 2)` does.
fn lacks_brackets(text: &str) -> bool {
    text.trim_start_matches('(').split_once(',').is_some_and(|(first, _)| Number::parse(first).is_some())
}

pub enum OwnedOperand {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl<'a> From<&'a OwnedOperand> for Operand<'a> {
    fn from(operand: &'a OwnedOperand) -> Self {
        match operand {
            OwnedOperand::Tensor(tensor) => tensor.into(),
            OwnedOperand::Scalar(scalar) => (*scalar).into(),
        }
    }
}

/// The dtype of the first file among `inputs`. With none, it is the first of bool, i64, u64, f32 and f64 that is
/// of the kind and suits every number.
pub fn shared_dtype<'a>(inputs: impl IntoIterator<Item = &'a Input>, kind: Kind) -> DType {
    let mut numbers = Vec::new();
    for input in inputs {
        match input {
            Input::Tensor(tensor) => return tensor.dtype(),
            Input::Literal(literal) => numbers.extend_from_slice(&literal.numbers),
        }
    }
    let all = |test: fn(Number) -> bool| numbers.iter().copied().all(test);
    if kind == Kind::Bool {
        DType::Bool
    } else if kind == Kind::Float || numbers.is_empty() || !all(|n| !matches!(n, Number::Float(_))) {
        if all(suits_f32) { DType::F32 } else { DType::F64 }
    } else if kind == Kind::Any && all(|n| matches!(n, Number::Bool(_))) {
        DType::Bool
    } else if all(|n| n.to_integer() <= Some(i64::MAX.into())) {
        DType::I64
    } else {
        DType::U64
    }
}

/// Whether f32 keeps an integer exactly, or a float from becoming 0 or infinite.
fn suits_f32(number: Number) -> bool {
    match number {
        Number::Bool(_) => true,
        Number::Integer(value) => value as f32 as i128 == value,
        Number::Float(value) => {
            let narrow = value as f32;
            narrow.is_finite() == value.is_finite() && (narrow == 0.0) == (value == 0.0)
        }
    }
}
