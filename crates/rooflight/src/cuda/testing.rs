//! The CUDA side of [`crate::testing`].

use std::sync::Arc;
use std::time::Duration;

use super::sys;

use super::driver::{Stream, check, cu, cu_get, oldest_version};
use super::tuning::Chip;
use super::{Cuda, compile};
use crate::error::{Result, error};

impl Cuda {
    pub fn compile_only(capability: u32) -> Result<Arc<Self>> {
        compile::check_target(capability, i32::MAX)?;
        Ok(Self::new(0, Chip::new(capability, 132, 50 << 20), None))
    }

    pub fn capability(&self) -> u32 {
        self.chip.capability
    }

    pub fn spare_stream(&self) -> Option<*mut std::ffi::c_void> {
        self.stream.and_then(|stream| stream.gpu.aside(|side| Ok(side.handle.cast())).ok())
    }

    /// They share this device's stream, so that its tensors serve them too.
    pub fn forced_paths(&self) -> Vec<(&'static str, Arc<Self>)> {
        let chips = [
            ("sm_75", Chip { arch: 75, ..self.chip }),
            ("wide", Chip { always_wide: true, ..self.chip }),
            ("stalled", Chip { stalls: true, ..self.chip }),
        ];
        let forced = chips.into_iter().filter(|(_, chip)| *chip != self.chip);
        forced.map(|(name, chip)| (name, Self::new(self.ordinal, chip, self.stream))).collect()
    }

    fn real_stream(&self) -> Result<Stream> {
        self.stream.ok_or_else(|| error!(Unsupported, "this device only compiles"))
    }

    pub fn free_memory(&self) -> Result<usize> {
        let (Some(stream), mut total) = (self.stream, 0) else { return Ok(0) };
        // SAFETY: the context is current.
        stream.gpu.enter(|| unsafe { cu_get!(cuMemGetInfo_v2(&mut total)) })
    }

    /// # Safety
    /// Both sides hold `bytes` on this GPU.
    pub unsafe fn driver_copy(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's condition.
        unsafe { self.real_stream()?.copy(from, to, bytes) }
    }

    pub fn time(
        &self,
        in_graph: bool,
        samples: usize,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<Duration>> {
        let Some(stream) = self.stream else { return work().map(|()| vec![Duration::ZERO; samples]) };
        stream.gpu.enter(|| match in_graph {
            false => time_with_events(stream, samples, work),
            // SAFETY: each handle is used between its creation and its destruction.
            true => unsafe {
                cu!(cuStreamBeginCapture_v2(
                    stream.handle,
                    sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
                ))?;
                let (captured, mut graph) = (work(), std::ptr::null_mut());
                captured.and(cu!(cuStreamEndCapture(stream.handle, &mut graph)))?;
                let instance = cu_get!(cuGraphInstantiateWithFlags(graph, 0))?;
                cu!(cuGraphDestroy(graph))?;
                let times =
                    time_with_events(stream, samples, &mut || cu!(cuGraphLaunch(instance, stream.handle)));
                cu!(cuGraphExecDestroy(instance)).and(times)
            },
        })
    }
}

/// Queues all the samples before it waits, so that the GPU never idles between them.
fn time_with_events(
    stream: Stream,
    samples: usize,
    work: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<Duration>> {
    type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
    // SAFETY: the context is current, that is the signature in CUDA 12.0, and the events are destroyed last.
    unsafe {
        let mark = || {
            cu_get!(cuEventCreate(0))
                .and_then(|event| cu!(cuEventRecord(event, stream.handle)).map(|()| event))
        };
        let mut events = vec![mark()?];
        for _ in 0..samples {
            work()?;
            events.push(mark()?);
        }
        stream.synchronize()?;
        let (elapsed, mut times) = (oldest_version::<Elapsed>(c"cuEventElapsedTime")?, Vec::new());
        for pair in events.windows(2) {
            let mut milliseconds = 0.0;
            check("cuEventElapsedTime", elapsed(&mut milliseconds, pair[0], pair[1]))?;
            times.push(Duration::from_secs_f64(f64::from(milliseconds) / 1e3));
        }
        events.into_iter().try_for_each(|event| cu!(cuEventDestroy_v2(event))).map(|()| times)
    }
}
