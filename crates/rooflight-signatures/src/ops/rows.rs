//! Ops on whole rows.

use rooflight::{Domain, LayerNorm, RmsNorm, Rope, Softmax, View};

use super::common::{AXIS, DTYPE, HALVES_MAY_WIDEN, NO_TENSOR, SCALE, SOFTCAP, X};
use crate::arguments::Arguments;
use crate::parameter::InputRole::{Indices, Mask, Operand, Table};
use crate::parameter::ParameterType::{Float, Input, Integer, Switch};
use crate::parameter::{ANY_AXIS, COUNT, Parameter};
use crate::request::lend;
use crate::signature::{FusedStep, ResultRule, Signature};

fn softmax(name: &'static str, is_log: bool, formula: &str, nothing: &str) -> Signature {
    const MASK: Parameter =
        Parameter::new("mask", Input(Mask), "None", "Bools, where true keeps, or floats, which are added");
    const SINKS: Parameter =
        Parameter::new("sinks", Input(Table), "None", "One more logit in each row's denominator");
    const CAUSAL: Parameter = Parameter::new("causal", Switch, "False", "Hide the keys after each query");
    const WINDOW: Parameter =
        Parameter::new("window", Integer(&COUNT), "None", "Keep only the last N keys that --causal shows");
    #[inline(always)]
    fn op<'a>(is_log: bool, given: Arguments<'_, 'a>) -> Softmax<'a> {
        let op = if is_log { Softmax::log() } else { Softmax::new() };
        let op = op.axis(given.get(AXIS)).scale(given.get(SCALE)).causal(given.get(CAUSAL));
        let op = given.set(given.set(op, WINDOW, Softmax::window), SOFTCAP, Softmax::softcap);
        let op = given.set::<_, &View>(given.set(op, DTYPE, Softmax::dtype), MASK, Softmax::mask);
        given.set::<_, &View>(op, SINKS, Softmax::sinks)
    }
    Signature::new(name, Domain::Floats, &[X.in_place()], move |given, front| {
        lend!(front, op(is_log, given), given.view(X))
    })
    .options(&[AXIS, SCALE, MASK, CAUSAL, WINDOW, SOFTCAP, SINKS, DTYPE])
    .fusing(move |given| {
        let op = op(is_log, given);
        FusedStep::program(move |[x], [mask, sinks]| [x.softmax_with_sinks(op, mask, sinks)])
    })
    .documented(
        format!(
            "{formula} along one axis, where ``z`` is ``x`` after these steps, in order:\n\n\
             - ``scale`` multiplies it.\n\
             - ``softcap`` bounds it, as ``softcap * tanh(z / softcap)``.\n\
             - ``mask`` broadcasts to it: bool, where true keeps, or a float, which is added. False and minus \
             infinity hide even a NaN.\n\
             - With T queries and S keys on the last two axes, ``causal`` shows key j to query i when \
             ``j <= i + S - T``. It needs the softmax along the last axis.\n\
             - ``window`` keeps that many of the last of those, and needs ``causal``.\n\n\
             ``sinks`` broadcast to the shape of ``x`` without the axis. Each is one more logit in its row's sum, and \
             is neither scaled nor masked, so the row sums to less than 1. For scores of [B, H, T, S], a sink for each \
             head is [H, 1] or [1, H, 1, 1].\n\n\
             A row with nothing left gives {nothing}, and a NaN or plus infinity that shows gives a row of NaN. The \
             result has the shape of ``x``. {HALVES_MAY_WIDEN}"
        ),
        "np.zeros((2, 2)), causal=True",
    )
}

const RESIDUAL: Parameter =
    Parameter::required("residual", Input(Operand), "Added to x before its norm").in_place();
const WEIGHT: Parameter =
    Parameter::new("weight", Input(Table), "None", "One factor per element of the last axis");
const BIAS: Parameter =
    Parameter::new("bias", Input(Table), "None", "One addend per element of the last axis");
const EPS: Parameter = Parameter::new("eps", Float, "1e-5", "Added under a norm's square root");
const WEIGHT_OFFSET: Parameter = Parameter::new("weight_offset", Float, "0.0", "Added to the weight");

