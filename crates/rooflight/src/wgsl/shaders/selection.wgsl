// How a workgroup finds about the best k of many candidates, and sorts them. Every thread takes part in each call.
//
// The including shader declares `fn visit_all(task: u32)`, which calls `visit` with this thread's share of the candidates.
#include "grades.wgsl"
#include "tally.wgsl"

// What a visit does with a candidate that is in the range.
const TIGHTEN = 0u;
const TALLY = 1u;
const GATHER = 2u;

// The candidates from `first` to `last`. The two agree in the words above `word`, of which a bin takes `1 << shift` values.
struct Range {
    word: u32,
    shift: u32,
    first: Candidate,
    last: Candidate,
}

var<private> range: Range;
// The least and the greatest word that this thread has seen.
var<private> ends: vec2u;

var<workgroup> shelf: array<array<u32, ROOM>, 1u + GRADE_WORDS>;

fn kept(place: u32) -> Candidate {
    var candidate = Candidate(shelf[0][place], 0u, 0u);
    for (var w = 0u; w < GRADE_WORDS; w++) {
        candidate[1u + w] = shelf[1u + w][place];
    }
    return candidate;
}

fn keep(place: u32, candidate: Candidate) {
    shelf[0][place] = candidate.x;
    for (var w = 0u; w < GRADE_WORDS; w++) {
        shelf[1u + w][place] = candidate[1u + w];
    }
}

fn word_of(candidate: Candidate) -> u32 {
    return select(select(candidate.x, candidate.y, range.word == 1u), candidate.z, range.word == 2u);
}

// With another value in the range's word, and `filler` in those below it.
fn with_word(candidate: Candidate, word: u32, filler: u32) -> Candidate {
    const NUMBERS = vec3u(0u, 1u, 2u);
    let own = select(Candidate(filler), Candidate(word), NUMBERS == vec3u(range.word));
    return select(own, candidate, NUMBERS > vec3u(range.word));
}

fn clamp_range(low: u32, high: u32) {
    range.first = select(range.first, with_word(range.first, low, 0u), low > word_of(range.first));
    range.last = select(range.last, with_word(range.last, high, ~0u), high < word_of(range.last));
}

fn visit(task: u32, candidate: Candidate) {
    if precedes(candidate, range.first) | precedes(range.last, candidate) {
        return;
    }
    let word = word_of(candidate);
    if task == TIGHTEN {
        ends = vec2u(min(ends.x, word), max(ends.y, word));
    } else if task == TALLY {
        atomicAdd(&bins[((word - word_of(range.first)) >> range.shift) % BINS], 1u);
    } else {
        let place = atomicAdd(&notes[0], 1u);
        if place < ROOM {
            keep(place, candidate);
        }
    }
}

// One pass over the candidates. Returns the notes.
fn perform(task: u32, rank: u32) -> vec3u {
    clear_bins();
    ends = vec2u(~0u, 0u);
    visit_all(task);
    if task == TIGHTEN {
        atomicMax(&notes[0], ~ends.x);
        atomicMax(&notes[1], ends.y);
    }
    if task == TALLY {
        note_bin(rank);
    }
    return read_notes();
}

// Keeps the best candidates from `first` to `last`, in any order, and returns their count: from `least` to `most`. Unless
// the range is `likely` to have no more than that, it must have more.
//
// Each tally shrinks the range whatever it finds, so this ends even if x changes meanwhile.
fn gather_best(first: Candidate, last: Candidate, least: u32, most: u32, likely: bool) -> u32 {
    range = Range(GRADE_WORDS, 0u, first, last);
    var task = select(TIGHTEN, GATHER, likely);
    // The candidates that the range has left behind, and how many of those in it would make its best bin crowded.
    var before = 0u;
    var crowd = least;
    var count = 0u;
    var is_done = false;
    for (var is_first = true; !is_done; is_first = false) {
        let low = word_of(range.first);
        let span = word_of(range.last) - low;
        range.shift = shift_for(span);
        let found = perform(task, least - before);
        if task == GATHER {
            count = found.x;
            is_done = !is_first | (count <= most);
            task = TIGHTEN;
            continue;
        }
        var suffices = false;
        if task == TIGHTEN {
            clamp_range(~found.x, found.y);
            task = TALLY;
        } else {
            let skipped = found.x << range.shift;
            clamp_range(low + skipped, low + skipped + min(span - skipped, (1u << range.shift) - 1u));
            before += found.y;
            suffices = before + found.z <= most;
            // A crowded bin is likely to hold one value many times.
            task = select(TALLY, TIGHTEN, found.z > crowd);
            crowd = found.z / 8u;
        }
        let is_settled = word_of(range.first) >= word_of(range.last);
        if suffices | (is_settled & (range.word == 0u)) {
            range.first = first;
            task = GATHER;
        } else if is_settled {
            range.word--;
            task = select(TIGHTEN, TALLY, range.word == 0u);
            clamp_range(0u, select(~0u, row_length() - 1u, range.word == 0u));
        }
    }
    return min(count, ROOM);
}

