// How a workgroup counts in bins, and agrees on what it has found. Every thread takes part in each call.

const BINS = BINS_PER_THREAD * THREADS;
const SIDE = 16u;

var<workgroup> bins: array<atomic<u32>, BINS>;
var<workgroup> sums: array<atomic<u32>, THREADS / SIDE>;
var<workgroup> notes: array<atomic<u32>, 3>;
var<workgroup> published: vec3u;

// The first thread's value. FXC lets no barrier depend on what an atomic or a load gave, except by this way.
fn agreed(value: vec3u) -> vec3u {
    if thread == 0u {
        published = value;
    }
    return workgroupUniformLoad(&published);
}

fn clear_notes() {
    if thread < 3u {
        atomicStore(&notes[thread], 0u);
    }
    workgroupBarrier();
}

fn read_notes() -> vec3u {
    workgroupBarrier();
    return agreed(vec3u(atomicLoad(&notes[0]), atomicLoad(&notes[1]), atomicLoad(&notes[2])));
}

// And the notes.
fn clear_bins() {
    for (var i = 0u; i < BINS_PER_THREAD; i++) {
        atomicStore(&bins[i * THREADS + thread], 0u);
    }
    if thread < THREADS / SIDE {
        atomicStore(&sums[thread], 0u);
    }
    clear_notes();
}

// The shift that brings the offsets from 0 to `span` into the bins.
fn shift_for(span: u32) -> u32 {
    return 32u - countLeadingZeros(span / BINS);
}

// The count in the bins before those of the SIDE threads that this one is among.
fn count_before_side() -> u32 {
    workgroupBarrier();
    var own = 0u;
    for (var i = 0u; i < BINS_PER_THREAD; i++) {
        own += atomicLoad(&bins[thread * BINS_PER_THREAD + i]);
    }
    atomicAdd(&sums[thread / SIDE], own);
    workgroupBarrier();
    var before = 0u;
    for (var part = 0u; part != thread / SIDE; part++) {
        before += atomicLoad(&sums[part]);
    }
    return before;
}

// Replaces each count with the sum of those before it. Returns the sum of their squares.
fn counts_to_places() -> u32 {
    var place = count_before_side();
    for (var bin = thread / SIDE * SIDE * BINS_PER_THREAD; bin != thread * BINS_PER_THREAD; bin++) {
        place += atomicLoad(&bins[bin]);
    }
    workgroupBarrier();
    var squares = 0u;
    for (var i = 0u; i < BINS_PER_THREAD; i++) {
        let count = atomicLoad(&bins[thread * BINS_PER_THREAD + i]);
        atomicStore(&bins[thread * BINS_PER_THREAD + i], place);
        place += count;
        squares += count * count;
    }
    atomicAdd(&notes[2], squares);
    return read_notes().z;
}

// Notes the bin where the count reaches `rank`, and the counts before it and in it. All are 0 if it never does.
fn note_bin(rank: u32) {
    var before = count_before_side();
    if (thread % SIDE == 0u) & (rank - 1u - before < atomicLoad(&sums[thread / SIDE])) {
        for (var bin = thread * BINS_PER_THREAD; bin != (thread + SIDE) * BINS_PER_THREAD; bin++) {
            let inside = atomicLoad(&bins[bin]);
            if rank - 1u - before < inside {
                atomicStore(&notes[0], bin);
                atomicStore(&notes[1], before);
                atomicStore(&notes[2], inside);
            }
            before += inside;
        }
    }
}
