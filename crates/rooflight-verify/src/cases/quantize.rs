//! Quantisation and its reverse: by themselves, as steps, and their refusals.

use rooflight::DType::{BF16, F8E4M3, F8E5M2, F16, F32, F64, I8, I32};
use rooflight::ErrorKind::{self, Argument, DType, Unsupported};
use rooflight::{Dequantize, Expr, Fused, Tensor};

use super::lines::PATHS;
use super::{Cases, FLOATS, INF, NAN, Tier, layouts, nth};
use crate::array::{bits_of_float, float_of, rounded};
use crate::call::{Form, Input, Recipe, given, scalar, tensor};
use crate::data::{Data, Noise};
use crate::failure::refused;
use crate::fp8::ties;
use crate::ops::gradient::Formula;
use crate::ops::norm::RMS_NORM;
use crate::ops::program::models::{add_rms_norm_quantized, glu_quantized};
use crate::ops::program::program;
use crate::ops::quantize::{QUANTISED, Quantize, dequantize, to};
use crate::ops::reduce::SUM;

pub fn add(cases: &mut Cases) {
    values(cases);
    shapes(cases);
    steps(cases);
    errors(cases);
}

fn scales(shape: &[usize]) -> Input {
    tensor(F32, shape).holding(Data::Between(0.005, 0.1))
}

/// A row for each of so many peaks from 1 to 2, with every half that is at most the peak and not far below it.
fn under_peaks(dtype: rooflight::DType, peaks: u64, binades: u64) -> Input {
    let (one, binade) = (bits_of_float(dtype, 1024.0), bits_of_float(dtype, 2.0) - bits_of_float(dtype, 1.0));
    let (length, step) = (binades * binade, (binade / peaks) | 1);
    let element = |row: u64, at: u64| {
        float_of(dtype, one + row * step % binade - at) * nth(&[1.0, -1.0], (row + at) as usize)
    };
    let values: Vec<_> = (0..peaks).flat_map(|row| (0..length).map(move |at| element(row, at))).collect();
    given(dtype, &values).shaped(&[peaks as usize, length as usize])
}

/// Rows of f32 whose quotients lie at and around each tie, under peaks of every size.
fn near_ties(op: Quantize) -> Input {
    let ties: Vec<_> = match op.dtype {
        I8 => (0..127).map(|whole| f64::from(whole) + 0.5).collect(),
        dtype => ties(dtype).filter(|&tie| tie < op.top()).collect(),
    };
    let (mut noise, mut values, rows) = (Noise(1), Vec::new(), 400);
    for _ in 0..rows {
        let peak = rounded(F32, noise.between(-34.0, 127.9).exp2());
        let scale = op.scale_of([peak].into_iter());
        let around =
            |tie: f64| (0..5).map(move |nudge| float_of(F32, bits_of_float(F32, tie * scale) + nudge - 2));
        values.push(peak);
        values
            .extend(ties.iter().flat_map(|&tie| around(tie)).map(|x| x.min(peak) * noise.pick(&[1.0, -1.0])));
    }
    given(F32, &values).shaped(&[rows, values.len() / rows])
}

fn values(cases: &mut Cases) {
    for dtype in QUANTISED {
        cases.group("quantize", "every-half");
        let (by_row, rounding_up) = (to(dtype, None), Quantize { power_of_two: true, ..to(dtype, Some(8)) });
        for half in [BF16, F16] {
            let tier = Tier::quick_if(half == BF16 && dtype == F8E4M3);
            let every = || tensor(half, &[256, 256]).holding(Data::Spread);
            for op in [to(dtype, Some(1)), to(dtype, Some(128)), rounding_up] {
                cases.add(tier, op.of(every()));
            }
            let scales = given(F32, &[1.0, 0.37, -3.0, 1e-30, 1e30, 1e-40, 0.0, INF, NAN]).shaped(&[9, 1]);
            cases.add(tier, by_row.with(every().shaped(&[9, 1 << 16]), Some(scales)));
            cases.add_lazily(tier, format_args!("{half} under each peak to {dtype}"), move || {
                by_row.of(if half == BF16 { under_peaks(BF16, 128, 36) } else { under_peaks(F16, 24, 24) })
            });
        }

        cases.group("quantize", "values");
        cases.add_lazily(Tier::Quick, format_args!("f32 near the ties of {dtype}"), move || {
            by_row.of(near_ties(by_row))
        });
        let powers = (-40..110).flat_map(|exponent| {
            (0..5).map(move |nudge| {
                float_of(F32, bits_of_float(F32, by_row.top() * 2f64.powi(exponent)) + nudge - 2)
            })
        });
        let powers = given(F32, &powers.collect::<Vec<_>>());
        cases.add_as(Tier::Quick, "powers of two", Quantize { group: Some(1), ..rounding_up }.of(powers));
        for data in [Data::Holes(40), Data::Given(vec![0.0, -0.0]), Data::Between(-2e-10, 2e-10), Data::Sweep]
        {
            for (turn, op) in [to(dtype, Some(8)), rounding_up].into_iter().enumerate() {
                let x = tensor(F32, &[70, 136]).holding(data.clone());
                cases.add_as(Tier::quick_if(turn == 0), format_args!("{data:?}"), op.of(x));
            }
        }
        let large = given(F32, &[1000.0, -1000.0, 1e6, -1e6, 3e38, INF, -INF, NAN]);
        cases.add_as(Tier::Quick, "saturation", by_row.with(large, Some(scalar(F32, 1.0))));
    }
}