/// A norm, and the same norm of a sum. The weight and bias are among its positional parameters or its options.
macro_rules! norm {
    (
        $op:ident, $name:ident, $step:ident, [$($positional:ident),*], [$($option:ident),*],
        $formula:literal, $limits:literal
    ) => {{
        #[inline(always)]
        fn op<'a>(given: Arguments<'_, 'a>) -> $op<'a> {
            let op = $op::new(given.get(EPS)).weight_offset(given.get(WEIGHT_OFFSET));
            given.set::<_, &View>(given.set::<_, &View>(op, WEIGHT, $op::weight), BIAS, $op::bias)
        }
        let (name, added_name) = (stringify!($name), concat!("add_", stringify!($name)));
        let plain = Signature::new(name, Domain::Floats, &[X.in_place() $(, $positional)*], |given, front| {
            lend!(front, op(given), given.view(X))
        })
        .fusing(|given| {
            let op = op(given);
            FusedStep::program(move |[x], [weight, bias]| [x.$step(op, weight, bias)])
        })
        .documented(
            concat!(
                "``", $formula, " * (weight + weight_offset) + bias`` over the last axis.\n\n",
                "``weight`` and ``bias`` are as long as that axis, in any float dtype, and default to 1 and 0. An ``eps`` ",
                "that would round to 0 is an error.\n\n", $limits
            ),
            "[4.0, -4.0], [1.0, 3.0], eps=0",
        );
        let inputs = [X.in_place(), RESIDUAL $(, $positional)*];
        let added = Signature::new(added_name, Domain::Floats, &inputs, |given, front| {
            let (x, residual) = (given.view(X), given.view(RESIDUAL));
            lend!(front, op(given), x, residual; results_of_added, run_added_into => out, sum)
        })
        .gives(&[ResultRule::like(X, "out"), ResultRule::like(X, "sum")])
        .fusing(|given| {
            let op = op(given);
            FusedStep::program(move |[x, residual], [weight, bias]| {
                let sum = x + residual;
                [sum.$step(op, weight, bias), sum]
            })
        })
        .documented(
            format!(
                "``({name}(h), h)`` for ``h = x + residual``, in one pass. ``x`` and ``residual`` have one shape and \
                 dtype, and the other arguments are those of `{name}`.\n\n\
                 ``h`` is rounded to the dtype first, so contiguous rows get the bits of the two separate ops. \
                 ``out=(x, residual)`` works in place."
            ),
            "[1.0, -3.0], [3.0, -1.0], eps=0",
        );
        [plain, added].map(|own| own.options(&[$($option,)* EPS, WEIGHT_OFFSET]))
    }};
}

const COS: Parameter = Parameter::required("cos", Input(Table), "The cosines, one per token and pair");
const SIN: Parameter = Parameter::required("sin", Input(Table), "The sines, one per token and pair");
const INTERLEAVED: Parameter =
    Parameter::new("interleaved", Switch, "False", "Pair neighbouring features instead of the two halves");
const POSITIONS: Parameter =
    Parameter::new("positions", Input(Indices), "None", "Each token's row in the tables");
const PER_FEATURE: Parameter =
    Parameter::new("per_feature", Switch, "False", "The tables have an entry for each feature");
const INVERSE: Parameter = Parameter::new("inverse", Switch, "False", "Turn by the opposite angles");
const SEQ_AXIS: Parameter = Parameter::new("seq_axis", Integer(&ANY_AXIS), "-2", "The axis of the tokens");

#[inline(always)]
fn with_options<'a>(op: Rope<'a>, given: Arguments) -> Rope<'a> {
    op.interleaved(given.get(INTERLEAVED))
        .seq_axis(given.get(SEQ_AXIS))
        .per_feature(given.get(PER_FEATURE))
        .inverse(given.get(INVERSE))
}

#[inline(always)]
fn rotation<'a>(given: Arguments<'_, 'a>) -> Rope<'a> {
    let op = with_options(Rope::new(given.view(COS), given.view(SIN)), given);
    given.set::<_, &View>(op, POSITIONS, Rope::positions)
}

