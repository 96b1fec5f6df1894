//! Whether a sample fits its distribution, by Kolmogorov and Smirnov's test and by chi-square.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, PI};

use rooflight::DType;

use crate::failure::{Failure, Verdict};
use crate::ops::unary::erf;
use crate::ops::variates::{Family, log_poisson_mass};

/// Each test fails a true sample with a chance of about 1e-6.
const MOST_DISTANCE: f64 = 2.7;
const MOST_DEVIATIONS: f64 = 4.75;
/// The cells in the middle. Towards each end they halve, down to so many values.
const CELLS: usize = 64;
const LEAST_CELL: usize = 24;

/// `sample` was drawn in `dtype`, and so has been rounded to it.
pub fn judge(family: Family, dtype: DType, mut sample: Vec<f64>) -> Verdict {
    let count = sample.len();
    if sample.iter().any(|value| value.is_nan()) {
        return Err(Failure::Mismatch("a draw is NaN".into()));
    }
    sample.sort_unstable_by(f64::total_cmp);
    let outer = (1..).map(|halvings| (count / CELLS) >> halvings).take_while(|&rank| rank >= LEAST_CELL);
    let ranks =
        (1..CELLS).map(|cell| cell * count / CELLS).chain(outer.flat_map(|rank| [rank, count - rank]));
    // Both sides of a count or of zero, so that one which is drawn often has a cell of its own.
    let mut edges: Vec<_> = ranks.flat_map(|rank| rounding_to(family, dtype, sample[rank])).collect();
    edges.sort_unstable_by(f64::total_cmp);
    edges.dedup();

    let total = count as f64;
    let (mut distance, mut chi_square, mut cells, mut before) = (0.0f64, 0.0, 0, (0.0, 0.0));
    let mut close = |(found, expected): (f64, f64), before: (f64, f64)| {
        chi_square += (found - before.0 - (expected - before.1)).powi(2) / (expected - before.1).max(1e-9);
        cells += 1;
    };
    for edge in edges {
        let upto = (sample.partition_point(|&value| value < edge) as f64, total * chance_below(family, edge));
        distance = distance.max((upto.0 - upto.1).abs() / total.sqrt());
        let [inside, after] = [upto.0 - before.0, total - upto.0];
        if inside.min(after) >= LEAST_CELL as f64 - 1.0 {
            close(upto, std::mem::replace(&mut before, upto));
        }
    }
    close((total, total), before);
    // Wilson and Hilferty's cube root makes it nearly normal.
    let freedom = f64::from(cells - 1).max(1.0);
    let deviations = ((chi_square / freedom).cbrt() - 1.0 + 2.0 / (9.0 * freedom)) * (4.5 * freedom).sqrt();
    if distance <= MOST_DISTANCE && deviations <= MOST_DEVIATIONS {
        return Ok(());
    }
    Err(Failure::Mismatch(format!(
        "the distance is {distance:.2} over the root of the count, and chi-square is {chi_square:.1} in {cells} cells"
    )))
}