fn shapes(cases: &mut Cases) {
    cases.group("quantize", "lengths");
    cases.add(Tier::Core, to(F8E4M3, Some(128)).of(tensor(BF16, &[9, 384])));
    for (turn, (rows, length)) in PATHS.into_iter().chain([(7, 1), (30, 2), (0, 7), (3, 0)]).enumerate() {
        let (tier, dtype) = (Tier::quick_if(turn % 2 == 0 && length < 100_000), nth(&QUANTISED, turn));
        let x = |length| tensor(nth(&FLOATS, turn), &[rows, length]);
        cases.add(tier, to(dtype, None).of(x(length)).in_form(Form::Allocating));
        cases.add(Tier::Full, to(dtype, Some(length.max(1))).of(x(3 * length)));
        cases.add(Tier::Full, to(dtype, Some(length.max(1))).with(x(2 * length), Some(scales(&[rows, 1]))));
        let groups = nth(&[1, 3], turn) * usize::from(length > 0);
        let q = tensor(dtype, &[rows, 3 * length]);
        cases.add(
            tier,
            dequantize(q, scales(&[rows, groups]), nth(&FLOATS, turn + 1)).in_form(Form::Allocating),
        );
    }
    cases.add(Tier::Full, to(I8, Some(4)).of(tensor(F32, &[2, 3, 2, 2, 3, 2, 12])));
    cases.add(Tier::Full, to(I8, None).of(tensor(F32, &super::RANK_8)));

    cases.group("quantize", "layouts");
    for (turn, (arrangement, form)) in layouts().filter(|(_, form)| matches!(form, Form::Into(_))).enumerate()
    {
        let (tier, dtype) = (Tier::quick_if(turn % 6 == 1), nth(&QUANTISED, turn));
        let (group, length) = nth(&[(Some(32), 96), (None, 131), (Some(7), 133), (None, 4104)], turn);
        let x = tensor(nth(&[BF16, F32, F16, BF16, F64], turn), &[3, 5, length]).arranged(arrangement);
        let shape = to(dtype, group).shape_of_scales(&x.shape);
        let scale = scales(&shape[turn % 4..]);
        let scale = if turn % 4 == 0 { Input { dtype: BF16, ..scale.arranged(arrangement) } } else { scale };
        cases.add(tier, to(dtype, group).of(x.clone()).in_form(form));
        cases.add(
            Tier::quick_if(turn % 8 == 2),
            to(dtype, group).with(x.clone(), Some(scale.clone())).in_form(form),
        );
        cases.add(tier, dequantize(Input { dtype, ..x }, scale, nth(&[BF16, F32], turn)).in_form(form));
    }
    cases.add(Tier::Full, dequantize(tensor(F8E5M2, &[333]), scalar(F32, 0.3), F16));
}

fn steps(cases: &mut Cases) {
    cases.group("quantize", "fused");
    for (turn, (rows, length)) in [(24, 4096), (70, 128), (5, 384), (2, 51_200)].into_iter().enumerate() {
        let (tier, dtype) = (Tier::quick_if(turn == 0), nth(&QUANTISED, turn));
        let x = |length| tensor(nth(&[BF16, F32], turn), &[rows, length]);
        cases.add(tier, add_rms_norm_quantized(x(length), to(dtype, None)).in_form(Form::InPlace));
        cases.add(Tier::quick_if(turn == 2), add_rms_norm_quantized(x(length), to(dtype, Some(128))));
        cases.add(tier, glu_quantized(x(2 * length), to(dtype, Some(128))));
    }
    for (turn, dtype) in QUANTISED.into_iter().enumerate() {
        let (tier, x) = (Tier::quick_if(turn == 0), tensor(F32, &[9, 96]));
        let calls = [
            program("round trip", [x.clone(), x.per_feature(), x.without(&[-1])], move |x| {
                let [q, scale] =
                    (&x[0] * &x[1] + &x[2] + x[0].positions().cast(F32)).quantize(to(dtype, Some(32)));
                vec![q.dequantize(&scale) - &x[0], scale]
            }),
            program("two sizes of group", [x.clone()], move |x| {
                let [q, scale] = x[0].quantize(to(dtype, Some(32)));
                [q.dequantize(&scale).quantize(to(dtype, Some(12))), [q, scale]].concat()
            }),
            program("norm and sums of what is restored", [x.clone()], move |x| {
                let [q, scale] = x[0].quantize(to(dtype, Some(8)));
                let restored = q.dequantize(&scale);
                vec![restored.norm(RMS_NORM, None, None), restored.per_row(SUM), restored.over_rows(SUM)]
            }),
            scale_gradient(Input { dtype, ..x }, nth(&[3, 1, 96], turn)),
        ];
        calls.into_iter().for_each(|call| cases.add(tier, call));
    }
}

