//! The distributions that are made of uniforms or of words, by the steps of an expression. Fills and simulations differ
//! only in where those come from.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use crate::error::{Result, ensure};
use crate::plan::Variate;
use crate::{DType, Draw, Expr};

pub fn name_of(variate: Variate) -> &'static str {
    match variate {
        Variate::Gamma => "gamma",
        Variate::Poisson => "poisson",
    }
}

/// Checks a parameter that is a number, as `dtype` will hold it.
pub fn check_parameter(variate: Variate, value: f64, dtype: DType) -> Result<()> {
    let held = if dtype == DType::F32 { f64::from(value as f32) } else { value };
    let (name, is_valid, expected) = match variate {
        Variate::Gamma => ("alpha", held > 0.0, "above 0"),
        Variate::Poisson => ("rate", value >= 0.0, "of 0 or more"),
    };
    ensure!(
        is_valid && held.is_finite(),
        Argument,
        "{name} is {value:?}, expected a finite {dtype} {expected}"
    );
    Ok(())
}

pub fn exponential<'a>(u: &Expr<'a>) -> Expr<'a> {
    -u.log()
}

/// By Chambers, Mallows and Stuck's formula. Each of its angles is measured from the nearer end of its range, or the
/// tails would have no digits, and a one-sided draw could have the wrong sign.
pub fn stable<'a>(alpha: f64, beta: f64, [u, v]: [Expr<'a>; 2]) -> Result<Expr<'a>> {
    ensure!(alpha > 0.0 && alpha <= 2.0, Argument, "alpha is {alpha:?}, expected above 0 and up to 2");
    ensure!((-1.0..=1.0).contains(&beta), Argument, "beta is {beta:?}, expected -1 to 1");
    // The upper half of u mirrors the lower one, with the opposite beta.
    let is_lower = u.less(0.5);
    let sided = |of: &dyn Fn(f64) -> f64| is_lower.select(of(beta), of(-beta));
    let angle = PI * u.minimum(1.0 - &u);
    let (sine, wait) = (angle.sin(), exponential(&v));
    let lower = if alpha == 1.0 && beta != 0.0 {
        let skew = sided(&|beta| beta);
        let lever = sided(&|beta| FRAC_PI_2 * (1.0 - beta)) + &skew * &angle;
        -FRAC_2_PI * (&lever * angle.cos() / &sine + skew * (FRAC_PI_2 * wait * &sine / &lever).log())
    } else {
        // Below this every draw is 0 or infinite already, and the exponent would overflow.
        let alpha = alpha.max(1e-30);
        let gap = (1.0 - alpha).abs();
        let tangent = if gap < 0.5 {
            1.0 / (FRAC_PI_2 * gap).tan().max(1e-30)
        } else {
            (FRAC_PI_2 * alpha.min(2.0 - alpha)).tan()
        };
        let run = |beta: f64| 1.0 + beta * tangent * tangent;
        let start = sided(&|beta| (tangent * (1.0 - beta)).atan2(run(beta).abs()));
        let turned = &angle * sided(&|beta| if (run(beta) < 0.0) == (alpha > 1.0) { 1.0 } else { -1.0 });
        let ratio = (alpha * &turned - &start).sin() / &sine;
        let base = ((1.0 - alpha) * &turned + &start).sin() / (wait * &sine);
        let scale = (beta * tangent).powi(2).ln_1p() / (2.0 * alpha);
        // In logarithms, no factor overflows before the draw does.
        ratio.sign() * (ratio.abs().log() + (1.0 - alpha) / alpha * base.log() + scale).exp()
    };
    Ok(is_lower.select(&lower, -&lower))
}

