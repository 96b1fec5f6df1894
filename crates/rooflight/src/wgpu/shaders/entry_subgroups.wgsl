// The entry point of a kernel whose threads exchange words by subgroup shuffles, as far as those reach.
// Only single words are shuffled: Metal has no 64-bit subgroup operations.

var<private> subgroup_width: u32;

fn shuffle(word: u32, source: u32) -> u32 {
    return subgroupShuffle(word, source & (subgroup_width - 1u));
}

fn shuffle_xor(word: u32, distance: u32) -> u32 {
    return subgroupShuffleXor(word, distance);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_subgroups) subgroups: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    // Drivers choose a width for each pipeline, and some report another than they run, so count the subgroups.
    subgroup_width = THREADS >> firstTrailingBit(subgroups);
    thread = subgroup * subgroup_width + lane;
    run_group(group);
}
