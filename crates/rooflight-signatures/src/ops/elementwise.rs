//! Elementwise ops. The library lists its functions, so a new one needs nothing here.

use rooflight::{Binary, Cast, Clip, DType, Domain, Operand, Result, Unary, View, Where};

use super::common::{DTYPE, X};
use crate::arguments::Arguments;
use crate::parameter::{InputRole, IntegerRange, Parameter};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const A: Parameter = Parameter::operand("a").or_scalar().in_place();
const B: Parameter = Parameter::operand("b").or_scalar().in_place();

pub fn all() -> Vec<Signature> {
    // The two forms of gelu are one op here.
    let unary = Unary::all().iter().filter(|op| !op.name().starts_with("gelu")).copied().map(unary);
    let others = [gelu(), glu(), powi(), clip(), select(), astype()];
    Binary::all().iter().copied().map(binary).chain(unary).chain(others).collect()
}

/// The library's Markdown, and what the function takes.
fn docstring(doc: &str, rules: &str, domain: Domain) -> String {
    let dtypes = match domain {
        Domain::Floats => "floats",
        Domain::Numbers => "floats or integers",
        Domain::Integers => "integers",
        Domain::IntegersAndBools => "integers or bools",
        Domain::Bools => "bools",
        _ => "any dtype",
    };
    format!("{}\n\nIt takes {dtypes}. {rules}", doc.trim().replace('`', "``"))
}

fn result(source: Parameter, gives_bool: bool) -> ResultRule {
    let dtype = if gives_bool { DTypeRule::Fixed(DType::Bool) } else { DTypeRule::Same };
    ResultRule::like(source).shape(ShapeRule::Broadcast).dtype(dtype)
}

fn unary(op: Unary) -> Signature {
    let example = match op.domain() {
        Domain::Floats => "[0.25, 0.5]",
        Domain::Numbers => "[-1.5, 0.5, 2.0]",
        Domain::Integers | Domain::IntegersAndBools => "[0, 5]",
        Domain::Bools => "[True, False]",
        _ => "[1.0, np.inf, np.nan]",
    };
    let rules =
        format!("The result has the shape{} of ``x``.", if op.gives_bool() { "" } else { " and dtype" });
    Signature::new(op.name(), op.domain(), &[X.in_place()], move |given, front| {
        lend!(front, op, given.view(X))
    })
    .gives(&[result(X, op.gives_bool())])
    .fusing(move |_| Ok(FusedStep::Unary(op)))
    .documented(docstring(op.doc(), &rules, op.domain()), example)
}

fn binary(op: Binary) -> Signature {
    let example = match op.domain() {
        Domain::Floats | Domain::Numbers => "[-7.0, 7.0], 2",
        Domain::Integers | Domain::IntegersAndBools => "[4, 7], 2",
        Domain::Bools => "[False, True, True], [False, False, True]",
        _ => "[1, 2, 3], 2",
    };
    let numbers = match op.domain() {
        _ if op.name() == "divide" => "Integers raise: see `floor_divide`.",
        Domain::Numbers => "A float with an array of integers raises: cast the array first.",
        Domain::All if op.gives_bool() => "A number is rounded to a float array's dtype.",
        _ => "A number takes the type that they are computed in.",
    };
    let rules = format!("The operands broadcast, and must agree in dtype. {numbers}");
    let domain = if op.name() == "divide" { Domain::Floats } else { op.domain() };
    Signature::new(op.name(), op.domain(), &[A, B], move |given, front| {
        lend!(front, op, given.operand(A), given.operand(B))
    })
    .gives(&[result(A, op.gives_bool())])
    .fusing(move |_| Ok(FusedStep::Binary(op)))
    .documented(docstring(op.doc(), &rules, domain), example)
}

fn gelu() -> Signature {
    const APPROXIMATE: Parameter =
        Parameter::choice("approximate", &["none", "tanh"]).help("The form of gelu");
    fn op(given: Arguments) -> Unary {
        if given.get::<&str>(APPROXIMATE) == "tanh" { Unary::gelu_tanh() } else { Unary::gelu() }
    }
    Signature::new("gelu", Domain::Floats, &[X.in_place()], |given, front| {
        lend!(front, op(given), given.view(X))
    })
    .options(&[APPROXIMATE])
    .fusing(|given| Ok(FusedStep::Unary(op(given))))
    .documented(
        "``x * (1 + erf(x / sqrt(2))) / 2``.\n\n\
         \"tanh\" puts ``tanh(sqrt(2 / pi) * (x + 0.044715 x^3))`` in place of the erf.",
        "[1.0]",
    )
}

