//! Ops that look values up.

use rooflight::{Domain, Interp, Take};

use super::common::{AXIS, X};
use crate::parameter::InputRole::{Indices, Table};
use crate::parameter::Parameter;
use crate::parameter::ParameterType::Input;
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const INDICES: Parameter = Parameter::required("indices", Input(Indices), "The places to take from");

const OUT_OF_RANGE: &str = "Indices have any integer dtype, and a negative one counts from the end. One that is out of \
                            range raises on the CPU. On a GPU it gives NaN, or an integer dtype's highest value.";

pub fn all() -> Vec<Signature> {
    vec![take(), take_along_axis(), interp()]
}

fn take() -> Signature {
    Signature::new("take", Domain::All, &[X, INDICES], |given, front| {
        lend!(front, Take::new(given.view(INDICES)).axis(given.get(AXIS)), given.view(X))
    })
    .options(&[Parameter { default: Some("0"), ..AXIS }])
    .gives(&[ResultRule::of(X, ShapeRule::Taken, DTypeRule::Same)])
    .fusing(|given| {
        let axis = given.get(AXIS);
        FusedStep::program(move |[x, indices], []| [x.take(indices, axis)])
    })
    .documented(
        format!("Whole slices of ``x`` along one axis, whose place the axes of ``indices`` take.\n\n{OUT_OF_RANGE}"),
        "[[1, 2], [3, 4], [5, 6]], [-1, 0]",
    )
}

fn take_along_axis() -> Signature {
    Signature::new("take_along_axis", Domain::All, &[X, INDICES], |given, front| {
        lend!(front, Take::along(given.view(INDICES)).axis(given.get(AXIS)), given.view(X))
    })
    .options(&[AXIS])
    .gives(&[ResultRule::of(X, ShapeRule::TakenAlong, DTypeRule::Same)])
    .fusing(|given| {
        let axis = given.get(AXIS);
        FusedStep::program(move |[x, indices], []| [x.take_along_axis(indices, axis)])
    })
    .documented(
        format!(
            "Elements from within each line of ``x`` along one axis. ``indices`` has the rank of ``x``, and on the \
             other axes the two broadcast.\n\n{OUT_OF_RANGE}"
        ),
        "[[1, 2], [3, 4]], [[1], [0]]",
    )
}

fn interp() -> Signature {
    const XP: Parameter = Parameter::required("xp", Input(Table), "The knots of interp, which increase");
    const FP: Parameter = Parameter::required("fp", Input(Table), "The value at each knot");
    Signature::new("interp", Domain::Floats, &[X.in_place(), XP, FP], |given, front| {
        lend!(front, Interp::new(given.view(XP), given.view(FP)), given.view(X))
    })
    .fusing(|_| FusedStep::program(|[x, xp, fp], []| [x.interp(xp, fp)]))
    .documented(
        "Linear between the increasing knots ``xp``, where it has the values ``fp``, and flat beyond them.\n\n\
         Those two have one axis of the same length, in any float dtype. The result has the shape and dtype of ``x``.",
        "[-1.0, 0.5, 9.0], [0.0, 2.0], [10.0, 30.0]",
    )
}
