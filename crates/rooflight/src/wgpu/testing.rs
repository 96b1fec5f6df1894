//! The wgpu side of [`crate::testing`].

use std::time::Duration;

use wgpu::{BufferUsages, Features};

use super::gpu::Gpu;
use super::pipeline::layout_entries;
use super::scopes::scoped;
use crate::Result;
use crate::lock::locked;
use crate::wgsl::buffers::split_address;
use crate::wgsl::msl;

/// A variant of a shader, as wgpu is given it.
pub struct WgpuShader {
    /// What tells it from the others.
    pub variant: String,
    /// Its code.
    pub module: naga::Module,
    /// That of its one bind group.
    pub layout: Vec<wgpu::BindGroupLayoutEntry>,
    /// What an engine's encoder would be given for it.
    pub msl: String,
}

impl Gpu {
    pub fn is_software(&self) -> bool {
        self.device.adapter_info().device_type == wgpu::DeviceType::Cpu
    }

    pub fn allocated_memory(&self) -> Option<usize> {
        self.device.generate_allocator_report().map(|report| report.total_allocated_bytes as usize)
    }

    pub fn buffer_limit(&self) -> usize {
        self.device.limits().max_buffer_size as usize
    }

    pub fn has_timestamps(&self) -> bool {
        self.device.features().contains(Features::TIMESTAMP_QUERY | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS)
    }

    pub fn shaders(&self) -> impl Iterator<Item = Result<WgpuShader>> + Send + use<> {
        self.pipelines.keys().into_iter().map(|key| {
            let module = key.module()?;
            let (msl, layout) = (msl::translate(&module, key.binding_count())?.source, layout_entries(&key));
            Ok(WgpuShader { variant: format!("{key:?}"), module, layout, msl })
        })
    }

    pub fn driver_copy(&self, from: *const u8, to: *const u8, bytes: usize) -> Result<()> {
        let [(from, from_offset), (to, to_offset)] = [from, to].map(|address| split_address(address.addr()));
        let (from, to) = (self.allocator.buffer(from)?, self.allocator.buffer(to)?);
        let bytes = bytes.next_multiple_of(4) as u64;
        self.submitter.encode(&mut locked(&self.submitter.pending), |encoder| {
            encoder.copy_buffer_to_buffer(&from, from_offset, &to, to_offset, bytes)
        });
        Ok(())
    }

    /// Each sample is one submission, with a timestamp at either end. The device must [have them](Self::has_timestamps).
    pub fn time(&self, samples: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<Vec<Duration>> {
        let count = 2 * samples as u32;
        let description = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let stamps = scoped(&self.device, || self.device.create_query_set(&description))?;
        let stamp = |number: u32| {
            let mut pending = locked(&self.submitter.pending);
            self.submitter.encode(&mut pending, |encoder| encoder.write_timestamp(&stamps, number));
            pending.timing = number.is_multiple_of(2);
        };
        self.submitter.submit_pending()?;
        for first in (0..count).step_by(2) {
            stamp(first);
            let outcome = work();
            stamp(first + 1);
            outcome.and(self.submitter.submit_pending())?;
        }

        let bytes = 8 * u64::from(count);
        let resolved = self.allocator.create_buffer(
            &self.submitter,
            bytes,
            BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
        )?;
        self.submitter.encode(&mut locked(&self.submitter.pending), |encoder| {
            encoder.resolve_query_set(&stamps, 0..count, &resolved, 0)
        });
        let (mut times, tick) = (Vec::new(), f64::from(self.submitter.queue.get_timestamp_period()) / 1e9);
        self.read(&resolved, 0, bytes, |ticks| {
            let pairs = ticks.chunks(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
            times.extend(
                pairs.map(|[start, end]| Duration::from_secs_f64(end.saturating_sub(start) as f64 * tick)),
            );
        })?;
        Ok(times)
    }
}
