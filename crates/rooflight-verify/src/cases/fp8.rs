//! The floats of 8 bits: their casts, the ops that move them, and the refusals of all the others.

use rooflight::DType::{BF16, F8E4M3, F8E5M2, F16, F32, F64, I32, I64};
use rooflight::{
    Binary, Bincount, Clip, Device, ErrorKind, Expr, Flatnonzero, Histogram, Reduce, Result, RmsNorm, Scan,
    Softmax, Tensor, TopK, Unary,
};

use super::rows::take::{ALONG_ROWS, FROM_TABLE};
use super::{Cases, Tier, layouts, nth};
use crate::array::{DTYPES, bits_of_float, float_of};
use crate::call::{Form, given, scalar, tensor};
use crate::data::Data;
use crate::failure::refused;
use crate::fp8::{FP8, ties};
use crate::ops::compact::{compress, keeping};
use crate::ops::map::{astype, fill};

pub fn add(cases: &mut Cases) {
    cases.group("fp8", "casts");
    for dtype in FP8 {
        for &other in DTYPES.iter().chain(&FP8) {
            let tier = Tier::quick_if([BF16, F32].contains(&other));
            cases.add(tier, astype(tensor(dtype, &[256]).holding(Data::Special), other));
            cases.add(tier, astype(tensor(other, &[66_000]).holding(Data::Sweep), dtype));
        }
        for wide in [F32, F64] {
            let around = |tie| (0..3).map(move |nudge| float_of(wide, bits_of_float(wide, tie) + nudge - 1));
            let values: Vec<_> = ties(dtype).flat_map(around).flat_map(|x| [x, -x]).collect();
            cases.add_as(Tier::Quick, "ties", astype(given(wide, &values), dtype));
        }
        cases.add_lazily(Tier::Quick, format_args!("every f16 to {dtype}"), move || {
            astype(tensor(F16, &[1 << 16]).holding(Data::Spread), dtype)
        });
        cases.add_lazily(Tier::Quick, format_args!("every {dtype} to f16"), move || {
            astype(tensor(dtype, &[256]).holding(Data::Spread), F16)
        });
    }

    cases.group("fp8", "layouts");
    for (turn, (arrangement, form)) in layouts().filter(|(_, form)| matches!(form, Form::Into(_))).enumerate()
    {
        let (from, to) =
            nth(&[(BF16, F8E4M3), (F8E5M2, F32), (F32, F8E5M2), (F8E4M3, BF16), (F8E4M3, F8E5M2)], turn);
        let x = tensor(from, &[2, 67, 131]).arranged(arrangement);
        cases.add(Tier::quick_if(turn % 4 == 1), astype(x, to).in_form(form));
    }

    cases.group("fp8", "moves");
    for (turn, dtype) in FP8.into_iter().enumerate() {
        let (tier, x) = (Tier::quick_if(turn == 0), tensor(dtype, &[30, 136]));
        let indices = |shape| tensor(nth(&[I32, I64], turn), shape).holding(Data::Between(-29.0, 29.0));
        cases.add(tier, FROM_TABLE.of(x.clone(), indices(&[50])));
        cases.add(tier, ALONG_ROWS.of(x.clone(), indices(&[30, 7])));
        cases.add(tier, compress(0, 9).of(x, keeping(2)));
        cases.add(tier, fill(scalar(dtype, -0.3), dtype, &[3, 37]));
    }

    cases.group("fp8", "refusals");
    let ops: [(&str, Attempt); _] = [
        ("negative", |device, x| Unary::negative().run(device, x)),
        ("equal", |device, x| Binary::equal().run(device, x, x)),
        ("multiply", |device, x| Binary::multiply().run(device, 2, x)),
        ("clip", |device, x| Clip::new().low(0).run(device, x)),
        ("max", |device, x| Reduce::max().run(device, x)),
        ("sum", |device, x| Reduce::sum().run(device, x)),
        ("mean", |device, x| Reduce::mean().run(device, x)),
        ("cumsum", |device, x| Scan::sum().run(device, x)),
        ("softmax", |device, x| Softmax::new().run(device, x)),
        ("a mask", |device, x| Softmax::new().mask(x).run(device, &Tensor::zeros(device, F32, &[4])?)),
        ("rms_norm", |device, x| RmsNorm::new(0.0).run(device, x)),
        ("top_k", |device, x| Ok(TopK::new(1).run(device, x)?.0)),
        ("flatnonzero", |device, x| Flatnonzero::new().run(device, x)),
        ("bincount", |device, x| Bincount::new(3).run(device, x)),
        ("histogram", |device, x| Histogram::new(3, 0.0, 1.0).run(device, x)),
        ("a fused sum", |device, x| Expr::from(x).reduce(Reduce::sum()).run(device)),
        ("a fused choice", |device, x| Expr::arange(4).less(2).select(x, 0).run(device)),
    ];
    for (turn, (name, attempt)) in ops.into_iter().enumerate() {
        cases.script(Tier::Quick, name, move |trial| {
            let outcome = attempt(trial.device, &Tensor::zeros(trial.device, nth(&FP8, turn), &[4])?);
            refused(outcome.map_err(Into::into), ErrorKind::DType, "only for storage; cast or dequantize")
        });
    }
}

type Attempt = fn(&Device, &Tensor) -> Result<Tensor>;