/// `low + floor((high - low) * f)`, where the fraction f has digits of so many `bits`. `digit` gives each as a u64, from
/// the first on. They are enough for every integer's chance to be right to 2^-64 of itself.
pub fn integers<'a>(
    [low, high]: [i128; 2],
    dtype: DType,
    bits: u32,
    digit: impl FnMut(u32) -> Expr<'a>,
) -> Result<Expr<'a>> {
    ensure!(dtype.is_integer(), DType, "the dtype is {dtype}, expected an integer dtype");
    ensure!(low < high, Argument, "low is {low} and high is {high}, expected low to be less");
    let [lowest, highest] = crate::scalar::integer_range(dtype);
    ensure!(
        lowest <= low && high - 1 <= highest,
        Argument,
        "{dtype} cannot hold the integers from {low} to {}",
        high - 1
    );
    let count = (high - low) as u128;
    let is_wide = count > 1 << 32;
    let digits: Vec<_> = (0..if is_wide { 128u32 } else { 96 }.div_ceil(bits)).map(digit).collect();
    let mask = (1u64 << bits) - 1;
    let (upper, lower) =
        if is_wide { ((count >> bits) as u64, count as u64 & mask) } else { (0, count as u64) };
    // Long multiplication from the last digit on, which keeps only the carry.
    let (upper, lower, bits, mask) =
        (Expr::from(upper), Expr::from(lower), Expr::from(bits), Expr::from(mask));
    let carry = digits.iter().rev().fold(None, |carry: Option<Expr<'a>>, digit| {
        Some(match (carry, is_wide) {
            (None, false) => (digit * &lower) >> &bits,
            (None, true) => digit * &upper + ((digit * &lower) >> &bits),
            (Some(carry), false) => (digit * &lower + carry) >> &bits,
            (Some(carry), true) => {
                digit * &upper + (&carry >> &bits) + ((digit * &lower + (&carry & &mask)) >> &bits)
            }
        })
    });
    Ok((carry.expect("there are digits") + low as u64).cast(dtype))
}

/// # Other distributions
///
/// Each is the [`Random`](crate::Random) of its name, made of the step's next uniforms: one for an exponential, five for
/// integers or six if there are over 2^32 of those, and two for the rest. An invalid number is an error when the
/// simulation runs. A parameter that is computed gives NaN where it is invalid.
impl Draw {
    /// A fresh waiting time of mean 1.
    pub fn exponential(&mut self) -> Expr<'static> {
        exponential(&self.uniform())
    }

    /// A fresh gamma draw of this shape, which is above 0, and of scale 1.
    pub fn gamma(&mut self, alpha: impl Into<Expr<'static>>) -> Expr<'static> {
        Expr::variate(Variate::Gamma, alpha.into(), [self.uniform(), self.uniform()])
    }

    /// A fresh count of events whose mean is `rate`, as a float.
    ///
    /// ```
    /// # use rooflight::{Device, Paths};
    /// let arrivals = Paths::new([0.0], 10, |s, draw| [&s[0] + draw.poisson(0.3)], |s| s.to_vec());
    /// let total = arrivals.simulate(1, 10_000).moments(&Device::cpu())?[0];
    /// assert!((total.mean() - 3.0).abs() < 4.0 * total.std_error());
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn poisson(&mut self, rate: impl Into<Expr<'static>>) -> Expr<'static> {
        Expr::variate(Variate::Poisson, rate.into(), [self.uniform(), self.uniform()])
    }

    /// A fresh stable draw, whose `alpha` is in (0, 2] and whose `beta` in [-1, 1].
    pub fn stable(&mut self, alpha: f64, beta: f64) -> Expr<'static> {
        stable(alpha, beta, [self.uniform(), self.uniform()])
            .unwrap_or_else(|error| Expr::refused("stable", &error))
    }

    /// A fresh i64 from `low` to before `high`.
    pub fn integers(&mut self, low: i64, high: i64) -> Expr<'static> {
        // What an open uniform of either dtype has of random bits.
        const BITS: u32 = f32::MANTISSA_DIGITS - 1;
        let digit = |_| (self.uniform() * (1 << BITS)).cast(DType::U32).cast(DType::U64);
        integers([low.into(), high.into()], DType::I64, BITS, digit)
            .unwrap_or_else(|error| Expr::refused("integers", &error))
    }
}
