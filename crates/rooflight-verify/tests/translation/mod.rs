//! What can be known of a shader on Metal and DX12 with neither at hand: that naga translates it, and that it holds
//! nothing that Metal is known to refuse or to optimise away.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
use naga::{BinaryOperator, Expression, Handle, Module, RelationalFunction, ScalarKind};

pub fn check(module: &Module) -> Result<(), String> {
    let capabilities = Capabilities::SUBGROUP | Capabilities::SHADER_INT64;
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .validate(module)
        .map_err(|error| format!("{error:?}"))?;

    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries = module
        .entry_points
        .iter()
        .enumerate()
        .map(|(number, entry)| (&entry.function, info.get_entry_point(number)));
    for (function, types) in functions.chain(entries) {
        if let Some(trap) =
            function.expressions.iter().find_map(|(_, expression)| trap(module, types, expression))
        {
            return Err(format!("{} has {trap}", function.name.as_deref().unwrap_or("a function")));
        }
    }

    // Subgroups came to Metal's compute shaders with 2.1, and 64-bit integers with 2.3.
    let metal = msl::Options { lang_version: (2, 3), ..Default::default() };
    let (_, translated) = msl::write_string(module, &info, &metal, &Default::default())
        .map_err(|error| format!("MSL: {error}"))?;
    translated
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop))
        .map_err(|error| format!("MSL: {error}"))?;

    let direct3d = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let translated =
        hlsl::Writer::new(&mut String::new(), &direct3d, &Default::default()).write(module, &info, None);
    let names = translated.map_err(|error| format!("HLSL: {error}"))?.entry_point_names;
    names.into_iter().try_for_each(|name| name.map(drop)).map_err(|error| format!("HLSL: {error}"))
}

fn trap(module: &Module, types: &FunctionInfo, expression: &Expression) -> Option<&'static str> {
    use BinaryOperator::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};
    let is_float = |operand: Handle<Expression>| {
        types[operand].ty.inner_with(&module.types).scalar_kind() == Some(ScalarKind::Float)
    };
    match *expression {
        Expression::SubgroupOperationResult { ty } if module.types[ty].inner.scalar_width() == Some(8) => {
            Some("a 64-bit subgroup operation")
        }
        // No shader needs to compare floats for equality, so any such test is taken for one of NaN or infinity.
        Expression::Binary { op: Equal | NotEqual, left, .. } if is_float(left) => {
            Some("a NaN test by comparison")
        }
        Expression::Binary { op: Less | LessEqual | Greater | GreaterEqual, left, right }
            if is_float(left) && left == right =>
        {
            Some("a NaN test by comparison")
        }
        Expression::Relational { fun: RelationalFunction::IsNan | RelationalFunction::IsInf, .. } => {
            Some("a NaN test that fast maths drops")
        }
        _ => None,
    }
}
