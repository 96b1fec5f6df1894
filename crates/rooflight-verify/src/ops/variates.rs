//! The distributions that are made of uniforms or words, by their textbook formulas.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI, TAU};
use std::fmt;

use rooflight::DType::{self, F32, F64, U32};
use rooflight::{Device, Result, Tensor};

use super::describe;
use super::random::{Distribution, Random};
use super::unary::ndtri;
use crate::array::{HostArray, bits_of_float, compute_type, power_of_two};
use crate::call::{Arg, Recipe, Target, TestedOp, launch_fill};
use crate::judge::{Judge, Tolerance, Want};

/// What a draw may be where roundings could decide an attempt either way.
const UNDECIDED: Want = Want::Between { low: 0.0, high: f64::MAX };

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Exponential,
    Gamma(f64),
    Poisson(f64),
    Stable(f64, f64),
    Integers(i128, i128),
}

/// A fill, whose `words` name its stream and its offset.
#[derive(Clone, Copy)]
pub struct Variates {
    pub family: Family,
    pub words: Random,
}

impl Variates {
    pub fn of(self, dtype: DType, shape: &[usize]) -> Recipe {
        Recipe::new(self, Vec::new(), dtype, shape.to_vec())
    }

    pub fn in_library(&self) -> rooflight::Random {
        let Random { seed, stream, offset, generator, .. } = self.words;
        let op = match self.family {
            Family::Exponential => rooflight::Random::exponential(seed),
            Family::Gamma(alpha) => rooflight::Random::gamma(seed, alpha),
            Family::Poisson(rate) => rooflight::Random::poisson(seed, rate),
            Family::Stable(alpha, beta) => rooflight::Random::stable(seed, alpha, beta),
            Family::Integers(low, high) => rooflight::Random::integers(seed, low, high),
        };
        op.generator(generator).stream(stream).offset(offset)
    }

    fn want(&self, dtype: DType, element: u128) -> Want {
        let part = |number: u128| element + (number << 62);
        let real = match self.family {
            Family::Integers(low, high) => {
                let bits = Random { distribution: Distribution::Bits, ..self.words };
                let words = (0..).map(|number| bits.value(U32, part(number)) as u128);
                return Want::integer(dtype, integer(low, high, 32, words));
            }
            Family::Poisson(rate) if dtype.is_integer() => [F32, F64][usize::from(rate > power_of_two(23))],
            _ => compute_type(dtype),
        };
        self.family.want(real, [0, 1].map(|number| self.words.uniform(real, part(number), true)))
    }
}

impl Family {
    /// Of two open uniforms of `dtype`.
    pub fn want(self, dtype: DType, [u, v]: [f64; 2]) -> Want {
        let (tolerance, held) =
            (Tolerance::of(dtype), |x: f64| if dtype == F32 { f64::from(x as f32) } else { x });
        match self {
            Self::Exponential => tolerance.close_to(-u.ln()),
            Self::Gamma(alpha) => until_accepted(dtype, [u, v], |u, v| gamma(held(alpha), u, v, tolerance)),
            Self::Poisson(rate @ ..32.0) => {
                let chance = u + (v - 0.5) * tolerance.ulp;
                let [low, high] =
                    [1.0, -1.0].map(|side| count_at(held(rate), chance, side * tolerance.relative));
                Want::Between { low, high }
            }
            Self::Poisson(rate) => {
                until_accepted(dtype, [u, v], |u, v| under_hat(held(rate), u, v, tolerance))
            }
            Self::Stable(alpha, beta) => {
                // An angle may be off by a rounding, which the formula can magnify.
                let slack = tolerance.relative * u.min(1.0 - u) + 4.0 * f64::EPSILON;
                let [low, high] = [u - slack, u + slack].map(|u| stable(alpha, beta, u, -v.ln()));
                let moved = |x: f64, side: f64| {
                    let terms =
                        x.abs() * (1.0 + x.abs().max(1e-300).ln().abs()) / alpha + f64::from(alpha == 1.0);
                    x + side * tolerance.error(terms.min(f64::MAX))
                };
                Want::Between { low: moved(low.min(high), -1.0), high: moved(low.max(high), 1.0) }
            }
            Self::Integers(..) => unreachable!("they take more than two"),
        }
    }
}

/// From the digits of a fraction, which have so many `bits`.
pub fn integer(low: i128, high: i128, bits: u32, digits: impl Iterator<Item = u128>) -> i128 {
    let count = (high - low) as u128;
    let digits: Vec<_> =
        digits.take(if count > 1 << 32 { 128u32 } else { 96 }.div_ceil(bits) as usize).collect();
    low + digits.iter().rev().fold(0, |carry, digit| (digit * count + carry) >> bits) as i128
}

fn until_accepted(dtype: DType, mut pair: [f64; 2], attempt: impl Fn(f64, f64) -> Option<Want>) -> Want {
    loop {
        if let Some(want) = attempt(pair[0], pair[1]) {
            return want;
        }
        let [block, stream] = pair.map(|own| bits_of_float(dtype, own));
        let (next, first) = (
            Random { stream, ..Distribution::Bits.seeded(0) },
            u128::from(block) * 16 / dtype.size() as u128,
        );
        pair = [first, first + 1].map(|element| next.uniform(dtype, element, true));
    }
}

/// `want` if the margin is clearly below 0, and none if it is clearly above.
fn decided(margin: f64, doubt: f64, want: Want) -> Option<Want> {
    if margin.abs() <= doubt { Some(UNDECIDED) } else { (margin < 0.0).then_some(want) }
}