/// For a fused function, which brings the tables.
fn untabled(given: Arguments) -> Rope<'static> {
    with_options(Rope::new(NO_TENSOR, NO_TENSOR), given)
}

fn rope() -> Signature {
    Signature::new("rope", Domain::Floats, &[X.in_place(), COS, SIN], |given, front| {
        lend!(front, rotation(given), given.view(X))
    })
    .options(&[INTERLEAVED, POSITIONS, SEQ_AXIS, PER_FEATURE, INVERSE])
    .fusing(|given| {
        let op = untabled(given);
        FusedStep::program(move |[x, cos, sin], [positions]| [x.rope_with(op, cos, sin, positions)])
    })
    .documented(
        "Turns pairs of features on the last axis: ``(a, b)`` becomes ``(a cos - b sin, a sin + b cos)``.\n\n\
         For T tokens, the tables are [T, R/2], or [B, T, R/2] where B is the first axis of ``x``. The first R \
         features rotate, in pairs (i, i + R/2), and the rest pass through.\n\n\
         - ``interleaved`` makes the pairs (2i, 2i + 1).\n\
         - ``positions``, of [T] or [B, T], pick rows from tables of [P, R/2]. One that is out of range gives NaN for \
         that token's rotated features.\n\
         - ``seq_axis`` is the axis of the tokens: -2 for [B, H, T, D] and -3 for [B, T, H, D].\n\
         - ``per_feature`` takes tables with R entries, as those of transformers have.\n\
         - ``inverse`` turns by the opposite angles, which is also the gradient.",
        "[[1.0, 0.0, 5.0]], cos=[[0.0]], sin=[[1.0]]",
    )
}

fn rope_qk() -> Signature {
    const Q: Parameter = Parameter { name: "q", overwritten_by: 0b01, ..X };
    const K: Parameter = Parameter { name: "k", overwritten_by: 0b10, ..X };
    Signature::new("rope_qk", Domain::Floats, &[Q, K, COS, SIN], |given, front| {
        lend!(front, rotation(given), given.view(Q), given.view(K); results_of_qk, run_qk_into => q, k)
    })
    .options(&[INTERLEAVED, POSITIONS, SEQ_AXIS, PER_FEATURE, INVERSE])
    .fusing(|given| {
        let op = untabled(given);
        FusedStep::program(move |[q, k, cos, sin], [positions]| {
            [q, k].map(|x| x.rope_with(op, &cos, &sin, positions.clone()))
        })
    })
    .gives(&[ResultRule::like(Q, "q"), ResultRule::like(K, "k")])
    .documented(
        "``(rope(q), rope(k))`` in one call, with the options of `rope`. The two may differ in their number of heads.\n\n\
         ``out=(q, k)`` works in place, also where they are parts of one fused QKV array.",
        "[[1.0, 0.0]], [[2.0, 0.0]], cos=[[0.0]], sin=[[1.0]]",
    )
}

pub fn all() -> Vec<Signature> {
    let softmaxes = [
        softmax("softmax", false, "``exp(z) / sum(exp(z))``", "zeros"),
        softmax("log_softmax", true, "``z - log(sum(exp(z)))``", "minus infinity"),
    ];
    let rms_norms = norm! {
        RmsNorm, rms_norm, rms_norm_with, [WEIGHT], [BIAS], "x / sqrt(mean(x ** 2) + eps)",
        "No finite input overflows, and a small element keeps its digits beside huge ones. A row with a NaN or an \
         infinity is all NaN, as is a zero row with ``eps=0``."
    };
    let layer_norms = norm! {
        LayerNorm, layer_norm, layer_norm_with, [WEIGHT, BIAS], [], "(x - mean(x)) / sqrt(var(x) + eps)",
        "The variance is the biased one. No finite input overflows, and a large mean does not cancel. A row with a \
         NaN or an infinity is all NaN, as is a constant row with ``eps=0``."
    };
    softmaxes.into_iter().chain(rms_norms).chain(layer_norms).chain([rope(), rope_qk()]).collect()
}
