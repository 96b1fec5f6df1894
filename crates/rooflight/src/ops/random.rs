//! Random fills.

use std::str::FromStr;

use super::Call;
use crate::error::{Error, Result, ensure, error};
use crate::plan::{Distribution, Lines, RandomInput, RandomPlan, Strides, Words};
use crate::{DType, Device, Layout, Tensor, ViewMut};

/// A source of random words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Generator {
    /// Philox4x32-10, word for word as cuRAND's device API gives it.
    #[default]
    Philox,
    /// Runs of four xorshift32 steps, each from a hash of the seed, the stream and the run's number. It is cheaper
    /// on a CPU and statistically weak: do not use it for simulations.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Generator, Random};
    /// let weak = Random::bits(42).stream(7).offset(5).generator(Generator::Xorshift32);
    /// let words = weak.run(&Device::best(), DType::U32, &[5])?.to_vec::<u32>()?;
    /// assert_eq!(words, [938071843, 2897970437, 1601317384, 771627226, 843111080]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    Xorshift32,
}

/// Parses `philox` or `xorshift32`.
impl FromStr for Generator {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "philox" => Ok(Self::Philox),
            "xorshift32" => Ok(Self::Xorshift32),
            _ => Err(error!(Argument, "unknown generator {name:?}, expected philox or xorshift32")),
        }
    }
}

/// Fills a tensor from a stream of random numbers that keeps no state.
///
/// Element `i`, in row-major order, is element `offset + i` of the stream, so any slice of a fill equals a fill at
/// that offset. Bits and uniforms are identical on every device.
///
/// ```
/// # use rooflight::{DType, Device, Random};
/// # let device = Device::best();
/// let words = Random::bits(42).stream(7).offset(5).run(&device, DType::U32, &[2])?;
/// assert_eq!(words.to_vec::<u32>()?, [1611620758, 2412640497]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Random {
    distribution: Distribution,
    generator: Generator,
    seed: u64,
    stream: u64,
    offset: u64,
}

impl Random {
    const fn of(distribution: Distribution, seed: u64) -> Self {
        Self { distribution, generator: Generator::Philox, seed, stream: 0, offset: 0 }
    }

    /// The words themselves, as u32.
    pub const fn bits(seed: u64) -> Self {
        Self::of(Distribution::Bits, seed)
    }

    /// Floats in `[0, 1)`, evenly spaced as finely as the dtype allows near 1: for f32, a word's top 24 bits over 2^24.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Random};
    /// let draws = Random::uniform(42).stream(7).offset(5).run(&Device::best(), DType::F32, &[1])?;
    /// assert_eq!(draws.to_vec::<f32>()?, [(1611620758 >> 8) as f32 / 16777216.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub const fn uniform(seed: u64) -> Self {
        Self::of(Distribution::Uniform { open: false }, seed)
    }

    /// Floats in `(0, 1)`: those of [`uniform`](Self::uniform) with the lowest bit set, so a logarithm is safe.
    pub const fn open_uniform(seed: u64) -> Self {
        Self::of(Distribution::Uniform { open: true }, seed)
    }

    /// Floats of mean 0 and variance 1, by Box-Muller: two words `u` and `v`, as fractions, give `sqrt(-2 ln u)` times
    /// the sine and then the cosine of `2 pi v`. They are always finite.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Random, Reduce};
    /// # let device = Device::best();
    /// let noise = Random::normal(1).run(&device, DType::F32, &[100, 1000])?;
    /// assert!((Reduce::var().run(&device, &noise)?.to_vec::<f32>()?[0] - 1.0).abs() < 0.02);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub const fn normal(seed: u64) -> Self {
        Self::of(Distribution::Normal, seed)
    }

    /// Draws from another of the seed's unrelated streams.
    pub fn stream(self, stream: u64) -> Self {
        Self { stream, ..self }
    }

    /// Skips this many elements of the stream.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Takes the words from another generator.
    pub fn generator(self, generator: Generator) -> Self {
        Self { generator, ..self }
    }

    /// Fills a new row-major tensor.
    pub fn run(&self, device: &Device, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Call::allocating(self.name(), device, |call| self.apply(call, dtype, shape))
    }

    /// Fills `out`. An error leaves it untouched.
    pub fn run_into<'out>(&self, device: &Device, out: impl Into<ViewMut<'out>>) -> Result<()> {
        let out = out.into();
        Call::writing(self.name(), device, &out, |call| self.apply(call, out.dtype(), out.shape()))
    }

    pub(super) fn name(&self) -> &'static str {
        match self.distribution {
            Distribution::Bits => "bits",
            Distribution::Uniform { .. } => "uniform",
            Distribution::Normal => "normal",
        }
    }

    /// Checks that it can give an element of `dtype` for each of `indices`.
    pub(super) fn draw(&self, dtype: DType, indices: &Layout) -> Result<RandomInput> {
        let Self { distribution, seed, stream, offset, .. } = *self;
        if distribution == Distribution::Bits {
            ensure!(dtype == DType::U32, DType, "the dtype is {dtype}, expected u32");
        } else {
            ensure!(dtype.is_float(), DType, "the dtype is {dtype}, expected a float dtype");
        }
        let count = indices.len() as u64;
        ensure!(
            offset.checked_add(count.saturating_sub(1)).is_some(),
            Argument,
            "{count} elements from offset {offset} pass the end of the stream, which has 2^64"
        );
        let words = match self.generator {
            Generator::Philox => Words::Philox { seed, stream },
            Generator::Xorshift32 => Words::xorshift32(seed, stream),
        };
        Ok(RandomInput { words, distribution, dtype, first: offset })
    }

    fn apply(&self, call: &mut Call<'_>, dtype: DType, shape: &[usize]) -> Result<()> {
        let indices = Layout::contiguous(shape)?;
        let draw = self.draw(dtype, &indices)?;
        let Some(out) = call.output(dtype, shape)? else { return Ok(()) };
        let mut plan = RandomPlan { out: out.origin, draw, lines: Lines::default() };
        let strides = [out.layout.strides(), indices.strides()];
        plan.lines.lay(shape, Strides::all(&strides), None, |_| true);
        // SAFETY: see `Call`.
        unsafe { call.backend().random(&plan) }
    }
}
