// An input that is a table. A template, as operand.wgsl is. Its elements are those of `operand_element`, which are
// loaded one at a time, or in whole vectors if the index is the same along those.
#include "count.wgsl" as operand

// The entry `n` from an offset on. The scalar WORDS is how many there are, and a negative `n` counts from their end.
fn operand_take(start: Value, n: Integer, dtype: Type) -> array<Value, OPERAND_ELEMENT_VECTOR> {
    let extent = scalar(OPERAND_WORDS).xy;
    let entry = select(n, integer_add(n, extent, dtype), is_below_zero(n, dtype));
    let exists = is_below(entry, extent, Type(dtype.size, UNSIGNED, 0u));
    let offset = start.x + select(0u, entry.x, exists) * params.operands[OPERAND_ELEMENT_SLOT].entry_stride;
    var values = operand_element_unpack(operand_element_raw_at(offset));
    for (var i = 0u; i < OPERAND_ELEMENT_VECTOR; i++) {
        values[i] = select(Value(OPERAND_MISSING_LOW ^ params.zero, OPERAND_MISSING_HIGH, 0u, 0u), values[i], exists);
    }
    return values;
}
