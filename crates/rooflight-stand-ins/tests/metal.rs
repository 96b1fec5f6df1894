//! The shaders as MSL, and ops on an engine's own buffers. `scripts/metal` runs the whole quick suite.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use rooflight::DType::{BF16, F32, F64, U8};
use rooflight::metal::{Dispatch, Engine, Failure, Metal};
use rooflight::{
    Binary, Cast, Device, ErrorKind, Fill, Layout, Random, Reduce, RmsNorm, Scan, Softmax, Tensor,
};
use rooflight_stand_ins::translation::{to_msl, validate};
use rooflight_stand_ins::{Adapter, Clang, EmulatedBuffer, Emulator, Encoder, Maths, variants_of};
use rooflight_verify::check::{Depth, Suite};

/// Ends the test if there is no clang, unless `ROOFLIGHT_REQUIRE` names it.
macro_rules! or_skip {
    ($made:expr) => {
        match $made {
            Ok(made) => made,
            Err(error) if std::env::var("ROOFLIGHT_REQUIRE").is_ok_and(|names| names.contains("clang")) => {
                return Err(error)
            }
            Err(error) => {
                eprintln!("skipped: {error}");
                return Ok(());
            }
        }
    };
}

fn engine() -> Result<Metal<Emulator>> {
    Emulator::new(Encoder::Engine, Maths::Safe).map(Metal::new)
}

/// Those for an adapter that has them are compiled below, to run.
#[test]
fn clang_accepts_every_kernel_for_an_adapter_with_no_subgroups() -> Result<()> {
    let clang = or_skip!(Clang::new(Maths::Safe));
    let variants = variants_of(Adapter::Plain, |device| Ok(Suite::new(device, Depth::Quick, "")?.core()))?;
    let check = |shader: rooflight::Result<rooflight::testing::WgpuShader>| {
        let shader = shader?;
        clang.check(&shader.msl).map_err(|error| error.context(shader.variant))
    };
    let accepted = variants.par_bridge().map(check).collect::<Result<Vec<_>>>()?.len();
    assert!(accepted > 50, "there are only {accepted}");

    // The one shader of wgpu's queue.
    let module = naga::front::wgsl::parse_str(include_str!("../../rooflight/src/wgpu/tally.wgsl"))?;
    let ty = wgpu::BufferBindingType::Storage { read_only: false };
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let layout =
        [wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }];
    clang.check(&to_msl(&module, &validate(&module)?, &layout, (4, 0))?)
}

fn conforms(emulator: Emulator, choose: impl Fn(&Device) -> rooflight::Result<Suite>) -> Result<()> {
    let summary = choose(Metal::new(emulator).device())?.run(|case, outcome| outcome.report(case));
    assert!(summary.failures().is_empty(), "{summary}");
    println!("{summary}");
    Ok(())
}

#[test]
fn the_cases_that_reach_every_kernel_pass_on_an_engines_encoder() -> Result<()> {
    let emulator = or_skip!(Emulator::new(Encoder::Engine, Maths::Safe));
    conforms(emulator, |device| Ok(Suite::new(device, Depth::Quick, "")?.core()))
}

#[test]
fn hard_inputs_pass_as_wgpu_binds_and_compiles_them() -> Result<()> {
    let emulator = or_skip!(Emulator::new(Encoder::Wgpu, Maths::Fast));
    conforms(emulator, |device| Suite::new(device, Depth::Quick, "hard/"))
}

/// Each runs in place, or reads its input to the very end.
type Op = fn(&Device, &mut Tensor) -> rooflight::Result<Option<Tensor>>;
const ON_BYTES: &[Op] = &[
    |device, x| Binary::multiply().run_in_place(device, x, 3).map(|()| None),
    |device, x| Scan::sum().dtype(U8).run_in_place(device, x).map(|()| None),
    |device, x| Reduce::sum().run(device, &*x).map(Some),
    |device, x| Fill::new(9).run_into(device, x.view_mut().step_by(0, -2)?).map(|()| None),
];
const ON_HALVES: &[Op] = &[
    |device, x| Softmax::new().run_in_place(device, x).map(|()| None),
    |device, x| RmsNorm::new(1e-5).weight(&*x).run(device, &*x).map(Some),
    |device, x| Random::uniform(1).run_into(device, x).map(|()| None),
];

