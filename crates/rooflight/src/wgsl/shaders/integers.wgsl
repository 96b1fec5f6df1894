// Integer arithmetic of every width, in pairs of words, so that no adapter needs 64-bit integers.
// The functions are named as the host's plans name them.

// Low word first, and extended from its type's width.
alias Integer = vec2u;

fn wrapped(n: Integer, dtype: Type) -> Integer {
    if dtype.size == 8u {
        return n;
    }
    let spare = 32u - 8u * dtype.size;
    let extended = i32(n.x << spare) >> spare;
    return select(Integer(n.x & (~0u >> spare), 0u), Integer(u32(extended), u32(extended >> 31u)), dtype.kind == SIGNED);
}

fn of_truth(truth: bool) -> Integer {
    return Integer(u32(truth), 0u);
}

fn is_below_zero(n: Integer, dtype: Type) -> bool {
    return (dtype.kind == SIGNED) & (i32(n.y) < 0);
}

fn is_below(a: Integer, b: Integer, dtype: Type) -> bool {
    let flip = select(0u, SIGN, dtype.kind == SIGNED);
    if dtype.size < 8u {
        return (a.x ^ flip) < (b.x ^ flip);
    }
    return select((a.y ^ flip) < (b.y ^ flip), a.x < b.x, a.y == b.y);
}

fn integer_add(a: Integer, b: Integer, dtype: Type) -> Integer {
    let low = a.x + b.x;
    return wrapped(Integer(low, a.y + b.y + u32(low < a.x)), dtype);
}

fn integer_subtract(a: Integer, b: Integer, dtype: Type) -> Integer {
    return wrapped(Integer(a.x - b.x, a.y - b.y - u32(a.x < b.x)), dtype);
}

fn integer_multiply(a: Integer, b: Integer, dtype: Type) -> Integer {
    return wrapped(Integer(a.x * b.x, rl_detail_multiply_wide(a.x, b.x).y + a.x * b.y + a.y * b.x), dtype);
}

fn integer_negative(n: Integer, dtype: Type) -> Integer {
    return integer_subtract(Integer(), n, dtype);
}

fn negated_if(n: Integer, condition: bool) -> Integer {
    return select(n, integer_negative(n, U64), condition);
}

fn integer_abs(n: Integer, dtype: Type) -> Integer {
    return wrapped(negated_if(n, is_below_zero(n, dtype)), dtype);
}

fn integer_sign(n: Integer, dtype: Type) -> Integer {
    return select(of_truth(any(n != Integer())), Integer(~0u), is_below_zero(n, dtype));
}

fn integer_bitwise_and(a: Integer, b: Integer, dtype: Type) -> Integer {
    return a & b;
}

fn integer_bitwise_or(a: Integer, b: Integer, dtype: Type) -> Integer {
    return a | b;
}

fn integer_bitwise_xor(a: Integer, b: Integer, dtype: Type) -> Integer {
    return a ^ b;
}

// WGSL takes a count modulo 32. A negative one has a high word, and so is past the width.
fn is_within_width(count: Integer, dtype: Type) -> bool {
    return (count.y == 0u) & (count.x < 8u * dtype.size);
}

fn integer_left_shift(n: Integer, count: Integer, dtype: Type) -> Integer {
    let by = count.x % 32u;
    let near = Integer(n.x << by, (n.y << by) | ((n.x >> 1u) >> (31u - by)));
    let shifted = select(near, Integer(0u, near.x), count.x >= 32u);
    return select(Integer(), wrapped(shifted, dtype), is_within_width(count, dtype));
}

// A negative number is flipped before and after, so that ones come in.
fn integer_right_shift(n: Integer, count: Integer, dtype: Type) -> Integer {
    let fill = Integer(select(0u, ~0u, is_below_zero(n, dtype)));
    let bits = n ^ fill;
    let by = count.x % 32u;
    let near = Integer((bits.x >> by) | ((bits.y << 1u) << (31u - by)), bits.y >> by);
    return fill ^ select(Integer(), select(near, Integer(near.y, 0u), count.x >= 32u), is_within_width(count, dtype));
}

