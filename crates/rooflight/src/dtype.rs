//! Element types, at run time and at compile time.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};

use crate::error::{Error, error};
use crate::fp8::{f8_e4m3, f8_e5m2};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant is named for its Rust type")]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    BF16,
    F32,
    F64,
    F8E4M3,
    F8E5M2,
}

use DType::*;

impl DType {
    /// Every dtype.
    pub const ALL: &[DType] =
        &[Bool, U8, I8, U16, I16, U32, I32, U64, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64];

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 | F8E4M3 | F8E5M2 => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        }
    }

    /// Whether this is f16, bf16, f32 or f64.
    pub const fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// Whether this is a float of 8 bits. Those are only for storage: they are cast, moved and dequantized, and no op
    /// computes on them.
    pub const fn is_fp8(self) -> bool {
        matches!(self, F8E4M3 | F8E5M2)
    }

    /// Whether this is a signed or unsigned integer. Bool is not.
    pub const fn is_integer(self) -> bool {
        matches!(self, U8 | I8 | U16 | I16 | U32 | I32 | U64 | I64)
    }

    /// Whether it holds negative values.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Bool | U8 | U16 | U32 | U64)
    }

    /// The type that arithmetic on it is done in: f32 for narrower floats, otherwise itself.
    pub(crate) const fn compute(self) -> DType {
        match self {
            F8E4M3 | F8E5M2 | F16 | BF16 => F32,
            other => other,
        }
    }

    /// The unsigned integer of its size.
    pub(crate) const fn unsigned(self) -> DType {
        [U8, U16, U32, U64][self.size().ilog2() as usize]
    }

    /// The name in Rust, then the name in NumPy and PyTorch.
    const fn names(self) -> [&'static str; 2] {
        match self {
            Bool => ["bool", "bool"],
            U8 => ["u8", "uint8"],
            I8 => ["i8", "int8"],
            U16 => ["u16", "uint16"],
            I16 => ["i16", "int16"],
            U32 => ["u32", "uint32"],
            I32 => ["i32", "int32"],
            U64 => ["u64", "uint64"],
            I64 => ["i64", "int64"],
            F16 => ["f16", "float16"],
            BF16 => ["bf16", "bfloat16"],
            F32 => ["f32", "float32"],
            F64 => ["f64", "float64"],
            F8E4M3 => ["f8_e4m3", "float8_e4m3fn"],
            F8E5M2 => ["f8_e5m2", "float8_e5m2"],
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names()[0])
    }
}

/// Parses Rust's names (`"bf16"`) and NumPy's (`"bfloat16"`).
impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|dtype| dtype.names().contains(&name)).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|dtype| dtype.names()[0]).collect();
            error!(DType, "unknown dtype {name:?}, expected one of {}", known.join(", "))
        })
    }
}

/// A Rust type that a tensor can hold.
pub trait Element: sealed::Plain + Copy + Default + Send + Sync + 'static {
    /// Its dtype.
    const DTYPE: DType;
}

mod sealed {
    /// Has no padding, so that a slice of it can be read as bytes.
    pub trait Plain {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Plain for $type {}
        impl Element for $type {
            const DTYPE: DType = $dtype;
        }
    )*};
}

elements!(bool => Bool, u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64,
    i64 => I64, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, f8_e4m3 => F8E4M3, f8_e5m2 => F8E5M2);
