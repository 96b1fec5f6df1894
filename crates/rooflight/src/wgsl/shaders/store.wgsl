// Vector stores. A template, as operand.wgsl is, for the operands that are written.
//
// The host gives it `operand_put` for a cell of its binding. If it HAS_EDGES, a cell is one word. WGSL stores
// nothing smaller, so if it SPLITS_WORDS they are atomics, and `operand_merge` replaces some bits of one.

// A sum of sizes is NaN only if one of them is. It takes an instruction for each, where a test of the bits takes three.
fn operand_with_plain_nans(values: array<Value, OPERAND_VECTOR>) -> array<Value, OPERAND_VECTOR> {
    var sizes = abs(as_float(values[0]));
    for (var i = 1u; i < OPERAND_VECTOR; i++) {
        sizes += abs(as_float(values[i]));
    }
    var plain = values;
    if is_nan(sizes) {
        for (var i = 0u; i < OPERAND_VECTOR; i++) {
            plain[i].x = select(values[i].x, QUIET_NAN, is_nan(as_float(values[i])));
        }
    }
    return plain;
}

// Rounds floats to nearest even, and wraps integers.
fn operand_pack(given: array<Value, OPERAND_VECTOR>) -> operand_Raw {
    var values = given;
    if OPERAND_TYPE.digits == BF16.digits {
        values = operand_with_plain_nans(given);
    }
    var raw: operand_Raw;
    for (var i = 0u; i < OPERAND_VECTOR; i++) {
        const WORD = i * OPERAND_SIZE / 4u;
        const SHIFT = i * OPERAND_SIZE % 4u * 8u;
        if OPERAND_SIZE >= 4u {
            for (var w = 0u; w < OPERAND_ELEMENT_WORDS; w++) {
                raw[WORD + w] = values[i][w];
            }
        } else if OPERAND_SIZE == 1u && OPERAND_TYPE.kind == FLOAT {
            raw[WORD] |= rounded_to_fp8(as_float(values[i]), OPERAND_TYPE) << SHIFT;
        } else if OPERAND_TYPE.digits == BF16.digits {
            let rounded = (values[i].x | ((values[i].x >> 16u) & 1u)) + 0x7fffu;
            raw[WORD] |= select(rounded >> 16u, rounded & 0xffff0000u, SHIFT > 0u);
        } else if OPERAND_TYPE.kind == FLOAT {
            raw[WORD] |= rounded_to_half(values[i].x, OPERAND_TYPE) << SHIFT;
        } else {
            raw[WORD] |= (values[i].x & (~0u >> (32u - min(8u * OPERAND_SIZE, 32u)))) << SHIFT;
        }
    }
    return raw;
}

fn operand_put_unit(unit: u32, words: vec4u) {
    for (var c = 0u; c < OPERAND_UNIT_CELLS; c++) {
        var cell: vec4u;
        for (var w = 0u; w < OPERAND_CELL_WORDS; w++) {
            cell[w] = words[c * OPERAND_CELL_WORDS + w];
        }
        operand_put(unit * OPERAND_UNIT_CELLS + c, cell);
    }
}

// A loop, to keep this rare path short. The words move down, since a varying index would put them in memory.
fn operand_store_part(first_word: u32, span: Span, raw: operand_Raw) {
    var bytes = clamp(vec2i(span.start, span.end), vec2i(0), vec2i(i32(OPERAND_VECTOR))) * i32(OPERAND_SIZE);
    var words = raw;
    for (var word = first_word; bytes.y > 0; word++) {
        let own = vec2u(clamp(bytes, vec2i(0), vec2i(4)));
        if own.x + 4u == own.y {
            operand_put(word, vec4u(words[0]));
        } else if OPERAND_SPLITS_WORDS {
            if own.x < own.y {
                operand_merge(word, words[0], ((1u << (8u * (own.y - own.x))) - 1u) << (8u * own.x));
            }
        }
        bytes -= 4;
        for (var w = 1u; w < OPERAND_WORDS; w++) {
            words[w - 1u] = words[w];
        }
    }
}

// A shifted operand takes stores only at its aligned addresses.
fn operand_store_raw_at(first: u32, span: Span, raw: operand_Raw) {
    if OPERAND_IS_DENSE {
        if span.start <= 0 && span.end >= i32(OPERAND_VECTOR) {
            for (var u = 0u; u < OPERAND_UNITS; u++) {
                var unit: vec4u;
                for (var w = 0u; w < OPERAND_UNIT_WORDS; w++) {
                    unit[w] = raw[u * OPERAND_UNIT_WORDS + w];
                }
                operand_put_unit(first / OPERAND_PER_UNIT + u, unit);
            }
        } else if OPERAND_HAS_EDGES {
            if span.end > max(span.start, 0) {
                operand_store_part(first / OPERAND_PER_UNIT * OPERAND_UNIT_WORDS, span, raw);
            }
        }
    } else if OPERAND_ACCESS == STRIDED {
        for (var i = 0u; i < OPERAND_VECTOR; i++) {
            const WORD = i * OPERAND_SIZE / 4u;
            let element = first + i * operand_stride(OPERAND_VECTOR_AXIS);
            if span.start <= i32(i) && i32(i) < span.end {
                if OPERAND_SIZE < 4u {
                    let shift = element % OPERAND_PER_UNIT * OPERAND_SIZE * 8u;
                    let bits = raw[WORD] >> (i * OPERAND_SIZE % 4u * 8u);
                    const MASK = ~0u >> (32u - min(8u * OPERAND_SIZE, 32u));
                    operand_merge(element / OPERAND_PER_UNIT, bits << shift, MASK << shift);
                } else {
                    var unit: vec4u;
                    for (var w = 0u; w < OPERAND_ELEMENT_WORDS; w++) {
                        unit[w] = raw[WORD + w];
                    }
                    operand_put_unit(element, unit);
                }
            }
        }
    }
}

fn operand_store_raw(index: Index, span: Span, raw: operand_Raw) {
    operand_store_raw_at(operand_offset(index), span, raw);
}

fn operand_store(index: Index, span: Span, values: array<Value, OPERAND_VECTOR>) {
    operand_store_raw(index, span, operand_pack(values));
}

// How many elements `index` lies after an aligned address.
fn operand_lead(index: Index) -> u32 {
    return select(0u, operand_offset(index) % OPERAND_PER_UNIT, OPERAND_ACCESS == SHIFTED);
}
