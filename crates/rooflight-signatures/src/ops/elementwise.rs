//! Elementwise ops. The library lists its functions, so a new one needs nothing here.

use rooflight::{Binary, Cast, Clip, DType, Domain, Result, Unary, View, Where};

use super::common::{DTYPE, X};
use crate::arguments::Arguments;
use crate::parameter::InputRole::{Condition, Operand};
use crate::parameter::ParameterType::{Choice, Input, Integer};
use crate::parameter::{IntegerRange, Parameter};
use crate::request::lend;
use crate::signature::{DTypeRule, FusedStep, ResultRule, ShapeRule, Signature};

const A: Parameter = Parameter { name: "a", takes_scalar: true, ..X.in_place() };
const B: Parameter = Parameter { name: "b", ..A };

pub fn all() -> Vec<Signature> {
    // The two forms of gelu are one op here.
    let unary = Unary::all().iter().filter(|op| !op.name().starts_with("gelu")).copied().map(unary);
    let others = [gelu(), glu(), powi(), clip(), select(), astype()];
    Binary::all().iter().copied().map(binary).chain(unary).chain(others).collect()
}

/// What a domain is called, and an example's arguments for one operand and for two.
fn shown(domain: Domain) -> (&'static str, &'static str, &'static str) {
    match domain {
        Domain::Floats => ("floats", "[0.25, 0.5]", "[-7.0, 7.0], 2"),
        Domain::Numbers => ("floats or integers", "[-1.5, 0.5, 2.0]", "[-7.0, 7.0], 2"),
        Domain::Integers => ("integers", "[0, 5]", "[4, 7], 2"),
        Domain::IntegersAndBools => ("integers or bools", "[0, 5]", "[4, 7], 2"),
        Domain::Bools => ("bools", "[True, False]", "[False, True, True], [False, False, True]"),
        _ => ("any dtype", "[1.0, np.inf, np.nan]", "[1, 2, 3], 2"),
    }
}

/// From the library's Markdown.
fn docstring(doc: &str, dtypes: &str, rules: &str) -> String {
    format!("{}\n\nIt takes {dtypes}. {rules}", doc.trim().replace('`', "``"))
}

fn result(source: Parameter, gives_bool: bool) -> ResultRule {
    let dtype = if gives_bool { DTypeRule::Fixed(DType::Bool) } else { DTypeRule::Same };
    ResultRule::of(source, ShapeRule::Broadcast, dtype)
}

fn unary(op: Unary) -> Signature {
    let (dtypes, example, _) = shown(op.domain());
    let rules =
        format!("The result has the shape{} of ``x``.", if op.gives_bool() { "" } else { " and dtype" });
    Signature::new(op.name(), op.domain(), &[X.in_place()], move |given, front| {
        lend!(front, op, given.view(X))
    })
    .gives(&[result(X, op.gives_bool())])
    .fusing(move |_| Ok(FusedStep::Unary(op)))
    .documented(docstring(op.doc(), dtypes, &rules), example)
}

fn binary(op: Binary) -> Signature {
    let (dtypes, _, example) = shown(if op.name() == "divide" { Domain::Floats } else { op.domain() });
    let numbers = match op.domain() {
        _ if op.name() == "divide" => "Integers raise: see `floor_divide`.",
        _ if op.name() == "pow" => "An array of integers raises with a float or with a negative number.",
        Domain::Numbers => "A float with an array of integers raises: cast the array first.",
        Domain::All if op.gives_bool() => "A number is rounded to a float array's dtype.",
        _ => "A number takes the type that they are computed in.",
    };
    let rules = format!("The operands broadcast, and must agree in dtype. {numbers}");
    Signature::new(op.name(), op.domain(), &[A, B], move |given, front| {
        lend!(front, op, given.operand(A), given.operand(B))
    })
    .gives(&[result(A, op.gives_bool())])
    .fusing(move |_| Ok(FusedStep::Binary(op)))
    .documented(docstring(op.doc(), dtypes, &rules), example)
}