fn glu() -> Signature {
    const GATE: Parameter = Parameter::operand("gate").in_place();
    const UP: Parameter = Parameter::operand("up")
        .optional()
        .in_place()
        .help("What glu's gate multiplies, or else the back half of GATE");
    const ACTIVATION: Parameter = Parameter::choice("activation", &["silu", "gelu", "gelu_tanh", "sigmoid"])
        .help("What glu applies to its gate");
    fn op(given: Arguments) -> Result<Binary> {
        given.get::<&str>(ACTIVATION).parse().map(Binary::glu)
    }
    Signature::new("glu", Domain::Floats, &[GATE, UP], |given, front| {
        let gate = given.view(GATE);
        let (gate, up) = given.optional::<&View>(UP).map_or_else(|| gate.halves(), |up| Ok((*gate, *up)))?;
        lend!(front, op(given)?, gate, up)
    })
    .options(&[ACTIVATION])
    .gives(&[ResultRule::like(GATE).shape(ShapeRule::Gated)])
    .fusing(|given| op(given).map(FusedStep::Binary))
    .documented(
        "``activation(gate) * up``, rounded once. With no ``up``, they are the halves of ``gate``'s last axis.",
        "[0.0, 100.0, 6.0, 3.0], activation=\"sigmoid\"",
    )
}

fn powi() -> Signature {
    const N: Parameter = Parameter::integer("n", IntegerRange::Exponent).help("The exponent of powi");
    Signature::new("powi", Domain::Numbers, &[X.in_place(), N], |given, front| {
        lend!(front, Unary::powi(given.get(N)), given.view(X))
    })
    .fusing(|given| Ok(FusedStep::Powi(given.get(N))))
    .documented(
        "``x ** n`` for any base and a 32-bit integer ``n``. ``x ** 0`` is 1. Integers take no ``n`` below 0.",
        "[-2.0, 4.0], -1",
    )
}

fn clip() -> Signature {
    const LOW: Parameter = Parameter { name: "low", ..A }.optional().help("The lower bound");
    const HIGH: Parameter = Parameter { name: "high", ..A }.optional().help("The upper bound");
    Signature::new("clip", Domain::All, &[X.in_place(), LOW, HIGH], |given, front| {
        let op = given.set::<_, Operand>(Clip::new(), LOW, Clip::low);
        lend!(front, given.set::<_, Operand>(op, HIGH, Clip::high), given.view(X))
    })
    .gives(&[result(X, false)])
    .fusing(|_| Ok(FusedStep::Clip))
    .documented(
        "``minimum(maximum(x, low), high)``. All three broadcast, NaN propagates, and a bound may be None.",
        "[-3, 2, 9], 0, 6",
    )
}

fn select() -> Signature {
    const CONDITION: Parameter = Parameter::input("condition", InputRole::Condition).in_place();
    Signature::new("where", Domain::All, &[CONDITION, A, B], |given, front| {
        lend!(front, Where::new(), given.view(CONDITION), given.operand(A), given.operand(B))
    })
    .gives(&[result(A, false)])
    .fusing(|_| Ok(FusedStep::Where))
    .documented(
        "``a`` where the bool condition holds, and ``b`` elsewhere. Two numbers give float32, int64 or bool.",
        "[True, False], [1, 2], 0",
    )
}

fn astype() -> Signature {
    const TO: Parameter = Parameter { default: None, takes_none: false, ..DTYPE };
    Signature::new("astype", Domain::All, &[X, TO], |given, front| {
        lend!(front, Cast::to(given.get(TO)), given.view(X))
    })
    .fusing(|given| Ok(FusedStep::Cast(given.get(TO))))
    .documented(
        "Converts with one rounding. Float to integer truncates and saturates, with NaN as 0.",
        "[1.9, -1.0, 300.0], \"uint8\"",
    )
}
