//! An op's inputs, and the dtypes that literals take among them.

use anyhow::{Context, Result, ensure};
use rooflight::{DType, Device, Domain, Scalar, Tensor};

use super::files::InputFile;
use super::literal::Literal;
use super::number::is_number;

pub enum GivenInput {
    /// From a file, so its dtype never changes.
    Tensor(Tensor),
    Literal(Literal),
}

/// The float dtype of literals that have no file beside them.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Double,
    /// For a device that has no f64, and that the user insists on.
    Single,
}

impl GivenInput {
    pub fn is_literal(text: &str) -> bool {
        is_number(text) || (text.trim_start().starts_with('[') && !InputFile::parse(text).exists())
    }

    pub fn read(device: &Device, text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "an input is blank, expected a file or a literal");
        if !Self::is_literal(text) {
            let source = InputFile::parse(text);
            ensure!(
                source.exists() || !lacks_brackets(text),
                "{} is no file, and a literal needs brackets, as in [1,2]",
                start_of(text)
            );
            ensure!(
                source.exists() || text.contains(char::is_alphabetic),
                "{} is no file, and no number such as -1234.5",
                start_of(text)
            );
            return source.read(device).map(Self::Tensor);
        }
        Literal::parse(text).map(Self::Literal).with_context(|| format!("literal {}", start_of(text)))
    }

    /// A file's dtype, and none for a literal.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(tensor) => Some(tensor.dtype()),
            Self::Literal(_) => None,
        }
    }

    /// A literal's numbers, and none for a file.
    pub fn numbers(&self) -> &[Scalar] {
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
}

/// As much of a bad literal as its error repeats.
fn start_of(text: &str) -> String {
    const MOST_CHARS: usize = 40;
    text.char_indices().nth(MOST_CHARS).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// Whether `text` starts as `1,2` or `(1, 2)` does.
fn lacks_brackets(text: &str) -> bool {
    text.trim_start_matches('(').split_once(',').is_some_and(|(first, _)| is_number(first))
}

/// The dtype of the first file among `inputs`. With none, it is the first of bool, i64, u64 and f64 that is of the domain
/// and suits every number.
pub fn shared_dtype(inputs: &[&GivenInput], domain: Domain) -> DType {
    let all = |test: fn(Scalar) -> bool| inputs.iter().flat_map(|input| input.numbers()).copied().all(test);
    let is_empty = inputs.iter().all(|input| input.numbers().is_empty());
    if let Some(dtype) = inputs.iter().find_map(|input| input.dtype()) {
        dtype
    } else if domain == Domain::Bools {
        DType::Bool
    } else if domain == Domain::Floats || is_empty || !all(|n| !n.is_float()) {
        DType::F64
    } else if domain.contains(DType::Bool) && all(|n| matches!(n, Scalar::Bool(_))) {
        DType::Bool
    } else if all(|n| n.to_integer() <= Some(i64::MAX.into())) {
        DType::I64
    } else {
        DType::U64
    }
}

impl Precision {
    /// As [`shared_dtype`], with floats of this precision.
    pub fn dtype(self, inputs: &[&GivenInput], domain: Domain) -> Result<DType> {
        let dtype = shared_dtype(inputs, domain);
        if self == Self::Double || dtype != DType::F64 || inputs.iter().any(|input| input.dtype().is_some()) {
            return Ok(dtype);
        }
        for number in inputs.iter().flat_map(|input| input.numbers()) {
            ensure!(
                suits_f32(number.to_f64()),
                "wgpu has no f64, and f32 would change {number}; leave out --device"
            );
        }
        Ok(DType::F32)
    }
}

/// Whether it is an f32, or how one prints.
fn suits_f32(value: f64) -> bool {
    let narrow = value as f32;
    value.is_nan() || f64::from(narrow) == value || narrow.to_string().parse() == Ok(value)
}
