// Puts elements of any type on one scale of unsigned heights, so that the LEAST or the greatest is the highest.
// A NaN is higher than any number, and the other end of the type is at 0.
#include "integers.wgsl"

const FOLD_ORDER = Type(max(FOLD_ELEMENT.size, 4u), UNSIGNED, 0u);
const FOLD_ELEMENT_BITS = select(8u * FOLD_ELEMENT.size, 1u, FOLD_ELEMENT.kind == TRUTH);
const FOLD_ELEMENT_MASK = vec2u(~0u >> (32u - min(FOLD_ELEMENT_BITS, 32u)), select(0u, ~0u, FOLD_ELEMENT_BITS > 32u));
const FOLD_TOP_BIT =
    select(vec2u(1u << ((FOLD_ELEMENT_BITS - 1u) % 32u), 0u), vec2u(0u, SIGN), FOLD_ELEMENT_BITS > 32u);
const FOLD_INTEGER_FLIP =
    select(vec2u(), FOLD_TOP_BIT, FOLD_ELEMENT.kind == SIGNED) ^ select(vec2u(), FOLD_ELEMENT_MASK, FOLD_LEAST);
const FOLD_FLOAT_FLIP = select(0u, SIGN, FOLD_LEAST);

fn fold_height_of(value: Value) -> Integer {
    if FOLD_ELEMENT.kind == FLOAT {
        return Integer(height(value.x ^ FOLD_FLOAT_FLIP), 0u);
    } else {
        return (value.xy ^ FOLD_INTEGER_FLIP) & FOLD_ELEMENT_MASK;
    }
}

fn fold_higher(a: Integer, b: Integer) -> Integer {
    if FOLD_ELEMENT.size == 8u {
        return integer_maximum(a, b, U64);
    } else {
        return Integer(max(a.x, b.x), 0u);
    }
}
