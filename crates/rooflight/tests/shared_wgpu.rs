//! An application's own wgpu device and buffers, and what happens when they fail.
#![cfg(feature = "wgpu-31")]

use rooflight::DType::{F32, U8, U32};
use rooflight::{Binary, Device, ErrorKind, Expr, Fill, Fused, Reduce, Result, Scan, Tensor};
use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

/// It asks for no features, and for WebGPU's default limits unless a test has its own.
struct Application {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Application {
    fn with_limits(required_limits: wgpu::Limits) -> Option<Self> {
        let Ok(adapter) = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))
        else {
            let required = std::env::var("ROOFLIGHT_REQUIRE").unwrap_or_default();
            assert!(!required.contains("wgpu"), "wgpu is required, and has no adapter");
            return None;
        };
        let request = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&request)).unwrap();
        Some(Self { device, queue })
    }

    fn start() -> Option<(Self, Device)> {
        let application = Self::with_limits(wgpu::Limits::default())?;
        let device = Device::from_wgpu_31(&application.device, &application.queue).unwrap();
        Some((application, device))
    }

    fn buffer(&self, values: &[f32], usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer_init(&BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(values),
            usage,
        })
    }

    fn storage(&self, values: &[f32]) -> wgpu::Buffer {
        self.buffer(values, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// By the application's own commands.
    fn read(&self, buffer: &wgpu::Buffer, count: usize) -> Vec<f32> {
        let staging = self.buffer(&vec![0.0; count], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, staging.size());
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        bytemuck::cast_slice(&staging.get_mapped_range(..).unwrap()).to_vec()
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

#[test]
fn ops_run_in_the_applications_buffer_between_its_own_commands() -> Result<()> {
    let Some((application, device)) = Application::start() else { return Ok(()) };
    // Seven floats end within the 16 bytes that a vector would load.
    let buffer = application.storage(&[0.0; 7]);
    application.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]));
    let mut all = Tensor::from_wgpu_31_buffer(&device, &buffer, 0, F32, &[7])?;
    Binary::multiply().run_in_place(&device, &mut all, 2)?;

    let front = Tensor::from_wgpu_31_buffer(&device, &buffer, 4, F32, &[3])?;
    let mut back = Tensor::from_wgpu_31_buffer(&device, &buffer, 16, F32, &[3])?;
    drop(all);
    Scan::sum().run_into(&device, &front, &mut back)?;
    device.flush()?;
    assert_eq!(application.read(&buffer, 7), [2.0, 4.0, 6.0, 8.0, 4.0, 10.0, 18.0]);
    assert_eq!(Tensor::from_wgpu_31_buffer(&device, &buffer, 26, U8, &[2])?.to_vec::<u8>()?, [0x90, 0x41]);
    Ok(())
}

#[test]
fn an_expression_of_more_arrays_than_the_device_binds_runs_in_passes() -> Result<()> {
    let Some((_application, device)) = Application::start() else { return Ok(()) };
    // Rows this long need a binding for their states too.
    let arrays = (1..=16).map(|value| Fill::new(value).run(&device, F32, &[2, 9000]));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let total = arrays[1..].iter().fold(Expr::from(&arrays[0]), |total, array| total + array);
    let sums = total.reduce(Reduce::sum().axis(-1).keepdims(true));
    let results = Fused::new([&sums - &total, sums]).run(&device)?;
    assert_eq!(results[0].to_vec::<f32>()?, [136.0 * 8999.0; 18_000]);
    assert_eq!(results[1].to_vec::<f32>()?, [136.0 * 9000.0; 2]);
    Ok(())
}

#[test]
fn rows_past_one_binding_are_summed_both_ways_in_pieces() -> Result<()> {
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 1 << 17, ..Default::default() };
    let Some(application) = Application::with_limits(limits) else { return Ok(()) };
    let device = Device::from_wgpu_31(&application.device, &application.queue)?;
    // A team holds a row of the first kind, and not of the second.
    for (rows, length) in [(1000, 101), (11, 9001)] {
        // Small whole numbers have exact sums in any order.
        let values: Vec<f32> = (0..rows * length).map(|at| (at * at % 13) as f32).collect();
        let tensor = Tensor::from_slice(&device, &values, &[rows, length])?;
        let x = Expr::from(&tensor);
        let sums = x.reduce(Reduce::sum().axis(-1).keepdims(true));
        let rests = &sums - &x;
        let results = Fused::new([rests, sums, x.reduce(Reduce::sum().axis(0))]).run(&device)?;

        let of_rows: Vec<f32> = values.chunks(length).map(|row| row.iter().sum()).collect();
        let rests: Vec<_> = values.iter().enumerate().map(|(at, x)| of_rows[at / length] - x).collect();
        let of_columns: Vec<f32> = (0..length).map(|at| values[at..].iter().step_by(length).sum()).collect();
        for (result, expected) in results.iter().zip([rests, of_rows, of_columns]) {
            assert!(result.to_vec::<f32>()? == expected, "{result:?}");
        }
    }
    Ok(())
}

