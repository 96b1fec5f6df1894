//! Inputs that kernel libraries are known to get wrong. Each is checked against its reference, and against the
//! right value written out. The other tables cover each one's kind.

use std::f64::consts::{FRAC_PI_4, PI, SQRT_2};

use rooflight::DType::{BF16, F16, F32, F64, I16, I32, I64, U32};

use super::{Cases, INF, NAN, Tier};
use crate::array::HostArray;
use crate::call::{Form, Input, Recipe, given, tensor};
use crate::data::Data;
use crate::failure::{Failure, Verdict};
use crate::judge::{Judge, Tolerance, Want, same_bits};
use crate::limits;
use crate::ops::Fold::{Prod, Sum};
use crate::ops::fuse::Chain;
use crate::ops::glu::GLUS;
use crate::ops::map::{
    ATAN2, DIVIDE, FLOOR_DIVIDE, LEFT_SHIFT, MINIMUM, REMAINDER, RIGHT_SHIFT, TRUNC_DIVIDE, astype,
};
use crate::ops::norm::{LAYER_NORM, Norm, RMS_NORM};
use crate::ops::random::Distribution::{Bits, Normal, Uniform};
use crate::ops::random::Random;
use crate::ops::reduce::Reduction::{ArgMax, Mean, Var};
use crate::ops::reduce::{MAX, MIN, Reduce, SUM};
use crate::ops::rope::ROPE;
use crate::ops::sample::{SAMPLE, Sample};
use crate::ops::scan::Scan;
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::ops::unary::Function;

const I64_MIN: f64 = i64::MIN as f64;
const HIGH_POWER: Chain = Chain {
    name: "high power",
    build: |x| x[0].powi(100_000) + 1,
    value: |x| (x[0].powf(1e5) + 1.0, x[0].powf(1e5) + 1.0),
};

/// Demands that `got` ends with these values, which for floats are given to about six digits.
pub fn ends_with(got: &HostArray, values: &[f64]) -> Verdict {
    let mut judge = Judge::new(std::slice::from_ref(got));
    for (index, &value) in (got.len() - values.len()..).zip(values) {
        let want = match got.dtype {
            dtype if dtype.is_float() => Want::near(value, Tolerance::of(F32).relative * value.abs()),
            dtype => Want::exact(dtype, value),
        };
        judge.expect(index, want);
    }
    judge.verdict()
}

pub fn known(cases: &mut Cases, tier: Tier, kind: &str, call: Recipe, ending: &'static [f64]) {
    cases.script(tier, format!("{kind}: {call}"), move |trial| {
        trial.check_then(&call, |got| ends_with(&got[0], ending))
    });
}

fn filled(x: Input, value: f64) -> Input {
    x.holding(Data::Given(vec![value]))
}

