//! Sobol points. Unless a back end has a kernel for the fill, the host makes three small tables, and a point is the
//! exclusive or of a row of each.

mod net;

use std::ops::Range;

pub(super) use self::net::{MAX_DIMENSIONS, MAX_POINTS, Net};
use super::Call;
use super::call::Outputs;
use super::random::check_gives_floats;
use crate::error::{Result, ensure, error};
use crate::plan::{Scramble, SobolPlan};
use crate::view::Region;
use crate::{DType, Device, Expr, Layout, Tensor, View, ViewMut};

const NAME: &str = "sobol";
/// From so many elements on, a fill repays the tables that let it run as a plain map.
const LARGE_FILL: usize = 1 << 16;

/// Fills a `[count, dimensions]` tensor with Sobol's points, which cover the unit cube more evenly than random ones.
///
/// They have Joe and Kuo's direction numbers and SciPy's order, and are the same on every device. There are 2^32 points
/// in up to 21,201 dimensions. A count that is a power of two, from a multiple of itself, covers the cube best.
///
/// On CUDA, a fill of a contiguous tensor does not wait and can be captured in a graph. Any other use first sends the
/// device a small table, which waits for earlier calls.
///
/// ```
/// # use rooflight::{DType, Device, Sobol};
/// let points = Sobol::plain().run(&Device::best(), DType::F32, &[4, 2])?;
/// assert_eq!(points.to_vec::<f32>()?, [0.0, 0.0, 0.5, 0.5, 0.75, 0.25, 0.25, 0.75]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sobol {
    seed: Option<u64>,
    stream: u64,
    offset: u64,
}

impl Sobol {
    /// The sequence itself, in `[0, 1)`. Its first point is 0.
    pub const fn plain() -> Self {
        Self { seed: None, stream: 0, offset: 0 }
    }

    /// A random linear scramble and shift of it. Each point is uniform in `(0, 1)`, and together they are as even.
    pub const fn scrambled(seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::plain() }
    }

    /// Either of those, for callers whose options are apart. A scramble with no seed is an error.
    pub fn new(scramble: bool, seed: Option<u64>) -> Result<Self> {
        ensure!(seed.is_some() || !scramble, Argument, "{NAME}: it needs a seed, unless scramble is false");
        Ok(Self { seed: seed.filter(|_| scramble), ..Self::plain() })
    }

    /// Takes another of the seed's independent scrambles.
    pub fn stream(self, stream: u64) -> Self {
        Self { stream, ..self }
    }

    /// Skips this many points.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Fills a new row-major tensor of floats.
    pub fn run(&self, device: &Device, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Call::allocating(NAME, device, |call| self.apply(call, dtype, shape))
    }

    /// Checks the arguments, and gives the layout of what [`run`](Self::run) would return, for callers that allocate it
    /// themselves.
    pub fn layout_of(&self, dtype: DType, shape: &[usize]) -> Result<Layout> {
        self.checked(dtype, shape)
            .and_then(|shape| Layout::contiguous(&shape))
            .map_err(|error| error.in_op(NAME))
    }

    /// Fills `out`. An error leaves it untouched.
    pub fn run_into<'out>(&self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        let out = out.into();
        Call::writing(NAME, device, &out, |call| self.apply(call, out.dtype(), out.shape()))
    }

    /// The count and the dimensions.
    fn checked(&self, dtype: DType, shape: &[usize]) -> Result<[usize; 2]> {
        check_gives_floats(dtype)?;
        let [count, dimensions] = shape
            .try_into()
            .map_err(|_| error!(Argument, "the shape is {shape:?}, expected a count and dimensions"))?;
        ensure!(
            dimensions <= MAX_DIMENSIONS,
            Unsupported,
            "{dimensions} dimensions are past the limit of {MAX_DIMENSIONS}"
        );
        let offset = self.offset;
        ensure!(
            offset.saturating_add(count as u64) <= MAX_POINTS,
            Argument,
            "{count} points from offset {offset} pass the end of the sequence, which has 2^32"
        );
        Ok([count, dimensions])
    }

    fn scramble(&self) -> Option<Scramble> {
        self.seed.map(|seed| (seed, self.stream))
    }

    fn net(&self, [count, dimensions]: [usize; 2]) -> Net {
        Net::new(self.scramble(), 0..dimensions, self.offset + count as u64)
    }

    /// From u32 fractions. A scrambled one is the middle of its cell, and so is never 0.
    fn floats<'a>(&self, fractions: Expr<'a>, dtype: DType) -> Expr<'a> {
        let is_open = self.seed.is_some();
        let digits = match dtype {
            DType::F64 => {
                return (fractions.cast(dtype) + 0.5 * f64::from(is_open)) * (1.0 / MAX_POINTS as f64);
            }
            DType::F32 => f32::MANTISSA_DIGITS,
            DType::F16 => half::f16::MANTISSA_DIGITS,
            _ => half::bf16::MANTISSA_DIGITS,
        };
        let numerators = (fractions >> (u32::BITS - digits)) | u32::from(is_open);
        (numerators.cast(DType::F32) * (1.0 / f64::from(1 << digits))).cast(dtype)
    }

    fn apply(&self, call: &mut Call<'_>, dtype: DType, shape: &[usize]) -> Result<()> {
        let [count, dimensions] = self.checked(dtype, shape)?;
        let Some(out) = call.output(dtype, shape)? else { return Ok(()) };
        if out.layout.is_contiguous() {
            let (offset, scramble, directions) = (self.offset, self.scramble(), net::directions(dimensions));
            let plan = SobolPlan { out: out.origin, count, dimensions, offset, scramble, directions };
            // SAFETY: see `Call`.
            if let Some(outcome) = unsafe { call.backend().sobol(&plan) } {
                return outcome;
            }
        }
        let part = |points: Range<usize>| {
            let rows = View::of(*out).narrow(0, points.start, points.len())?.0;
            Ok((self.offset(self.offset + points.start as u64), rows))
        };
        let look_up =
            |(sobol, out): (Self, Region)| store(call.device, &Expr::sobol(sobol, dtype, out.shape()), &out);
        let blocks = Blocks::of([count, dimensions], call.device);
        let start = (self.offset.next_multiple_of(blocks.points() as u64) - self.offset) as usize;
        let end = start + count.saturating_sub(start) / blocks.points() * blocks.points();
        if start == end || count * dimensions < LARGE_FILL || !out.layout.is_contiguous() {
            return look_up((*self, *out));
        }
        let (body, rows) = part(start..end)?;
        body.fill_blocks(call.device, blocks, &rows)?;
        [0..start, end..count]
            .into_iter()
            .filter(|ends| !ends.is_empty())
            .try_for_each(|ends| look_up(part(ends)?))
    }

    /// With an axis for each digit of a line's number, the tables broadcast, and nothing is looked up.
    fn fill_blocks(&self, device: &Device, blocks: Blocks, out: &Region) -> Result<()> {
        let (Blocks { line, base }, [count, dimensions]) = (blocks, [out.shape()[0], out.shape()[1]]);
        let (net, mut table) = (self.net([count, dimensions]), Vec::new());
        let levels = [(count / blocks.points(), blocks.points()), (base, base * line), (base, line)];
        for (level, (extent, stride)) in levels.into_iter().enumerate() {
            let firsts =
                (0..extent).map(|digit| (digit * stride) as u64 + if level == 0 { self.offset } else { 0 });
            let numbers = firsts
                .flat_map(|first| (0..line as u64).map(move |point| first + point * u64::from(level == 2)));
            net.push_rows(&mut table, numbers, level == 0);
        }
        let (width, mut first) = (line * dimensions, 0);
        let table = Tensor::from_slice(device, &table, &[table.len() / width, width])?;
        let [high, middle, low] = [0, 1, 2].map(|level| {
            let (extent, mut shape) = (levels[level].0, [1, 1, 1, width]);
            (shape[level], first) = (extent, first + extent);
            table.view().narrow(0, first - extent, extent)?.reshape(&shape)
        });
        let out = View::of(*out).reshape(&[levels[0].0, base, base, width])?.0;
        store(device, &self.floats(Expr::from(high?) ^ middle? ^ low?, out.dtype()), &out)
    }
}

