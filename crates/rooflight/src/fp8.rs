//! The two floats of 8 bits, and their conversions. Those have no branches and no checks of overflow, so that a loop of them
//! is vectorised.

use std::fmt;

/// What follows the sign of a byte that is NaN in both formats. Every conversion gives this one, with no sign.
pub(crate) const NAN: u32 = 0x7f;
pub(crate) const SIGN: u32 = 1 << 31;
pub(crate) const INFINITY: u32 = f32::INFINITY.to_bits();

#[derive(Clone, Copy)]
pub(crate) struct Fp8Format {
    fraction_bits: u32,
    bias: u32,
    /// The last byte that is not NaN. Anything larger becomes it.
    highest: u32,
    has_infinity: bool,
}

impl Fp8Format {
    /// The fraction bits that f32 has and it lacks.
    #[inline(always)]
    pub const fn dropped(self) -> u32 {
        f32::MANTISSA_DIGITS - 1 - self.fraction_bits
    }

    /// The bits of the f32 that a byte with no sign is, if it is normal.
    #[inline(always)]
    const fn widened(self, size: u32) -> u32 {
        (size << self.dropped()) + ((127 - self.bias) << 23)
    }

    /// As the bits of an f32.
    #[inline(always)]
    pub const fn least_normal(self) -> u32 {
        self.widened(1 << self.fraction_bits)
    }

    /// Likewise.
    #[inline(always)]
    pub const fn largest(self) -> u32 {
        self.widened(self.highest)
    }

    #[inline(always)]
    fn encode(self, x: f32) -> u8 {
        let (bits, least_normal) = (x.to_bits(), self.least_normal());
        let size = (bits & !SIGN).min(self.largest());
        let binade = (size & INFINITY).max(least_normal);
        // The last place of this f32 is worth that of the result, so the addition does the rounding.
        let large = binade.wrapping_add(self.dropped() << 23);
        let steps = (f32::from_bits(size) + f32::from_bits(large)).to_bits().wrapping_sub(large);
        let byte =
            steps.wrapping_add(binade.wrapping_sub(least_normal) >> self.dropped()) | (bits & SIGN) >> 24;
        (if x.is_nan() { NAN } else { byte }) as u8
    }

    #[inline(always)]
    fn decode(self, byte: u8) -> f32 {
        let (size, first_normal) = (u32::from(byte & 0x7f), 1 << self.fraction_bits);
        let least = f32::from_bits(self.widened(first_normal) - (self.fraction_bits << 23));
        let finite =
            if size < first_normal { (size as i32 as f32 * least).to_bits() } else { self.widened(size) };
        let number = if self.has_infinity && size == self.highest { INFINITY } else { finite };
        let bits = if size > self.highest { f32::NAN.to_bits() } else { number };
        f32::from_bits(bits | u32::from(byte & 0x80) << 24)
    }
}

macro_rules! fp8 {
    ($($(#[$doc:meta])* $name:ident = $format:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        #[expect(non_camel_case_types, reason = "it is named as f16 and f32 are")]
        pub struct $name(u8);

        impl $name {
            pub(crate) const FORMAT: Fp8Format = $format;

            /// The number that is stored as this byte.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The byte that it is stored as.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// Rounds as [`Cast`](crate::Cast) does.
            #[inline(always)]
            pub fn from_f32(x: f32) -> Self {
                Self(Self::FORMAT.encode(x))
            }

            /// Its value, exactly.
            #[inline(always)]
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }
        }

        impl From<$name> for f64 {
            fn from(x: $name) -> Self {
                x.to_f32().into()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }
    )*};
}

fp8! {
    /// PyTorch's `float8_e4m3fn`, with 3 bits of fraction. It has no infinity, so anything past 448 becomes 448.
    f8_e4m3 = Fp8Format { fraction_bits: 3, bias: 7, highest: 0x7e, has_infinity: false };
    /// PyTorch's `float8_e5m2`, with 2 bits of fraction. It is finite up to 57,344, and anything from 61,440 on
    /// becomes an infinity.
    f8_e5m2 = Fp8Format { fraction_bits: 2, bias: 15, highest: 0x7c, has_infinity: true };
}
