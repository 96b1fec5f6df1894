// Vector loads at any alignment and stride. Which elements a thread gets never depends on either.
//
// A template: the host makes a copy for each operand, under its name, and gives it `operand_get` for a cell of its
// binding. A unit is one cell or several.
// Loads do not branch. They stay within the binding, and give anything for elements outside the view.

const OPERAND_SIZE = OPERAND_TYPE.size;
const OPERAND_PER_UNIT = max(4u * OPERAND_UNIT_WORDS / OPERAND_SIZE, 1u);

// A vector as it would lie in dense memory.
alias operand_Raw = array<u32, OPERAND_WORDS>;

fn operand_stride(axis: u32) -> u32 {
    return params.operands[OPERAND_SLOT].strides[axis / 4u][axis % 4u];
}

fn operand_offset(index: Index) -> u32 {
    var offset = params.operands[OPERAND_SLOT].origin;
    for (var axis = 0u; axis < RANK; axis++) {
        if axis == OPERAND_VECTOR_AXIS && OPERAND_IS_DENSE && OPERAND_VECTOR > 1u {
            offset += index[axis];
        } else {
            offset += index[axis] * operand_stride(axis);
        }
    }
    return offset;
}

// The offset of the `n`th entry at `index`.
fn operand_entry(index: Index, n: u32) -> u32 {
    return operand_offset(index) + n * params.operands[OPERAND_SLOT].entry_stride;
}

fn operand_last_cell() -> u32 {
    return params.operands[OPERAND_SLOT].last_cell;
}

fn operand_unit(unit: u32) -> vec4u {
    let first = min(unit, params.operands[OPERAND_SLOT].last_unit) * OPERAND_UNIT_CELLS;
    if OPERAND_UNIT_CELLS == 1u {
        return operand_get(first);
    } else {
        var words: vec4u;
        for (var c = 0u; c < OPERAND_UNIT_CELLS; c++) {
            var at = first + c;
            if OPERAND_CUT_SHORT {
                at = min(at, operand_last_cell());
            }
            let cell = operand_get(at);
            for (var w = 0u; w < OPERAND_CELL_WORDS; w++) {
                words[c * OPERAND_CELL_WORDS + w] = cell[w];
            }
        }
        return words;
    }
}

// The vector that starts `skipped` elements into `words`.
fn operand_shifted(words: array<u32, OPERAND_WORDS + 4u>, skipped: u32) -> operand_Raw {
    let bytes = skipped * OPERAND_SIZE;
    var moved = words;
    if OPERAND_UNIT_WORDS > 2u {
        for (var w = 0u; w < OPERAND_WORDS; w++) {
            moved[w] = select(moved[w], moved[w + 2u], (bytes & 8u) != 0u);
        }
        for (var w = 0u; w < 2u; w++) {
            const extra = OPERAND_WORDS + w;
            moved[extra] = select(moved[extra], moved[extra + 2u], (bytes & 8u) != 0u);
        }
    }
    if OPERAND_UNIT_WORDS > 1u && OPERAND_SIZE < 8u {
        for (var w = 0u; w < OPERAND_WORDS; w++) {
            moved[w] = select(moved[w], moved[w + 1u], (bytes & 4u) != 0u);
        }
        moved[OPERAND_WORDS] = select(moved[OPERAND_WORDS], moved[OPERAND_WORDS + 1u], (bytes & 4u) != 0u);
    }
    let bits = bytes % 4u * 8u;
    var raw: operand_Raw;
    for (var w = 0u; w < OPERAND_WORDS; w++) {
        raw[w] = (moved[w] >> bits) | ((moved[w + 1u] << 1u) << (31u - bits));
    }
    return raw;
}

fn operand_raw_at(first: u32) -> operand_Raw {
    // A vector may start just before its binding.
    let first_unit = u32(i32(first) >> countTrailingZeros(OPERAND_PER_UNIT));
    var raw: operand_Raw;
    if OPERAND_IS_DENSE {
        var words: array<u32, OPERAND_WORDS + 4u>;
        for (var u = 0u; u < OPERAND_UNITS; u++) {
            let unit = operand_unit(first_unit + u);
            for (var w = 0u; w < OPERAND_UNIT_WORDS; w++) {
                raw[u * OPERAND_UNIT_WORDS + w] = unit[w];
                words[u * OPERAND_UNIT_WORDS + w] = unit[w];
            }
        }
        if OPERAND_ACCESS == SHIFTED {
            let unit = operand_unit(first_unit + OPERAND_UNITS);
            for (var w = 0u; w < OPERAND_UNIT_WORDS; w++) {
                words[OPERAND_WORDS + w] = unit[w];
            }
            raw = operand_shifted(words, first % OPERAND_PER_UNIT);
        }
    } else if OPERAND_ACCESS != ABSENT {
        let step = select(operand_stride(OPERAND_VECTOR_AXIS), 0u, OPERAND_ACCESS == BROADCAST);
        for (var i = 0u; i < OPERAND_VECTOR; i++) {
            let element = first + i * step;
            if OPERAND_SIZE < 4u {
                let word = operand_unit(element / OPERAND_PER_UNIT).x;
                let bits = extractBits(word, element % OPERAND_PER_UNIT * OPERAND_SIZE * 8u, OPERAND_SIZE * 8u);
                raw[i * OPERAND_SIZE / 4u] |= bits << (i * OPERAND_SIZE % 4u * 8u);
            } else {
                let unit = operand_unit(element);
                for (var w = 0u; w < OPERAND_ELEMENT_WORDS; w++) {
                    raw[i * OPERAND_SIZE / 4u + w] = unit[w];
                }
            }
        }
    }
    return raw;
}

fn operand_raw(index: Index) -> operand_Raw {
    return operand_raw_at(operand_offset(index));
}

fn operand_unpack(raw: operand_Raw) -> array<Value, OPERAND_VECTOR> {
    const BITS = min(8u * OPERAND_SIZE, 32u);
    var values: array<Value, OPERAND_VECTOR>;
    for (var i = 0u; i < OPERAND_VECTOR; i++) {
        const WORD = i * OPERAND_SIZE / 4u;
        const SHIFT = i * OPERAND_SIZE % 4u * 8u;
        if OPERAND_SIZE > 4u {
            for (var w = 0u; w < OPERAND_ELEMENT_WORDS; w++) {
                values[i][w] = raw[WORD + w];
            }
        } else if OPERAND_TYPE.digits == F16.digits {
            values[i] = of_float(from_f16(raw[WORD] >> SHIFT));
        } else if OPERAND_TYPE.digits == BF16.digits {
            values[i] = Value(select(raw[WORD] << 16u, raw[WORD] & 0xffff0000u, SHIFT > 0u), 0u, 0u, 0u);
        } else if OPERAND_SIZE == 1u && OPERAND_TYPE.kind == FLOAT {
            values[i] = of_float(from_fp8(raw[WORD] >> SHIFT, OPERAND_TYPE));
        } else if OPERAND_TYPE.kind == SIGNED {
            let extended = i32(raw[WORD] << (32u - BITS - SHIFT)) >> (32u - BITS);
            values[i] = Value(u32(extended), u32(extended >> 31u), 0u, 0u);
        } else {
            let bits = (raw[WORD] >> SHIFT) & (~0u >> (32u - BITS));
            values[i] = Value(select(bits, min(bits, 1u), OPERAND_TYPE.kind == TRUTH), 0u, 0u, 0u);
        }
    }
    return values;
}

fn operand_load(index: Index) -> array<Value, OPERAND_VECTOR> {
    return operand_unpack(operand_raw(index));
}
