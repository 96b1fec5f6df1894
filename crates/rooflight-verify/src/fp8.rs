//! The floats of 8 bits, from their definitions.

use rooflight::DType::{self, F8E4M3, F8E5M2};

pub const FP8: [DType; 2] = [F8E4M3, F8E5M2];
/// The one NaN that a conversion gives.
const NAN: u64 = 0x7f;

/// What a byte with no sign would be if the format had no infinity and no NaN.
fn magnitude(dtype: DType, byte: u64) -> f64 {
    let (steps, bias) = if dtype == F8E4M3 { (8, 7) } else { (4, 15) };
    let (exponent, fraction) = ((byte / steps) as i32, (byte % steps) as f64 / steps as f64);
    if exponent == 0 { fraction * 2f64.powi(1 - bias) } else { (1.0 + fraction) * 2f64.powi(exponent - bias) }
}

/// The last byte that is not NaN.
fn highest(dtype: DType) -> u64 {
    if dtype == F8E4M3 { 0x7e } else { 0x7c }
}

pub fn value_of(dtype: DType, byte: u64) -> f64 {
    let size = match byte & 0x7f {
        own if own > highest(dtype) => f64::NAN,
        0x7c if dtype == F8E5M2 => f64::INFINITY,
        own => magnitude(dtype, own),
    };
    if byte & 0x80 == 0 { size } else { -size }
}

/// The byte of the nearest value, or at a tie the even one.
pub fn nearest(dtype: DType, value: f64) -> u64 {
    let passes = |byte: u64| {
        let middle = magnitude(dtype, byte - 1).midpoint(magnitude(dtype, byte));
        byte <= highest(dtype) && (value.abs() > middle || (value.abs() == middle && byte.is_multiple_of(2)))
    };
    let size = (0..7).rev().fold(0, |byte, bit| if passes(byte | 1 << bit) { byte | 1 << bit } else { byte });
    if value.is_nan() { NAN } else { size | u64::from(value.is_sign_negative()) << 7 }
}

/// Each value that lies midway between two positive neighbours, or between the highest and where the next would be.
pub fn ties(dtype: DType) -> impl Iterator<Item = f64> {
    (0..=highest(dtype)).map(move |byte| magnitude(dtype, byte).midpoint(magnitude(dtype, byte + 1)))
}
