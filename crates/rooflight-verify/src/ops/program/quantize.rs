//! Quantisation and its reverse as steps of a program, on finite values.

use rooflight::DType::{self, F32};
use rooflight::Dequantize;

use super::bounds::Bounds;
use super::quantity::Quantity;
use crate::array::{HostArray, bits_of_float, compute_type};
use crate::call::{Recipe, tensor};
use crate::ops::map::astype;
use crate::ops::quantize::{Quantize, dequantize};

/// From the two `ends` of each element.
fn between(dtype: DType, shape: &[usize], ends: impl Fn(usize) -> (f64, f64)) -> Bounds {
    let dtype = compute_type(dtype);
    let mut bounds = Bounds::exact(&HostArray::from_bits(
        dtype,
        shape,
        (0..shape.iter().product()).map(|at| bits_of_float(dtype, ends(at).0)),
    ));
    for at in 0..bounds.len() {
        let (low, high) = ends(at);
        if dtype.is_float() { bounds.set(at, low, high) } else { bounds.include(at, high as i128) }
    }
    bounds
}

/// The least and the most of a function of two values, which rises or falls steadily with each.
fn at_corners(a: (f64, f64), b: (f64, f64), function: impl Fn(f64, f64) -> f64) -> (f64, f64) {
    let all = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| function(a, b));
    (all.into_iter().fold(f64::INFINITY, f64::min), all.into_iter().fold(f64::NEG_INFINITY, f64::max))
}

impl Quantity<'_> {
    pub fn quantize(&self, op: Quantize) -> [Self; 2] {
        let (shape, size) = (op.shape_of_scales(&self.shape), op.group.unwrap_or(self.length()));
        let scales = |x: &Bounds| {
            between(F32, &shape, |group| {
                let ends = || (group * size..(group + 1) * size).map(|at| x.ends(at));
                let (least, most) = (
                    |(low, high): (f64, f64)| 0f64.clamp(low, high),
                    |(low, high): (f64, f64)| high.max(-low),
                );
                (op.scale_of(ends().map(least)), op.scale_of(ends().map(most)))
            })
        };
        let levels = |_: &Recipe, x: &[&Bounds]| {
            let scales = scales(x[0]);
            between(op.dtype, &self.shape, |at| {
                at_corners(x[0].ends(at), scales.ends(at / size), |x, scale| op.level_of(x, scale))
            })
        };
        // The two must come from one call, to share their steps.
        let both = self.expr_if_any().map(|x| x.quantize(op.in_library()));
        let own = |result: usize| both.as_ref().expect("the library is being called")[result].clone();
        [
            Self::step(op.of(self.input()), &[self], |_| own(0), levels),
            Self::step(astype(tensor(F32, &shape), F32), &[self], |_| own(1), |_, x| scales(x[0])),
        ]
    }

    /// With a scale of its own for each group, to f32.
    pub fn dequantize(&self, scale: &Self) -> Self {
        let size = self.length() / scale.length();
        Self::step(
            dequantize(self.input(), scale.input(), F32),
            &[self, scale],
            |x| x[0].dequantize_with(Dequantize::new(1.0), &x[1]),
            |_, x| {
                between(F32, &self.shape, |at| {
                    at_corners(x[0].ends(at), x[1].ends(at / size), |q, scale| q * scale)
                })
            },
        )
    }

    /// The front and the back half of each row.
    pub fn halves(&self) -> [Self; 2] {
        let (mut shape, half) = (self.shape.clone(), self.length() / 2);
        shape[self.shape.len() - 1] = half;
        [0, half].map(|first| {
            Self::step(
                astype(tensor(self.dtype, &shape), self.dtype),
                &[self],
                |x| x[0].slice(-1, first, half, 1),
                |_, x| between(self.dtype, &shape, |at| x[0].ends(at / half * 2 * half + first + at % half)),
            )
        })
    }
}
