//! Fills of Sobol points. The direction numbers stay on the GPU and are scrambled there, so no call waits.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::Cuda;
use super::kernel::{Grid, kernel};
use super::params::fields;
use super::scratch::Zone;
use super::space::Divisor;
use super::tuning::{THREADS, WARP, vector_of};
use crate::plan::{SOBOL_BITS, SobolPlan};
use crate::{DType, Result};

kernel!("sobol_columns", struct ColumnsKey {}, WIDE = false, VECTOR = 1usize, BITS = SOBOL_BITS);

kernel!(
    "sobol",
    struct SobolKey {
        out: DType,
        open: bool,
        wide: bool,
        vector: usize,
        tile_bits: usize,
    },
    BITS = SOBOL_BITS
);

/// A tile has so many lines for each element of a whole vector. They repay what a thread's first point costs.
const LINES_PER_ELEMENT: usize = 4;

pub unsafe fn run(cuda: &Cuda, plan: &SobolPlan) -> Result<()> {
    let &SobolPlan { out, count, dimensions, offset, scramble, .. } = plan;
    let (widest, skipped) = (vector_of([out.dtype]), offset as usize * dimensions);
    // Vectors are counted from the sequence's first point.
    let vector = if out.address.addr() / out.dtype.size() % widest == skipped % widest { widest } else { 1 };
    // A line is whole cache lines, and at least a block's vectors.
    let line_points = (THREADS * vector).div_ceil(dimensions).max(WARP).next_power_of_two();
    let tile_bits = (LINES_PER_ELEMENT * widest).ilog2() as usize;
    let (per_line, tile_points) = (line_points * dimensions / vector, line_points << tile_bits);
    let tiles = offset as usize / tile_points..(offset as usize + count).div_ceil(tile_points);
    let threads = tiles.len() * per_line;
    let key = SobolKey {
        out: out.dtype,
        open: scramble.is_some(),
        wide: cuda.chip.is_wide(threads),
        vector,
        tile_bits,
    };

    let (directions, (seed, stream)) = (resident(cuda, plan.directions)?, scramble.unwrap_or_default());
    let bytes = (SOBOL_BITS + 1) * dimensions * size_of::<u32>();
    cuda.with_scratch([(Zone::States, bytes)], |[columns]| {
        let scrambling = fields! {
            columns,
            directions,
            dimensions,
            scrambles: usize::from(key.open),
            generator: fields! { seed, stream },
        };
        let filling = fields! {
            out,
            columns,
            dimensions: Divisor(dimensions),
            per_line: Divisor(per_line),
            line_bits: line_points.ilog2() as usize,
            first_tile: tiles.start,
            threads,
            skipped,
            length: count * dimensions,
        };
        // SAFETY: these are the kernels' grids and parameters.
        unsafe {
            cuda.launch(&ColumnsKey {}, Grid::of((dimensions * WARP).div_ceil(THREADS)), false, scrambling)?;
            cuda.launch(&key, Grid::of(threads.div_ceil(THREADS)), key.wide, filling)
        }
    })
}

/// The address of these on the GPU, where they stay for good: a captured graph may read them at any time.
fn resident(cuda: &Cuda, directions: &[Vec<u32>]) -> Result<u64> {
    static SENT: Mutex<BTreeMap<(u32, usize), u64>> = Mutex::new(BTreeMap::new());
    let Some(stream) = cuda.stream else { return Ok(0) };
    let (mut sent, key) =
        (SENT.lock().unwrap_or_else(PoisonError::into_inner), (cuda.ordinal, directions.len()));
    if let Some(&address) = sent.get(&key) {
        return Ok(address);
    }
    let words = directions.concat();
    let address = stream.gpu.aside(|side| {
        let bytes = size_of_val(&words[..]);
        let address = side.allocate(bytes)?;
        // SAFETY: both sides hold `bytes` until the wait ends, and on an error nobody has seen the memory.
        unsafe {
            let to = std::ptr::without_provenance_mut(address as usize);
            let copied = side.copy(words.as_ptr().cast(), to, bytes).and_then(|()| side.synchronize());
            copied.inspect_err(|_| side.free(address)).map(|()| address)
        }
    })?;
    Ok(*sent.entry(key).or_insert(address))
}