pub fn add(cases: &mut Cases) {
    cases.group("hard", "known");
    let floats = |values: &[f64]| given(F32, values);
    let ones = |dtype, shape: &[usize]| filled(tensor(dtype, shape), 1.0);
    let zeros = |shape: &[usize]| filled(tensor(F32, shape), 0.0);
    let ending_in =
        |len: usize, rest, last| tensor(F32, &[len]).holding(Data::Marked(rest, vec![(len - 1, last)]));
    let rotation = |dtype, x: &[f64], cos, sin| {
        ROPE.of(
            given(dtype, x).shaped(&[1, 2]),
            [cos, sin].map(|entry| filled(tensor(dtype, &[1, 1]), entry)),
            None,
        )
    };
    let powi = |base, exponent| Function::powi(exponent).of(floats(&[base]));
    let exact_rms = Norm { eps: 0.0, ..RMS_NORM };
    let eighth = Softmax { log: true, scale: 0.125, ..SOFTMAX };
    let cold = Softmax { scale: 1e37, ..SOFTMAX };
    let batch_masks = floats(&[0.0, -INF, -INF, 0.0]).shaped(&[2, 1, 1, 2]);
    let curand = Random { stream: 7, offset: 5, ..Bits.seeded(42) };

    let table: [(&str, Recipe, &[f64]); _] = [
        ("narrow identity", MIN.over_all().of(given(I16, &[5.0, 7.0])), &[5.0]),
        (
            "narrow identity",
            MIN.over_all().of(given(I64, &[4_294_967_296.0, 8_589_934_592.0])),
            &[4_294_967_296.0],
        ),
        ("narrow identity", MAX.over_all().of(floats(&[-INF; 3])), &[-INF]),
        ("narrow identity", ArgMax.over_all().of(floats(&[-INF; 3])), &[0.0]),
        ("narrow accumulator", SUM.over_all().of(ones(BF16, &[1 << 19])), &[524_288.0]),
        ("narrow accumulator", SUM.over_all().of(given(F16, &[6e4, -6e4, 6e4, -6e4])), &[0.0]),
        ("narrow accumulator", Mean.over_all().of(ones(F16, &[70_000])), &[1.0]),
        ("narrow accumulator", Scan::along(Sum, 0).of(ones(BF16, &[8192, 2])), &[8192.0; 2]),
        ("NaN lost", MAX.over_all().of(floats(&[9.0, 0.0, NAN, 1.0])), &[NAN]),
        ("NaN lost", ArgMax.over_all().of(floats(&[2.0, NAN, 7.0])), &[1.0]),
        ("NaN lost", MINIMUM.of(floats(&[NAN, 1.0]), floats(&[1.0, NAN])), &[NAN; 2]),
        ("tie by tree order", ArgMax.over_all().of(floats(&[0.0, 1.0, 1.0, 0.0])), &[1.0]),
        (
            "cancellation",
            LAYER_NORM.of(floats(&[8000.0, 8001.0, 8002.0, 8003.0])),
            &[-1.34164, -0.44721, 0.44721, 1.34164],
        ),
        ("squares overflow", RMS_NORM.of(floats(&[3e19; 2])), &[1.0; 2]),
        ("squares overflow", RMS_NORM.of(given(F64, &[1e200; 2])), &[1.0; 2]),
        ("squares overflow", Var.over_all().of(given(F64, &[1e200, -1e200, 3.0])), &[INF]),
        ("squares underflow", exact_rms.of(floats(&[1e-30; 2])), &[1.0; 2]),
        ("a chunk of only -inf", SOFTMAX.of(ending_in(8192, -INF, 0.0)), &[0.0, 1.0]),
        ("difference overflows", eighth.of(floats(&[3e38, -3e38])), &[0.0, -7.5e37]),
        ("scale overflows", cold.of(floats(&[50.0, 60.0, 60.0])), &[0.0, 0.5, 0.5]),
        ("scale overflows", cold.of(floats(&[-50.0, -60.0])), &[1.0, 0.0]),
        ("scale overflows", cold.of(ending_in(70_000, -9e3, -8e3)), &[0.0, 1.0]),
        (
            "scale overflows",
            Softmax { axis: 0, ..cold }.of(ending_in(70_000, 8e3, 9e3).shaped(&[7000, 10])),
            &[1.0 / 7000.0, 1.0],
        ),
        ("scale overflows", Softmax { scale: -3.0, ..eighth }.of(floats(&[3e38, 2e38])), &[-3e38, 0.0]),
        (
            "scale overflows",
            Softmax { scale: 2.0, ..SOFTMAX }.masked(floats(&[-3e38, -2e38]), Some(floats(&[3e38, 0.0]))),
            &[1.0, 0.0],
        ),
        ("rounded twice", SOFTMAX.of(given(BF16, &[0.0, 1.0])), &[0.269_531_25, 0.730_468_75]),
        ("rounded twice", astype(given(I32, &[16_842_753.0]), BF16), &[16_908_288.0]),
        ("mask per batch", SOFTMAX.masked(zeros(&[2, 1, 1, 2]), Some(batch_masks)), &[1.0, 0.0, 0.0, 1.0]),
        ("partly filled warp", exact_rms.of(ending_in(132, 0.0, 1.0)), &[11.489_125]),
        ("in place", rotation(F32, &[1.0, 0.0], 0.0, 1.0).in_form(Form::InPlace), &[0.0, 1.0]),
        ("half arithmetic", rotation(BF16, &[100.0, 101.0], 0.710_937_5, 0.703_125), &[0.078_125, 142.0]),
        ("exponent edge", powi(2.0, i32::MIN), &[0.0]),
        ("exponent edge", powi(-2.0, 3), &[-8.0]),
        ("a high power", powi(1.0001, 100_000), &[22_052.0]),
        ("a high power", HIGH_POWER.giving(F32, &[1]).of([floats(&[1.0001])]), &[22_053.0]),
        ("tails", Function::named("gelu").of(floats(&[-6.0, -7.0])), &[-5.919_526e-9, -8.958_688e-12]),
        ("tails", GLUS[1].of(floats(&[-6.0]), floats(&[1e9])), &[-5.919_526]),
        ("a large angle", Function::named("sin").of(floats(&[1e8, -3e38])), &[0.931_639, -0.874905]),
        ("a large angle", Function::named("cos").of(given(F64, &[1e300])), &[-0.575386]),
        ("tails", Function::named("ndtr").of(floats(&[-5.5])), &[1.898_956e-8]),
        ("tails", Function::named("erfc").of(floats(&[9.0])), &[4.137_032e-37]),
        (
            "tails",
            Function::named("ndtri").of(floats(&[1e-30, -0.0, 0.5, 1.0, 1.5])),
            &[-11.464_025, -INF, 0.0, INF, NAN],
        ),
        ("near zero", Function::named("expm1").of(floats(&[1e-20, -1e-6])), &[1e-20, -9.999_995e-7]),
        ("a large angle", Function::named("tan").of(floats(&[1e8, -3e38])), &[-2.563_779, 1.806_554]),
        (
            "beside a pole",
            Function::named("tan").of(floats(&[PI / 2.0, 252.898_21, 7.729_179e28])),
            &[-22_877_332.0, -238_908_277.0, -619_283_319.0],
        ),
        (
            "zeros and infinities",
            ATAN2.of(floats(&[0.0, -0.0, 0.0, -INF]), floats(&[-0.0, -1.0, 0.0, INF])),
            &[PI, -PI, 0.0, -FRAC_PI_4],
        ),
        ("small beside huge", exact_rms.of(given(F64, &[1e155, 1e-150])), &[SQRT_2, SQRT_2 * 1e-305]),
        ("an infinite term", Mean.over_all().of(floats(&[INF, 1.0])), &[INF]),
        ("an infinite term", Var.over_all().of(floats(&[INF, 1.0])), &[NAN]),
        ("NaN as a token", SAMPLE.of(floats(&[0.0, NAN, 1.0])), &[-1.0]),
        ("NaN as a token", Sample { temperature: 0.0, ..SAMPLE }.of(floats(&[0.0, NAN, 1.0])), &[-1.0]),
        (
            "integer traps",
            DIVIDE.of(given(I64, &[7.0, I64_MIN, -7.0]), given(I64, &[0.0, -1.0, 2.0])),
            &[0.0, I64_MIN, -3.0],
        ),
        ("signs", FLOOR_DIVIDE.of(given(I32, &[-7.0, 7.0]), given(I32, &[2.0, 0.0])), &[-4.0, 0.0]),
        (
            "signs",
            REMAINDER.of(given(I32, &[-7.0, 7.0, 7.0]), given(I32, &[2.0, -2.0, 0.0])),
            &[1.0, -1.0, 0.0],
        ),
        ("integer traps", REMAINDER.of(given(I64, &[I64_MIN]), given(I64, &[-1.0])), &[0.0]),
        (
            "an exact rest",
            REMAINDER.of(floats(&[1.0, 2f64.powi(127), -1.0, 1.0]), floats(&[0.1, 7.0, INF, 0.0])),
            &[0.1, 2.0, INF, NAN],
        ),
        (
            "past the width",
            LEFT_SHIFT.of(given(I32, &[1.0]), given(I32, &[31.0, 32.0, -1.0])),
            &[-2_147_483_648.0, 0.0, 0.0],
        ),
        (
            "past the width",
            RIGHT_SHIFT.of(given(I32, &[-7.0, -7.0, -7.0, 7.0]), given(I32, &[1.0, 32.0, -1.0, 33.0])),
            &[-4.0, -1.0, -1.0, 0.0],
        ),
        ("signs", TRUNC_DIVIDE.of(given(I32, &[-7.0, 7.0]), given(I32, &[2.0, 0.0])), &[-3.0, 0.0]),
        (
            "rounded up to a whole",
            FLOOR_DIVIDE.of(floats(&[1.0, -1e-30, -1.0, INF]), floats(&[0.1, 1e30, INF, 1.0])),
            &[9.0, -1.0, -1.0, NAN],
        ),
        ("a whole quotient", DIVIDE.of(floats(&[287.0]), floats(&[41.0])), &[7.0]),
        ("empty", SUM.over(&[1]).of(zeros(&[2, 0])), &[0.0; 2]),
        ("empty", SUM.over(&[1]).of(zeros(&[0, 2])), &[]),
        ("grid limit", SOFTMAX.of(zeros(&[65_537, 2])), &[0.5; 4]),
        (
            "as cuRAND",
            curand.of(U32, &[5]),
            &[1611620758.0, 2412640497.0, 747558969.0, 619510894.0, 4026575565.0],
        ),
    ];
    for (kind, call, ending) in table {
        known(cases, Tier::Quick, kind, call, ending);
    }
    let exponents: Vec<_> = (-126..=127).map(f64::from).collect();
    let powers: Vec<_> = exponents.iter().map(|exponent| exponent.exp2()).collect();
    for (name, from, to) in [("exp2", &exponents, &powers), ("log2", &powers, &exponents)] {
        let (call, wanted) = (Function::named(name).of(floats(from)), floats(to));
        cases.script(Tier::Quick, format!("{name} is exact at powers of two"), move |trial| {
            trial.check_then(&call, |got| same_bits(got, &[wanted.data.generate(F32, &wanted.shape, 0)]))
        });
    }
    cases.script(Tier::Quick, "a whole mean", move |trial| {
        let call = Mean.over_all().of(filled(tensor(F32, &[41]), 7.0));
        trial.check_then(&call, |got| same_bits(got, &[floats(&[7.0]).data.generate(F32, &[], 0)]))
    });
    if limits::is_wgpu(&cases.device) {
        cases.add_as(Tier::Quick, "a result that may be flushed", powi(2.0, -130));
    } else {
        known(cases, Tier::Quick, "exponent edge", powi(2.0, -130), &[7.346_839_692_639_297e-40]);
    }
    known(
        cases,
        Tier::Full,
        "narrow accumulator",
        SUM.over(&[0]).of(ones(F32, &[1 << 25, 2])),
        &[33_554_432.0; 2],
    );

    // Equal terms round the same way each time, so a long serial run drifts where random ones would not.
    cases.group("hard", "drift");
    for (shape, axis) in [([1, 1 << 22], 1), ([64, 30_000], 1), ([1 << 20, 3], 0), ([4000, 600], 0)] {
        let x = || filled(tensor(F32, &shape), 0.1);
        cases.add(Tier::Full, SUM.over(&[axis]).of(x()));
        cases.add(Tier::Full, Reduce { keepdims: true, ..Mean.over(&[axis]) }.of(x()));
        cases.add(Tier::Full, Scan::along(Sum, axis).of(x()));
    }
    for (shape, axis) in [([1, 1 << 23], 1), ([1 << 20, 3], 0), ([120, 40_000], 0)] {
        // Each term after the first is lost if it meets the first alone.
        let x = || tensor(F64, &shape).holding(Data::Marked(5e-18, vec![(0, 1.0)]));
        cases.add(Tier::Full, SUM.over(&[axis]).of(x()));
        cases.add(Tier::Full, Scan::along(Sum, axis).of(x()));
    }
    products(cases);
    random(cases);
}

