//! `interp`: its reference, its step of a program, and its cases.

use std::fmt;

use rooflight::DType::{self, BF16, F32};
use rooflight::{Device, Result, Tensor};

use crate::array::HostArray;
use crate::call::{Arg, Input, Recipe, Target, TestedOp, given, launch, tensor};
use crate::cases::{Cases, FLOATS, FORMS, INF, NAN, Tier, layouts, nth};
use crate::data::Data;
use crate::judge::{Judge, Tolerance, Want};
use crate::ops::norm::LAYER_NORM;
use crate::ops::program::{Bounds, Quantity, program};
use crate::ops::reduce::Reduction::Mean;
use crate::placement::Arrangement::{Dense, Misaligned, Reversed, Stepped};

/// Of x, the knots and the values there.
struct Interp;

fn interp(x: Input, [knots, values]: [Input; 2]) -> Recipe {
    Recipe::like_input(Interp, vec![x, knots, values], None)
}

/// NumPy's result, and the size of its terms.
pub fn interpolated(x: f64, knots: &[f64], values: &[f64]) -> (f64, f64) {
    if x.is_nan() && knots.len() > 1 {
        return (x, 0.0);
    }
    let reached = knots.partition_point(|&knot| knot <= x);
    let left = reached.saturating_sub(1);
    if reached == 0 || reached == knots.len() || knots[left] == x {
        return (values[left], 0.0);
    }
    let ([x0, x1], [y0, y1]) = ([knots[left], knots[reached]], [values[left], values[reached]]);
    let slope = (y1 - y0) / (x1 - x0);
    // Where something is infinite, the line from the other end may still have a value.
    let tries = [slope * (x - x0) + y0, slope * (x - x1) + y1, if y0 == y1 { y0 } else { NAN }];
    (tries.into_iter().find(|value| !value.is_nan()).unwrap_or(NAN), y0.abs().max(y1.abs()))
}

impl TestedOp for Interp {
    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        launch!(rooflight::Interp::new(args[1].view(), args[2].view()), device, target, args[0].view())
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let [x, knots, values] = [0, 1, 2].map(|number| inputs[number].floats());
        let tolerance = Tolerance::of(inputs[0].dtype);
        judge.expect_all(x.into_iter().map(|x| {
            let (value, terms) = interpolated(x, &knots, &values);
            Want::near(value, tolerance.error(terms))
        }));
    }
}

impl fmt::Display for Interp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interp")
    }
}

impl Quantity<'_> {
    /// The knots must be exact.
    pub fn interp(&self, knots: &Self, values: &Self) -> Self {
        let bound = |call: &Recipe, args: &[&Bounds]| {
            let [x, knots, values] = [args[0], args[1], args[2]];
            let slope = |right: usize| {
                let ((low, high), (last_low, last_high)) = (values.ends(right), values.ends(right - 1));
                (high - last_low).max(last_high - low) / (knots.ends(right).0 - knots.ends(right - 1).0)
            };
            let steepest = (1..knots.len()).map(slope).fold(0.0, f64::max);
            let mut bounds = Bounds::at_corners(call, &[&x.middle(), knots, values]);
            (0..x.len())
                .filter(|&at| !x.is_exact(at))
                .for_each(|at| bounds.widen(at, steepest * x.radius(at)));
            bounds
        };
        let call = interp(self.input(), [knots.input(), values.input()]);
        Self::step(call, &[self, knots, values], |x| x[0].interp(&x[1], &x[2]), bound)
    }
}

/// Knots at uneven steps from -2 to 4, so that plain values fall on both sides of them, and any values.
pub fn tables(dtype: DType, count: usize) -> [Input; 2] {
    let knots: Vec<_> = (0..count).map(|knot| 6.0 * (knot as f64 / count as f64).powf(1.5) - 2.0).collect();
    [given(dtype, &knots), tensor(dtype, &[count])]
}

pub fn add(cases: &mut Cases) {
    cases.group("rows", "interp");
    for (turn, count) in [17, 1, 2, 3, 4, 5, 64, 65, 1000, 70_001].into_iter().enumerate() {
        let dtype = nth(&FLOATS, turn);
        let call = interp(tensor(dtype, &[37, 301]), tables(if turn % 8 == 1 { F32 } else { dtype }, count));
        cases.add(Tier::quick_if(turn < 2), call.in_form(nth(&FORMS, turn)));
    }
    for (turn, (arrangement, form)) in layouts().enumerate().step_by(5) {
        let tables =
            tables(F32, 9).map(|table| table.arranged(nth(&[Stepped, Reversed, Misaligned, Dense], turn)));
        cases.add(Tier::Full, interp(tensor(F32, &[3, 20, 67]).arranged(arrangement), tables).in_form(form));
    }
    for shape in [&[][..], &[0, 3]] {
        cases.add(Tier::Full, interp(tensor(F32, shape), tables(F32, 4)));
    }

    cases.group("rows", "interp-special-values");
    let (knots, values) = ([-1.0, 0.0, 1.0, 2.0], [3.0, -2.0, 7.0, 0.5]);
    let hard: [(&str, &[f64], &[f64]); _] = [
        ("plain tables", &knots, &values),
        ("a repeated knot", &[-1.0, 1.0, 1.0, 2.0], &values),
        ("repeated ends", &[0.0, 0.0, 2.0, 2.0], &values),
        ("equal knots", &[1.0; 4], &values),
        ("infinite knots", &[-INF, 0.0, 1.0, INF], &values),
        ("distant knots", &[-3e38, -2e38, 2e38, 3e38], &values),
        ("infinite values", &knots, &[1.0, INF, INF, 2.0]),
        ("opposite infinities", &knots, &[-INF, INF, 1.0, -INF]),
        ("a NaN among the values", &knots, &[1.0, 2.0, NAN, 4.0]),
        ("distant values", &knots, &[-3e38, 3e38, -3e38, 3e38]),
        ("one knot", &[1.0], &[5.0]),
    ];
    let x = [NAN, INF, -INF, -2.5e38, -5.0, -1.0, -0.5, -0.0, 0.0, 0.25, 1.0, 1.5, 2.0, 9.0, 1e38];
    for (remark, knots, values) in hard {
        for dtype in [F32, DType::F64, BF16] {
            let call = interp(given(dtype, &x), [knots, values].map(|table| given(dtype, table)));
            cases.add_as(Tier::quick_if(dtype == F32), remark, call);
        }
    }

    cases.group("rows", "interp-inside");
    for (turn, shape) in [[37, 301], [3, 40_000], [300, 5]].into_iter().enumerate() {
        let x = tensor(nth(&[F32, BF16], turn), &shape).holding(Data::Between(-9.0, 9.0));
        let [knots, values] = tables(x.dtype, 9);
        let call = program("interp between statistics", [x, knots, values], |x| {
            let curved = x[0].norm(LAYER_NORM, None, None).interp(&x[1], &(&x[2] * 2.0));
            vec![&curved - curved.per_row(Mean), x[0].per_row(Mean).interp(&x[1], &x[2])]
        });
        cases.add(Tier::quick_if(turn == 0), call.in_form(nth(&FORMS, turn + 1)));
    }
}