fn order_places(low: u32, high: u32) {
    let a = kept(low);
    let b = kept(high);
    if precedes(b, a) {
        keep(low, b);
        keep(high, a);
    }
}

// A bitonic sort. Every exchange puts the lesser first, so the count need not be a power of two.
fn sort_by_pairs(count: u32) {
    for (var sorted = 1u; sorted < count; sorted *= 2u) {
        for (var stride = sorted; stride > 0u; stride /= 2u) {
            let apart = select(stride, 2u * stride - 1u, stride == sorted);
            for (var pair = thread; pair < count; pair += THREADS) {
                let low = 2u * pair - (pair & (stride - 1u));
                if low >= count {
                    break;
                }
                if (low ^ apart) < count {
                    order_places(low, low ^ apart);
                }
            }
            workgroupBarrier();
        }
    }
}

// The most candidates that one shares its bin with, on average, where comparing it with them all is quicker than that.
const CROWD = 128u;

fn bin_of(candidate: Candidate, low: u32, shift: u32) -> u32 {
    return (candidate[GRADE_WORDS] - low) >> shift;
}

// A thread's SHARE of the shelf. Past the count it has the last again.
fn own_share(count: u32) -> array<Candidate, SHARE> {
    var own: array<Candidate, SHARE>;
    for (var n = 0u; n < SHARE; n++) {
        own[n] = kept(min(n * THREADS + thread, count - 1u));
    }
    return own;
}

// Each bin holds its first place.
fn sort_within_bins(count: u32, low: u32, shift: u32) {
    let unsorted = own_share(count);
    workgroupBarrier();
    for (var n = 0u; n < SHARE; n++) {
        if n * THREADS + thread < count {
            keep(atomicAdd(&bins[bin_of(unsorted[n], low, shift)], 1u), unsorted[n]);
        }
    }
    workgroupBarrier();
    let own = own_share(count);
    var ranks: array<u32, SHARE>;
    for (var n = 0u; n < SHARE; n++) {
        let bin = bin_of(own[n], low, shift);
        let end = select(0u, atomicLoad(&bins[bin]), n * THREADS + thread < count);
        ranks[n] = select(atomicLoad(&bins[max(bin, 1u) - 1u]), 0u, bin == 0u);
        for (var other = ranks[n]; other < end; other++) {
            ranks[n] += u32(precedes(kept(other), own[n]));
        }
    }
    workgroupBarrier();
    for (var n = 0u; n < SHARE; n++) {
        if n * THREADS + thread < count {
            keep(ranks[n], own[n]);
        }
    }
    workgroupBarrier();
}

// The best of a long row spread over the bins, and then few need be compared.
fn sort_kept(count: u32) {
    if SHARE == 1u {
        sort_by_pairs(count);
        return;
    }
    clear_bins();
    let own = own_share(count);
    var highest = vec2u();
    for (var n = 0u; n < SHARE; n++) {
        highest = max(highest, vec2u(~own[n][GRADE_WORDS], own[n][GRADE_WORDS]));
    }
    atomicMax(&notes[0], highest.x);
    atomicMax(&notes[1], highest.y);
    let found = read_notes();
    let shift = shift_for(found.y - ~found.x);
    for (var n = 0u; n < SHARE; n++) {
        if n * THREADS + thread < count {
            atomicAdd(&bins[bin_of(own[n], ~found.x, shift)], 1u);
        }
    }
    if counts_to_places() <= CROWD * count {
        sort_within_bins(count, ~found.x, shift);
    } else {
        sort_by_pairs(count);
    }
}

// A knockout that leaves the worst in the last place.
fn put_worst_last(count: u32) {
    for (var left = count; left > 1u; left -= left / 2u) {
        for (var pair = thread; pair < left / 2u; pair += THREADS) {
            order_places(count - left + pair, count - 1u - pair);
        }
        workgroupBarrier();
    }
}
