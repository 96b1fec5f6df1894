// An input whose values are the offsets of `operand_element`: a count, or where a table's entries start.
// A template, as operand.wgsl is.

const OPERAND_VECTOR_AXIS = OPERAND_ELEMENT_VECTOR_AXIS;

fn operand_load(index: Index) -> array<Value, VECTOR> {
    let origin = Integer(params.operands[OPERAND_ELEMENT_SLOT].origin, params.operands[OPERAND_ELEMENT_SLOT].last_unit);
    let first = operand_element_offset(index);
    let step = select(u32(OPERAND_IS_DENSE), operand_element_stride(OPERAND_VECTOR_AXIS), OPERAND_ACCESS == STRIDED);
    var values: array<Value, VECTOR>;
    for (var i = 0u; i < VECTOR; i++) {
        let low = first + i * step;
        values[i] = Value(low, select(0u, origin.y + u32(low < origin.x), OPERAND_TYPE.size == 8u), 0u, 0u);
    }
    return values;
}