/// The ends of what becomes `value`. A GPU may flush a subnormal, so those all count as one value.
///
/// Any other float of a continuous distribution has only its upper end. It may be off by several roundings, so a cell
/// of its own would test its last bits, and not the distribution.
fn rounding_to(family: Family, dtype: DType, value: f64) -> [f64; 2] {
    let (least, most) = match dtype {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    let is_whole = matches!(family, Family::Poisson(_) | Family::Integers(..));
    if value.abs() < least && !is_whole {
        return [-least, least];
    }
    if value.is_infinite() {
        return [most.copysign(value); 2];
    }
    let neighbours = match dtype {
        DType::F32 => [(value as f32).next_down(), (value as f32).next_up()].map(f64::from),
        _ => [value.next_down(), value.next_up()],
    };
    let ends = neighbours
        .map(|next| value + ((next - value).abs().max(is_whole.into()) / 2.0).copysign(next - value));
    if is_whole { ends } else { [ends[1]; 2] }
}

fn chance_below(family: Family, x: f64) -> f64 {
    match family {
        Family::Exponential => gamma_below(1.0, x),
        Family::Gamma(alpha) => gamma_below(alpha, x),
        Family::Poisson(_) if x <= 0.0 => 0.0,
        Family::Poisson(rate) => 1.0 - gamma_below(x.ceil(), rate),
        Family::Stable(alpha, beta) => stable_below(alpha, beta, x),
        Family::Integers(low, high) => ((x.ceil() - low as f64) / (high - low) as f64).clamp(0.0, 1.0),
    }
}

fn gamma_below(alpha: f64, x: f64) -> f64 {
    if x <= 0.0 {
        return 0.0;
    }
    if alpha > 1e6 {
        // Wilson and Hilferty's, which errs by less than 1e-8 here.
        let deviations =
            ((((x - alpha) / alpha).ln_1p() / 3.0).exp_m1() + 1.0 / (9.0 * alpha)) * 3.0 * alpha.sqrt();
        return (1.0 + erf(deviations * FRAC_1_SQRT_2)) / 2.0;
    }
    let (mut term, mut total, mut below) = (1.0, 1.0, alpha);
    while term > 1e-17 * total {
        below += 1.0;
        term *= x / below;
        total += term;
    }
    total * log_poisson_mass(alpha, x).exp()
}

/// By Zolotarev's integral, in Nolan's form.
fn stable_below(alpha: f64, beta: f64, x: f64) -> f64 {
    if alpha == 1.0 && beta == 0.0 {
        return 0.5 + x.atan() / PI;
    }
    if if alpha == 1.0 { beta < 0.0 } else { x < 0.0 } {
        return 1.0 - stable_below(alpha, -beta, -x);
    }
    if alpha == 1.0 {
        let log_rate = |angle: f64| {
            let lever = FRAC_PI_2 + beta * angle;
            (FRAC_2_PI * lever / angle.cos()).ln() + (lever * angle.tan() - FRAC_PI_2 * x) / beta
        };
        return survival_integral(&log_rate, -FRAC_PI_2);
    }
    let skew = (beta * (FRAC_PI_2 * alpha).tan()).atan();
    let log_rate = |angle: f64| {
        let turned = alpha * angle + skew;
        let power = alpha * (x.ln() - turned.sin().ln()) + (angle.cos() * skew.cos()).ln();
        power / (alpha - 1.0) + (turned - angle).cos().ln()
    };
    let integral = survival_integral(&log_rate, -skew / alpha);
    if alpha < 1.0 { 0.5 - skew / alpha / PI + integral } else { 1.0 - integral }
}

/// That of `exp(-exp(log_rate))` from `start` to a right angle, over pi. It only rises or only falls, so a piece whose
/// ends are close hides nothing.
fn survival_integral(log_rate: &dyn Fn(f64) -> f64, start: f64) -> f64 {
    const MARGIN: f64 = 1e-9;
    let point = |angle: f64| (angle, (-log_rate(angle).exp()).exp());
    if start + MARGIN >= FRAC_PI_2 - MARGIN {
        return 0.0;
    }
    let (mut pending, mut total) = (vec![[point(start + MARGIN), point(FRAC_PI_2 - MARGIN)]], 0.0);
    while let Some([left, right]) = pending.pop() {
        let (width, middle) = (right.0 - left.0, point(left.0.midpoint(right.0)));
        let (rise, bend) = (right.1 - left.1, left.1 - 2.0 * middle.1 + right.1);
        if width * rise.abs() > 1e-4 || width * bend.abs() > 1e-7 {
            pending.extend([[left, middle], [middle, right]]);
        } else {
            total += width * (left.1 + 4.0 * middle.1 + right.1) / 6.0;
        }
    }
    total / PI
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chances_are_those_of_closed_forms() {
        let normal_below = |x: f64| (1.0 + erf(x * FRAC_1_SQRT_2)) / 2.0;
        for x in [0.03, 0.7, 4.0] {
            let known = [
                (Family::Gamma(0.5), erf(f64::sqrt(x))),
                (Family::Poisson(2.0), (-2f64).exp() * if x < 1.0 { 1.0 } else { 19.0 / 3.0 }),
                (Family::Stable(2.0, 0.3), normal_below(x * FRAC_1_SQRT_2)),
                (Family::Stable(0.5, 1.0), 2.0 * normal_below(-1.0 / x.sqrt())),
            ];
            for (family, chance) in known {
                assert!((chance_below(family, x) - chance).abs() < 1e-7, "{family} at {x}");
            }
        }
    }

    #[test]
    fn a_scale_that_is_off_by_3_percent_fails() {
        let sample = |scale: f64| {
            (0..1 << 17).map(|rank| -scale * ((f64::from(rank) + 0.5) / 131_072.0).ln()).collect()
        };
        assert!(judge(Family::Exponential, DType::F64, sample(1.0)).is_ok());
        assert!(judge(Family::Exponential, DType::F64, sample(1.03)).is_err());
    }
}
