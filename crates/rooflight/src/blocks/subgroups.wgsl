// Sums and scans over each `width` neighbouring lanes of a subgroup, which is a power of two no larger than the
// subgroup. Every lane must take part. Unlike subgroupAdd they add in a fixed order, whatever the subgroup's size.

// In every lane.
fn rl_warp_sum(value: f32, width: u32) -> f32 {
    var sum = value;
    for (var distance = 1u; distance != width; distance *= 2u) {
        sum += subgroupShuffleXor(sum, distance);
    }
    return sum;
}

// The sum of the values before this lane's, and the sum of all. `lane` is the subgroup invocation id.
fn rl_warp_scan(value: f32, lane: u32, width: u32) -> vec2f {
    let rank = lane % width;
    var running = value;
    for (var distance = 1u; distance != width; distance *= 2u) {
        let other = subgroupShuffle(running, lane - min(distance, rank));
        running = select(running, other + running, rank >= distance);
    }
    let previous = subgroupShuffle(running, lane - min(1u, rank));
    return vec2f(select(previous, 0.0, rank == 0u), subgroupShuffle(running, lane - rank + width - 1u));
}
