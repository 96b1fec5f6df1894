//! Reductions and scans.

use rooflight::{DType, Domain, Reduce, Scan};

use super::common::{AXIS, DTYPE, HALVES_MAY_WIDEN, X};
use crate::arguments::Arguments;
use crate::parameter::{IntegerRange, Parameter, ParameterType};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const AXES: Parameter =
    Parameter::new("axis", ParameterType::Axes).optional().help("The axes to reduce, as 0,-1, or else all");
const KEEPDIMS: Parameter = Parameter::switch("keepdims", "Keep each reduced axis, with extent 1");
const DDOF: Parameter =
    Parameter::integer("ddof", IntegerRange::Count).default("0").help("Divide by the count less this");
const EXCLUSIVE: Parameter = Parameter::switch("exclusive", "Leave each element out of its own result");
const REVERSE: Parameter = Parameter::switch("reverse", "Scan from the last element to the first");

const EXAMPLE: &str = "[[3, 1, 4], [2, 0, 1]], axis=1";

pub fn all() -> Vec<Signature> {
    let accumulation = |name, op, domain, doc: &str| {
        let doc = format!("{doc}\n\n{}", dtypes(domain));
        reduction(name, op, domain, dtype_rule(domain), &doc).options(&[DTYPE])
    };
    let selection = |name, op, dtype, formula: &str| {
        reduction(name, op, Domain::All, dtype, &format!("{formula}. No elements is an error."))
    };
    let (index, truth) = (DTypeRule::Fixed(DType::I64), DTypeRule::Fixed(DType::Bool));
    vec![
        accumulation("sum", Reduce::sum(), Domain::Numbers, "The sum. No elements give 0."),
        accumulation("prod", Reduce::prod(), Domain::Numbers, "The product. No elements give 1."),
        accumulation(
            "mean",
            Reduce::mean(),
            Domain::Floats,
            "``sum(x) / n`` of floats. No elements give NaN.",
        ),
        accumulation(
            "logsumexp",
            Reduce::logsumexp(),
            Domain::Floats,
            "``log(sum(exp(x)))`` of floats. No elements give -inf.",
        ),
        accumulation(
            "var",
            Reduce::var(),
            Domain::Floats,
            "``sum((x - mean(x)) ** 2) / max(n - ddof, 0)`` of floats. No elements give NaN.",
        )
        .options(&[DDOF]),
        selection("min", Reduce::min(), DTypeRule::Same, "The smallest element, or NaN if there is one"),
        selection("max", Reduce::max(), DTypeRule::Same, "The largest element, or NaN if there is one"),
        selection(
            "argmin",
            Reduce::argmin(),
            index,
            "The index of the first NaN or minimum, on one axis or all",
        ),
        selection(
            "argmax",
            Reduce::argmax(),
            index,
            "The index of the first NaN or maximum, on one axis or all",
        ),
        reduction(
            "any",
            Reduce::any(),
            Domain::All,
            truth,
            "Whether any element is not 0. No elements give False.",
        ),
        reduction(
            "all",
            Reduce::all(),
            Domain::All,
            truth,
            "Whether no element is 0. No elements give True.",
        ),
        scan("cumsum", Scan::sum(), Domain::Numbers, "``x[0] + ... + x[i]``"),
        scan("cumprod", Scan::prod(), Domain::Numbers, "``x[0] * ... * x[i]``"),
        scan("cummin", Scan::min(), Domain::All, "``min(x[0], ..., x[i])``"),
        scan("cummax", Scan::max(), Domain::All, "``max(x[0], ..., x[i])``"),
    ]
}

/// The folds of numbers are those that can overflow.
fn dtype_rule(domain: Domain) -> DTypeRule {
    if domain == Domain::Numbers { DTypeRule::Widened } else { DTypeRule::Same }
}

fn dtypes(domain: Domain) -> String {
    let integers = " Bool and integers give int64, or uint64 if unsigned, unless ``dtype`` or ``out`` names another \
                    integer.";
    format!("{HALVES_MAY_WIDEN}{}", if domain == Domain::Numbers { integers } else { "" })
}

fn reduction(name: &'static str, op: Reduce, domain: Domain, dtype: DTypeRule, doc: &str) -> Signature {
    #[inline(always)]
    fn with_options(op: &Reduce, given: Arguments) -> Reduce {
        let op = given.set(op.clone().keepdims(given.get(KEEPDIMS)), AXES, Reduce::axes);
        given.set(given.set(op, DDOF, Reduce::ddof), DTYPE, Reduce::dtype)
    }
    let fused = op.clone();
    let axes = "``axis`` names the axes to reduce, by default all. The result has the others, and with ``keepdims`` \
                these too, of extent 1.";
    Signature::new(name, domain, &[X], move |given, front| {
        lend!(front, with_options(&op, given), given.view(X))
    })
    .options(&[AXES, KEEPDIMS])
    .gives(&[ResultRule::like(X).shape(ShapeRule::Reduced).dtype(dtype)])
    .fusing(move |given| Ok(FusedStep::Reduce(with_options(&fused, given))))
    .documented(format!("{doc}\n\n{axes}"), EXAMPLE)
}

fn scan(name: &'static str, op: Scan, domain: Domain, formula: &str) -> Signature {
    Signature::new(name, domain, &[X.in_place()], move |given, front| {
        let op = op.axis(given.get(AXIS)).exclusive(given.get(EXCLUSIVE)).reverse(given.get(REVERSE));
        lend!(front, given.set(op, DTYPE, Scan::dtype), given.view(X))
    })
    .options(&[AXIS, EXCLUSIVE, REVERSE, DTYPE])
    .gives(&[ResultRule::like(X).dtype(dtype_rule(domain))])
    .documented(
        format!(
            "{formula} along one axis, with the shape of ``x``. All results from a NaN on are NaN.\n\n\
             ``exclusive`` leaves out ``x[i]`` itself, and ``reverse`` runs from the last element. {}",
            dtypes(domain)
        ),
        EXAMPLE,
    )
}