fn scale_gradient(q: Input, groups: usize) -> Recipe {
    let formula = Formula::new(
        "dequantize, for its scale",
        |x| x[1].dequantize_with(Dequantize::new(1.0), &x[0]),
        |x| {
            let size = x[1].vars.len() / x[0].vars.len();
            x[1].vars.iter().enumerate().map(|(at, &q)| q * x[0].vars[at / size]).collect()
        },
    );
    let (scale, upstream) = (scales(&[q.shape[0], groups]), tensor(F32, &q.shape));
    formula.gradients(1, [scale, q.holding(Data::Given(vec![1.0, -3.0, 0.0, 96.0, 7.0]))], upstream)
}

/// Of an x of f32 with shape `[2, 6]`.
type Fault = for<'a> fn(&Expr<'a>) -> rooflight::Result<Expr<'a>>;

fn errors(cases: &mut Cases) {
    fn q_of<'a>(x: &Expr<'a>, op: Quantize, scale: Option<Expr<'a>>) -> rooflight::Result<Expr<'a>> {
        Ok(x.quantize_with(op.in_library(), scale)[0].clone())
    }
    fn restored<'a>(q: Expr<'a>, scale: Expr<'a>, dtype: rooflight::DType) -> rooflight::Result<Expr<'a>> {
        Ok(q.dequantize_with(Dequantize::new(1.0).dtype(dtype), scale))
    }
    fn slope<'a>(y: rooflight::Result<Expr<'a>>, x: &Expr<'a>) -> rooflight::Result<Expr<'a>> {
        Ok(y?.gradients(1.0, [x])?.remove(0))
    }
    const BY_ROW: Quantize = to(I8, None);
    const NO_GRADIENT: &str = "quantize has no gradient";
    cases.group("quantize", "errors");
    let faults: [(&str, ErrorKind, Fault); _] = [
        ("group is 4, which does not divide", Argument, |x| q_of(x, to(I8, Some(4)), None)),
        ("group is 0", Argument, |x| q_of(x, to(I8, Some(0)), None)),
        ("dtype is bf16, expected f8_e4m3, f8_e5m2 or i8", DType, |x| q_of(x, to(BF16, None), None)),
        ("quantize: x is i32", DType, |x| q_of(&x.cast(I32), BY_ROW, None)),
        ("x is f8_e5m2, which is only for storage", DType, |x| q_of(&x.cast(F8E5M2), BY_ROW, None)),
        ("at least one axis", Argument, |x| q_of(&x.reduce(rooflight::Reduce::sum()), BY_ROW, None)),
        ("limit of 7 axes", Unsupported, |x| {
            q_of(&(0..6).fold(x.clone(), |x, _| x.unsqueeze(0)), to(I8, Some(2)), None)
        }),
        ("scale has shape [2, 6], which does not broadcast to [2, 1]", Argument, |x| {
            q_of(x, BY_ROW, Some(x.clone()))
        }),
        ("scale is i64", DType, |x| q_of(x, BY_ROW, Some(Expr::arange(1)))),
        ("dequantize: q is f32", DType, |x| restored(x.clone(), 1.0.into(), F32)),
        ("dtype is i32", DType, |x| restored(x.cast(I8), 1.0.into(), I32)),
        ("does not divide that of q", Argument, |x| restored(x.cast(I8), Expr::arange(4).cast(F32), F32)),
        (NO_GRADIENT, Unsupported, |x| slope(q_of(x, to(F8E4M3, None), None), x)),
        (NO_GRADIENT, Unsupported, |x| slope(Ok(x.quantize(BY_ROW.in_library())[1].clone()), x)),
        (NO_GRADIENT, Unsupported, |x| {
            slope(restored(q_of(x, BY_ROW, Some(0.5.into()))?, 0.5.into(), F32), x)
        }),
    ];
    for (number, (words, kind, fault)) in faults.into_iter().enumerate() {
        cases.script(Tier::Quick, format_args!("{number}: {words}"), move |trial| {
            let x = Tensor::zeros(trial.device, F32, &[2, 6])?;
            let outcome = fault(&Expr::from(&x)).and_then(|y| Fused::new([y]).run(trial.device));
            refused(outcome.map_err(Into::into), kind, words)
        });
    }
}
