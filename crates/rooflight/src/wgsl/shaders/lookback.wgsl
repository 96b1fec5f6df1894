// How the slices of a row meet in one pass: Decoupled Fallback (Smith, Levien and Owens, SPAA 2025).
//
// A slice posts its total, looks back through the posts before it to a finished prefix, and posts its own prefix.
// No GPU promises that another workgroup will ever run, so a slice polls only a few times, and then totals the
// silent slice itself. That needs the input to be still there, and a fold whose order changes no bits.
// The kernel declares `total_of(slice)` for it, which gives every thread that total.
//
// Nothing orders one atomic after another. So a state crosses in 16-bit pieces, each tagged with what it is.
// The operand `posts` has one vector of them for each slice, after one for the ticket counter, and starts as zeros.

const SILENT = 0u;
const TOTAL = 1u;
const PREFIX = 2u;

var<workgroup> ticket: u32;
// Four times the distance to the nearest post that is no total, plus its tag.
var<workgroup> nearest_stop: atomic<u32>;

// Slices are handed out in the order in which workgroups start, so all that one waits for has at least started.
fn take_seat_in_turn() {
    if thread == 0u {
        ticket = atomicAdd(&posts_cells[4u * (params.operands[POSTS_SLOT].origin - 1u)], 1u);
    }
    take_seat(team_in(workgroupUniformLoad(&ticket)));
}

fn first_piece(slice: u32) -> u32 {
    var index = seat.index;
    index[SLICE_AXIS] = slice;
    return 4u * posts_offset(index);
}

// A prefix outranks a total, whichever comes last.
fn post(slice: u32, tag: u32, state: State) {
    if thread < 2u * FOLD_WORDS {
        let piece = (select(state.x, state.y, thread >= 2u) >> (thread % 2u * 16u)) & 0xffffu;
        atomicMax(&posts_cells[first_piece(slice) + thread], (tag << 16u) | piece);
    }
}

struct Post {
    tag: u32,
    state: State,
}

fn read_post(slice: u32) -> Post {
    var pieces: vec4u;
    for (var n = 0u; n < 4u; n++) {
        if n < 2u * FOLD_WORDS {
            pieces[n] = atomicLoad(&posts_cells[first_piece(slice) + n]);
        } else {
            pieces[n] = pieces[0];
        }
    }
    let tags = pieces >> vec4u(16u);
    let words = (pieces.xz & vec2u(0xffffu)) | (pieces.yw << vec2u(16u));
    return Post(select(SILENT, tags.x, all(tags == tags.xxxx)), State(words, 0u, 0u));
}

// The fold of all the slices before this one. Each thread reads one post, so a turn covers THREADS of them.
fn look_back(total: State) -> State {
    // To test the fallback, some slices never post, and prefixes are further apart than one turn reaches.
    if (!STALLS | (seat.slice % 5u < 3u)) & (seat.slice > 0u) {
        post(seat.slice, TOTAL, total);
    }
    var before = fold_identity();
    // The slices before this one are yet to be counted.
    var end = seat.slice;
    while end > 0u {
        if thread == 0u {
            atomicStore(&nearest_stop, 4u * THREADS + TOTAL);
        }
        workgroupBarrier();
        var seen = Post(PREFIX, fold_identity());
        if thread < end {
            seen.tag = SILENT;
            for (var polls = params.settings.patience; (polls > 0u) & (seen.tag == SILENT); polls--) {
                seen = read_post(end - 1u - thread);
            }
        }
        if seen.tag != TOTAL {
            atomicMin(&nearest_stop, 4u * thread + seen.tag);
        }
        let stop = workgroupUniformLoad(&nearest_stop);
        let counted = stop / 4u + u32(stop % 4u == PREFIX);
        before = fold_combine(fold_team(select(fold_identity(), seen.state, thread < counted)), before);
        end = select(end - counted, 0u, stop % 4u == PREFIX);
        if stop % 4u == SILENT {
            end--;
            let recounted = total_of(end);
            post(end, TOTAL, recounted);
            before = fold_combine(recounted, before);
        }
    }
    if !STALLS | (seat.slice % (THREADS + 44u) == 0u) {
        post(seat.slice, PREFIX, fold_combine(before, total));
    }
    return before;
}