fn doubled(n: Integer) -> Integer {
    return Integer(n.x << 1u, (n.y << 1u) | (n.x >> 31u));
}

// Long division, a bit at a time. The quotient moves in as the dividend moves out.
fn long_quotient(dividend: Integer, divisor: Integer) -> Integer {
    var bits = dividend;
    var rest = Integer();
    for (var left = 64u; left > 0u; left--) {
        rest = doubled(rest) | Integer(bits.y >> 31u, 0u);
        let fits = !is_below(rest, divisor, U64);
        rest = select(rest, integer_subtract(rest, divisor, U64), fits);
        bits = doubled(bits) | of_truth(fits);
    }
    return bits;
}

fn integer_divide(a: Integer, b: Integer, dtype: Type) -> Integer {
    let dividend = negated_if(a, is_below_zero(a, dtype));
    let divisor = negated_if(b, is_below_zero(b, dtype));
    var whole = Integer(dividend.x / max(divisor.x, 1u), 0u);
    if (dtype.size == 8u) & ((dividend.y | divisor.y) != 0u) {
        whole = long_quotient(dividend, divisor);
    }
    let signed = negated_if(whole, is_below_zero(a, dtype) != is_below_zero(b, dtype));
    return select(wrapped(signed, dtype), Integer(), all(b == Integer()));
}

fn integer_trunc_divide(a: Integer, b: Integer, dtype: Type) -> Integer {
    return integer_divide(a, b, dtype);
}

fn integer_floor_divide(a: Integer, b: Integer, dtype: Type) -> Integer {
    let whole = integer_divide(a, b, dtype);
    let is_inexact = any(b != Integer()) & any(integer_multiply(whole, b, dtype) != a);
    return integer_subtract(whole, of_truth(is_inexact & (is_below_zero(a, dtype) != is_below_zero(b, dtype))), dtype);
}

fn integer_remainder(a: Integer, b: Integer, dtype: Type) -> Integer {
    let rest = integer_subtract(a, integer_multiply(integer_floor_divide(a, b, dtype), b, dtype), dtype);
    return select(rest, Integer(), all(b == Integer()));
}

fn integer_minimum(a: Integer, b: Integer, dtype: Type) -> Integer {
    return select(b, a, is_below(a, b, dtype));
}

fn integer_maximum(a: Integer, b: Integer, dtype: Type) -> Integer {
    return select(a, b, is_below(a, b, dtype));
}

fn power(base: Integer, exponent: Integer, inverted: bool, dtype: Type) -> Integer {
    // Only 1 and -1 have a reciprocal that does not truncate to 0.
    let is_unit = all(negated_if(base, is_below_zero(base, dtype)) == Integer(1u, 0u));
    var square = select(base, Integer(), inverted & !is_unit);
    var result = Integer(1u, 0u);
    var rest = negated_if(exponent, inverted);
    while any(rest != Integer()) {
        result = select(result, integer_multiply(result, square, dtype), (rest.x & 1u) != 0u);
        square = integer_multiply(square, square, dtype);
        rest = Integer((rest.x >> 1u) | (rest.y << 31u), rest.y >> 1u);
    }
    return result;
}

fn integer_pow(base: Integer, exponent: Integer, dtype: Type) -> Integer {
    return power(base, exponent, is_below_zero(exponent, dtype), dtype);
}

fn integer_powi(base: Integer, exponent: i32, dtype: Type) -> Integer {
    return power(base, Integer(u32(exponent), u32(exponent >> 31u)), exponent < 0, dtype);
}

fn integer_equal(a: Integer, b: Integer, dtype: Type) -> Integer {
    return of_truth((a.x == b.x) & ((dtype.size < 8u) | (a.y == b.y)));
}

fn integer_not_equal(a: Integer, b: Integer, dtype: Type) -> Integer {
    return of_truth(integer_equal(a, b, dtype).x == 0u);
}

fn integer_less(a: Integer, b: Integer, dtype: Type) -> Integer {
    return of_truth(is_below(a, b, dtype));
}

fn integer_less_equal(a: Integer, b: Integer, dtype: Type) -> Integer {
    return of_truth(!is_below(b, a, dtype));
}