/// The emulator fails any access past a buffer's last byte. rooflight's own buffers, which are padded, give the bits.
#[test]
fn a_buffer_may_end_anywhere_and_its_other_bytes_stay() -> Result<()> {
    let metal = or_skip!(engine());
    let device = metal.device();
    for (dtype, ops) in [(U8, ON_BYTES), (BF16, ON_HALVES)] {
        // The elements before the tensor, in it, and after it.
        for [before, len, after] in
            [[0, 1, 0], [0, 3, 0], [1, 1, 1], [0, 12, 0], [0, 257, 0], [3, 18, 2], [5, 40_002, 0]]
        {
            let floats = Binary::multiply().run(
                device,
                &Random::uniform(7).run(device, F32, &[before + len + after])?,
                9,
            )?;
            let image = Cast::to(dtype).run(device, &floats)?.to_bytes()?;
            let own = before * dtype.size()..(before + len) * dtype.size();
            for (number, op) in ops.iter().enumerate() {
                let (buffer, mut expected) = (EmulatedBuffer::holding(&image), image.clone());
                let mut padded = Tensor::from_bytes(device, &image[own.clone()], dtype, &[len])?;
                let mut exact = metal.tensor(&buffer, own.start, dtype, &[len])?;
                let [want, got] =
                    [&mut padded, &mut exact].map(|x| op(device, x)?.map(|own| own.to_bytes()).transpose());
                expected[own.clone()].copy_from_slice(&padded.to_bytes()?);
                assert_eq!(exact.to_bytes()?, expected[own.clone()]);
                assert!(
                    (want?, expected) == (got?, buffer.bytes()),
                    "op {number} on {dtype} {:?}",
                    [before, len, after]
                );
            }
        }
    }
    Ok(())
}

#[test]
fn calls_share_one_buffer_and_never_wait_and_their_scratch_outlives_the_device() -> Result<()> {
    const LEN: usize = 70_000;
    let emulator = Arc::new(or_skip!(Emulator::new(Encoder::Engine, Maths::Safe)));
    let arena = EmulatedBuffer::holding(&1f32.to_ne_bytes().repeat(2 * LEN + 1));
    {
        let metal = Metal::new(Lent { emulator: emulator.clone(), rewrites: ["", ""] });
        let part = |start: usize, shape: &[usize]| metal.tensor(&arena, 4 * start, F32, shape);
        let (device, mut counts) = (metal.device(), part(LEN, &[LEN])?);
        Scan::sum().run_into(device, &part(0, &[LEN])?, &mut counts)?;
        Reduce::max().run_into(device, &counts, &mut part(2 * LEN, &[])?)?;
        Reduce::mean().run_into(device, &counts, &mut part(0, &[])?)?;
    }
    let float = |at: usize| f32::from_ne_bytes(arena.bytes().as_chunks().0[at]);
    assert_eq!((emulator.waits(), float(2 * LEN)), (0, 1.0));
    emulator.wait().unwrap();
    assert_eq!([0, 1, LEN, LEN + 9, 2 * LEN].map(float), [35_000.5, 1.0, 1.0, 10.0, 70_000.0]);
    Ok(())
}