fn store(device: &Device, values: &Expr<'_>, out: &Region) -> Result<()> {
    values.apply_as_op(&mut Call::new(device, Outputs::Given(&[out])))
}

/// How a large fill is cut. A line has so many points, and a block `base` times `base` lines. Both are powers of two.
#[derive(Clone, Copy)]
struct Blocks {
    line: usize,
    base: usize,
}

impl Blocks {
    fn of([count, dimensions]: [usize; 2], device: &Device) -> Self {
        // The CPU needs long lines to be fast, and a GPU whole vectors and tables that are quick to send.
        let line = if device.is_cpu() { 1024usize } else { 32 }.div_ceil(dimensions).next_power_of_two();
        let line = line.max(4 >> dimensions.trailing_zeros().min(2));
        Self { line, base: 1 << ((count / line).max(1).ilog2() / 3) }
    }

    fn points(self) -> usize {
        self.line * self.base * self.base
    }
}

/// The rows that an expression looks up: for the lowest digit of a point's number, for the next, and for the rest.
#[derive(Clone, Debug)]
pub struct DigitRows {
    sobol: Sobol,
    shape: [usize; 2],
    /// Of a digit.
    bits: u32,
}

impl DigitRows {
    /// What the points' numbers have above their two digits.
    fn rests(&self) -> Range<u64> {
        let (first, shift) = (self.sobol.offset, 2 * self.bits);
        first >> shift..(first + self.shape[0] as u64).div_ceil(1 << shift)
    }

    pub fn shape(&self) -> [usize; 2] {
        [(2 << self.bits) + self.rests().count(), self.shape[1]]
    }

    pub fn words(&self) -> Vec<u32> {
        let (net, mut table, digits) = (self.sobol.net(self.shape), Vec::new(), 0..1u64 << self.bits);
        net.push_rows(&mut table, digits.clone().chain(digits.map(|digit| digit << self.bits)), false);
        net.push_rows(&mut table, self.rests().map(|rest| rest << (2 * self.bits)), true);
        table
    }
}

impl Expr<'_> {
    /// The points that `sobol` would fill a tensor of this dtype and shape with.
    pub fn sobol(sobol: Sobol, dtype: DType, shape: &[usize]) -> Self {
        let shape = match sobol.checked(dtype, shape) {
            Ok(shape) => shape,
            Err(error) => return Self::refused(NAME, &error),
        };
        let bits = (shape[0] as u64).next_power_of_two().ilog2().div_ceil(3);
        let (base, table) = (1u32 << bits, Self::digit_rows(DigitRows { sobol, shape, bits }));
        let numbers = Self::positions(shape[0], DType::U32) + sobol.offset % (1 << (2 * bits));
        let rows = [
            &numbers & (base - 1),
            ((&numbers >> bits) & (base - 1)) + base,
            (numbers >> (2 * bits)) + 2 * base,
        ];
        let [low, middle, high] = rows.map(|row| table.rows_at(row.cast(DType::I32)));
        sobol.floats(low ^ middle ^ high, dtype)
    }
}
