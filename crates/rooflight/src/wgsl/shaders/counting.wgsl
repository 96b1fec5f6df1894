// Counts into bins, for any kernel that has numbers to count. A workgroup gathers what it can in its own memory, and
// adds that to the operand `totals`, whose entries are i64 that start as zeros. The order changes nothing.
//
// All threads call `start_counting`, then `add_to_bins` in step, and then `finish_counting`.

const NO_BIN = ~0u;

// If ALL_BINS_FIT, the replicas of each. If not, the counts of SLOTS bins, and then which bins those are.
var<workgroup> counts: array<atomic<u32>, GROUP_COUNTS>;
const SLOTS = GROUP_COUNTS / 2u;

fn add_to_total(bin: u32, count: u32) {
    let low = 2u * totals_entry(Index(), bin);
    if CARRIES {
        if atomicAdd(&totals_cells[low], count) > ~count {
            atomicAdd(&totals_cells[low + 1u], 1u);
        }
    } else {
        atomicAdd(&totals_cells[low], count);
    }
}

fn start_counting() {
    let used = select(SLOTS, params.settings.bins * params.settings.replicas, ALL_BINS_FIT);
    for (var slot = thread; slot < used; slot += THREADS) {
        atomicStore(&counts[slot], 0u);
    }
    workgroupBarrier();
}

// Atomics on one total take turns. So the workgroup's bins compete for slots, and a bin that wins one is added only
// once. A common bin is likely to win, and the hash changes from turn to turn.
fn add_through_slots(bins: array<u32, AT_ONCE>, turn: u32) {
    let multiplier = rl_detail_mix(turn + 1u) | 1u;
    var slots: array<u32, AT_ONCE>;
    for (var i = 0u; i < AT_ONCE; i++) {
        slots[i] = (bins[i] * multiplier) >> countLeadingZeros(SLOTS - 1u);
        if bins[i] < params.settings.bins {
            atomicStore(&counts[SLOTS + slots[i]], bins[i]);
        }
    }
    workgroupBarrier();
    for (var i = 0u; i < AT_ONCE; i++) {
        if bins[i] < params.settings.bins {
            if atomicLoad(&counts[SLOTS + slots[i]]) == bins[i] {
                atomicAdd(&counts[slots[i]], 1u);
            } else {
                add_to_total(bins[i], 1u);
            }
        }
    }
    workgroupBarrier();
    for (var slot = thread; slot < SLOTS; slot += THREADS) {
        let count = atomicLoad(&counts[slot]);
        if count > 0u {
            add_to_total(atomicLoad(&counts[SLOTS + slot]), count);
            atomicStore(&counts[slot], 0u);
        }
    }
    workgroupBarrier();
}

fn add_to_bins(bins: array<u32, AT_ONCE>, turn: u32) {
    if ALL_BINS_FIT {
        let replicas = params.settings.replicas;
        for (var i = 0u; i < AT_ONCE; i++) {
            if bins[i] < params.settings.bins {
                atomicAdd(&counts[bins[i] * replicas + (thread & (replicas - 1u))], 1u);
            }
        }
    } else {
        add_through_slots(bins, turn);
    }
}

fn finish_counting() {
    if ALL_BINS_FIT {
        workgroupBarrier();
        let replicas = params.settings.replicas;
        for (var bin = thread; bin < params.settings.bins; bin += THREADS) {
            var count = 0u;
            for (var replica = 0u; replica < replicas; replica++) {
                count += atomicLoad(&counts[bin * replicas + ((bin + replica) & (replicas - 1u))]);
            }
            if count > 0u {
                add_to_total(bin, count);
            }
        }
    }
}
