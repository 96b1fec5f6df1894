//! The draws of a simulation that takes Sobol points, with a path to a lane.

use std::ops::Range;

use crate::DType;
use crate::cpu::map;
use crate::cpu::simd::math::power_of_two;
use crate::cpu::simd::{Isa, vectorize};
use crate::plan::{POINT_BASE, PointDigits, UnaryOp};

/// Writes one dimension of these paths, as uniforms or else as normals. `spare` has room for as many.
pub unsafe fn draw(
    isa: Isa,
    digits: &PointDigits,
    paths: Range<usize>,
    is_normal: bool,
    dtype: DType,
    to: *mut u8,
    spare: *mut u8,
) {
    let (count, uniforms) = (paths.len(), if is_normal { spare } else { to });
    match dtype {
        DType::F32 => vectorize!(isa, |simd| each(digits, paths, uniforms.cast(), |fraction| {
            (fraction >> 8 | 1) as i32 as f32 * power_of_two(-24) as f32
        })),
        _ => vectorize!(isa, |simd| each(digits, paths, uniforms.cast(), |fraction| {
            (f64::from(fraction) + 0.5) * power_of_two(-32)
        })),
    }
    if is_normal {
        map::apply(isa, UnaryOp::Ndtri, dtype, uniforms, to, count);
    }
}

/// Only the lowest digit changes within a run of paths.
#[inline(always)]
unsafe fn each<T>(digits: &PointDigits, paths: Range<usize>, to: *mut T, make: impl Fn(u32) -> T) {
    let mut path = paths.start;
    while path < paths.end {
        let (mut rest, mut high) = (path, 0);
        for table in &digits[1..] {
            rest /= POINT_BASE;
            high ^= table[rest % POINT_BASE];
        }
        let lows = &digits[0][path % POINT_BASE..];
        let lows = &lows[..lows.len().min(paths.end - path)];
        let run = std::slice::from_raw_parts_mut(
            to.add(path - paths.start).cast::<std::mem::MaybeUninit<T>>(),
            lows.len(),
        );
        for (slot, low) in run.iter_mut().zip(lows) {
            slot.write(make(high ^ low));
        }
        path += lows.len();
    }
}
