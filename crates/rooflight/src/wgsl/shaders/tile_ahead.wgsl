// Loads a thread's tile in two steps, so that other work can come between. A template, as operand.wgsl is.
#include "lines.wgsl"

var<private> operand_requested: array<operand_Raw, DEPTH>;

fn operand_request_tile() {
    for (var k = 0u; k < DEPTH; k++) {
        operand_requested[k] = operand_raw(index_of(k));
    }
}

fn operand_receive_tile() {
    for (var k = 0u; k < DEPTH; k++) {
        tile[k] = operand_unpack(operand_requested[k]);
    }
    count_present();
}
