//! Host arrays of any dtype, and exact conversions between their bits and f64 or i128.

use rooflight::DType::{self, *};
use rooflight::{Cast, Device, Result, Tensor, View, f16};

use crate::fp8;

/// Those that ops compute on, which are all but fp8.
pub const DTYPES: &[DType] = &[Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64];

/// Row-major elements in native byte order.
#[derive(Clone, Debug)]
pub struct HostArray {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl HostArray {
    /// Takes the low bits of as many items as the shape holds.
    pub fn from_bits(dtype: DType, shape: &[usize], bits: impl IntoIterator<Item = u64>) -> Self {
        let len: usize = shape.iter().product();
        let mut array = Self { dtype, shape: shape.to_vec(), bytes: vec![0; len * dtype.size()] };
        (0..len).zip(bits).for_each(|(index, bits)| array.set_bits(index, bits));
        array
    }

    pub fn of_tensor(tensor: &Tensor) -> Result<Self> {
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), bytes: tensor.to_bytes()? })
    }

    pub fn of_view(device: &Device, view: View<'_>) -> Result<Self> {
        Self::of_tensor(&Cast::to(view.dtype()).run(device, view)?)
    }

    /// With 0, of the same sign, for each float that is subnormal as an f32.
    pub fn flushed(&self) -> Self {
        let flush = |index| match self.dtype.is_float().then(|| self.float(index)) {
            Some(value) if value.abs() < f64::from(f32::MIN_POSITIVE) => {
                bits_of_float(self.dtype, value * 0.0)
            }
            _ => self.bits(index),
        };
        Self::from_bits(self.dtype, &self.shape, (0..self.len()).map(flush))
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn bits(&self, index: usize) -> u64 {
        match self.dtype.size() {
            1 => self.bytes[index].into(),
            2 => u16::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            4 => u32::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            _ => u64::from_ne_bytes(self.bytes.as_chunks().0[index]),
        }
    }

    #[inline]
    pub fn set_bits(&mut self, index: usize, bits: u64) {
        match self.dtype.size() {
            1 => self.bytes[index] = bits as u8,
            2 => self.bytes.as_chunks_mut().0[index] = (bits as u16).to_ne_bytes(),
            4 => self.bytes.as_chunks_mut().0[index] = (bits as u32).to_ne_bytes(),
            _ => self.bytes.as_chunks_mut().0[index] = bits.to_ne_bytes(),
        }
    }

    #[inline]
    pub fn float(&self, index: usize) -> f64 {
        float_of(self.dtype, self.bits(index))
    }

    pub fn floats(&self) -> Vec<f64> {
        (0..self.len()).map(|index| self.float(index)).collect()
    }

    #[inline]
    pub fn integer(&self, index: usize) -> i128 {
        integer_of(self.dtype, self.bits(index))
    }
}

#[inline]
pub fn float_of(dtype: DType, bits: u64) -> f64 {
    match dtype {
        F16 => f16::from_bits(bits as u16).to_f64(),
        BF16 => f32::from_bits((bits as u32) << 16).into(),
        F32 => f32::from_bits(bits as u32).into(),
        F64 => f64::from_bits(bits),
        F8E4M3 | F8E5M2 => fp8::value_of(dtype, bits),
        _ => integer_of(dtype, bits) as f64,
    }
}

#[inline]
pub fn integer_of(dtype: DType, bits: u64) -> i128 {
    let unused = 64 - 8 * dtype.size();
    match dtype {
        Bool => (bits as u8 != 0).into(),
        _ if dtype.is_signed() => (((bits << unused) as i64) >> unused).into(),
        _ => (bits << unused >> unused).into(),
    }
}

/// The lowest and highest values of bool or an integer dtype.
pub fn range(dtype: DType) -> (i128, i128) {
    let width = if dtype == Bool { 1 } else { 8 * dtype.size() };
    let lowest = if dtype.is_signed() { -(1 << (width - 1)) } else { 0 };
    (lowest, lowest + (1 << width) - 1)
}

