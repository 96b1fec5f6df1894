//! One number, as it is typed.

use anyhow::{Context, Result, ensure};
use rooflight::Scalar;

/// Whether `text` is a number as Python, JSON or Rust spells it, `nan`, `inf` and the bools included.
pub fn is_number(text: &str) -> bool {
    let text = text.trim().to_ascii_lowercase();
    text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()
}

/// A number that no dtype can hold is an error.
pub fn parse_number(word: &str) -> Result<Scalar> {
    let text = word.to_ascii_lowercase();
    if let Ok(value) = text.parse() {
        return Ok(Scalar::Bool(value));
    }
    let value: f64 = text.parse().ok().with_context(|| format!("expected a number, got {word:?}"))?;
    if text.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit()) {
        let fits = |value: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(value);
        let integer = text.parse().ok().filter(fits).map(Scalar::Integer);
        return integer.context("an integer has more than 64 bits; end it with .0 to round it to a float");
    }
    let mut digits = text.bytes().take_while(|&byte| byte != b'e');
    let is_lost = (value == 0.0 || value.is_infinite()) && digits.any(|byte| matches!(byte, b'1'..=b'9'));
    ensure!(!is_lost, "a number is outside the range of f64, and would become {value}");
    Ok(Scalar::Float(value))
}
