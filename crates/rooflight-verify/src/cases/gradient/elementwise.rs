//! The gradients of elementwise steps, their kinks, and broadcasting.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, PI, SQRT_2, TAU};

use rooflight::DType::{BF16, F32, F64};
use rooflight::{Activation, Binary, Expr, Unary};

use crate::call::{Input, Recipe, given, tensor};
use crate::cases::hard::known;
use crate::cases::{Cases, INF, Tier, nth};
use crate::data::Data;
use crate::ops::gradient::Formula;
use crate::ops::gradient::tape::{Bounded, Var};
use crate::ops::unary::{Function, erf, ndtri};
use crate::placement::common_shape;

/// A function of one number, whose value only matters where a later step reads it.
type Plain = for<'t> fn(Var<'t>) -> Var<'t>;

fn sloped(x: Var<'_>, slope: f64) -> Var<'_> {
    x.map(f64::NAN, slope)
}

/// For a slope that is accurate only against 1.
fn roughly(x: Var<'_>, slope: f64) -> Var<'_> {
    x.map(f64::NAN, Bounded { value: slope, size: 1.0 })
}

fn sigmoid(x: Var<'_>) -> Var<'_> {
    let value = 1.0 / (1.0 + (-x.value).exp());
    x.map(value, Bounded { value: value * (1.0 - value), size: value })
}

fn ndtr(x: Var<'_>) -> Var<'_> {
    x.map((1.0 + erf(x.value / SQRT_2)) / 2.0, (-x.value * x.value / 2.0).exp() / TAU.sqrt()).of_size(1.0)
}

const SILU: Plain = |x| x * sigmoid(x);
const GELU: Plain = |x| x * ndtr(x);
const GELU_TANH: Plain =
    |x| x * 0.5 * (((x + x.powf(3.0) * 0.044715) * (2.0 / PI).sqrt()).tanh() + x.number(1.0));

const ANY: (f64, f64) = (-6.0, 6.0);
const POSITIVE: (f64, f64) = (0.01, 50.0);

const UNARY: [(Unary, (f64, f64), Plain); 30] = [
    (Unary::negative(), ANY, |x| -x),
    (Unary::abs(), ANY, |x| sloped(x, if x.value == 0.0 { 0.0 } else { x.value.signum() })),
    (Unary::sign(), ANY, |x| sloped(x, 0.0)),
    (Unary::floor(), ANY, |x| sloped(x, 0.0)),
    (Unary::ceil(), ANY, |x| sloped(x, 0.0)),
    (Unary::round(), ANY, |x| sloped(x, 0.0)),
    (Unary::square(), ANY, |x| x * x),
    (Unary::powi(0), ANY, |x| sloped(x, 0.0)),
    (Unary::powi(5), ANY, |x| x.powf(5.0)),
    (Unary::powi(-2), POSITIVE, |x| x.powf(-2.0)),
    (Unary::exp(), ANY, |x| x.exp()),
    (Unary::expm1(), (-30.0, 6.0), |x| x.exp()),
    (Unary::log(), POSITIVE, |x| x.ln()),
    (Unary::log2(), POSITIVE, |x| x.ln() * LN_2.recip()),
    (Unary::log1p(), (-0.9, 9.0), |x| (x + x.number(1.0)).ln()),
    (Unary::sqrt(), POSITIVE, |x| x.powf(0.5)),
    (Unary::rsqrt(), POSITIVE, |x| x.powf(-0.5)),
    (Unary::sin(), ANY, |x| roughly(x, x.value.cos())),
    (Unary::cos(), ANY, |x| roughly(x, -x.value.sin())),
    (Unary::tan(), (-1.5, 1.5), |x| sloped(x, x.value.cos().powi(-2))),
    (Unary::tanh(), ANY, |x| x.tanh()),
    (Unary::erf(), (-4.0, 4.0), |x| sloped(x, FRAC_2_SQRT_PI * (-x.value * x.value).exp())),
    (Unary::erfc(), (-4.0, 4.0), |x| sloped(x, -FRAC_2_SQRT_PI * (-x.value * x.value).exp())),
    (Unary::ndtr(), ANY, ndtr),
    (Unary::ndtri(), (0.004, 0.99), |x| sloped(x, TAU.sqrt() * (ndtri(x.value).powi(2) / 2.0).exp())),
    (Unary::sigmoid(), ANY, sigmoid),
    (Unary::softplus(), ANY, |x| (x.exp() + x.number(1.0)).ln()),
    (Unary::silu(), ANY, SILU),
    (Unary::gelu(), ANY, GELU),
    (Unary::gelu_tanh(), ANY, GELU_TANH),
];

type PlainPair = for<'t> fn(Var<'t>, Var<'t>) -> Var<'t>;

fn with_slopes<'t>(a: Var<'t>, b: Var<'t>, slopes: [f64; 2]) -> Var<'t> {
    a.with(b, f64::NAN, slopes.map(Bounded::from))
}

/// A tie goes to both in equal parts.
fn larger<'t>(a: Var<'t>, b: Var<'t>) -> Var<'t> {
    let share = if a.value == b.value { 0.5 } else { f64::from(a.value > b.value) };
    with_slopes(a, b, [share, 1.0 - share])
}

const BINARY: [(Binary, PlainPair); 16] = [
    (Binary::add(), |a, b| a + b),
    (Binary::subtract(), |a, b| a - b),
    (Binary::multiply(), |a, b| a * b),
    (Binary::divide(), |a, b| a / b),
    (Binary::trunc_divide(), |a, b| with_slopes(a, b, [0.0; 2])),
    (Binary::floor_divide(), |a, b| with_slopes(a, b, [0.0; 2])),
    (Binary::remainder(), |a, b| a - b * (a.value / b.value).floor()),
    (Binary::pow(), |a, b| (b * a.ln()).exp()),
    (Binary::atan2(), |a, b| {
        with_slopes(a, b, [b.value, -a.value].map(|own| own / a.value.hypot(b.value).powi(2)))
    }),
    (Binary::maximum(), larger),
    (Binary::minimum(), |a, b| -larger(-a, -b)),
    (Binary::at_least(), larger),
    (Binary::glu(Activation::Silu), |gate, up| SILU(gate) * up),
    (Binary::glu(Activation::Gelu), |gate, up| GELU(gate) * up),
    (Binary::glu(Activation::GeluTanh), |gate, up| GELU_TANH(gate) * up),
    (Binary::glu(Activation::Sigmoid), |gate, up| sigmoid(gate) * up),
];

pub fn swiglu(x: Input) -> Recipe {
    let op = Binary::glu(Activation::Silu);
    of_pair("glu", move |x| x[0].binary(op, &x[1]), |gate, up| SILU(gate) * up, [x.clone(), x])
}

fn of_pair(
    name: &str,
    in_library: impl for<'a> Fn(&[Expr<'a>]) -> Expr<'a> + Send + Sync + 'static,
    plain: PlainPair,
    inputs: [Input; 2],
) -> Recipe {
    let upstream = tensor(inputs[0].dtype, &common_shape(inputs.iter().map(|own| &own.shape)));
    let formula = Formula::new(name, in_library, move |x| {
        let shape = common_shape(x.iter().map(|own| &own.array.shape));
        x[0].broadcast_to(&shape)
            .into_iter()
            .zip(x[1].broadcast_to(&shape))
            .map(|(a, b)| plain(a, b))
            .collect()
    });
    formula.gradients(2, inputs, upstream)
}

pub fn add(cases: &mut Cases) {
    cases.group("gradient", "unary");
    for (turn, (op, (low, high), plain)) in UNARY.into_iter().enumerate() {
        for dtype in [F32, nth(&[F64, BF16], turn)] {
            let formula = Formula::new(
                op.name(),
                move |x| x[0].unary(op),
                move |x| x[0].vars.iter().copied().map(plain).collect(),
            );
            let x = tensor(dtype, &[3001 + turn]).holding(Data::Between(low, high));
            cases.add(Tier::quick_if(dtype == F32 && turn % 4 == 0), formula.gradients_like_x(1, [x]));
        }
    }

    // A function that the table lacks has its slope from differences of its reference, which are exact enough for f32.
    for &op in Unary::all().iter().filter(|op| UNARY.iter().all(|(known, ..)| known.name() != op.name())) {
        let function = Function::named(op.name());
        let at = move |x: f64| function.reference_of(x).0;
        let slope = move |x: f64| (at(x + 1e-6) - at(x - 1e-6)) / 2e-6;
        let formula = Formula::new(
            op.name(),
            move |x| x[0].unary(op),
            move |x| x[0].vars.iter().map(|&own| roughly(own, slope(own.value))).collect(),
        );
        if function.rounds() {
            cases.add(
                Tier::Quick,
                formula.gradients_like_x(1, [tensor(F32, &[301]).holding(Data::Between(0.1, 0.9))]),
            );
        }
    }

    cases.group("gradient", "binary");
    let shapes: [[&[usize]; 2]; 7] = [
        [&[5, 131], &[5, 131]],
        [&[3, 70, 40], &[40]],
        [&[70, 1], &[70, 129]],
        [&[], &[9, 33]],
        [&[4, 1, 17], &[1, 6, 1]],
        [&[1, 33], &[2, 5, 33]],
        [&[0, 4], &[4]],
    ];
    // Eighths tie often, and their quotients are no near misses of whole numbers.
    let eighths = Data::Given((1..=31).map(|eighth| f64::from(eighth * 7 % 31 + 1) / 8.0).collect());
    for (turn, (op, plain)) in BINARY.into_iter().enumerate() {
        for (number, dtype) in [F32, nth(&[BF16, F64], turn)].into_iter().enumerate() {
            let [a, b] = nth(&shapes, turn + 3 * number).map(|shape| tensor(dtype, shape));
            let (a, b) = (
                if op.name() == "glu" { a } else { a.holding(eighths.clone()) },
                b.holding(Data::Given(vec![0.5, 2.0, 1.25, 3.5, 0.125])),
            );
            let call = of_pair(op.name(), move |x| x[0].binary(op, &x[1]), plain, [a, b]);
            cases.add(Tier::quick_if(number == 0 && turn % 3 == 0), call);
        }
    }

    cases.group("gradient", "shared");
    for (turn, shapes) in shapes.into_iter().enumerate() {
        let call = of_pair(
            "each used twice",
            |x| (&x[0] * (&x[1] + 1.0)).tanh() * &x[0] + x[1].exp() * x[0].detach(),
            |a, b| (a * (b + b.number(1.0))).tanh() * a + b.exp() * a.value,
            shapes.map(|shape| tensor(nth(&[F32, BF16], turn), shape)),
        );
        cases.add(Tier::quick_if(turn == 1), call);
    }
    kinks(cases);
}

fn kinks(cases: &mut Cases) {
    cases.group("hard", "gradient");
    type InLibrary = for<'a> fn(&Expr<'a>) -> Expr<'a>;
    let table: [(&str, InLibrary, &[f64], &[f64]); _] = [
        ("a branch not taken", |x| x.greater(0).select(x * 2, -x), &[-1.0, 1.0], &[-1.0, 2.0]),
        ("a bound", |x| x.clip(-1, 1), &[-2.0, -1.0, 0.5, 1.0], &[0.0, 0.0, 1.0, 0.0]),
        ("a tie", |x| x.maximum(0), &[-1.0, 0.0, 1.0], &[0.0, 0.5, 1.0]),
        ("abs at 0", |x| x.abs(), &[-3.0, 0.0], &[-1.0, 0.0]),
        ("a power of 0", |x| x.pow(0.0), &[0.0, 2.0], &[0.0, 0.0]),
        ("infinite gates", |x| x.silu() + x.gelu() + x.gelu_tanh(), &[-INF, INF, 3e38], &[0.0, 3.0, 3.0]),
    ];
    for (kind, in_library, x, slopes) in table {
        let on_tape = Formula::new(
            "slope",
            move |x| in_library(&x[0]),
            |x| x[0].vars.iter().zip(slopes.iter()).map(|(&x, &slope)| sloped(x, slope)).collect(),
        );
        known(
            cases,
            Tier::Quick,
            kind,
            on_tape.gradients(1, [given(F32, x)], given(F32, &vec![1.0; x.len()])),
            slopes,
        );
    }
}