/// Every running product is in range, but not those of every other element, or of a stretch without the first.
fn products(cases: &mut Cases) {
    cases.group("hard", "partial-products");
    let product = crate::ops::reduce::Reduction::Fold(Prod);
    let shapes = [([1, 400], 1), ([1, 70_000], 1), ([40_000, 9], 0)];
    for (turn, (shape, axis)) in shapes.into_iter().enumerate() {
        let (width, tier) = (if axis == 0 { shape[1] } else { 1 }, Tier::quick_if(turn == 1));
        for dtype in [F32, BF16, F64] {
            let (small, large) =
                if dtype == F64 { (f64::MIN_POSITIVE / 4.0, 2f64.powi(1023)) } else { (1e-30, 1e30) };
            let by_rows =
                |values: &[f64]| values.iter().flat_map(|&value| vec![value; width]).collect::<Vec<_>>();
            let zero_first = (0..width).map(|column| (column, 0.0)).collect();
            let inputs = [
                ("alternating", Data::Given(by_rows(&[4096.0, -1.0 / 4096.0]))),
                ("a zero first", Data::Marked(1e4, zero_first)),
                (
                    "both ends",
                    Data::Marked(
                        1.0,
                        by_rows(&[small, large, large, small]).into_iter().enumerate().collect(),
                    ),
                ),
            ];
            for (remark, data) in inputs {
                let x = || tensor(dtype, &shape).holding(data.clone());
                cases.add_as(tier, remark, product.over(&[axis]).of(x()));
                cases.add_as(tier, remark, Scan::along(Prod, axis).of(x()));
            }
        }
    }
}

