//! The queue: calls gather into groups, each of which is one encoder and one submission.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use wgpu::{BindGroup, Buffer, BufferUsages, CommandEncoder, SubmissionIndex};

use super::pipeline::Pipeline;
use super::scopes::scoped;
use crate::backend::Place;
use crate::error::{Error, Result, error};
use crate::lock::locked;
use crate::wgsl::{MAX_PARAMS_BYTES, ShaderDispatch};

/// Hundreds of dispatches in one encoder can freeze Metal.
const GROUP_DISPATCHES: usize = 64;
/// The traffic from which a group is worth a submission of its own. It also keeps groups short, and a driver drops
/// one that runs for seconds.
const GROUP_BYTES: u64 = 64 << 20;
/// A host that is this far ahead waits, which bounds the memory that queued work holds.
const GROUPS_IN_FLIGHT: usize = 8;
/// Uploads and downloads go in parts of this size, which bounds their staging memory.
pub const TRANSFER_BYTES: usize = 32 << 20;
/// Each upload holds a staging buffer until its group is submitted, so even a tiny one counts as this much.
const LEAST_UPLOAD_BYTES: usize = 64 << 10;
/// No adapter needs a coarser alignment of a uniform's offset.
const PARAMS_ALIGNMENT: usize = 256;
const PARAMS_BYTES: usize = MAX_PARAMS_BYTES.next_multiple_of(PARAMS_ALIGNMENT);
pub const TALLY_BYTES: u64 = 4;

/// A dispatch, ready to be encoded.
pub struct BoundDispatch {
    pub pipeline: Arc<Pipeline>,
    pub bind_group: BindGroup,
    pub grid: [u32; 2],
}

/// A device's queue, with what every submission uses.
pub struct Submitter {
    pub place: Place,
    device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Writes to it are ordered with the submissions, so each group has it to itself.
    params: Buffer,
    pub tally: Buffer,
    count_group: (wgpu::ComputePipeline, BindGroup),
    pub pending: Mutex<Pending>,
    /// Once queued work has been lost, nothing on the device can be trusted.
    failure: OnceLock<Error>,
}

#[derive(Default)]
pub struct Pending {
    /// With its commands so far, if there are any besides `dispatches`.
    encoder: Option<CommandEncoder>,
    /// Those that are not yet in the encoder, each with the offset of its parameters.
    dispatches: Vec<(BoundDispatch, u32)>,
    params: Vec<u8>,
    count: usize,
    traffic: u64,
    /// While calls are timed, traffic ends no group.
    pub timing: bool,
    submitted: u32,
    in_flight: VecDeque<SubmissionIndex>,
}

impl Submitter {
    pub fn new(place: Place, device: &wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        scoped(device, || Self::create(place, device, queue))
    }

