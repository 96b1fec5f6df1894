//! Quantisation.

use rooflight::{Dequantize, Domain, Quantize};

use super::common::{DTYPE, X};
use crate::arguments::Arguments;
use crate::parameter::InputRole::Level;
use crate::parameter::ParameterType::{Input, Integer, Switch};
use crate::parameter::{COUNT, Parameter};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const SCALE: Parameter = Parameter {
    takes_scalar: true,
    ..Parameter::new("scale", Input(Level), "None", "For quantize and dequantize, an input with the scales")
};

pub fn all() -> Vec<Signature> {
    vec![quantize(), dequantize()]
}

const fn dtype_or(default: &'static str) -> Parameter {
    Parameter { default: Some(default), takes_none: false, ..DTYPE }
}

fn quantize() -> Signature {
    const GROUP: Parameter = Parameter::new(
        "group",
        Integer(&COUNT),
        "None",
        "The elements that share a scale, by default a whole row",
    );
    const POWER_OF_TWO: Parameter =
        Parameter::new("power_of_two", Switch, "False", "Round each scale up to a power of two");
    fn op<'a>(given: Arguments<'_, 'a>) -> Quantize<'a> {
        let op = Quantize::to(given.get(DTYPE)).power_of_two(given.get(POWER_OF_TWO));
        given.set::<_, rooflight::Operand>(given.set(op, GROUP, Quantize::group), SCALE, Quantize::scale)
    }
    Signature::new("quantize", Domain::Floats, &[X, dtype_or("float8_e4m3fn")], |given, front| {
        lend!(front, op(given), given.view(X); results_of, run_into => q, scale)
    })
    .options(&[GROUP, SCALE, POWER_OF_TWO])
    .gives(&[
        ResultRule::like(X, "q"),
        ResultRule { name: "scale", ..ResultRule::of(X, ShapeRule::Groups, DTypeRule::Scale) },
    ])
    .fusing(|given| {
        let op = op(given);
        FusedStep::program(move |[x], [scale]| x.quantize_with(op, scale))
    })
    .documented(
        "``(q, scale)`` for which ``x`` is about ``q * scale``, with a scale for each ``group`` elements of the last \
         axis, or for each row. ``dtype`` is float8_e4m3fn, float8_e5m2 or int8, whose top is 448, 57,344 or 127.\n\n\
         Scales are float32, of shape [..., groups]. Each is ``max(amax, 1e-10) / top``, where amax is the group's largest \
         magnitude, or NaN if the group has a NaN or an infinity. ``power_of_two`` rounds that up to one. A given \
         ``scale`` broadcasts to that shape, and is used as it is.\n\n\
         ``q`` is the float32 quotient ``x / scale``, clamped to the top and rounded to nearest even. Every device gives \
         the same bytes. A NaN becomes the byte 0x7f, or 0 in int8.\n\n\
         ``group`` must divide the last axis, and with several groups ``x`` may have up to 7 axes. It has no gradient.",
        "[254.0, 5.0, -1.0, -127.0], \"int8\", group=2",
    )
}

fn dequantize() -> Signature {
    const Q: Parameter = Parameter { name: "q", ..X };
    const SCALES: Parameter = Parameter { default: None, takes_none: false, ..SCALE };
    Signature::new("dequantize", Domain::All, &[Q, SCALES, dtype_or("float32")], |given, front| {
        lend!(front, Dequantize::new(given.operand(SCALES)).dtype(given.get(DTYPE)), given.view(Q))
    })
    .fusing(|given| {
        let op = Dequantize::new(1.0).dtype(given.get(DTYPE));
        FusedStep::program(move |[q, scale], []| [q.dequantize_with(op, scale)])
    })
    .documented(
        "``q * scale`` as a float ``dtype``, where ``q`` is float8_e4m3fn, float8_e5m2 or int8. It undoes `quantize`.\n\n\
         ``scale`` broadcasts to [..., groups], and its last axis tells how many groups that of ``q`` has.",
        "np.int8([127, 2, -1, -127]), [2.0, 1.0]",
    )
}
