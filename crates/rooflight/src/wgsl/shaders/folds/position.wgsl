// Where the first extreme element is. The state is its position, and then its height.
#include "folds/order.wgsl" as fold

const FOLD_WORDS = 1u + FOLD_ORDER.size / 4u;

fn fold_identity() -> State {
    return State(~0u, 0u, 0u, 0u);
}

// The lowest height that ties with this one: the two zeros tie, and so do all NaNs.
fn fold_tie_floor(top: Integer) -> Integer {
    if FOLD_ELEMENT.kind == FLOAT {
        return Integer(min(top.x, HEIGHT_OF_INFINITY + 1u) - u32(top.x == HEIGHT_OF_ZERO), 0u);
    } else {
        return top;
    }
}

fn fold_lift(line: u32) -> State {
    var heights: array<Integer, HELD>;
    var top: Integer;
    for (var j = 0u; j < HELD; j++) {
        heights[j] = select(Integer(), fold_height_of(held(line, j)), holds(j));
        top = fold_higher(top, heights[j]);
    }
    top = fold_tie_floor(top);
    var first = 0u;
    for (var j = 0u; j < HELD; j++) {
        first = select(HELD - 1u - j, first, is_below(heights[HELD - 1u - j], top, FOLD_ORDER));
    }
    return select(fold_identity(), State(position_of(first), top, 0u), holds(0u));
}

fn fold_combine(a: State, b: State) -> State {
    let ties = integer_equal(a.yz, b.yz, FOLD_ORDER).x != 0u;
    return select(a, b, select(is_below(a.yz, b.yz, FOLD_ORDER), b.x < a.x, ties));
}

// If the element must be FINITE and is not, the position is all ones.
fn fold_finish(state: State, divisor: f32) -> Value {
    return select(Value(state.x, 0u, 0u, 0u), Value(~0u), FOLD_FINITE & (state.y - 1u >= HEIGHT_OF_INFINITY - 1u));
}