    fn create(place: Place, device: &wgpu::Device, queue: wgpu::Queue) -> Self {
        let buffer = |size: usize, usage| {
            let size = size as u64;
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        };
        let params = buffer(GROUP_DISPATCHES * PARAMS_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        let tally = buffer(TALLY_BYTES as usize, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("tally"),
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("tally.wgsl")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: tally.as_entire_binding() }],
        });
        Self {
            place,
            device: device.clone(),
            queue,
            params,
            tally,
            count_group: (pipeline, bind_group),
            pending: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    pub fn params_entry(&self) -> wgpu::BindGroupEntry<'_> {
        let size = wgpu::BufferSize::new(PARAMS_BYTES as u64);
        let resource =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &self.params, offset: 0, size });
        wgpu::BindGroupEntry { binding: 0, resource }
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails this call and every later one, with the first cause that was found.
    pub fn fail(&self, cause: impl fmt::Display) -> Error {
        let place = self.place;
        self.failure
            .get_or_init(|| error!(Backend, "{place} has failed, and its tensors are lost: {cause}"))
            .clone()
    }

    pub fn enqueue<'a>(
        &self,
        dispatches: impl Iterator<Item = (BoundDispatch, &'a ShaderDispatch)>,
    ) -> Result<()> {
        self.check()?;
        let mut pending = locked(&self.pending);
        for (bound, dispatch) in dispatches {
            let offset = pending.params.len();
            pending.params.extend_from_slice(bytemuck::cast_slice(&dispatch.params));
            let end = pending.params.len().next_multiple_of(PARAMS_ALIGNMENT);
            pending.params.resize(end, 0);
            pending.count += 1;
            pending.traffic += dispatch.traffic;
            pending.dispatches.push((bound, offset as u32));
            if pending.count == GROUP_DISPATCHES || (pending.traffic >= GROUP_BYTES && !pending.timing) {
                self.submit(&mut pending)?;
            }
        }
        Ok(())
    }

    /// Adds commands to the group, after its dispatches so far.
    pub fn encode(&self, pending: &mut Pending, commands: impl FnOnce(&mut CommandEncoder)) {
        let encoder =
            pending.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()));
        if !pending.dispatches.is_empty() {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (BoundDispatch { pipeline, bind_group, grid: [x, y] }, offset) in pending.dispatches.drain(..)
            {
                pass.set_pipeline(&pipeline.compiled);
                pass.set_bind_group(0, &bind_group, &[offset]);
                pass.dispatch_workgroups(x, y, 1);
            }
        }
        commands(encoder);
    }

    fn submit(&self, pending: &mut Pending) -> Result<()> {
        self.submit_with(pending, |_| {})
    }

    /// Ends the group: the tally counts it, and then come `last` commands.
    fn submit_with(&self, pending: &mut Pending, last: impl FnOnce(&mut CommandEncoder)) -> Result<()> {
        let Self { queue, params, count_group: (pipeline, bind_group), .. } = self;
        let submission = scoped(&self.device, || {
            self.encode(pending, |encoder| {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bind_group, &[]);
                pass.dispatch_workgroups(1, 1, 1);
                drop(pass);
                last(encoder);
            });
            queue.write_buffer(params, 0, &pending.params);
            queue.submit(pending.encoder.take().map(CommandEncoder::finish))
        });
        pending.params.clear();
        (pending.count, pending.traffic) = (0, 0);
        pending.submitted = pending.submitted.wrapping_add(1);
        // Only a lost device starts no submission and reports no error.
        let submission = submission.map_err(|cause| self.fail(cause))?;
        pending.in_flight.push_back(submission.ok_or_else(|| self.fail("the device was lost"))?);
        if pending.in_flight.len() > GROUPS_IN_FLIGHT {
            self.wait(pending.in_flight.pop_front())?;
        }
        self.check()
    }

    pub fn submit_pending(&self) -> Result<()> {
        let mut pending = locked(&self.pending);
        let is_empty = pending.count == 0 && pending.traffic == 0 && pending.encoder.is_none();
        if is_empty { self.check() } else { self.submit(&mut pending) }
    }

    /// For that submission, or for all.
    fn wait(&self, submission_index: Option<SubmissionIndex>) -> Result<()> {
        self.check()?;
        // wgpu has no way to report a device that is lost during the wait but to panic.
        let poll = || self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(status) => status.map(drop).map_err(|cause| self.fail(cause)),
            Err(_) => Err(self.fail("the device was lost")),
        }
    }

    /// Waits until the queue holds no memory.
    pub fn finish(&self) -> Result<()> {
        self.submit_pending().and_then(|()| self.wait(None))
    }

    /// Writes from the start of one of this crate's buffers, whose size is a multiple of 4.
    pub fn write(&self, from: &[u8], buffer: &Buffer) -> Result<()> {
        for (part, offset) in from.chunks(TRANSFER_BYTES).zip((0..).step_by(TRANSFER_BYTES)) {
            let (words, tail) = part.as_chunks::<4>();
            let mut last = [0; 4];
            last[..tail.len()].copy_from_slice(tail);

            // A write runs ahead of the next submission, and pending work may use the buffer for its last tensor.
            let mut pending = locked(&self.pending);
            if pending.count > 0 || pending.traffic >= GROUP_BYTES {
                self.submit(&mut pending)?;
            }
            scoped(&self.device, || {
                self.queue.write_buffer(buffer, offset, words.as_flattened());
                if !tail.is_empty() {
                    self.queue.write_buffer(buffer, offset + 4 * words.len() as u64, &last);
                }
            })?;
            pending.traffic += part.len().max(LEAST_UPLOAD_BYTES) as u64;
        }
        self.check()
    }

    /// Waits for all the work so far, makes sure that it ran, and shows `take` what `buffer` holds from `offset` on.
    /// That fills `staging` but for the tally at its end.
    pub fn read(
        &self,
        buffer: &Buffer,
        offset: u64,
        staging: &Buffer,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let size = staging.size() - TALLY_BYTES;
        let (sender, mapped) = mpsc::channel();
        let mut pending = locked(&self.pending);
        self.submit_with(&mut pending, |encoder| {
            encoder.copy_buffer_to_buffer(buffer, offset, staging, 0, size);
            encoder.copy_buffer_to_buffer(&self.tally, 0, staging, size, TALLY_BYTES);
            encoder.map_buffer_on_submit(staging, wgpu::MapMode::Read, .., move |result| {
                drop(sender.send(result))
            });
        })?;
        let (submission, submitted) = (pending.in_flight.back().cloned(), pending.submitted);
        drop(pending);

        self.wait(submission)?;
        // Another thread's wait may be the one that calls back.
        let Ok(Ok(())) = mapped.recv() else { return Err(self.fail("the device was lost")) };
        let view = staging.get_mapped_range(..).map_err(|cause| self.fail(cause))?;
        let (part, tally) = view.split_at(size as usize);
        // wgpu's back end for tests runs no shader, the tally included.
        if tally != submitted.to_le_bytes() && self.device.adapter_info().backend != wgpu::Backend::Noop {
            return Err(self.fail("the driver dropped some of its work"));
        }
        take(part);
        Ok(())
    }
}
