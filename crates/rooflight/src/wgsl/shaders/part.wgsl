// An entry of a worklist: a segment, a slice of a long one, or the states of all its slices.

struct Part {
    start: u32,
    length: u32,
    segment: u32,
    // Of a slice: where its state is kept, above the two marks. Otherwise the elements in the segment.
    detail: u32,
}

const OPENS_SEGMENT = 1u;
const CLOSES_SEGMENT = 2u;
const MARK_BITS = 2u;
