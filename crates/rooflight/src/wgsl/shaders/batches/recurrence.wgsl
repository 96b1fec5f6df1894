// For the linear recurrence. An element is its term and then its factor, and a batch is gone through twice: for its total,
// and from the state before it as a serial loop would.
#include "batches/gathered.wgsl"
#include "tile_ahead.wgsl" as a

fn request_tile() {
    x_request_tile();
    a_request_tile();
}

fn receive_tile() {
    x_receive_tile();
    for (var k = 0u; k < DEPTH; k++) {
        let factors = a_unpack(a_requested[k]);
        for (var i = 0u; i < VECTOR; i++) {
            tile[k][i].y = select(factors[i].x, bitcast<u32>(params.settings.factor), A_ACCESS == ABSENT);
        }
    }
}

fn stepped(state: f32, element: Value) -> f32 {
    return fma(bitcast<f32>(element.y), state, as_float(element));
}

fn gathered(earlier: State, later: State) -> State {
    return fold_combine_rounded(earlier, later);
}

// For a batch whose product leaves the range on the way. It multiplies mantissas, of which a batch has too few to overflow.
// Its roundings cannot add up over many batches, since no state outlasts many such.
fn careful_gain(line: u32, b: u32) -> Split {
    var product = 1.0;
    var exponent = 0;
    for (var e = 0u; e < BATCH; e++) {
        let factor = held(line, visited(b, e)).y;
        let is_ordinary = (factor & INFINITY) - LEAST_NORMAL < INFINITY - LEAST_NORMAL;
        let mantissa = select(factor, (factor & ~INFINITY) | ONE, is_ordinary);
        exponent += i32(factor - mantissa) >> 23u;
        product = pinned(product * bitcast<f32>(mantissa));
    }
    return Split(product, exponent);
}

// For a batch that meets an infinity or a NaN. The hidden zero keeps the loop rolled.
fn steps_one_by_one(line: u32, b: u32) -> State {
    var steps = fold_identity();
    for (var done = params.zero; done != BATCH; done++) {
        var element = Value();
        for (var e = 0u; e < BATCH; e++) {
            element = select(element, held(line, visited(b, e)), e == done);
        }
        steps = fold_combine(steps, fold_single(element));
    }
    return steps;
}

fn open_batch(line: u32, b: u32) -> State {
    // Most factors are below 1, so the product starts high.
    var exponent = -64;
    var product = vec2f(0x1p64f, 0.0);
    var least = product.x;
    var state: f32;
    for (var e = 0u; e < BATCH; e++) {
        let element = select(Value(0u, ONE, 0u, 0u), held(line, visited(b, e)), holds(visited(b, e)));
        hold(line, visited(b, e), element);
        let factor = bitcast<f32>(element.y);
        // A half is all head.
        if A_TYPE.size == 2u {
            let heads = fold_product_of_heads(product.x, factor);
            product = vec2f(heads.x, fma(product.y, factor, heads.y));
        } else {
            product = fold_product(product, fold_parts_of(factor), factor);
        }
        least = min(least, abs(product.x));
        if e == 0u {
            state = as_float(element);
        } else {
            state = stepped(state, element);
        }
    }
    if (least < 0x1p-80f) | (magnitude(product.x) > bitcast<u32>(0x1p120f)) {
        let gain = careful_gain(line, b);
        product = fold_parts_of(gain.mantissa);
        exponent = gain.exponent;
    }
    var steps = fold_steps(product, exponent, pinned(state));
    if !is_finite(state) | !is_finite(bitcast<f32>(held(line, visited(b, 0u)).y)) {
        steps = steps_one_by_one(line, b);
    }
    return steps;
}

fn close_batches(line: u32, carry: Carry, total: State) {
    let initial = initial_unpack(initial_raw_at(initial_entry(seat.index, part.segment)))[line];
    for (var b = 0u; b < BATCHES; b++) {
        var state = fold_state_from(as_float(initial), gathered(carry.before, before_batch[b]));
        for (var e = 0u; e < BATCH; e++) {
            let next = stepped(state, held(line, visited(b, e)));
            hold(line, visited(b, e), of_float(select(next, state, EXCLUSIVE)));
            state = next;
        }
    }
}