#[test]
fn a_buffer_that_was_handed_out_is_never_reused() -> Result<()> {
    let metal = or_skip!(engine());
    let (buffer, offset) = metal.buffer_of(&Fill::new(3).run(metal.device(), U8, &[4])?).unwrap();
    assert_eq!(Fill::new(9).run(metal.device(), U8, &[4])?.to_vec::<u8>()?, [9; 4]);
    assert_eq!(buffer.bytes()[offset..][..4], [3; 4]);
    assert!(metal.buffer_of(&Tensor::zeros(&Device::cpu(), U8, &[4])?).is_none());
    Ok(())
}

/// An emulator that the test keeps too, and that puts the second text for the first in each shader.
struct Lent {
    emulator: Arc<Emulator>,
    rewrites: [&'static str; 2],
}

// SAFETY: the emulator does it all.
unsafe impl Engine for Lent {
    type Buffer = EmulatedBuffer;
    type Pipeline = <Emulator as Engine>::Pipeline;

    fn name(&self) -> String {
        self.emulator.name()
    }

    fn compile(&self, source: &str, function: &str) -> Result<Self::Pipeline, Failure> {
        self.emulator.compile(&source.replace(self.rewrites[0], self.rewrites[1]), function)
    }

    fn allocate(&self, bytes: usize) -> Result<EmulatedBuffer, Failure> {
        self.emulator.allocate(bytes)
    }

    fn encode(&self, dispatches: &[Dispatch<'_, EmulatedBuffer, Self::Pipeline>]) -> Result<(), Failure> {
        self.emulator.encode(dispatches)
    }

    fn wait(&self) -> Result<(), Failure> {
        self.emulator.wait()
    }
}

#[test]
fn errors_name_their_cause_and_write_nothing() -> Result<()> {
    let emulator = Arc::new(or_skip!(Emulator::new(Encoder::Engine, Maths::Safe)));
    // A shader of the scan does not compile, so none of its dispatches may run.
    let metal = Metal::new(Lent { emulator, rewrites: ["= scan_lanes(", "= Unheard::scan_lanes("] });
    let (device, buffer) = (metal.device(), EmulatedBuffer::holding(&[1; 4 * 70_000]));
    let mut x = metal.tensor(&buffer, 0, F32, &[70_000])?;
    let wide = metal.tensor(&buffer, 0, F64, &[4])?;
    let refusals = [
        (Scan::sum().run_in_place(device, &mut x), ErrorKind::Backend, "undeclared identifier 'Unheard'"),
        (metal.tensor(&buffer, 4, F32, &[70_000]).map(drop), ErrorKind::Argument, "the buffer has 280000"),
        (metal.tensor(&buffer, 2, F32, &[1]).map(drop), ErrorKind::Argument, "not aligned"),
        (Reduce::sum().run(device, &wide).map(drop), ErrorKind::Unsupported, "Metal has no f64"),
        (Reduce::sum().run(engine()?.device(), &x).map(drop), ErrorKind::Argument, "x is on metal:"),
        (x.view_strided(1, Layout::contiguous(&[70_000])?).map(drop), ErrorKind::Argument, "spans 70000"),
    ];
    for (outcome, kind, cause) in refusals {
        let error = outcome.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
    }
    device.synchronize()?;
    assert!(buffer.bytes() == [1; 4 * 70_000]);
    Ok(())
}

#[test]
fn the_emulator_catches_a_stray_access_and_a_skipped_barrier() -> Result<()> {
    let emulator = Arc::new(or_skip!(Emulator::new(Encoder::Engine, Maths::Safe)));
    let faults = [
        ("x_cells[at", "x_cells[100000 + at", "past the end of its binding"),
        (
            "metal::threadgroup_barrier(",
            "if (emulator::running->index) metal::threadgroup_barrier(",
            "skip the barrier",
        ),
    ];
    for (sound, faulty, cause) in faults {
        let metal = Metal::new(Lent { emulator: emulator.clone(), rewrites: [sound, faulty] });
        let sum = Reduce::sum().run(metal.device(), &Tensor::zeros(metal.device(), F32, &[5000])?)?;
        let error = sum.to_vec::<f32>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}
