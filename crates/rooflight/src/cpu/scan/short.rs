//! Scans of short rows that lie end to end, by doubling steps over the whole run of them.
//!
//! An element takes a step only from within its own row, so its bits do not depend on where that lies in a vector.

use fearless_simd::prelude::*;

use super::kernels::{Carries, Pass, Scanner, shifted};
use crate::cpu::Cpu;
use crate::cpu::reduce::fold::Combine;
use crate::cpu::simd::{At, Format, Isa, Lane, Shape, Vector, each_vector};
use crate::cpu::streaming::Stores;
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::{Tiling, bundling_axis};
use crate::cpu::tuning::{CACHE_LINE, SHORT_SCAN_VECTORS, TILE};
use crate::cpu::workspace::{Scratch, Workspace};
use crate::plan::{Lines, OUT, ScanPlan, Walk, X};

#[inline(always)]
pub unsafe fn run(cpu: &Cpu, plan: &ScanPlan, scanner: Scanner) {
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
unsafe fn scan_all(isa: Isa, plan: &ScanPlan, scanner: Scanner, streams: bool) {
    let Lines { outer, line } = &plan.lines;
    let mut tiling = Tiling::elementwise(outer, line, bundling_axis(outer, line.extent), TILE);
    if tiling.width < tiling.across.extent {
        // Each tile then starts a cache line.
        tiling.width -= tiling.width % CACHE_LINE;
    }
    tiling.for_each_block(plan.x.dtype.size() + plan.out.dtype.size(), |blocks| {
        Workspace::with(|Workspace { scratch }| {
            for block in blocks {
                scan_patch(
                    isa,
                    scanner,
                    block.patch(plan.x, X),
                    block.patch(plan.out, OUT),
                    streams,
                    scratch,
                );
            }
        })
    });
}

#[inline(always)]
unsafe fn scan_patch(isa: Isa, scanner: Scanner, x: Patch, out: Patch, streams: bool, scratch: Scratch) {
    let (dtype, carries) = (scanner.dtype, Carries { near: scratch.buffer(2), far: scratch.buffer(3) });
    let staged = |buffer| Tile::packed(scratch.buffer(buffer), dtype, x.columns);
    let from = x.as_one_row().map_or_else(
        || {
            x.pack(isa, dtype, scratch.buffer(0));
            staged(0)
        },
        |x| x.read(isa, dtype, scratch.buffer(0)),
    );
    let to = out.as_one_row().map_or(staged(1), |out| out.room(dtype, scratch.buffer(1), streams));
    scanner.start(isa, carries, 1);
    scanner.scan(isa, Shape::new(Walk::Rows, x.rows, x.columns), from, to, carries);
    out.write(isa, to);
}

/// The tiles are packed, and their rows are whole lines of no more than [`SHORT_SCAN_VECTORS`] vectors.
#[inline(always)]
pub unsafe fn scan<F: Format, C: Combine, S: Simd>(simd: S, pass: Pass) {
    const { assert!(SHORT_SCAN_VECTORS == 4) };
    let (lanes, length) = (Vector::<F, S>::LEN, pass.shape.columns);
    let all = |position: usize| F::Lane::from_position(position);
    let identity = Vector::<F, S>::splat(simd, *pass.carries.near.cast());
    let (mut positions, advance) = (identity, all(lanes % length));
    let mut numbers = (0..length).cycle().map(all);
    positions.as_mut_slice().fill_with(|| numbers.next().unwrap_or_default());
    // What each step was given for the vector before, and for the last step the one before that.
    let mut earlier = [identity; 8];
    each_vector(
        pass.shape.rows * length,
        lanes,
        #[inline(always)]
        |start, count| {
            let at = At::row(0, start, count);
            let mut x: Vector<F, S> = pass.from.stream_in::<F, S, _>(simd, at);
            macro_rules! step {
                ($number:literal, $distance:expr, |$before:ident| $source:expr) => {
                    if $distance < length {
                        let $before = std::mem::replace(&mut earlier[$number], x);
                        x = positions.simd_ge(all($distance)).select(C::combine($source, x), x);
                    }
                };
                ($number:literal within a vector) => {
                    if const { 1 << $number < Vector::<F, S>::LEN } {
                        step!($number, 1 << $number, |before| shifted::<S, _, { 1 << $number }>(x, before));
                    }
                };
            }
            step!(0 within a vector);
            step!(1 within a vector);
            step!(2 within a vector);
            step!(3 within a vector);
            step!(4, lanes, |before| before);
            step!(5, 2 * lanes, |before| std::mem::replace(&mut earlier[6], before));
            if pass.exclusive {
                let before = std::mem::replace(&mut earlier[7], x);
                x = positions.simd_ge(all(1)).select(shifted::<S, _, 1>(x, before), identity);
            }
            pass.to.stream_out::<F, S, _>(at, x);
            positions += advance;
            positions = positions.simd_ge(all(length)).select(positions - all(length), positions);
        },
    );
}
