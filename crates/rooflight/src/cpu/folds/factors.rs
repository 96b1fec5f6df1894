//! From a line's moments to four factors in the compute type, such that `(x a + b) c + d` is its norm.

use super::moments::{OFFSET, PIVOT, SQUARES};
use crate::cpu::simd::math::power_of_two;
use crate::cpu::simd::{Isa, Real, vectorize};
use crate::cpu::summary::Summary;

/// What is known of a bundle's lines.
#[derive(Clone, Copy)]
pub struct LineMoments {
    pub moments: Summary,
    pub centred: bool,
    pub eps: f64,
    pub count: f64,
}

impl LineMoments {
    #[inline(always)]
    unsafe fn field(self, field: usize, line: usize) -> f64 {
        if self.centred || field == SQUARES { *self.moments.field::<f64>(field).add(line) } else { 0.0 }
    }

    /// A line's mean in two parts, and what to multiply its deviations by.
    #[inline(always)]
    unsafe fn of(self, line: usize) -> (f64, f64, f64) {
        let squares = self.field(SQUARES, line);
        let factor = 1.0 / (squares * self.count.recip() + self.eps).sqrt();
        (
            self.field(PIVOT, line),
            self.field(OFFSET, line),
            if squares.is_finite() { factor } else { f64::NAN },
        )
    }

    /// A line of f32 or of halves is scaled where its deviations, or the factor, could leave the range of f32.
    #[inline(always)]
    pub unsafe fn single_factors(self, factors: Summary) {
        for line in 0..factors.lines() {
            let (pivot, offset, factor) = self.of(line);
            // Deviations that are all 0 stay so under any finite factor, and the line itself may be huge.
            let (scale, inverse) = if self.field(SQUARES, line) == 0.0 && factor.is_finite() {
                (1.0, 1.0)
            } else if factor < power_of_two(-60) {
                (power_of_two(-64), power_of_two(64))
            } else if factor > power_of_two(60) {
                (power_of_two(64), power_of_two(-64))
            } else {
                (1.0, 1.0)
            };
            store_factors::<f32>(factors, line, scale, (pivot * scale, offset * scale), factor * inverse);
        }
    }

    /// The same, as a kernel of its own.
    pub unsafe fn single_factors_with(self, isa: Isa, factors: Summary) {
        vectorize!(isa, |simd| self.single_factors(factors))
    }

    /// Writes each line's [scale](Self::double_scale). If it returns true, the lines must be measured again with them.
    pub unsafe fn double_scales(self, scales: *mut f64) -> bool {
        (0..self.moments.lines()).fold(false, |any, line| {
            scales.add(line).write(self.double_scale(line));
            any | (*scales.add(line) != 1.0)
        })
    }

    /// For lines of f64, whose moments are those under these scales.
    pub unsafe fn double_factors(self, scales: &[f64], factors: Summary) {
        for (line, &scale) in scales.iter().enumerate() {
            let (pivot, offset, factor) = Self { eps: self.eps * scale * scale, ..self }.of(line);
            // Scaling down first would lose a small element. Only a mean needs that, and it dwarfs what is lost.
            let (scale, factor) =
                if scale < 1.0 && !self.centred { (1.0, scale * factor) } else { (scale, factor) };
            store_factors::<f64>(factors, line, scale, (pivot, offset), factor);
        }
    }

    /// What an f64 line must be multiplied by for its squares to neither overflow nor underflow.
    unsafe fn double_scale(self, line: usize) -> f64 {
        let squares = self.field(SQUARES, line);
        if !squares.is_finite() {
            power_of_two(-600)
        } else if squares / self.count + self.eps < power_of_two(-900)
            && self.field(PIVOT, line).abs() < power_of_two(-300)
        {
            power_of_two(600)
        } else {
            1.0
        }
    }
}

/// The mean and the factor are those of the line once it is scaled. What the mean loses to `T` is added afterwards.
#[inline(always)]
unsafe fn store_factors<T: Real>(
    factors: Summary,
    line: usize,
    scale: f64,
    (pivot, offset): (f64, f64),
    factor: f64,
) {
    let mean = T::of(pivot + offset);
    let lost = (pivot - mean.to_f64()) + offset;
    let [a, b, c, d] = factors.fields::<T, 4>();
    (*a.add(line), *b.add(line), *c.add(line), *d.add(line)) =
        (T::of(scale), -mean, T::of(factor), T::of(-lost * factor));
}
