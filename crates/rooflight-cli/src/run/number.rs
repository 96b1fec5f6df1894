//! One number, as it is typed and printed.

use std::fmt;

use anyhow::{Context, Result, ensure};
use rooflight::Scalar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlainNumber {
    Bool(bool),
    /// Within the range of i64 or of u64.
    Integer(i128),
    Float(f64),
}

impl PlainNumber {
    /// Whether `text` is a number as Python, JSON or Rust spells it, `nan`, `inf` and the bools included.
    pub fn is_spelled(text: &str) -> bool {
        let text = text.trim().to_ascii_lowercase();
        text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()
    }

    /// A number that no dtype can hold is an error.
    pub fn parse(word: &str) -> Result<Self> {
        let text = word.to_ascii_lowercase();
        if let Ok(value) = text.parse() {
            return Ok(Self::Bool(value));
        }
        let value: f64 = text.parse().ok().with_context(|| format!("expected a number, got {word:?}"))?;
        if text.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit()) {
            let fits = |value: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(value);
            let integer = text.parse().ok().filter(fits).map(Self::Integer);
            return integer
                .context("an integer has more than 64 bits; end it with .0 to round it to a float");
        }
        let mut digits = text.bytes().take_while(|&byte| byte != b'e');
        let is_lost = (value == 0.0 || value.is_infinite()) && digits.any(|byte| matches!(byte, b'1'..=b'9'));
        ensure!(!is_lost, "a number is outside the range of f64, and would become {value}");
        Ok(Self::Float(value))
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Its value, if that is a whole number.
    pub fn to_integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }
}

impl From<PlainNumber> for Scalar {
    fn from(number: PlainNumber) -> Self {
        match number {
            PlainNumber::Bool(value) => value.into(),
            PlainNumber::Integer(value @ ..0) => (value as i64).into(),
            PlainNumber::Integer(value) => (value as u64).into(),
            PlainNumber::Float(value) => value.into(),
        }
    }
}

impl fmt::Display for PlainNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
