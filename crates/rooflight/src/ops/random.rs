//! Random fills.

use std::str::FromStr;

use super::{Call, variates};
use crate::error::{Error, Result, ensure, error};
use crate::plan::{Distribution, Lines, RandomInput, RandomPlan, Strides, Variate, Words};
use crate::scalar::integer_range;
use crate::{DType, Device, Expr, Layout, Tensor, ViewMut};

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

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The back ends make these themselves.
    Plain(Distribution),
    /// What a draw of another kind is made of, after its first part.
    LaterPart(Distribution),
    Exponential,
    Variate(Variate, f64),
    Stable {
        alpha: f64,
        beta: f64,
    },
    Integers([i128; 2]),
}

/// The parts of one element lie this many elements apart in the stream.
const PART_GAP: u64 = 1 << 62;

/// Fills a tensor from a stream of random numbers that keeps no state.
///
/// Element `i`, in row-major order, is element `offset + i` of the stream, so any slice of a fill equals a fill at
/// that offset. Bits, uniforms and integers are identical on every device.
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
    kind: Kind,
    generator: Generator,
    seed: u64,
    stream: u64,
    offset: u64,
}

impl Random {
    const fn of(kind: Kind, seed: u64) -> Self {
        Self { kind, generator: Generator::Philox, seed, stream: 0, offset: 0 }
    }

    /// The words themselves, as u32.
    pub const fn bits(seed: u64) -> Self {
        Self::of(Kind::Plain(Distribution::Bits), seed)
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
        Self::of(Kind::Plain(Distribution::Uniform { open: false }), seed)
    }

    /// Floats in `(0, 1)`: those of [`uniform`](Self::uniform) with the lowest bit set, so a logarithm is safe.
    pub const fn open_uniform(seed: u64) -> Self {
        Self::of(Kind::Plain(Distribution::Uniform { open: true }), seed)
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
        Self::of(Kind::Plain(Distribution::Normal), seed)
    }

    /// Floats above 0 of mean 1: minus the logarithm of the [open uniforms](Self::open_uniform).
    pub const fn exponential(seed: u64) -> Self {
        Self::of(Kind::Exponential, seed)
    }

    /// Floats of the gamma distribution with the shape `alpha`, which is above 0, and a scale of 1.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Expr, Random};
    /// let waits = Expr::random(Random::gamma(1, 2.5), DType::F32, &[100_000]).moments(&Device::best())?;
    /// assert!((waits.mean() - 2.5).abs() < 4.0 * waits.std_error());
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub const fn gamma(seed: u64, alpha: f64) -> Self {
        Self::of(Kind::Variate(Variate::Gamma, alpha), seed)
    }

    /// Counts of events whose mean is `rate`, as floats or as integers. Integers are the counts of f32 up to a rate of
    /// 2^23, and beyond that those of f64. Their rate may be up to half their range, and up to 2^52.
    pub const fn poisson(seed: u64, rate: f64) -> Self {
        Self::of(Kind::Variate(Variate::Poisson, rate), seed)
    }

    /// Floats of the stable distribution with an `alpha` in (0, 2], a skew `beta` in [-1, 1] and a scale of 1, in the
    /// form that SciPy calls S1. A draw past the dtype's range is an infinity.
    pub const fn stable(seed: u64, alpha: f64, beta: f64) -> Self {
        Self::of(Kind::Stable { alpha, beta }, seed)
    }

