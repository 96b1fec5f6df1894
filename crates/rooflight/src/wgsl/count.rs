//! Counting elements into bins.

use super::job::Job;
use super::launch::Launch;
use super::map;
use super::operand::Edges;
use super::space::{Item, Space, Start, widened};
use super::tuning::{THREADS, vector_of};
use crate::plan::{CountPlan, EvenBins, OUT, RoughPlace};
use crate::{DType, Result};

const EDGES: usize = 2;
/// The 32-bit counts in the memory that any workgroup may have.
const GROUP_COUNTS: usize = (16 << 10) / size_of::<u32>();
const MOST_REPLICAS: usize = 32;
/// The elements that a thread takes at once.
const AT_ONCE: usize = 16;
/// Once there are so many workgroups, each takes more tiles, up to so many, and adds to the totals less often.
const ENOUGH_GROUPS: usize = 1024;
const MOST_TILES: usize = 32;

pub fn run(job: &mut Job<'_>, plan: &CountPlan) -> Result<()> {
    let mut space = Space::new([None, Some(plan.x)], plan.lines.axes_in_order().map(widened));
    space.starts[OUT] = plan.out.into();
    let rank = space.rank();
    // What cannot run is refused before any edge is listed.
    let mut pieces = job.pieces(space, rank)?;
    let keys = plan.edges.map(|bins| EdgeKeys::upload(job, &bins, plan.x.dtype)).transpose()?;
    plan.out.zero(|zeros| map::run(job, zeros))?;
    pieces.iter_mut().try_for_each(|piece| {
        piece.starts[EDGES] = keys.map(|keys| keys.list).unwrap_or_default();
        count_piece(job, plan, piece, keys.unwrap_or_default())
    })
}

fn count_piece(job: &mut Job<'_>, plan: &CountPlan, space: &Space, keys: EdgeKeys) -> Result<()> {
    let (along, room) = (space.rank() - 1, GROUP_COUNTS / plan.out.length);
    let vector = vector_of([plan.x.dtype.size()], space.axes[along].extent);
    let depth = (AT_ONCE / vector).min(8);
    let mut launch = Launch::new("bins", space, space.rank());
    launch.counts[along] = launch.counts[along].div_ceil(vector);
    launch.output("totals", 1, along).dense_edges = Edges::InWords;
    launch.input("x", vector, along);
    launch.input("edges", 1, along);
    launch.constant("VECTOR", vector).constant("DEPTH", depth).constant("AT_ONCE", depth * vector);
    launch.constant("GROUP_COUNTS", GROUP_COUNTS).constant("ALL_BINS_FIT", room > 0);
    launch.constant("CARRIES", plan.lines.count() > u32::MAX as usize);

    let tiles = launch.points().div_ceil(THREADS * depth);
    launch.setting("lowest", keys.lowest).setting("highest", keys.highest).setting("last_bin", keys.last_bin);
    let RoughPlace { origin, scale, margin } = keys.rough;
    launch.setting("origin", origin).setting("scale", scale).setting("margin", margin);
    launch.setting("bins", plan.out.length as u32).setting("tiles", tiles as u32);
    launch.setting("replicas", 1u32 << room.clamp(1, MOST_REPLICAS).ilog2());
    job.push(launch, tiles.div_ceil((tiles / ENOUGH_GROUPS).clamp(1, MOST_TILES)))
}

/// Bins as `bins.wgsl` searches them. An integer is its own key, and a float's is its `height` in `floats.wgsl`.
#[derive(Clone, Copy, Default)]
struct EdgeKeys {
    /// The least key of each bin, up to the last that an element can reach.
    list: Start,
    last_bin: u32,
    /// Of the elements that have a bin.
    lowest: u64,
    highest: u64,
    rough: RoughPlace,
}

impl EdgeKeys {
    fn upload(job: &mut Job<'_>, bins: &EvenBins, dtype: DType) -> Result<Self> {
        let (least, most) = keys_of(dtype);
        let least_key =
            |edge| if dtype.is_float() { least_height(edge) } else { least_integer(edge) }.max(least);
        let past = match dtype.is_float() {
            true => height(if bins.last == 0.0 { 0.0 } else { bins.last as f32 }) + 1,
            false => least_integer(bins.last.next_up()),
        };
        let (lowest, highest) = match (least_key(bins.first), (past - 1).min(most)) {
            (lowest, highest) if lowest <= highest => (lowest, highest),
            _ => (most, least),
        };
        let later =
            (1..bins.count).map(|bin| least_key(bins.edge(bin as f64))).take_while(|&key| key <= highest);
        let (item, mut bytes) = (if dtype.size() == 8 { DType::U64 } else { DType::U32 }, Vec::new());
        for key in [lowest].into_iter().chain(later) {
            bytes.extend_from_slice(&key.to_le_bytes()[..item.size()]);
        }
        let listed = bytes.len() / item.size();
        Ok(Self {
            list: job.scratch_holding(Item::Of(item), &bytes)?.with_entries(listed, 1),
            last_bin: listed as u32 - 1,
            lowest: lowest as u64,
            highest: highest as u64,
            rough: bins.rough_place(),
        })
    }
}

/// The least and the most that a dtype has.
fn keys_of(dtype: DType) -> (i128, i128) {
    let count = 1 << if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
    match dtype {
        _ if dtype.is_float() => (height(f32::NEG_INFINITY), height(f32::INFINITY)),
        _ if dtype.is_signed() => (-count / 2, count / 2 - 1),
        _ => (0, count - 1),
    }
}

fn height(x: f32) -> i128 {
    let flipped = |x: f32| if x.is_sign_negative() { !x.to_bits() } else { (-x).to_bits() };
    (flipped(x) - flipped(f32::NEG_INFINITY)).into()
}

/// Of the floats that reach an edge, which f32 holds. Both zeros reach either.
fn least_height(edge: f64) -> i128 {
    height(if edge == 0.0 { -0.0 } else { edge as f32 })
}

/// Of the integers that reach an edge once they are rounded to f64.
fn least_integer(edge: f64) -> i128 {
    let edge = edge.clamp(-1e30, 1e30);
    let middle = (edge.next_down().floor() as i128 + edge.ceil() as i128) >> 1;
    middle + i128::from((middle as f64) < edge)
}
