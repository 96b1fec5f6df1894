// Loads a thread's tile. A template, as operand.wgsl is.
#include "lines.wgsl"

fn operand_load_tile() {
    for (var k = 0u; k < DEPTH; k++) {
        tile[k] = operand_load(index_of(k));
    }
    count_present();
}