#[test]
fn a_buffer_that_was_handed_out_is_never_reused() -> Result<()> {
    let Some((application, device)) = Application::start() else { return Ok(()) };
    let (buffer, offset) = Fill::new(3).run(&device, F32, &[4])?.wgpu_31_buffer().unwrap();
    Fill::new(9).run(&device, F32, &[4])?;
    device.flush()?;
    assert_eq!((application.read(&buffer, 4), offset), (vec![3.0; 4], 0));
    assert!(Tensor::zeros(&Device::cpu(), F32, &[4])?.wgpu_31_buffer().is_none());
    assert!(Tensor::zeros(&device, F32, &[0])?.wgpu_31_buffer().is_none());
    Ok(())
}

#[test]
fn unfit_buffers_are_refused_and_the_device_works_on() -> Result<()> {
    let Some((application, device)) = Application::start() else { return Ok(()) };
    let wrap = |buffer: &wgpu::Buffer, offset, len| {
        Tensor::from_wgpu_31_buffer(&device, buffer, offset, F32, &[len])
    };
    let sum = |buffer: &wgpu::Buffer| Reduce::sum().run(&device, &wrap(buffer, 0, 2)?)?.to_vec::<f32>();
    let buffer = application.storage(&[1.0, 2.0]);
    assert_fails(wrap(&buffer, 4, 2), ErrorKind::Argument, "the buffer has 8");
    assert_fails(wrap(&buffer, u64::MAX - 3, 2), ErrorKind::Argument, "the buffer has 8");
    assert_fails(wrap(&buffer, 2, 1), ErrorKind::Argument, "not aligned");
    assert_fails(sum(&application.buffer(&[1.0; 2], BufferUsages::VERTEX)), ErrorKind::Argument, "STORAGE");
    assert_fails(
        Tensor::from_wgpu_31_buffer(&Device::cpu(), &buffer, 0, F32, &[2]),
        ErrorKind::Argument,
        "no wgpu device",
    );

    let unreadable = application.buffer(&[1.0; 2], BufferUsages::STORAGE);
    assert_fails(wrap(&unreadable, 0, 2)?.to_vec::<f32>(), ErrorKind::Argument, "COPY_SRC");
    unreadable.destroy();
    assert_fails(sum(&unreadable), ErrorKind::Backend, "destroyed");

    let (other, other_device) = Application::start().unwrap();
    assert_fails(sum(&other.storage(&[1.0; 2])), ErrorKind::Backend, "Device");
    assert_fails(
        Reduce::sum().run(&other_device, &wrap(&buffer, 0, 2)?),
        ErrorKind::Argument,
        "x is on wgpu:shared",
    );
    assert_fails(
        Tensor::zeros(&device, U8, &[(256 << 20) + 1]),
        ErrorKind::OutOfMemory,
        "limit for one buffer is 268435456",
    );
    assert_eq!(sum(&buffer)?, [3.0]);
    Ok(())
}

#[test]
fn work_that_fails_validation_is_an_error_and_never_zeros() -> Result<()> {
    let Some((application, device)) = Application::start() else { return Ok(()) };
    let buffer = application.storage(&[1.0; 4]);
    let sum = Reduce::sum().run(&device, &Tensor::from_wgpu_31_buffer(&device, &buffer, 0, F32, &[4])?)?;
    buffer.destroy();
    for _ in 0..2 {
        assert_fails(sum.to_vec::<f32>(), ErrorKind::Backend, "destroyed");
    }
    Ok(())
}

#[test]
fn a_lost_device_is_an_error_and_never_zeros() -> Result<()> {
    let Some((application, device)) = Application::start() else { return Ok(()) };
    let mut x = Tensor::from_slice(&device, &[1u32, 2], &[2])?;
    Binary::add().run_in_place(&device, &mut x, 1)?;
    application.device.destroy();
    assert_fails(x.to_vec::<u32>(), ErrorKind::Backend, "the device was lost");
    assert_fails(Tensor::zeros(&device, U32, &[2]), ErrorKind::Backend, "the device was lost");
    assert_fails(device.synchronize(), ErrorKind::Backend, "the device was lost");
    Ok(())
}

#[test]
fn limits_below_the_default_are_named() {
    let Some(application) = Application::with_limits(wgpu::Limits::downlevel_defaults()) else { return };
    let shared = Device::from_wgpu_31(&application.device, &application.queue);
    assert_fails(shared, ErrorKind::Unsupported, "max_storage_buffers_per_shader_stage is 4");
}