    /// Integers from `low` to before `high`, all equally likely. They are the same in every dtype that holds them.
    ///
    /// ```
    /// # use rooflight::{DType, Device, Random};
    /// let dice = Random::integers(42, 1, 7).stream(7).offset(5).run(&Device::best(), DType::U8, &[4])?;
    /// assert_eq!(dice.to_vec::<u8>()?, [3, 4, 2, 1]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn integers(seed: u64, low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self::of(Kind::Integers([low.into(), high.into()]), seed)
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
        match self.kind {
            Kind::Plain(own) | Kind::LaterPart(own) => match own {
                Distribution::Bits => "bits",
                Distribution::Uniform { .. } => "uniform",
                Distribution::Normal => "normal",
            },
            Kind::Exponential => "exponential",
            Kind::Variate(variate, _) => variates::name_of(variate),
            Kind::Stable { .. } => "stable",
            Kind::Integers(_) => "integers",
        }
    }

    /// Whether it counts towards an expression's limit of draws.
    pub(super) fn is_first_part(&self) -> bool {
        !matches!(self.kind, Kind::LaterPart(_))
    }

    /// Its elements, unless they are plain.
    pub(super) fn composed<'a>(&self, dtype: DType, shape: &[usize]) -> Option<Result<Expr<'a>>> {
        (!matches!(self.kind, Kind::Plain(_) | Kind::LaterPart(_))).then(|| self.of_parts(dtype, shape))
    }

    fn of_parts<'a>(&self, dtype: DType, shape: &[usize]) -> Result<Expr<'a>> {
        let (count, offset) = (Layout::contiguous(shape)?.len() as u64, self.offset);
        ensure!(
            offset.checked_add(count.saturating_sub(1)).is_some_and(|last| last < PART_GAP),
            Argument,
            "{count} elements from offset {offset} pass the end of the stream, which has 2^62"
        );
        let part = |number: u32, distribution, dtype| {
            let kind = if number == 0 { Kind::Plain(distribution) } else { Kind::LaterPart(distribution) };
            Expr::random(Self { kind, offset: offset + u64::from(number) * PART_GAP, ..*self }, dtype, shape)
        };
        let real = match self.kind {
            Kind::Integers(ends) => {
                let word = |number| part(number, Distribution::Bits, DType::U32).cast(DType::U64);
                return variates::integers(ends, dtype, u32::BITS, word);
            }
            Kind::Variate(Variate::Poisson, rate) if dtype.is_integer() => counting_dtype(rate, dtype)?,
            _ => check_gives_floats(dtype).map(|()| dtype.compute())?,
        };
        let uniforms = [0, 1].map(|number| part(number, Distribution::Uniform { open: true }, real));
        let drawn = match self.kind {
            Kind::Variate(variate, parameter) => {
                variates::check_parameter(variate, parameter, real)?;
                Expr::variate(variate, parameter.into(), uniforms)
            }
            Kind::Stable { alpha, beta } => variates::stable(alpha, beta, uniforms)?,
            _ => variates::exponential(&uniforms[0]),
        };
        Ok(if real == dtype { drawn } else { drawn.cast(dtype) })
    }

    /// Checks that a plain one can give an element of `dtype` for each of `indices`.
    pub(super) fn draw(&self, dtype: DType, indices: &Layout) -> Result<RandomInput> {
        let Self {
            kind: Kind::Plain(distribution) | Kind::LaterPart(distribution),
            seed,
            stream,
            offset,
            ..
        } = *self
        else {
            unreachable!("the others are composed")
        };
        if distribution == Distribution::Bits {
            ensure!(dtype == DType::U32, DType, "the dtype is {dtype}, expected u32");
        } else {
            check_gives_floats(dtype)?;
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
        if let Some(steps) = self.composed(dtype, shape) {
            return steps?.apply_as_op(call);
        }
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

pub(super) fn check_gives_floats(dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), DType, "the dtype is {dtype}, expected a float dtype");
    Ok(())
}

/// The float in which Poisson counts of an integer `dtype` are exact.
fn counting_dtype(rate: f64, dtype: DType) -> Result<DType> {
    let most = (integer_range(dtype)[1] / 2 + 1).min(1 << 52);
    ensure!(
        rate <= most as f64 || rate.is_nan(),
        Argument,
        "rate is {rate:?}, past the limit of {most} for counts of {dtype}"
    );
    Ok(if rate > f64::from(1 << 23) { DType::F64 } else { DType::F32 })
}
