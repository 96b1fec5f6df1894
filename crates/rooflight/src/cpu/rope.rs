//! Rotary embedding: one pass, with the tables' rows converted to the compute type a tile at a time.

use fearless_simd::prelude::*;

use super::host::Cpu;
use super::simd::{At, Floats, Format, Isa, Real, each_vector, vectorize, with_format};
use super::streaming::Stores;
use super::tile::{Patch, Tile};
use super::tiling::{Block, Tiling, bundling_axis};
use super::tuning::{FEW_COLUMNS, MAX_LINES, TILE};
use super::workspace::{Scratch, Workspace};
use crate::DType;
use crate::plan::{Axis, OUT, Origin, RopePlan, X};

pub unsafe fn run(cpu: &Cpu, plans: &[RopePlan]) {
    for plan in plans {
        cpu.writing(Stores::AmidLoads, plan.out, plan.lines.count(), &[plan.x], |streams| {
            run_one(cpu.isa, plan, streams)
        });
    }
}

unsafe fn run_one(isa: Isa, plan: &RopePlan, streams: bool) {
    let line = plan.lines.line;
    let (across, bytes) = (bundling_axis(&plan.lines.outer, plan.lines.line.extent), 2 * plan.x.dtype.size());
    if plan.pairs > 0 {
        // These lines are of pairs, so a tile of them is twice as large in x.
        let mut pairs = Axis { extent: plan.pairs, ..line };
        let per_feature =
            if plan.per_feature { &[OUT, X, RopePlan::COS, RopePlan::SIN][..] } else { &[OUT, X] };
        for &operand in per_feature {
            pairs.strides[operand] *= if plan.interleaved { 2 } else { 1 };
        }
        // One buffer holds the entries of all the tables.
        let most = TILE / if plan.per_feature { 4 } else { 2 };
        let mut tiling = Tiling::elementwise(&plan.lines.outer, &pairs, across, most);
        tiling.width = tiling.width.min(most / tiling.run).min(MAX_LINES);
        tiling.for_each_block(2 * bytes, |blocks| {
            Workspace::with(|workspace| {
                blocks.for_each(|block| rotate_block(isa, plan, &block, streams, workspace.scratch))
            });
        });
    }
    let rotated = 2 * plan.pairs;
    if rotated < line.extent && plan.out != plan.x {
        let [out, x] = [(plan.out, OUT), (plan.x, X)]
            .map(|(origin, operand)| origin.offset(rotated as isize * line.strides[operand]));
        let rest = Axis { extent: line.extent - rotated, ..line };
        Tiling::elementwise(&plan.lines.outer, &rest, across, TILE).for_each_block(bytes, |blocks| {
            blocks.for_each(|block| block.patch(out, OUT).assign(isa, block.patch(x, X)))
        });
    }
}

unsafe fn rotate_block(isa: Isa, plan: &RopePlan, block: &Block<5>, streams: bool, scratch: Scratch) {
    let (dtype, rows, pairs) = (plan.x.dtype, block.shape.rows, block.shape.columns);
    let half = size_of::<f64>() * TILE / 2;
    let shape = if goes_end_to_end(block) { [1, rows * pairs] } else { [rows, pairs] };
    let room = |out: Patch, buffer| match goes_end_to_end(block) && !out.is_packed() {
        true => Tile::packed(buffer, dtype, out.columns),
        false => out.room(dtype, buffer, streams),
    };
    let read = |side: usize| {
        [0, 1].map(|table| {
            let buffer = scratch.values().add(table * half + side * half / 2);
            read_table(isa, plan, block, [table, side], buffer, scratch.second_input())
        })
    };
    let (first, second) = (read(0), plan.per_feature.then(|| read(1)));
    let tables = match second {
        Some(second) if plan.inverse => Tables([second[0], first[1]], Some([first[0], second[1]])),
        _ => Tables(first, second),
    };
    // The features that are first in their pairs, then those that are second, or else all of them at once.
    let parts = |origin: Origin, operand: usize| {
        let (patch, stride) = (block.patch(origin, operand), plan.lines.line.strides[operand]);
        if plan.interleaved {
            [Patch::new(
                patch.origin,
                [rows, 2 * pairs],
                [if rows > 1 { patch.row_stride } else { 0 }, stride],
            ); 2]
        } else {
            // To turn a pair the other way is to turn it with its two features exchanged.
            let second = Patch { origin: patch.origin.offset(plan.pairs as isize * stride), ..patch };
            if plan.inverse { [second, patch] } else { [patch, second] }
        }
    };
    let (x, out) = (parts(plan.x, X), parts(plan.out, OUT));
    if plan.interleaved {
        let (from, to) =
            (read_patch(isa, block, x[0], dtype, scratch.input()), room(out[0], scratch.output()));
        with_format!(dtype, |F| vectorize!(isa, |simd| interleaved::<F, _>(
            simd,
            shape,
            from,
            tables,
            to,
            plan.inverse
        )));
        out[0].write(isa, to);
    } else {
        let from =
            [0, 1].map(|part| read_patch(isa, block, x[part], dtype, scratch.input().add(part * half)));
        let to = [0, 1].map(|part| room(out[part], scratch.output().add(part * half)));
        with_format!(dtype, |F| vectorize!(isa, |simd| split::<F, _>(simd, shape, from, tables, to)));
        out[0].write(isa, to[0]);
        out[1].write(isa, to[1]);
    }
}

