// Conversions of the floats of 8 bits, as fp8.rs has them.
#include "floats.wgsl"

// The bits of the f32 that a byte with no sign is, if it is normal.
fn fp8_widened(size: u32, dtype: Type) -> u32 {
    return (size << (24u - dtype.digits)) + ((128u - (128u >> dtype.digits)) << 23u);
}

// The last byte that is not NaN.
fn fp8_highest(dtype: Type) -> u32 {
    return select(0x7cu, 0x7eu, dtype.digits == F8E4M3.digits);
}

// Of the low byte of a word.
fn from_fp8(word: u32, dtype: Type) -> f32 {
    let size = word & 0x7fu;
    let first_normal = 1u << (dtype.digits - 1u);
    let least = bitcast<f32>(fp8_widened(first_normal, dtype) - ((dtype.digits - 1u) << 23u));
    let finite = select(fp8_widened(size, dtype), bitcast<u32>(f32(size) * least), size < first_normal);
    let number = select(finite, INFINITY, (dtype.digits == F8E5M2.digits) & (size == fp8_highest(dtype)));
    return from_bits(select(number, QUIET_NAN, size > fp8_highest(dtype)) | ((word & 0x80u) << 24u));
}

fn rounded_to_fp8(x: f32, dtype: Type) -> u32 {
    let dropped = 24u - dtype.digits;
    let least_normal = fp8_widened(1u << (dtype.digits - 1u), dtype);
    let size = min(magnitude(x), fp8_widened(fp8_highest(dtype), dtype));
    let binade = max(size & INFINITY, least_normal);
    let large = binade + (dropped << 23u);
    let steps = bitcast<u32>(bitcast<f32>(size) + bitcast<f32>(large)) - large;
    return select((steps + ((binade - least_normal) >> dropped)) | (sign_bit(x) >> 24u), 0x7fu, is_nan(x));
}
