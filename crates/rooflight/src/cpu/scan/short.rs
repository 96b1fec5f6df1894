//! Scans of short rows, a tile of which is packed end to end.

use super::kernels::Scanner;
use super::tile_scan::Carries;
use crate::cpu::host::Cpu;
use crate::cpu::simd::{Isa, TileShape};
use crate::cpu::streaming::Stores;
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::{Tiling, bundling_axis};
use crate::cpu::tuning::{CACHE_LINE, TILE};
use crate::cpu::workspace::{Scratch, Workspace};
use crate::plan::{Lines, OUT, OldScanPlan, Walk, X};

#[inline(always)]
pub unsafe fn run(cpu: &Cpu, plan: &OldScanPlan, scanner: Scanner) {
    let Lines { outer, line } = &plan.lines;
    if outer.is_empty() {
        let row = |origin, operand| Patch::line(origin, line.extent, line.strides[operand]);
        return Workspace::with(|Workspace { scratch }| {
            scan_patch(cpu.isa, scanner, row(plan.x, X), row(plan.out, OUT), false, scratch)
        });
    }
    cpu.writing(Stores::AmidLoads, plan.out, plan.lines.count(), &[plan.x], |streams| {
        scan_all(cpu.isa, plan, scanner, streams)
    });
}

#[inline(never)]
unsafe fn scan_all(isa: Isa, plan: &OldScanPlan, scanner: Scanner, streams: bool) {
    let Lines { outer, line } = &plan.lines;
    let mut tiling = Tiling::elementwise(outer, line, bundling_axis(outer, line.extent), TILE);
    if tiling.width < tiling.across.extent {
        // Each tile then starts a cache line.
        tiling.width -= tiling.width % CACHE_LINE;
    }
    tiling.for_each_block(plan.x.dtype.size() + plan.out.dtype.size(), |blocks| {
        Workspace::with(|Workspace { scratch }| {
            blocks.for_each(|block| {
                scan_patch(
                    isa,
                    scanner,
                    block.patch(plan.x, X),
                    block.patch(plan.out, OUT),
                    streams,
                    scratch,
                );
            })
        })
    });
}

#[inline(always)]
unsafe fn scan_patch(isa: Isa, scanner: Scanner, x: Patch, out: Patch, streams: bool, scratch: Scratch) {
    let (dtype, carries) = (scanner.dtype, Carries::new(scratch));
    let staged = |buffer| Tile::packed(buffer, dtype, x.columns);
    let from = x.as_one_row().map_or_else(
        || {
            x.pack(isa, dtype, scratch.input());
            staged(scratch.input())
        },
        |x| x.read(isa, dtype, scratch.input()),
    );
    let to =
        out.as_one_row().map_or(staged(scratch.output()), |out| out.room(dtype, scratch.output(), streams));
    scanner.start(isa, carries, 1);
    scanner.scan(isa, TileShape::new(Walk::Rows, x.rows, x.columns), from, to, carries);
    out.write(isa, to);
}
