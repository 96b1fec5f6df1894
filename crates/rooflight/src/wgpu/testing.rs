//! The wgpu side of [`crate::testing`].

use std::time::Duration;

use wgpu::{BufferUsages, naga};

use super::Wgpu;
use super::gpu::{locked, scoped};
use super::memory::split_address;
use super::tuning::{Chip, ScanMethod};
use crate::{Device, Result};

impl Wgpu {
    /// It shares this device's queue and memory, so that its tensors serve both.
    fn forced(&self, chip: Chip) -> Device {
        Self { gpu: self.gpu.clone(), chip }.into_device()
    }

    pub fn forced_paths(&self) -> Vec<(&'static str, Device)> {
        let chips = [
            ("no-subgroups", Chip { subgroups: false, long_integers: false, ..self.chip }),
            ("stalled", Chip { scan_method: ScanMethod::Stalling, ..self.chip }),
        ];
        let forced = chips.into_iter().filter(|(_, chip)| *chip != self.chip);
        forced.map(|(name, chip)| (name, self.forced(chip))).collect()
    }

    pub fn classic_scans(&self) -> Vec<(&'static str, Device)> {
        let methods =
            [("scan-then-fan", ScanMethod::ScanThenFan), ("reduce-then-scan", ScanMethod::ReduceThenScan)];
        methods.map(|(name, scan_method)| (name, self.forced(Chip { scan_method, ..self.chip }))).into()
    }

    pub fn is_software(&self) -> bool {
        self.gpu.device.adapter_info().device_type == wgpu::DeviceType::Cpu
    }

    pub fn allocated_memory(&self) -> Option<usize> {
        self.gpu.device.generate_allocator_report().map(|report| report.total_allocated_bytes as usize)
    }

    pub fn buffer_limit(&self) -> usize {
        self.gpu.limits.max_buffer_size as usize
    }

    pub fn binding_limit(&self) -> usize {
        self.chip.binding_bytes
    }

    pub fn with_binding_limit(&self, binding_bytes: usize) -> Device {
        self.forced(Chip { binding_bytes: binding_bytes.min(self.chip.binding_bytes), ..self.chip })
    }

    pub fn shaders(&self) -> impl Iterator<Item = Result<(String, naga::Module)>> + Send + use<> {
        let keys: Vec<_> = locked(&self.gpu.pipelines.variants).keys().cloned().collect();
        keys.into_iter().map(|key| Ok((format!("{key:?}"), key.module()?)))
    }

    pub fn driver_copy(&self, from: *const u8, to: *const u8, bytes: usize) -> Result<()> {
        let (mut pending, memory) = (locked(&self.gpu.pending), locked(&self.gpu.memory));
        let [(from, from_offset), (to, to_offset)] = [from, to].map(|address| split_address(address.addr()));
        let (from, to) = (memory.buffer(from)?, memory.buffer(to)?);
        let bytes = bytes.next_multiple_of(4) as u64;
        self.gpu.encode(&mut pending, |encoder| {
            encoder.copy_buffer_to_buffer(from, from_offset, to, to_offset, bytes)
        });
        Ok(())
    }

    /// Each sample is one submission, with a timestamp at either end.
    pub fn time(&self, samples: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<Vec<Duration>> {
        let (gpu, count) = (&self.gpu, 2 * samples as u32);
        let description = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let stamps = scoped(&gpu.device, || gpu.device.create_query_set(&description))?;
        let stamp = |number: u32| {
            let mut pending = locked(&gpu.pending);
            gpu.encode(&mut pending, |encoder| encoder.write_timestamp(&stamps, number));
            pending.timing = number.is_multiple_of(2);
        };
        gpu.flush()?;
        for first in (0..count).step_by(2) {
            stamp(first);
            let outcome = work();
            stamp(first + 1);
            outcome.and(gpu.flush())?;
        }

        let bytes = 8 * u64::from(count);
        let resolved = gpu.create_buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        gpu.encode(&mut locked(&gpu.pending), |encoder| {
            encoder.resolve_query_set(&stamps, 0..count, &resolved, 0)
        });
        let (mut times, tick) = (Vec::new(), f64::from(gpu.submitter.queue.get_timestamp_period()) / 1e9);
        gpu.read(&resolved, 0, bytes, |ticks| {
            let pairs = ticks.chunks(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
            times.extend(
                pairs.map(|[start, end]| Duration::from_secs_f64(end.saturating_sub(start) as f64 * tick)),
            );
        })?;
        Ok(times)
    }
}
