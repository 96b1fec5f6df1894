//! Compiles a shader of your own against rooflight's WGSL module, and runs it on a tensor of rooflight's.

use std::error::Error;

use rooflight::{DType, Device, Generator, LinearScan, Random, Scan, Tensor, Unary, bf16, blocks};

/// A random walk with a step for each thread, which leaves a row of eight numbers.
const SHADER: &str = "
const SEED = vec2u(42u, 0u);

@group(0) @binding(0) var<storage, read_write> rows: array<array<f32, 8>>;

// The step h = a * h + b. Two of them make another, which depends on their order.
struct rl_fold_State {
    a: f32,
    b: f32,
}

fn rl_fold_combine(earlier: rl_fold_State, later: rl_fold_State) -> rl_fold_State {
    return rl_fold_State(earlier.a * later.a, earlier.b * later.a + later.b);
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    let step = rl_normals(rl_philox(SEED, vec2u(), vec2u(thread / 4u, 0u)))[thread % 4u];
    let place = rl_block_scan(step, thread, 256u).x;
    let rounded = rl_from_bf16(rl_to_bf16(bitcast<u32>(place))).x;
    let squares = rl_block_sum(rl_powi(step, 2), thread, 256u);
    let weak = rl_xorshift32(rl_xorshift32_key(SEED, vec2u()), vec2u(thread / 4u, 0u));
    let compounded = rl_powi(f32(thread) * 0x1p-20f - 1.0, select(100001, -100001, thread % 2u == 1u));
    // A second walk is mirrored before each step back.
    let mirrored = rl_fold_block_scan(rl_fold_State(1.0, 0.0), rl_fold_State(sign(step), step), thread, 256u);
    rows[thread] = array(
        place, rounded, squares, rl_uniforms(weak, 24u, false)[thread % 4u], rest_of_four(step, thread), compounded,
        mirrored.before.b, mirrored.total.b,
    );
}
";
/// The sum of a step and the later ones among its four.
const WITH_SUBGROUPS: &str = "
fn rest_of_four(step: f32, thread: u32) -> f32 {
    return rl_warp_sum(step, 4u) - rl_warp_scan(step, thread % subgroupAdd(1u), 4u).x;
}
";
const STEPS: usize = 256;

fn main() -> Result<(), Box<dyn Error>> {
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let request =
        wgpu::DeviceDescriptor { required_features: wgpu::Features::SUBGROUP, ..Default::default() };
    let (gpu, queue) = pollster::block_on(adapter.request_device(&request))?;
    let device = Device::from_wgpu_31(&gpu, &queue)?;
    let rows = Tensor::zeros(&device, DType::F32, &[STEPS, 8])?;
    let (buffer, _) = rows.wgpu_31_buffer().ok_or("the tensor has no buffer")?;
    device.flush()?;

    let source = wgpu::ShaderSource::Wgsl(
        [blocks::WGSL, blocks::WGSL_SCAN, blocks::WGSL_SUBGROUPS, WITH_SUBGROUPS, SHADER].concat().into(),
    );
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (layout, entries) = (
        &pipeline.get_bind_group_layout(0),
        &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
    );
    let mut encoder = gpu.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(
        0,
        &gpu.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
        &[],
    );
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);

    let steps = Random::normal(42).run(&device, DType::F32, &[STEPS])?;
    let places = Scan::sum().exclusive(true).run(&device, &steps)?.to_vec::<f32>()?;
    let rests =
        Scan::sum().reverse(true).run(&device, steps.view().reshape(&[STEPS / 4, 4])?)?.to_vec::<f32>()?;
    let weak = Random::uniform(42)
        .generator(Generator::Xorshift32)
        .run(&device, DType::F32, &[STEPS])?
        .to_vec::<f32>()?;
    let mirrored =
        LinearScan::new(&Unary::sign().run(&device, &steps)?).run(&device, &steps)?.to_vec::<f32>()?;
    let squares: f32 = steps.to_vec::<f32>()?.iter().map(|step| step * step).sum();
    for (step, row) in rows.to_vec::<f32>()?.chunks(8).enumerate() {
        assert!((row[0] - places[step]).abs() < 1e-4 && row[1] == bf16::from_f32(row[0]).to_f32());
        assert!(
            (row[2] - squares).abs() < 1e-2 && row[3] == weak[step] && (row[4] - rests[step]).abs() < 1e-4
        );
        let compounded = (step as f64 / 1_048_576.0 - 1.0).powf([100_001.0, -100_001.0][step % 2]);
        assert!((f64::from(row[5]) / compounded - 1.0).abs() < 1e-5);
        let before = step.checked_sub(1).map_or(0.0, |step| mirrored[step]);
        assert!((row[6] - before).abs() < 1e-4 && (row[7] - mirrored[STEPS - 1]).abs() < 1e-4);
    }
    println!("the walk comes to {} before its last step, as rooflight's own ops say", places[STEPS - 1]);
    Ok(())
}

#[test]
fn it_agrees_with_the_ops() -> Result<(), Box<dyn Error>> {
    let required = std::env::var("ROOFLIGHT_REQUIRE").is_ok_and(|names| names.contains("wgpu"));
    if required || Device::wgpu(0).is_ok() { main() } else { Ok(()) }
}
