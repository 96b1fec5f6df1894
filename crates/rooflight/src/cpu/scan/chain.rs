//! One long sequence on several threads, which pass a carry from each stretch to the next.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::job::{Pass, ScanJob, Sequence};
use super::ordered::{Duty, FIELDS};
use super::tile_scan::States;
use crate::cpu::helpers::on_threads;
use crate::cpu::parallel;
use crate::cpu::room::Room;
use crate::cpu::tiling::Bundle;
use crate::cpu::workspace::{Scratch, Workspace};

/// What the stretches of one bundle share.
struct Link<'a> {
    /// The state at the start of the stretch whose turn it is.
    carry: States,
    turn: &'a AtomicUsize,
}

/// Stretches are claimed in order, so the one that a thread waits for is always being worked on.
pub unsafe fn scan(job: &ScanJob, sequence: &Sequence) {
    let (tiling, size) = (&job.tiling, job.scanner.kernels.lane.size());
    let (bundles, stretches) = (tiling.bundles(), job.stretches(sequence));
    let threads =
        parallel::threads_for(tiling.traffic(job.bytes()) / tiling.along.extent * sequence.span.len());
    let room = Room::new(bundles * States::bytes(tiling.width, size));
    let carries = States::new(room.address, tiling.width, size);
    let turns: Vec<_> = (0..bundles).map(|_| AtomicUsize::new(0)).collect();
    let next = AtomicUsize::new(0);
    // From a stretch to the one that its thread will likely take next.
    let ahead = threads.div_ceil(bundles) * job.stretch * tiling.run;
    on_threads(threads, &|| {
        Workspace::with(|Workspace { scratch }| {
            let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for claim in claims.take_while(|&claim| claim < bundles * stretches) {
                let (number, bundle) = (claim % bundles, tiling.bundle(claim % bundles));
                let link = Link { carry: carries.nth(number), turn: &turns[number] };
                link.scan(job, &bundle, sequence, claim / bundles, ahead, scratch);
            }
        });
    });
}

impl Link<'_> {
    unsafe fn scan(
        &self,
        job: &ScanJob,
        bundle: &Bundle<4>,
        sequence: &Sequence,
        stretch: usize,
        ahead: usize,
        scratch: Scratch,
    ) {
        let kernels = job.scanner.kernels;
        let [states, total] =
            [scratch.per_line(), scratch.more_per_line()].map(|buffer| job.states(bundle, buffer));
        let (continues, is_last) = (stretch > 0, stretch + 1 == job.stretches(sequence));
        let pass_on = |next| {
            self.carry.copy_from(next, FIELDS);
            self.turn.store(stretch + 1, Ordering::Release);
        };
        if !is_last {
            job.scan_stretch(
                bundle,
                sequence,
                stretch,
                Pass { duty: Duty::TOTALS, states: total, ahead },
                scratch,
            );
        }
        while self.turn.load(Ordering::Acquire) != stretch {
            std::thread::yield_now();
        }
        if continues {
            states.copy_from(self.carry, FIELDS);
            total.copy_from(self.carry, kernels.carried);
        }
        let needs_results = !is_last && (kernels.carry_on)(job.isa, total);
        if !is_last && !needs_results {
            pass_on(total);
        }
        let duty = Duty { writes: true, totals: needs_results, continues };
        job.scan_stretch(
            bundle,
            sequence,
            stretch,
            Pass { duty, states, ahead: if is_last { 0 } else { ahead } },
            scratch,
        );
        if needs_results {
            (kernels.carry_on)(job.isa, states);
            pass_on(states);
        }
    }
}
