//! One wgpu device, with all that is kept for it.

use std::sync::Arc;

use wgpu::{Buffer, BufferUsages, Features};

use super::allocator::Allocator;
use super::pipeline::Pipeline;
use super::queue::{BoundDispatch, Submitter, TALLY_BYTES, TRANSFER_BYTES};
use crate::Device;
use crate::backend::Place;
use crate::error::{Result, ensure};
use crate::wgsl::buffers::split_address;
use crate::wgsl::tuning::{Abilities, MAX_GRID, THREADS};
use crate::wgsl::variant::Variants;
use crate::wgsl::{Driver, ShaderDispatch, Wgsl};

/// WebGPU's default. A program of more arrays is cut into passes.
const STORAGE_BUFFERS: usize = 8;

pub struct Gpu {
    pub device: wgpu::Device,
    pub submitter: Submitter,
    pub pipelines: Variants<Pipeline>,
    pub allocator: Allocator,
}

impl Gpu {
    pub fn new(place: Place, device: wgpu::Device, queue: wgpu::Queue) -> Result<Arc<Self>> {
        check_limits(&device.limits()).map_err(|error| error.in_op(&place.to_string()))?;
        let submitter = Submitter::new(place, &device, queue)?;
        let allocator = Allocator::new(&device);
        Ok(Arc::new(Self { device, submitter, pipelines: Variants::default(), allocator }))
    }

    pub fn into_device(self: Arc<Self>) -> Device {
        let [subgroups, long_integers] = [Features::SUBGROUP, Features::SHADER_INT64]
            .map(|feature| self.device.features().contains(feature));
        let limits = self.device.limits();
        // The parameters count as a buffer, and as a binding.
        let bindings = (limits.max_buffers_and_acceleration_structures_per_shader_stage)
            .min(limits.max_bindings_per_bind_group)
            .saturating_sub(1)
            .min(limits.max_storage_buffers_per_shader_stage);
        let abilities = Abilities::new(
            subgroups,
            long_integers,
            limits.max_storage_buffer_binding_size,
            bindings as usize,
            limits.max_compute_workgroup_storage_size as usize,
        );
        Wgsl::device(self, abilities)
    }

    /// Waits for all the work so far, and shows `take` that part of `buffer`.
    pub fn read(&self, buffer: &Buffer, offset: u64, size: u64, take: impl FnOnce(&[u8])) -> Result<()> {
        self.submitter.check()?;
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.allocator.create_buffer(&self.submitter, size + TALLY_BYTES, usage)?;
        self.submitter.read(buffer, offset, &staging, take)
    }
}

impl Driver for Gpu {
    fn place(&self) -> Place {
        self.submitter.place
    }

    fn api(&self) -> &'static str {
        "wgpu"
    }

    fn description(&self) -> String {
        let info = self.device.adapter_info();
        let driver = [format!("{:?}", info.backend), info.driver, info.driver_info];
        let known: Vec<_> = driver.into_iter().filter(|part| !part.is_empty()).collect();
        format!("{} ({})", info.name, known.join(", "))
    }

    fn allocate(&self, bytes: usize) -> Result<usize> {
        self.allocator.allocate(&self.submitter, bytes)
    }

    fn free(&self, address: usize) {
        self.allocator.free(address);
    }

    fn buffer_size(&self, number: usize) -> Result<u64> {
        self.allocator.with_buffers(|buffers| buffers.get(number).map(|(_, size)| size))
    }

    fn upload(&self, from: &[u8], to: usize) -> Result<()> {
        self.submitter.write(from, &self.allocator.buffer(split_address(to).0)?)
    }

    fn download(&self, from: usize, bytes: usize, take: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let (number, start) = split_address(from);
        let buffer = self.allocator.buffer(number)?;
        ensure!(
            buffer.usage().contains(BufferUsages::COPY_SRC),
            Argument,
            "the tensor's buffer cannot be read on the host without the usage COPY_SRC; copy it with a cast first"
        );
        for at in (0..bytes).step_by(TRANSFER_BYTES) {
            let (first, len) = (start + at as u64, TRANSFER_BYTES.min(bytes - at));
            let lead = first as usize % 4;
            let size = (lead + len).next_multiple_of(4) as u64;
            self.read(&buffer, first - lead as u64, size, |part| take(at, &part[lead..lead + len]))?;
        }
        Ok(())
    }

    fn run(&self, dispatches: &[ShaderDispatch]) -> Result<()> {
        let bound = |ShaderDispatch { key, windows, grid, .. }: &ShaderDispatch| {
            let pipeline = self.pipelines.get(key, |module| Pipeline::new(&self.device, key, module))?;
            let bind_group = self.allocator.bind_group(&self.submitter, &pipeline, windows)?;
            Ok(BoundDispatch { bind_group, pipeline, grid: *grid })
        };
        let bound = dispatches.iter().map(bound).collect::<Result<Vec<_>>>()?;
        self.submitter.enqueue(bound.into_iter().zip(dispatches))
    }

    fn flush(&self) -> Result<()> {
        self.submitter.submit_pending()
    }

    fn synchronize(&self) -> Result<()> {
        self.read(&self.submitter.tally, 0, TALLY_BYTES, |_| {})
    }
}

/// WebGPU's default limits are enough.
fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    let needs = [
        ("max_compute_invocations_per_workgroup", limits.max_compute_invocations_per_workgroup, THREADS),
        ("max_compute_workgroup_size_x", limits.max_compute_workgroup_size_x, THREADS),
        ("max_compute_workgroups_per_dimension", limits.max_compute_workgroups_per_dimension, MAX_GRID),
        ("max_compute_workgroup_storage_size", limits.max_compute_workgroup_storage_size, 48 * THREADS),
        (
            "max_storage_buffers_per_shader_stage",
            limits.max_storage_buffers_per_shader_stage,
            STORAGE_BUFFERS,
        ),
    ];
    needs.into_iter().try_for_each(|(name, has, needed)| {
        ensure!(
            has as usize >= needed,
            Unsupported,
            "the device's {name} is {has}, and must be {needed} or more"
        );
        Ok(())
    })
}
