//! What can be known of a shader on Metal and DX12 with neither at hand: that naga translates it, and that it holds
//! nothing that Metal is known to refuse or to optimise away.

use naga::back::hlsl::ShaderModel;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{BinaryOperator, Expression, Handle, Module, RelationalFunction, ScalarKind};
use rayon::prelude::*;
use rooflight::Device;
use rooflight::testing::WgpuShader;
use rooflight_stand_ins::translation::{to_hlsl, to_msl, validate};
use rooflight_stand_ins::{Adapter, variants_of};
use rooflight_verify::check::{Depth, Suite};

#[test]
fn a_sample_of_the_shaders_translates() {
    translates(200, |device| Ok(Suite::new(device, Depth::Quick, "")?.sample(200)));
}

#[test]
#[ignore = "scripts/thorough runs it"]
fn every_shader_translates() {
    translates(1000, |device| Suite::new(device, Depth::Full, ""));
}

/// Also checks that wgpu gives Metal the text that an engine gets, which makes the MSL that the emulator runs wgpu's too.
fn translates(least: usize, suite: impl FnOnce(&Device) -> rooflight::Result<Suite>) {
    let translate = |shader: rooflight::Result<WgpuShader>| {
        let WgpuShader { variant, module, layout, msl } = shader.unwrap();
        let info = validate(&module).expect(&variant);
        assert_eq!(check(&module, &info), Ok(()), "{variant}");
        // The first line names the version of the language. wgpu takes the system's newest.
        let newest = to_msl(&module, &info, &layout, (4, 0)).expect(&variant);
        assert!(newest.lines().skip(1).eq(msl.lines().skip(1)), "{variant}");
        to_hlsl(&module, &info, &layout, ShaderModel::V6_0).expect(&variant);
    };
    let variants = variants_of(Adapter::Modern, suite).unwrap();
    let count = variants.par_bridge().map(translate).count();
    assert!(count > least, "the suite compiled only {count} shaders");
    println!("{count} shaders translated");
}

#[test]
fn the_traps_of_metal_are_caught() {
    let verdict = |result: &str| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> word: u32;
             @compute @workgroup_size(64) fn main() {{ let x = bitcast<f32>(word); word = u32({result}); }}"
        );
        let module = naga::front::wgsl::parse_str(&source).unwrap();
        check(&module, &validate(&module).unwrap())
    };
    assert_eq!(verdict("subgroupAdd(word) + u32(x < 1.0)"), Ok(()));
    assert_eq!(verdict("subgroupAdd(u64(word))").unwrap_err(), "main has a 64-bit subgroup operation");
    assert_eq!(
        verdict("subgroupShuffleXor(i64(word), 1u)").unwrap_err(),
        "main has a 64-bit subgroup operation"
    );
    assert_eq!(verdict("x != x").unwrap_err(), "main has a NaN test by comparison");
    assert_eq!(verdict("!(x <= x)").unwrap_err(), "main has a NaN test by comparison");
}

fn check(module: &Module, info: &ModuleInfo) -> Result<(), String> {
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
    Ok(())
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