fn gamma(alpha: f64, u: f64, v: f64, tolerance: Tolerance) -> Option<Want> {
    let (d, x) = (alpha + f64::from(alpha < 1.0) - 1.0 / 3.0, ndtri(u));
    let y = x / (3.0 * d.sqrt());
    let (cube, rise) = ((1.0 + y).powi(3), y * (3.0 + y * (3.0 + y)));
    let margin = v.ln() - (x * x / 2.0 + d * (3.0 * y.ln_1p() - rise));
    // The second term is the reference's own error.
    let doubt = tolerance.relative * (1.0 + x * x) / (1.0 + y).min(1.0) + 1e-14 * d.sqrt();
    let ends = [-doubt, doubt].map(|error| if alpha < 1.0 { ((margin + error) / alpha).exp() } else { 1.0 });
    let error = tolerance.relative / (1.0 + y).min(1.0) * if y.abs() < 0.05 { 0.05 } else { 1.0 };
    let [low, high] = [d * cube * ends[0] * (1.0 - error), d * cube * ends[1] * (1.0 + error)];
    let want = Want::Between {
        low: low - tolerance.error(low) * f64::from(alpha < 1.0),
        high: high + tolerance.error(high) * f64::from(alpha < 1.0),
    };
    decided(margin, doubt, want).filter(|_| y > -1.0)
}

/// What Stirling's formula lacks of `ln(x!)`.
fn stirling_rest(x: f64) -> f64 {
    if x < 30.0 {
        return stirling_rest(x + 1.0) + (x + 0.5) * (1.0 / x).ln_1p() - 1.0;
    }
    (1.0 / 12.0 - (1.0 / 360.0 - (1.0 / 1260.0 - 1.0 / (1680.0 * x * x)) / (x * x)) / (x * x)) / x
}

/// `ln(mean^x e^-mean / x!)`, for any real x above 0.
pub fn log_poisson_mass(x: f64, mean: f64) -> f64 {
    let log_ratio =
        if x > mean / 2.0 && x < mean * 2.0 { ((mean - x) / x).ln_1p() } else { mean.ln() - x.ln() };
    x * log_ratio + (x - mean) - (TAU * x).ln() / 2.0 - stirling_rest(x)
}

/// The least count that is passed with no more than this chance, once that has moved by a share of itself.
fn count_at(rate: f64, chance: f64, share: f64) -> f64 {
    let mut masses = [(-rate).exp(); 130];
    (1..masses.len()).for_each(|count| masses[count] = masses[count - 1] * rate / count as f64);
    // Down to a thousandth of the chance of any event, an error is against that whole chance.
    let whole = -(-rate).exp_m1();
    let (limit, mut tail) =
        (chance + share * if chance < whole / 2000.0 { chance } else { whole / 10.0 }, 0.0);
    let passed = masses[1..].iter().rev().filter(|&mass| {
        tail += mass;
        tail > limit
    });
    passed.count() as f64
}

fn under_hat(rate: f64, u: f64, v: f64, tolerance: Tolerance) -> Option<Want> {
    let b = 0.931 + 2.53 * rate.sqrt();
    let (a, edge) = (0.02483 * b - 0.059, u.min(1.0 - u));
    let place = (2.0 * a / edge + b) * (u - 0.5) + rate.fract() + 0.43;
    let slack = 4.0 * tolerance.ulp * (1.0 + place.abs());
    let [low, high] = [place - slack, place + slack].map(|place| rate.floor() + place.floor());
    let level = (v * 1.01 * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)).ln();
    let margins =
        [low, high].map(|count| if count < 1.0 { 1.0 } else { level - log_poisson_mass(count, rate) });
    let doubt = tolerance.relative * (3.0 + place * place / rate) + 1e-15 * place.abs();
    let margin = if (margins[0] < 0.0) == (margins[1] < 0.0) {
        margins[0].abs().min(margins[1].abs()).copysign(margins[0])
    } else {
        0.0
    };
    decided(margin, doubt.min(0.5), Want::Between { low, high })
}

/// Chambers, Mallows and Stuck's, of a uniform and an exponential.
fn stable(alpha: f64, beta: f64, u: f64, wait: f64) -> f64 {
    let angle = PI * (u - 0.5);
    if alpha == 1.0 {
        let lever = FRAC_PI_2 + beta * angle;
        return FRAC_2_PI * (lever * angle.tan() - beta * (FRAC_PI_2 * wait * angle.cos() / lever).ln());
    }
    let skew = (beta * (FRAC_PI_2 * alpha).tan()).atan();
    let turned = alpha * angle + skew;
    // Two powers would each overflow long before their ratio does.
    let below = skew.cos() * angle.cos();
    turned.sin() / below * ((angle - turned).cos() / (wait * below)).powf(1.0 / alpha - 1.0)
}

impl TestedOp for Variates {
    fn launch(&self, device: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch_fill!(self.in_library(), device, target)
    }

    fn reference(&self, _: &[HostArray], judge: &mut Judge<'_>) {
        let (dtype, first) = (judge.dtype(), u128::from(self.words.offset) + judge.start as u128);
        judge.expect_all(
            (first..).take(judge.shape().iter().product()).map(|element| self.want(dtype, element)),
        );
    }
}

impl fmt::Display for Variates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Random { offset, generator, .. } = self.words;
        let options = [
            (generator != rooflight::Generator::Philox, format_args!("xorshift32")),
            (offset != 0, format_args!("offset={offset}")),
        ];
        describe(f, &self.family.to_string(), &options)
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase().replace(' ', ""))
    }
}
