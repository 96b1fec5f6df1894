// For sums of floats, and the states of slices: each element meets the earlier half at every level of the tree.
//
// The total of a half is then its last result, to the bit. Rounding keeps order, so a sum of numbers that are not negative
// never falls, and a zero repeats the result before it.
#include "batches/states.wgsl"

fn start_line() {}

fn put_before(line: u32, b: u32, earlier: State) {
    for (var e = 0u; e < BATCH; e++) {
        hold(line, b * BATCH + e, fold_combine(earlier, held(line, b * BATCH + e)));
    }
}

// The levels above a tile come as one carry, so its sum with the tile's total may round apart from the next carry. Each
// result therefore keeps to the side of that on which it belongs, which moves it by no more than such a rounding.
fn settled(sum: f32, local: f32, total: f32, after: f32) -> f32 {
    return select(select(after, max(sum, after), local > total), min(sum, after), local < total);
}

fn close_batches(line: u32, carry: Carry, total: State) {
    var settles = false;
    if SETTLES {
        settles = is_finite(as_float(carry.before)) & is_finite(as_float(carry.after));
    }
    for (var j = 0u; j < HELD; j++) {
        var result = fold_combine(carry.before, held(line, j));
        if SETTLES {
            let within = settled(as_float(result), as_float(held(line, j)), as_float(total), as_float(carry.after));
            result.x = select(result.x, bitcast<u32>(pinned(within)), settles);
        }
        hold(line, j, result);
    }
}
