// Sorts segments into lists by their length, so that each list can go to teams of a size that suits it.
//
// A segment that is too long for any list is cut into slices, counted from its own start. All but the last of them hold
// a multiple of the slices' length, so two threads for each such multiple find them all, however long the segment is.
// No result depends on the order within a list.
//
// The offsets may be anything. Each entry still lies within the line, and a list drops what it has no room for.
#include "part.wgsl"

const NO_LIST = ~0u;

struct Listed {
    list: u32,
    part: Part,
}

var<workgroup> claimed: array<atomic<u32>, MOST_LISTS>;
var<workgroup> claimed_before: array<u32, MOST_LISTS>;

// Each list has a scalar, which holds its longest segment and then the end of its entries.
fn longest_in(list: u32) -> u32 {
    return scalar(list).x;
}

fn first_entry(list: u32) -> u32 {
    return select(scalar(max(list, 1u) - 1u).y, 0u, list == 0u);
}

fn offset_at(entry: u32) -> u32 {
    let offset = offsets_unpack(offsets_raw_at(offsets_entry(Index(), entry)))[0];
    return min(select(offset.x, ~0u, offset.y != 0u), params.settings.length);
}

fn whole_segment(segment: u32) -> Part {
    let start = offset_at(segment);
    let length = max(offset_at(segment + 1u), start) - start;
    return Part(start, length, segment, length);
}

fn is_long(whole: Part) -> bool {
    return whole.length > longest_in(params.settings.lists - 1u);
}

// A long segment has at most twice as many slices as it passes multiples, so no two share a place.
fn first_state(whole: Part) -> u32 {
    return whole.start / params.settings.slice * 2u;
}

fn sort_segment(segment: u32) -> Listed {
    let whole = whole_segment(segment);
    if is_long(whole) {
        let slices = (whole.length - 1u) / params.settings.slice + 1u;
        return Listed(STATES_LIST, Part(first_state(whole), slices, segment, whole.length));
    }
    var list = FIRST_WHOLE_LIST;
    while whole.length > longest_in(list) {
        list++;
    }
    return Listed(select(list, NO_LIST, whole.length < params.settings.shortest), whole);
}

// The slice that holds this position, or the one after it if that ends before the next multiple.
fn find_slice(position: u32, after: bool) -> Listed {
    var segment = 0u;
    for (var left = params.settings.segments; left > 1u; left -= left / 2u) {
        segment += select(0u, left / 2u, offset_at(segment + left / 2u) <= position);
    }
    let whole = whole_segment(segment);
    let slice = params.settings.slice;
    let place = position - whole.start;
    let number = place / slice + u32(after);
    let rest = whole.length - number * slice;
    let exists = is_long(whole) & (place < whole.length) & (number * slice < whole.length);
    let marks = select(0u, OPENS_SEGMENT, number == 0u) | select(0u, CLOSES_SEGMENT, rest <= slice);
    let detail = ((first_state(whole) + number) << MARK_BITS) | marks;
    let list = select(NO_LIST, SLICES_LIST, exists & (!after | (whole.length - place <= slice)));
    return Listed(list, Part(whole.start + number * slice, min(rest, slice), segment, detail));
}

fn run(group: u32) {
    let number = group * THREADS + thread;
    var own = Listed(NO_LIST, Part());
    if number < params.settings.segments {
        own = sort_segment(number);
    } else if number < params.points {
        let probe = number - params.settings.segments;
        own = find_slice(probe / 2u * params.settings.slice, probe % 2u == 1u);
    }

    // A workgroup asks for its room in each list at once.
    if thread < MOST_LISTS {
        atomicStore(&claimed[thread], 0u);
    }
    workgroupBarrier();
    var place = 0u;
    if own.list != NO_LIST {
        place = atomicAdd(&claimed[own.list], 1u);
    }
    workgroupBarrier();
    if thread < MOST_LISTS {
        claimed_before[thread] = atomicAdd(&listed_cells[listed_entry(Index(), thread)], atomicLoad(&claimed[thread]));
    }
    workgroupBarrier();
    if own.list != NO_LIST {
        let entry = first_entry(own.list) + claimed_before[own.list] + place;
        if entry < scalar(own.list).y {
            let words = Value(own.part.start, own.part.length, own.part.segment, own.part.detail);
            parts_store_raw_at(parts_entry(Index(), entry), EVERYTHING, parts_pack(array(words)));
        }
    }
}
