//! Finds the adapters, and opens each once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use wgpu::{Adapter, Backends, DeviceType, Features};

use super::gpu::Gpu;
use crate::Device;
use crate::backend::Place;
use crate::error::{Result, error};
use crate::lock::locked;

/// Best first. `WGPU_BACKEND` narrows them, as it does for any program on wgpu.
static ADAPTERS: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
    // A debug build would otherwise load validation layers and compile its shaders unoptimised.
    let flags = wgpu::InstanceFlags::empty();
    let options =
        wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let instance = wgpu::Instance::new(options.with_env());
    let mut adapters = pollster::block_on(instance.enumerate_adapters(Backends::PRIMARY));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
});

pub fn hardware_ordinals() -> Range<usize> {
    0..ADAPTERS.partition_point(|adapter| adapter.get_info().device_type != DeviceType::Cpu)
}

/// Such as lavapipe or WARP, which are far slower than the CPU back end.
pub fn software_ordinals() -> Range<usize> {
    hardware_ordinals().end..ADAPTERS.len()
}

pub fn open(ordinal: usize) -> Result<Device> {
    static OPENED: Mutex<BTreeMap<usize, Arc<Gpu>>> = Mutex::new(BTreeMap::new());
    let mut opened = locked(&OPENED);
    if let Some(gpu) = opened.get(&ordinal) {
        return Ok(gpu.clone().into_device());
    }
    let adapter = ADAPTERS.get(ordinal).ok_or_else(|| match ADAPTERS.len() {
        0 => error!(
            Unavailable,
            "wgpu:{ordinal} needs a Metal, Vulkan or DX12 driver, and none was found; on Linux, install the \
             GPU's Vulkan driver, or mesa-vulkan-drivers"
        ),
        count => error!(Unavailable, "there is no wgpu:{ordinal}: the last adapter is wgpu:{}", count - 1),
    })?;
    let useful = Features::SUBGROUP
        | Features::SHADER_INT64
        | Features::TIMESTAMP_QUERY
        | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS;
    let request = wgpu::DeviceDescriptor {
        label: Some("rooflight"),
        required_features: adapter.features() & useful,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&request))
        .map_err(|cause| error!(Unavailable, "wgpu:{ordinal} cannot be opened: {cause}"))?;
    let gpu = Gpu::new(Place::Wgpu(ordinal as u32), device, queue)?;
    let watched = Arc::downgrade(&gpu);
    gpu.device.set_device_lost_callback(move |_, cause| {
        watched
            .upgrade()
            .inspect(|gpu| drop(gpu.submitter.fail(format_args!("the device was lost: {cause}"))));
    });
    Ok(opened.entry(ordinal).or_insert(gpu).clone().into_device())
}