fn gelu() -> Signature {
    const APPROXIMATE: Parameter =
        Parameter::new("approximate", Choice(&["none", "tanh"]), "none", "The form of gelu");
    fn op(given: Arguments) -> Unary {
        if given.get::<&str>(APPROXIMATE) == "tanh" { Unary::gelu_tanh() } else { Unary::gelu() }
    }
    Signature::new("gelu", Domain::Floats, &[X.in_place()], |given, front| {
        lend!(front, op(given), given.view(X))
    })
    .options(&[APPROXIMATE])
    .gives(&[result(X, false)])
    .fusing(|given| Ok(FusedStep::Unary(op(given))))
    .documented(
        "``x * (1 + erf(x / sqrt(2))) / 2`` of floats, and 0 at minus infinity.\n\n\
         ``approximate=\"tanh\"`` puts ``tanh(sqrt(2 / pi) * (x + 0.044715 x^3))`` in place of the erf.",
        "[1.0]",
    )
}

fn glu() -> Signature {
    const GATE: Parameter = Parameter::placed("gate", Input(Operand)).in_place();
    const UP: Parameter = Parameter::new(
        "up",
        Input(Operand),
        "None",
        "What glu's gate multiplies, or else the back half of GATE",
    )
    .in_place();
    const ACTIVATION: Parameter = Parameter::new(
        "activation",
        Choice(&["silu", "gelu", "gelu_tanh", "sigmoid"]),
        "silu",
        "What glu applies to its gate",
    );
    fn op(given: Arguments) -> Result<Binary> {
        given.get::<&str>(ACTIVATION).parse().map(Binary::glu)
    }
    Signature::new("glu", Domain::Floats, &[GATE, UP], |given, front| {
        let gate = given.view(GATE);
        let (gate, up) = given.named::<&View>(UP.name).map_or_else(|| gate.halves(), |up| Ok((*gate, *up)))?;
        lend!(front, op(given)?, gate, up)
    })
    .options(&[ACTIVATION])
    .gives(&[ResultRule::of(GATE, ShapeRule::Gated, DTypeRule::Same)])
    .fusing(|given| op(given).map(FusedStep::Binary))
    .documented(
        "``activation(gate) * up``, rounded once. With no ``up``, they are the halves of ``gate``'s last axis.\n\n\
         It takes floats. ``activation`` is silu, gelu, gelu_tanh or sigmoid.",
        "[0.0, 100.0, 6.0, 3.0], activation=\"sigmoid\"",
    )
}

fn powi() -> Signature {
    const EXPONENT: IntegerRange = IntegerRange(-1 << 31, (1 << 31) - 1, "an integer from -2^31 to 2^31 - 1");
    const N: Parameter = Parameter::required("n", Integer(&EXPONENT), "The exponent of powi");
    Signature::new("powi", Domain::Numbers, &[X.in_place(), N], |given, front| {
        lend!(front, Unary::powi(given.get(N)), given.view(X))
    })
    .gives(&[result(X, false)])
    .fusing(|given| Ok(FusedStep::Powi(given.get(N))))
    .documented(
        "``x ** n`` for any base and a 32-bit integer ``n``. ``x ** 0`` is 1. Integers take no ``n`` below 0.",
        "[-2.0, 4.0], -1",
    )
}

fn clip() -> Signature {
    const LOW: Parameter =
        Parameter { takes_scalar: true, ..Parameter::new("low", Input(Operand), "None", "The lower bound") }
            .in_place();
    const HIGH: Parameter = Parameter { name: "high", help: Some("The upper bound"), ..LOW };
    Signature::new("clip", Domain::All, &[X.in_place(), LOW, HIGH], |given, front| {
        let op = given.set::<_, rooflight::Operand>(Clip::new(), LOW, Clip::low);
        lend!(front, given.set::<_, rooflight::Operand>(op, HIGH, Clip::high), given.view(X))
    })
    .gives(&[result(X, false)])
    .fusing(|_| Ok(FusedStep::Clip))
    .documented(
        "``minimum(maximum(x, low), high)``. All three broadcast, NaN propagates, and a bound may be None.",
        "[-3, 2, 9], 0, 6",
    )
}

fn select() -> Signature {
    const CONDITION: Parameter = Parameter::placed("condition", Input(Condition)).in_place();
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
    .gives(&[result(X, false)])
    .fusing(|given| Ok(FusedStep::Cast(given.get(TO))))
    .documented(
        "Converts ``x`` to ``dtype`` with one rounding. To the same dtype, it is a copy.\n\n\
         Float to integer truncates and saturates, with NaN as 0, and integer to integer wraps. float8_e4m3fn \
         saturates at 448, and float8_e5m2 becomes infinite from 61,440 on.",
        "[1.9, -1.0, 300.0], \"uint8\"",
    )
}
