// An input that is a random fill, made as it is read. A template, as operand.wgsl is.
// The count `operand_element` numbers its elements from the start of a block, which is among the scalars.

const OPERAND_VECTOR_AXIS = OPERAND_ELEMENT_VECTOR_AXIS;

// The bits of a block's four elements. A vector may start just before the first block.
fn operand_block(number: i32) -> vec4u {
    let block = integer_add(scalar(OPERAND_WORDS + 2u).xy, Integer(u32(number), u32(number >> 31u)), U64);
    var words: vec4u;
    if OPERAND_PHILOX {
        words = rl_philox(scalar(OPERAND_WORDS).xy, scalar(OPERAND_WORDS + 1u).xy, block);
    } else {
        words = rl_xorshift32(scalar(OPERAND_WORDS).xy, block);
    }
    if OPERAND_DISTRIBUTION == BITS {
        return words;
    } else if OPERAND_DISTRIBUTION == NORMAL {
        let normals = rl_normals(words);
        var rounded: vec4f;
        for (var i = 0u; i < 4u; i++) {
            rounded[i] = float_to_float(normals[i], F32, OPERAND_TYPE);
        }
        return bitcast<vec4u>(rounded);
    } else {
        return bitcast<vec4u>(rl_uniforms(words, OPERAND_TYPE.digits, OPERAND_DISTRIBUTION == OPEN_UNIFORM));
    }
}

fn operand_picked(candidates: vec4u, element: u32) -> Value {
    let pair = select(candidates.xy, candidates.zw, (element & 2u) != 0u);
    return Value(select(pair.x, pair.y, (element & 1u) != 0u), 0u, 0u, 0u);
}

fn operand_load(index: Index) -> array<Value, VECTOR> {
    let first = operand_element_offset(index);
    var values: array<Value, VECTOR>;
    if OPERAND_IS_DENSE {
        // A shifted vector straddles one block more.
        var drawn: array<u32, VECTOR + 7u>;
        for (var n = 0u; n < 5u; n++) {
            if 4u * n < VECTOR + select(0u, 3u, OPERAND_ACCESS == SHIFTED) {
                let block = operand_block((i32(first) >> 2u) + i32(n));
                for (var i = 0u; i < 4u; i++) {
                    drawn[min(4u * n + i, VECTOR + 6u)] = block[i];
                }
            }
        }
        for (var i = 0u; i < VECTOR; i++) {
            let candidates = vec4u(drawn[i], drawn[i + 1u], drawn[i + 2u], drawn[i + 3u]);
            values[i] = operand_picked(candidates, select(0u, first, OPERAND_ACCESS == SHIFTED));
        }
    } else {
        let step = select(operand_element_stride(OPERAND_VECTOR_AXIS), 0u, OPERAND_ACCESS == BROADCAST);
        for (var i = 0u; i < VECTOR; i++) {
            let element = first + i * step;
            values[i] = operand_picked(operand_block(i32(element) >> 2u), element);
        }
    }
    return values;
}
