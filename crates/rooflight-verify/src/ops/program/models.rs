//! Programs from real models, which both the suite and the benchmark run. Each is a call on an x of two axes or more.

use super::function::program;
use crate::call::{Input, Recipe};
use crate::data::Data;
use crate::ops::norm::RMS_NORM;
use crate::ops::quantize::Quantize;
use crate::ops::reduce::Reduction::Mean;
use crate::ops::reduce::SUM;

/// RMS norm spelled out, with its scale as a second result.
pub fn normalise(x: Input) -> Recipe {
    program("normalise", [x.clone(), x.per_feature()], |x| {
        let scale = ((&x[0] * &x[0]).per_row(Mean) + 1e-6).rsqrt();
        vec![&x[0] * &scale * &x[1], scale]
    })
}

/// Of the parameters, the two moments and the gradient. It gives the first three anew.
pub fn adamw(x: Input) -> Recipe {
    program("adamw", [x.clone(), x.clone(), x.clone().holding(Data::Between(0.0, 4.0)), x], |x| {
        let (m, v) = (&x[1] * 0.9 + &x[3] * 0.1, &x[2] * 0.99 + &x[3] * 0.01 * &x[3]);
        vec![&x[0] * 0.9999 - &m * 1e-3 / (v.sqrt() + 1e-8), m, v]
    })
}

pub fn gated_rms_norm(x: Input) -> Recipe {
    program("gated_rms_norm", [x.clone(), x.clone(), x.per_feature()], |x| {
        vec![x[0].norm(RMS_NORM, Some(&x[2]), None) * x[1].silu()]
    })
}

/// Of x, the residual and the weight. It gives q, its scales and the sum.
pub fn add_rms_norm_quantized(x: Input, op: Quantize) -> Recipe {
    program(format_args!("add_rms_norm, {op}"), [x.clone(), x.clone(), x.per_feature()], move |x| {
        let sum = &x[0] + &x[1];
        sum.norm(RMS_NORM, Some(&x[2]), None).quantize(op).into_iter().chain([sum]).collect()
    })
}

/// Of a fused projection, whose halves are the gate and the up.
pub fn glu_quantized(x: Input, op: Quantize) -> Recipe {
    program(format_args!("glu, {op}"), [x], move |x| {
        let [gate, up] = x[0].halves();
        (gate.silu() * up).quantize(op).into()
    })
}

/// One token of Gated DeltaNet. The last two axes of the state are its values and its keys.
pub fn delta_step(state: Input) -> Recipe {
    let (key, value) = (state.without(&[-2]), state.without(&[-1]));
    let gate = state.without(&[-2, -1]).holding(Data::Between(0.0, 1.0));
    program("delta_step", [state, key.clone(), key, value, gate.clone(), gate], |x| {
        let [state, q, k, v, decay, beta] = x else { unreachable!("it has six inputs") };
        let state = state * decay;
        let state = &state + (v - (&state * k).per_row(SUM)) * beta * k;
        vec![(&state * q).per_row(SUM), state]
    })
}

/// Of the result's gradient, x and the weight. It gives the gradients of x, the weight and, if `CENTRED`, the bias.
pub fn norm_backward<const CENTRED: bool>(x: Input) -> Recipe {
    let name = if CENTRED { "layer_norm_backward" } else { "rms_norm_backward" };
    program(name, [x.clone(), x.clone(), x.per_feature()], |x| {
        let [dy, x, weight] = x else { unreachable!("it has three inputs") };
        let x = if CENTRED { &(x - x.per_row(Mean)) } else { x };
        let rstd = ((x * x).per_row(Mean) + 1e-5).rsqrt();
        let (unit, scaled) = (x * &rstd, dy * weight);
        let dx = &scaled - &unit * (&scaled * &unit).per_row(Mean);
        let dx = if CENTRED { dx - scaled.per_row(Mean) } else { dx };
        let bias = CENTRED.then(|| dy.over_rows(SUM));
        [dx * rstd, (dy * unit).over_rows(SUM)].into_iter().chain(bias).collect()
    })
}

#[cfg(test)]
mod tests {
    use rooflight::DType::F32;

    use super::*;
    use crate::array::{HostArray, bits_of_float};
    use crate::call::tensor;

    /// Whether the reference takes `normalise` as plain f32 computes it, with this eps and this count in the mean.
    fn accepts(eps: f32, count: f32) -> bool {
        let call = normalise(tensor(F32, &[4, 1000]).holding(Data::Between(-0.1, 0.1)));
        let inputs = call.generate();
        let [x, weight] = [0, 1].map(|number| inputs[number].floats());
        let scale = |row: &[f64]| 1.0 / (row.iter().map(|x| x * x).sum::<f64>() as f32 / count + eps).sqrt();
        let scales: Vec<_> = x.chunks(1000).map(scale).collect();
        let y = (0..x.len()).map(|at| x[at] as f32 * scales[at / 1000] * weight[at % 1000] as f32);
        let bits = |value: f32| bits_of_float(F32, value.into());
        let got = [
            HostArray::from_bits(F32, &[4, 1000], y.map(bits)),
            HostArray::from_bits(F32, &[4, 1], scales.iter().copied().map(bits)),
        ];
        call.judge(&inputs, &got, 0).is_ok()
    }

    #[test]
    fn the_bounds_admit_roundings_but_no_slip() {
        assert!(accepts(1e-6, 1000.0));
        assert!(!accepts(1e-6, 999.0) && !accepts(1.2e-6, 1000.0) && !accepts(0.0, 1000.0));
    }
}
