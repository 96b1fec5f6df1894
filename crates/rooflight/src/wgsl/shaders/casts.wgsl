// Conversions with one rounding. WGSL's own may round either way, and leave NaN and overflow open.
#include "integers.wgsl"

fn float_to_float(x: f32, source: Type, to: Type) -> f32 {
    if to.size == 4u {
        return x;
    }
    if to.size == 1u {
        return from_fp8(rounded_to_fp8(x, to), to);
    }
    let half = rounded_to_half(bitcast<u32>(x), to);
    return select(from_f16(half), bitcast<f32>(half << 16u), to.digits == BF16.digits);
}

fn integer_to_float(n: Integer, source: Type, to: Type) -> f32 {
    if source.size <= 2u {
        return float_to_float(f32(i32(n.x)), F32, to);
    }
    let negative = is_below_zero(n, source);
    let size = negated_if(n, negative);
    let is_long = (source.size == 8u) & (size.y != 0u);
    let words = select(Integer(0u, size.x), size, is_long);
    let lift = countLeadingZeros(words.y) % 32u;
    // The top 32 bits, of which the last also says whether any below them is set.
    let top = (words.y << lift) | ((words.x >> 1u) >> (31u - lift)) | u32((words.x << lift) != 0u);
    let lost = top & 0xffu;
    var significand = top >> 8u;
    if to.size == 4u {
        significand += u32(lost + (significand & 1u) > 0x80u);
    } else {
        // Rounding to odd first makes the rounding to a half a single one.
        significand |= u32(lost != 0u);
    }
    // The significand's leading bit adds one more to the exponent.
    let bits = ((select(157u, 189u, is_long) - lift) << 23u) + significand;
    return float_to_float(bitcast<f32>(select(bits | select(0u, SIGN, negative), 0u, top == 0u)), F32, to);
}

fn integer_to_integer(n: Integer, source: Type, to: Type) -> Integer {
    return select(wrapped(n, to), of_truth(any(n != Integer())), to.kind == TRUTH);
}

// Truncates and saturates, with NaN as 0.
fn float_to_integer(x: f32, source: Type, to: Type) -> Integer {
    let size = magnitude(x);
    if to.kind == TRUTH {
        return of_truth(size != 0u);
    }
    let negative = sign_bit(x) != 0u;
    if (size < ONE) | (size > INFINITY) | (negative & (to.kind != SIGNED)) {
        return Integer();
    }
    let exponent = (size >> 23u) - 127u;
    let digits = 8u * to.size - u32(to.kind == SIGNED);
    if exponent >= digits {
        let highest = select(Integer(~0u >> ((32u - digits) % 32u), 0u), Integer(~0u, ~0u >> (digits % 2u)), to.size == 8u);
        return select(highest, ~highest, negative);
    }
    let top = (size << 8u) | SIGN;
    let place = exponent % 32u;
    let whole = Integer((top << place) << 1u, top >> (31u - place));
    return negated_if(select(Integer(whole.y, 0u), whole, exponent >= 32u), negative);
}
