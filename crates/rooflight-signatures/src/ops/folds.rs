//! Reductions and scans.

use rooflight::{DType, Domain, Expr, LinearScan, Reduce, Scan, View};

use super::common::{AXIS, DTYPE, HALVES_MAY_WIDEN, X};
use crate::arguments::Arguments;
use crate::parameter::InputRole::{Offsets, Operand, Table};
use crate::parameter::ParameterType::{Axes, Input, Integer, Switch};
use crate::parameter::{COUNT, Parameter};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const AXES: Parameter = Parameter::new("axis", Axes, "None", "The axes to reduce, as 0,-1, or else all");
const KEEPDIMS: Parameter =
    Parameter::new("keepdims", Switch, "False", "Keep each reduced axis, with extent 1");
const DDOF: Parameter = Parameter::new("ddof", Integer(&COUNT), "0", "Divide by the count less this");
const EXCLUSIVE: Parameter =
    Parameter::new("exclusive", Switch, "False", "Leave each element out of its own result");
const REVERSE: Parameter =
    Parameter::new("reverse", Switch, "False", "Scan from the last element to the first");

const OFFSETS: Parameter = Parameter::new(
    "offsets",
    Input(Offsets),
    "None",
    "Where each packed sequence starts, and then the axis's length",
);

const SEGMENTS: &str = "``offsets`` are N + 1 integers that rise, or stay level, from 0 to the axis's length, and cut it \
                        into N segments. A segment's bits do not depend on what it is packed with. Other offsets raise \
                        on the CPU, and on a GPU give unspecified values.";
const EXAMPLE: &str = "[[3, 1, 4], [2, 0, 1]], axis=1";

/// Each row has a constructor of `Reduce`, its domain, the rule of its dtype, its own options and its docstring.
macro_rules! reductions {
    ($($name:ident($domain:ident, $dtype:expr, $options:expr) $doc:literal,)*) => {
        [$(reduction(stringify!($name), Reduce::$name(), Domain::$domain, $dtype, &$options, $doc)),*]
    };
}

pub fn all() -> Vec<Signature> {
    use DTypeRule::{Fixed, Same, Widened};
    let reductions = reductions! {
        sum(Numbers, Widened, [DTYPE, OFFSETS]) "The sum. No elements give 0.",
        prod(Numbers, Widened, [DTYPE]) "The product. No elements give 1.",
        mean(Floats, Same, [DTYPE, OFFSETS]) "``sum(x) / n`` of floats. No elements give NaN.",
        logsumexp(Floats, Same, [DTYPE]) "``log(sum(exp(x)))`` of floats. No elements give -inf.",
        var(Floats, Same, [DTYPE, DDOF])
            "``sum((x - mean(x)) ** 2) / max(n - ddof, 0)`` of floats. No elements give NaN.",
        min(All, Same, [OFFSETS]) "The smallest element, or NaN if there is one. No elements is an error.",
        max(All, Same, [OFFSETS]) "The largest element, or NaN if there is one. No elements is an error.",
        argmin(All, Fixed(DType::I64), [])
            "The index of the first NaN or minimum, on one axis or all. No elements is an error.",
        argmax(All, Fixed(DType::I64), [])
            "The index of the first NaN or maximum, on one axis or all. No elements is an error.",
        any(All, Fixed(DType::Bool), []) "Whether any element is non-zero, as NaN is. No elements give False.",
        all(All, Fixed(DType::Bool), []) "Whether no element is 0. No elements give True.",
    };
    let scans = [
        scan("cumsum", Scan::sum(), Domain::Numbers, "``x[0] + ... + x[i]``", "0"),
        scan("cumprod", Scan::prod(), Domain::Numbers, "``x[0] * ... * x[i]``", "1"),
        scan("cummin", Scan::min(), Domain::All, "``min(x[0], ..., x[i])``", "the dtype's highest value"),
        scan("cummax", Scan::max(), Domain::All, "``max(x[0], ..., x[i])``", "the dtype's lowest value"),
        scan(
            "logcumsumexp",
            Scan::logsumexp(),
            Domain::Floats,
            "``log(exp(x[0]) + ... + exp(x[i]))``",
            "-inf",
        ),
        linear_scan(),
    ];
    reductions.into_iter().chain(scans).collect()
}

fn dtypes(domain: Domain) -> String {
    let integers = " Bool and integers give int64, or uint64 if unsigned, unless ``dtype`` or ``out`` names another \
                    integer.";
    format!("{HALVES_MAY_WIDEN}{}", if domain == Domain::Numbers { integers } else { "" })
}

