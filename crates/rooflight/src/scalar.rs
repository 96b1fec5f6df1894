//! Single numbers as operands.

use std::fmt;

use half::{bf16, f16};

use crate::DType;
use crate::error::{Result, ensure, error};
use crate::fp8::{f8_e4m3, f8_e5m2};

/// A number that takes the type its op computes in. Make one with `From`, from any element type or `usize`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is named for its kind")]
pub enum Scalar {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

impl Scalar {
    /// The dtype it takes where no tensor decides.
    pub(crate) fn default_dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Integer(_) => DType::I64,
            Self::Float(_) => DType::F32,
        }
    }

    /// The lowest value of `dtype`, and what stands for a missing one: NaN, or else the highest.
    pub(crate) fn ends_of(dtype: DType) -> [Self; 2] {
        if dtype.compute().is_float() {
            return [f64::NEG_INFINITY, f64::NAN].map(Self::from);
        }
        integer_range(dtype).map(Self::Integer)
    }

    /// The highest value of `dtype`, which for floats is infinite.
    pub(crate) fn highest(dtype: DType) -> Self {
        if dtype.is_float() { f64::INFINITY.into() } else { Self::ends_of(dtype)[1] }
    }

    /// Whether it is a float, even a whole one.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// Its value, if that is a whole number.
    pub fn to_integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    /// An element, from its bytes in native order.
    pub(crate) fn from_bytes(bytes: &[u8], dtype: DType) -> Self {
        macro_rules! read {
            ($($dtype:ident $type:ty),*) => {
                match dtype {
                    DType::Bool => Self::Bool(bytes[0] != 0),
                    DType::F8E4M3 => f8_e4m3::from_bits(bytes[0]).into(),
                    DType::F8E5M2 => f8_e5m2::from_bits(bytes[0]).into(),
                    $(DType::$dtype => <$type>::from_ne_bytes(bytes.try_into().expect("it is one element")).into(),)*
                }
            };
        }
        read!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64)
    }

    /// The nearest f64.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The nearest f16, bf16 or f32, after one rounding.
    pub(crate) fn nearest(self, dtype: DType) -> f32 {
        let exact = self.to_f64();
        let single = if let Self::Integer(value) = self { value as f32 } else { exact as f32 };
        // An inexact f32 must not pass for a tie between two halves, which an odd one never is.
        let odd = match f64::from(single) {
            near if near < exact && single.to_bits() & 1 == 0 => single.next_up(),
            near if near > exact && single.to_bits() & 1 == 0 => single.next_down(),
            _ => single,
        };
        match dtype {
            DType::F16 => f16::from_f32(odd).into(),
            DType::BF16 => bf16::from_f32(odd).into(),
            _ => single,
        }
    }

    /// The bits of its value in `dtype`'s compute type, which are the low ones of the result.
    pub(crate) fn bits(self, dtype: DType) -> Result<u64> {
        let integer = match (self, dtype.compute()) {
            (Self::Bool(value), _) => return Self::from(u8::from(value)).bits(dtype),
            (Self::Float(value), DType::F32) => return Ok((value as f32).to_bits().into()),
            (Self::Float(value), DType::F64) => return Ok(value.to_bits()),
            (Self::Integer(value), DType::F32) => return Ok((value as f32).to_bits().into()),
            (Self::Integer(value), DType::F64) => return Ok((value as f64).to_bits()),
            (Self::Integer(value), _) => value,
            (Self::Float(value), _) if value.fract() == 0.0 => value as i128,
            _ => {
                return Err(error!(
                    DType,
                    "{dtype} cannot hold the scalar {self}; cast to a float dtype first"
                ));
            }
        };
        let [lowest, highest] = integer_range(dtype);
        ensure!(
            (lowest..=highest).contains(&integer),
            Argument,
            "{dtype} cannot hold the scalar {self}: its range is {lowest} to {highest}"
        );
        Ok(integer as u64)
    }
}

pub(crate) fn integer_range(dtype: DType) -> [i128; 2] {
    let width = if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
    let lowest = if dtype.is_signed() { -(1i128 << (width - 1)) } else { 0 };
    [lowest, lowest + (1 << width) - 1]
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

macro_rules! scalars {
    ($variant:ident: $($type:ty),*) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

scalars!(Bool: bool);
scalars!(Integer: u8, i8, u16, i16, u32, i32, u64, i64);
scalars!(Float: f8_e4m3, f8_e5m2, f16, bf16, f32, f64);

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}