/// The type that arithmetic on `dtype` is done in.
pub fn compute_type(dtype: DType) -> DType {
    if matches!(dtype, F8E4M3 | F8E5M2 | F16 | BF16) { F32 } else { dtype }
}

/// A float dtype's significant bits, and the exponent of its largest finite value.
pub fn format(dtype: DType) -> (i32, i32) {
    match dtype {
        F16 => (11, 15),
        BF16 => (8, 127),
        F32 => (24, 127),
        _ => (53, 1023),
    }
}

/// For exponents of normal f64.
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The exponent of the power of two at or below a normal value.
pub fn exponent_of(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

/// The nearest value of a float dtype, with ties to even, in one rounding.
#[inline]
pub fn rounded(dtype: DType, value: f64) -> f64 {
    match dtype {
        F32 => f64::from(value as f32),
        F16 | BF16 if value.is_finite() => {
            let (digits, highest) = format(dtype);
            let last_digit = exponent_of(value).max(1 - highest) - (digits - 1);
            let nearest = (value * power_of_two(-last_digit)).round_ties_even() * power_of_two(last_digit);
            if exponent_of(nearest) > highest { f64::INFINITY.copysign(value) } else { nearest }
        }
        F8E4M3 | F8E5M2 => fp8::value_of(dtype, fp8::nearest(dtype, value)),
        _ => value,
    }
}

/// Casts a float: rounds to a float dtype, and truncates and saturates to an integer.
#[inline]
pub fn bits_of_float(dtype: DType, value: f64) -> u64 {
    let nearest = rounded(dtype, value);
    match dtype {
        F16 => f16::from_f32(nearest as f32).to_bits().into(),
        BF16 => ((nearest as f32).to_bits() >> 16).into(),
        F32 => (nearest as f32).to_bits().into(),
        F64 => value.to_bits(),
        F8E4M3 | F8E5M2 => fp8::nearest(dtype, value),
        Bool => (value != 0.0).into(),
        _ => bits_of_integer(dtype, (value as i128).clamp(range(dtype).0, range(dtype).1)),
    }
}

/// Casts an integer: wraps to an integer dtype, and rounds once to a float.
#[inline]
pub fn bits_of_integer(dtype: DType, value: i128) -> u64 {
    if dtype == Bool {
        return (value != 0).into();
    }
    if dtype.is_integer() {
        return value as u64 & (u64::MAX >> (64 - 8 * dtype.size()));
    }
    let width = value.unsigned_abs().checked_ilog2().map_or(0, |log| log as i32 + 1);
    let step = 1i128 << (width - format(dtype).0).max(0);
    let (steps, rest) = (value.div_euclid(step), value.rem_euclid(step));
    let up = 2 * rest > step || (2 * rest == step && steps % 2 != 0);
    bits_of_float(dtype, ((steps + i128::from(up)) * step) as f64)
}

/// An element as people read it.
pub fn show(dtype: DType, bits: u64) -> String {
    match dtype {
        _ if compute_type(dtype).is_float() => format!("{:?} ({bits:#x})", float_of(dtype, bits)),
        Bool => bits.to_string(),
        _ => integer_of(dtype, bits).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_once_to_even() {
        for dtype in [F16, BF16] {
            for bits in 0..bits_of_float(dtype, f64::INFINITY) - 1 {
                let middle = float_of(dtype, bits).midpoint(float_of(dtype, bits + 1));
                let around = [middle.next_down(), middle, middle.next_up()];
                assert_eq!(
                    around.map(|value| bits_of_float(dtype, value)),
                    [bits, bits + bits % 2, bits + 1]
                );
            }
        }
        assert_eq!([65519.9, 65520.0].map(|value| rounded(F16, value)), [65504.0, f64::INFINITY]);
    }

    #[test]
    fn integers_round_once() {
        assert_eq!(float_of(BF16, bits_of_integer(BF16, (1 << 24) + (1 << 16) + 1)), 16908288.0);
        for value in [(1i64 << 60) + (1 << 36) + 1, -(1 << 60) - (1 << 36), i64::MAX, 0, -3] {
            assert_eq!(bits_of_integer(F32, value.into()), u64::from((value as f32).to_bits()));
        }
    }
}