/// Whether its rows fill so little of a vector that they are packed, and go as one.
#[inline(always)]
fn goes_end_to_end(block: &Block<5>) -> bool {
    block.shape.columns < FEW_COLUMNS
}

/// One of the block's patches, as a tile of `dtype`.
#[inline(always)]
unsafe fn read_patch(isa: Isa, block: &Block<5>, patch: Patch, dtype: DType, buffer: *mut u8) -> Tile {
    if goes_end_to_end(block) && !patch.is_packed() {
        patch.pack(isa, dtype, buffer);
        return Tile::packed(buffer, dtype, patch.columns);
    }
    patch.read(isa, dtype, buffer)
}

/// The cosines and sines of the features that are first in their pairs, and any that the second have of their own.
#[derive(Clone, Copy)]
struct Tables([Tile; 2], Option<[Tile; 2]>);

/// The block's cosines (table 0) or sines (table 1) for one side of its pairs, in the compute type.
unsafe fn read_table(
    isa: Isa,
    plan: &RopePlan,
    block: &Block<5>,
    [table, side]: [usize; 2],
    buffer: *mut u8,
    spare: *mut u8,
) -> Tile {
    let dtype = plan.x.dtype.compute();
    let operand = [RopePlan::COS, RopePlan::SIN][table];
    let skipped =
        (side * if plan.interleaved { 1 } else { plan.pairs }) as isize * plan.lines.line.strides[operand];
    let patch = block.patch([plan.cos, plan.sin][table].offset(skipped), operand);
    let Some(positions) = plan.positions else { return read_patch(isa, block, patch, dtype, buffer) };
    let ids = block.firsts(positions.origin, RopePlan::POSITION);
    let (mut tile, mut rows) = (Tile::packed(buffer, dtype, patch.columns), patch.rows);
    if ids.column_stride == 0 && !goes_end_to_end(block) {
        (tile.pitch, rows) = (0, 1);
    }
    // As u64, a negative position is past the end of any table.
    Patch::line(ids.origin, rows, ids.column_stride).pack(isa, DType::U64, spare);
    let mut nan = f32::NAN;
    for row in 0..rows {
        let id = *spare.cast::<u64>().add(row);
        let (origin, stride) = if id < positions.rows as u64 {
            (patch.origin.offset(id as isize * positions.row_strides[table]), patch.column_stride)
        } else {
            (Origin { address: (&raw mut nan).cast(), dtype: DType::F32 }, 0)
        };
        Patch::line(origin, patch.columns, stride).pack(isa, dtype, tile.row(row));
    }
    tile
}

#[inline(always)]
unsafe fn rotate<S: Simd, V: SimdFloat<S, Element: Real>>(
    (a, b): (V, V),
    Tables([cos, sin], second): Tables,
    at: At,
) -> (V, V) {
    let cos: V = cos.load::<V::Element, S, V>(a.token(), at);
    let sin: V = sin.load::<V::Element, S, V>(a.token(), at);
    let first = a.mul_sub(cos, b * sin);
    let Some([cos, sin]) = second else { return (first, a.mul_add(sin, b * cos)) };
    let cos: V = cos.load::<V::Element, S, V>(a.token(), at);
    let sin: V = sin.load::<V::Element, S, V>(a.token(), at);
    (first, a.mul_add(sin, b * cos))
}

#[inline(always)]
unsafe fn split<F: Format<Lane: Real>, S: Simd>(
    simd: S,
    [rows, pairs]: [usize; 2],
    from: [Tile; 2],
    tables: Tables,
    to: [Tile; 2],
) {
    for row in 0..rows {
        each_vector(
            pairs,
            Floats::<F, S>::LEN,
            #[inline(always)]
            |pair, count| {
                let at = At::row(row, pair, count);
                let pair = (from[0].stream_in::<F, S, _>(simd, at), from[1].stream_in::<F, S, _>(simd, at));
                let (a, b): (Floats<F, S>, _) = rotate(pair, tables, at);
                to[0].stream_out::<F, S, _>(at, a);
                to[1].stream_out::<F, S, _>(at, b);
            },
        );
    }
}

#[inline(always)]
unsafe fn interleaved<F: Format<Lane: Real>, S: Simd>(
    simd: S,
    [rows, pairs]: [usize; 2],
    from: Tile,
    tables: Tables,
    to: Tile,
    inverse: bool,
) {
    let lanes = Floats::<F, S>::LEN;
    for row in 0..rows {
        each_vector(
            pairs,
            lanes,
            #[inline(always)]
            |pair, count| {
                let first = At::row(row, 2 * pair, lanes.min(2 * count));
                let second = At::row(row, 2 * pair + lanes, 2 * count - first.count);
                let low: Floats<F, S> = from.stream_in::<F, S, _>(simd, first);
                let high = if second.count > 0 { from.stream_in::<F, S, _>(simd, second) } else { low };
                let in_turn = |(a, b)| if inverse { (b, a) } else { (a, b) };
                let (a, b) =
                    in_turn(rotate(in_turn(low.deinterleave(high)), tables, At::row(row, pair, count)));
                let (low, high) = a.interleave(b);
                to.stream_out::<F, S, _>(first, low);
                if second.count > 0 {
                    to.stream_out::<F, S, _>(second, high);
                }
            },
        );
    }
}