fn random(cases: &mut Cases) {
    cases.group("hard", "random");
    cases.script(Tier::Quick, "overlapping streams", |trial| {
        let later = trial.check(&Random { offset: 4, ..Bits.seeded(0) }.of(U32, &[64]))?.remove(0);
        let other = trial.check(&Random { stream: 1, ..Bits.seeded(0) }.of(U32, &[64]))?.remove(0);
        trial.judge(|| {
            match (0..64).find(|&index| (0..64).any(|twin| later.bits(index) == other.bits(twin))) {
                Some(index) => {
                    Err(Failure::Mismatch(format!("word {} of stream 0 is in stream 1 too", index + 4)))
                }
                None => Ok(()),
            }
        })
    });
    // Here seed 0 has a radius's word of 2^32 - 2, a radius's word of 2, and an angle's word of 2^32 - 2.
    for offset in [1_124_989_170, 3_304_761_632, 1_117_418_818] {
        for dtype in [F32, BF16] {
            cases.add_as(
                Tier::Quick,
                "an extreme word",
                Random { offset, ..Normal.seeded(0) }.of(dtype, &[2]),
            );
        }
    }
    cases.script(Tier::Quick, "rounds up to 1", |trial| {
        let got = trial.check(&Uniform.seeded(0).of(BF16, &[1_000_000]))?.remove(0);
        let largest = (0..got.len()).map(|index| got.bits(index)).max();
        trial.judge(|| ends_with(&HostArray::from_bits(BF16, &[], largest), &[0.996_093_75]))
    });
}