fn reduction(
    name: &'static str,
    op: Reduce,
    domain: Domain,
    dtype: DTypeRule,
    own: &[Parameter],
    doc: &str,
) -> Signature {
    #[inline(always)]
    fn with_options(op: &Reduce, given: Arguments) -> Reduce {
        let op = given.set(op.clone().keepdims(given.get(KEEPDIMS)), AXES, Reduce::axes);
        given.set(given.set(op, DDOF, Reduce::ddof), DTYPE, Reduce::dtype)
    }
    let fused = op.clone();
    let has = |parameter: Parameter| own.iter().any(|own| own.name == parameter.name);
    let dtypes = if has(DTYPE) { format!("{}\n\n", dtypes(domain)) } else { String::new() };
    let segments = match has(OFFSETS) {
        true => format!(
            "\n\n{SEGMENTS} The result then has an entry for each on that one axis, and an empty segment gives 0 for a \
             sum, NaN for a mean, and the dtype's highest or lowest value for a min or max."
        ),
        false => String::new(),
    };
    let axes = "``axis`` names the axes to reduce, by default all. The result has the others, and with ``keepdims`` \
                these too, of extent 1.";
    Signature::new(name, domain, &[X], move |given, front| match given.named::<&View>(OFFSETS.name) {
        None => lend!(front, with_options(&op, given), given.view(X)),
        Some(offsets) => lend!(front, with_options(&op, given).offsets(offsets), given.view(X)),
    })
    .options(&[&[AXES, KEEPDIMS], own].concat())
    .gives(&[ResultRule::of(X, ShapeRule::Reduced, dtype)])
    .fusing(move |given| {
        let op = with_options(&fused, given);
        let reduced = move |x: Expr<'static>, offsets| match offsets {
            Some(offsets) => x.reduce_segments(op.clone(), offsets),
            None => x.reduce(op.clone()),
        };
        FusedStep::program(move |[x], [offsets]| [reduced(x, offsets)])
    })
    .documented(format!("{doc}\n\n{dtypes}{axes}{segments}"), EXAMPLE)
}

fn scan(name: &'static str, op: Scan, domain: Domain, formula: &str, first: &str) -> Signature {
    let dtype = if domain == Domain::Numbers { DTypeRule::Widened } else { DTypeRule::Same };
    #[inline(always)]
    fn with_options(op: Scan, given: Arguments) -> Scan {
        let op = op.axis(given.get(AXIS)).exclusive(given.get(EXCLUSIVE)).reverse(given.get(REVERSE));
        given.set(op, DTYPE, Scan::dtype)
    }
    Signature::new(name, domain, &[X.in_place()], move |given, front| {
        let op = with_options(op, given);
        match given.named::<&View>(OFFSETS.name) {
            None => lend!(front, op, given.view(X)),
            Some(offsets) => lend!(front, op.offsets(offsets), given.view(X)),
        }
    })
    .options(&[AXIS, EXCLUSIVE, REVERSE, DTYPE, OFFSETS])
    .gives(&[ResultRule::of(X, ShapeRule::Same, dtype)])
    .fusing(move |given| {
        let op = with_options(op, given);
        FusedStep::program(move |[x], [offsets]| [x.scan(op, offsets)])
    })
    .documented(
        format!(
            "{formula} along one axis, with the shape of ``x``. All results from a NaN on are NaN.\n\n\
             ``exclusive`` leaves out ``x[i]`` itself, so that the first result is {first}. ``reverse`` runs from the \
             last element. {}\n\n\
             {SEGMENTS} The scan starts afresh in each.",
            dtypes(domain)
        ),
        EXAMPLE,
    )
}

fn linear_scan() -> Signature {
    const A: Parameter = Parameter { takes_scalar: true, ..Parameter::placed("a", Input(Table)) };
    const B: Parameter = Parameter::placed("b", Input(Operand));
    const INITIAL: Parameter =
        Parameter::new("initial", Input(Table), "None", "The state before the first step");
    #[inline(always)]
    fn with_options<'a>(op: LinearScan<'a>, given: Arguments) -> LinearScan<'a> {
        let op = op.axis(given.get(AXIS)).exclusive(given.get(EXCLUSIVE)).reverse(given.get(REVERSE));
        given.set(op, DTYPE, LinearScan::dtype)
    }
    Signature::new("linear_scan", Domain::Floats, &[A, B.in_place()], |given, front| {
        let op = with_options(LinearScan::new(given.operand(A)), given);
        let op = given.set::<_, &View>(op, INITIAL, LinearScan::initial);
        lend!(front, given.set::<_, &View>(op, OFFSETS, LinearScan::offsets), given.view(B))
    })
    .options(&[AXIS, INITIAL, REVERSE, OFFSETS, EXCLUSIVE, DTYPE])
    .gives(&[ResultRule::like(B, "out")])
    .fusing(|given| {
        let op = with_options(LinearScan::new(0), given);
        FusedStep::program(move |[a, b], [initial, offsets]| [b.linear_scan_with(op, a, initial, offsets)])
    })
    .documented(
        format!(
            "``h[t] = a[t] * h[t - 1] + b[t]`` along one axis, with the shape of ``b``.\n\n\
             ``a`` is a number, or floats that broadcast to ``b``. The first step starts from ``initial``, which \
             broadcasts to b's shape without the axis, or else from 0. ``reverse`` runs from the last element, and \
             ``exclusive`` gives the state before each step. {HALVES_MAY_WIDEN}\n\n\
             To go on from an earlier call, pass its last states as ``initial``. Only the states must fit the dtype, so \
             a zero state stays zero however large the product of ``a`` grows. Infinities and NaNs come as they do in a \
             serial loop.\n\n\
             {SEGMENTS} The scan starts afresh in each, and ``initial`` then has an entry on the axis for each."
        ),
        "0.5, [0.0, 0.0, 8.0], reverse=True",
    )
}
