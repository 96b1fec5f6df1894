//! What can be known of a shader on Metal and DX12 with neither at hand: that naga translates it, and that it holds
//! nothing that Metal is known to refuse or to optimise away.
#![cfg(feature = "wgpu")]

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
use naga::{BinaryOperator, Expression, Handle, Module, RelationalFunction, ScalarKind};
use rayon::prelude::*;
use rooflight::{Device, testing};
use rooflight_verify::check::{Depth, Suite};

/// A device that runs nothing gets through the whole suite, and so meets all its variants.
#[test]
fn every_shader_translates() {
    let (device, queue) = wgpu::Device::noop(&wgpu::DeviceDescriptor {
        required_features: wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64,
        required_limits: wgpu::Limits {
            max_buffer_size: wgpu::Limits::unlimited().max_buffer_size,
            max_storage_buffers_per_shader_stage: 16,
            ..Default::default()
        },
        ..Default::default()
    });
    let device = Device::from_wgpu_31(&device, &queue).unwrap();
    let threads = rayon::current_num_threads();
    let summary = Suite::new(&device, Depth::Full, "").unwrap().run_unjudged(threads);
    assert!(summary.failures().is_empty(), "{summary}");
    let translate = |shader: rooflight::Result<(String, Module)>| {
        let (variant, module) = shader.unwrap();
        assert_eq!(check(&module), Ok(()), "{variant}");
    };
    let count = testing::wgpu_shaders(&device).par_bridge().map(translate).count();
    assert!(count > 1000, "the suite compiled only {count} shaders");
    println!("{count} shaders translated");
}

#[test]
fn the_traps_of_metal_are_caught() {
    let verdict = |result: &str| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> word: u32;
             @compute @workgroup_size(64) fn main() {{ let x = bitcast<f32>(word); word = u32({result}); }}"
        );
        check(&naga::front::wgsl::parse_str(&source).unwrap())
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

fn check(module: &Module) -> Result<(), String> {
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
