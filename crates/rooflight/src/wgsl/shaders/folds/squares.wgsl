// The sum of squares, for RMS norm. The state has three: the plain one, and for where that leaves the range, those of the
// elements times FOLD_GROWN and times FOLD_SHRUNK. A thread adds to either only if its own plain sum is small or large:
// otherwise that one is not used, or the thread's part of it is too small to count.

const FOLD_WORDS = 3u;
// The bits of 2^-72 and of 2^60.
const FOLD_SMALL = ONE - 72u * LEAST_NORMAL;
const FOLD_LARGE = ONE + 60u * LEAST_NORMAL;
const FOLD_GROWN = 0x1p98f;
const FOLD_SHRUNK = 0x1p-80f;

fn fold_identity() -> State {
    return State();
}

fn fold_lift(line: u32) -> State {
    fill_absent(line, 0u);
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = as_float(held(line, j));
    }
    var state = State(magnitude(sum_of_squares(terms)), 0u, 0u, 0u);
    if state.x - FOLD_SMALL >= FOLD_LARGE - FOLD_SMALL {
        let is_small = state.x < FOLD_SMALL;
        for (var j = 0u; j < HELD; j++) {
            terms[j] = pinned(terms[j] * select(FOLD_SHRUNK, FOLD_GROWN, is_small));
        }
        let sum = bitcast<u32>(sum_of_squares(terms));
        state = State(state.x, select(0u, sum, is_small), select(sum, 0u, is_small), 0u);
    }
    return state;
}

fn fold_combine(a: State, b: State) -> State {
    return State(bitcast<vec3u>(bitcast<vec3f>(a.xyz) + bitcast<vec3f>(b.xyz)), 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return state;
}

// What `fold_normalise` needs of a whole line: two factors, since their product may be out of range. Where the first is
// below 1 so is the second, and a small element is not lost on the way to a result that fits.
fn fold_measure(state: State, root_of_eps: f32) -> Value {
    let is_small = max(state.x, magnitude(root_of_eps * root_of_eps)) < FOLD_SMALL;
    let is_large = !is_finite(as_float(state));
    let sum = bitcast<f32>(select(select(state.x, state.y, is_small), state.z, is_large));
    // A quarter of the mean square and of eps cannot overflow.
    let root = pinned(root_of_eps * select(select(0.5, 0.5 * FOLD_GROWN, is_small), 0.5 * FOLD_SHRUNK, is_large));
    let quarter = fma(root, root, pinned(sum * reciprocal(4.0 * f32(params.axes[ALONG].extent))));
    let inverse = or_bits(inverseSqrt(quarter), QUIET_NAN, magnitude(quarter) - 1u >= INFINITY - 1u);
    let first = select(select(1.0, FOLD_GROWN, is_small), sqrt(FOLD_SHRUNK), is_large);
    let second = inverse * select(0.5, 0.5 * sqrt(FOLD_SHRUNK), is_large);
    return bitcast<Value>(vec4f(pinned(first), pinned(second), 0.0, 0.0));
}

// A hidden -0 keeps the two factors apart, and costs no instruction.
fn fold_normalise(x: f32, measure: Value) -> f32 {
    return fma(x, as_float(measure), from_bits(SIGN)) * bitcast<f32>(measure.y);
}

fn fold_gain(measure: Value) -> f32 {
    return pinned(as_float(measure) * bitcast<f32>(measure.y));
}
