//! The shaders' driver on an engine.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::engine::{Binding, Buffer, Dispatch, Engine, Failure};
use crate::backend::Place;
use crate::error::{Error, Result, ensure, error};
use crate::lock::locked;
use crate::wgsl::binding::End;
use crate::wgsl::buffers::{Buffers, LARGEST_BUFFER, size_class, split_address};
use crate::wgsl::tuning::THREADS;
use crate::wgsl::variant::{Key, Variants};
use crate::wgsl::{self, Driver, msl};

/// What freed tensors and scratch may hold on to. It is little, since the engine has most of the memory.
const IDLE_BYTES: u64 = 64 << 20;
/// Uploads and downloads go in parts of this size.
const TRANSFER_BYTES: usize = 64 << 20;
/// What one threadgroup of `copy_bytes.metal` copies.
const COPIED_BYTES: usize = 16 * THREADS;
/// Metal needs no coarser alignment of a device buffer's offset.
const OFFSET_ALIGNMENT: usize = 16;

type Encoded<'a, E> = Dispatch<'a, <E as Engine>::Buffer, <E as Engine>::Pipeline>;

struct Compiled<P> {
    pipeline: P,
    params_bytes: usize,
    threadgroup_memory: Vec<usize>,
}

pub struct EngineDriver<E: Engine> {
    pub engine: E,
    pub buffers: Mutex<Buffers<E::Buffer>>,
    place: Place,
    variants: Variants<Compiled<E::Pipeline>>,
    copy_bytes: OnceLock<E::Pipeline>,
}

impl<E: Engine> EngineDriver<E> {
    pub fn new(engine: E) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let place = Place::Metal(COUNT.fetch_add(1, Ordering::Relaxed));
        Self {
            engine,
            buffers: Mutex::default(),
            place,
            variants: Variants::default(),
            copy_bytes: OnceLock::new(),
        }
    }

    fn failed(&self, cause: Failure) -> Error {
        error!(Backend, "{}: {cause}", self.place)
    }

    fn new_buffer(&self, bytes: usize) -> Result<E::Buffer> {
        let retry = |_| {
            locked(&self.buffers).drop_idle();
            self.engine.allocate(bytes)
        };
        let buffer = self.engine.allocate(bytes).or_else(retry);
        buffer.map_err(|cause| error!(OutOfMemory, "{} cannot allocate {bytes} bytes: {cause}", self.place))
    }

    /// The buffer that holds an address, and the offset into it.
    fn locate(&self, address: usize) -> Result<(E::Buffer, usize)> {
        let (number, offset) = split_address(address);
        Ok((locked(&self.buffers).get(number)?.0.clone(), offset as usize))
    }

    fn compiled(&self, key: &Key) -> Result<Arc<Compiled<E::Pipeline>>> {
        self.variants.get(key, |module| {
            let msl::Translation { source, function, params_bytes, threadgroup_memory } =
                msl::translate(&module, key.binding_count())?;
            let pipeline = self.engine.compile(&source, &function).map_err(|words| key.refused(words))?;
            Ok(Compiled { pipeline, params_bytes, threadgroup_memory })
        })
    }

    /// Each side is a buffer and an offset of whole words.
    fn copy(
        &self,
        from: (E::Buffer, usize),
        to: (E::Buffer, usize),
        length: usize,
    ) -> Result<Encoded<'_, E>> {
        if self.copy_bytes.get().is_none() {
            let pipeline = self.engine.compile(include_str!("copy_bytes.metal"), "copy_bytes");
            _ = self.copy_bytes.set(pipeline.map_err(|cause| self.failed(cause))?);
        }
        let extent = [length, COPIED_BYTES, THREADS].map(|count| count as u32);
        let bind = |slot, (buffer, offset), written| Binding { slot, buffer, offset, length, written };
        Ok(Dispatch {
            pipeline: self.copy_bytes.wait(),
            bytes: vec![(0, bytemuck::cast_slice(&extent).to_vec())],
            buffers: vec![bind(1, from, false), bind(2, to, true)],
            threadgroup_memory: &[],
            threadgroups: [length.div_ceil(COPIED_BYTES), 1],
            threads: THREADS,
        })
    }

    /// Adds one dispatch to `encoded`, between the copies of its tails, and their memory to `scratch`.
    fn describe<'a>(
        &'a self,
        (dispatch, compiled): (&wgsl::ShaderDispatch, &'a Compiled<E::Pipeline>),
        encoded: &mut Vec<Encoded<'a, E>>,
        scratch: &mut Vec<usize>,
    ) -> Result<()> {
        let (mut buffers, mut tails, mut copies_back) = (Vec::new(), Vec::new(), Vec::new());
        for ((slot, binding), window) in (1..).zip(&dispatch.key.bindings).zip(&dispatch.windows) {
            let buffer = locked(&self.buffers).get(window.buffer)?.0.clone();
            let (offset, length, written) =
                (window.offset as usize, window.size as usize / 4 * 4, binding.writable);
            let mut words = Binding { slot, buffer, offset, length, written };
            if binding.end == End::InWord {
                scratch.push(self.allocate(2 * OFFSET_ALIGNMENT)?);
                let (own, stand_in) =
                    ((words.buffer.clone(), offset + length), self.locate(scratch[scratch.len() - 1])?);
                encoded.push(self.copy(own.clone(), stand_in.clone(), window.size as usize % 4)?);
                if binding.atomic {
                    copies_back.push(self.copy(stand_in.clone(), own, window.size as usize % 4)?);
                }
                // Metal wants room for one element even in an array that is never touched.
                if length == 0 {
                    words = Binding {
                        slot,
                        buffer: stand_in.0.clone(),
                        offset: OFFSET_ALIGNMENT,
                        length: 4,
                        written,
                    };
                }
                let slot = 1 + dispatch.windows.len() + tails.len();
                tails.push(Binding { slot, buffer: stand_in.0, offset: 0, length: 4, written });
            }
            buffers.push(words);
        }
        buffers.append(&mut tails);

        let mut params = bytemuck::cast_slice(&dispatch.params).to_vec();
        params.resize(compiled.params_bytes, 0);
        let sizes = buffers.iter().flat_map(|binding| (binding.length as u32).to_ne_bytes()).collect();
        encoded.push(Dispatch {
            pipeline: &compiled.pipeline,
            bytes: vec![(0, params), (1 + buffers.len(), sizes)],
            buffers,
            threadgroup_memory: &compiled.threadgroup_memory,
            threadgroups: dispatch.grid.map(|extent| extent as usize),
            threads: THREADS,
        });
        encoded.append(&mut copies_back);
        Ok(())
    }

    fn encode(&self, dispatches: &[Encoded<'_, E>]) -> Result<()> {
        self.engine.encode(dispatches).map_err(|cause| self.failed(cause))
    }
}

impl<E: Engine> Driver for EngineDriver<E> {
    fn place(&self) -> Place {
        self.place
    }

    fn api(&self) -> &'static str {
        "Metal"
    }

    fn description(&self) -> String {
        format!("{} (Metal, on an engine's encoder)", self.engine.name())
    }

    fn allocate(&self, bytes: usize) -> Result<usize> {
        ensure!(bytes as u64 <= LARGEST_BUFFER, OutOfMemory, "{} cannot allocate {bytes} bytes", self.place);
        let size = size_class(bytes as u64);
        if let Some(address) = locked(&self.buffers).reuse(size) {
            return Ok(address);
        }
        let buffer = self.new_buffer(size as usize)?;
        Ok(locked(&self.buffers).insert(buffer, size))
    }

    fn free(&self, address: usize) {
        locked(&self.buffers).free(address, IDLE_BYTES, drop);
    }

    fn buffer_size(&self, number: usize) -> Result<u64> {
        locked(&self.buffers).get(number).map(|(_, size)| size)
    }

    /// Queued work may still use the buffer for its last tensor, so the GPU does the writing, in its turn.
    fn upload(&self, from: &[u8], to: usize) -> Result<()> {
        for (part, at) in from.chunks(TRANSFER_BYTES).zip((to..).step_by(TRANSFER_BYTES)) {
            let staging = self.new_buffer(part.len())?;
            // SAFETY: the buffer has room, and nothing else uses it yet.
            unsafe { staging.contents().copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            self.encode(&[self.copy((staging, 0), self.locate(at)?, part.len())?])?;
        }
        Ok(())
    }

    /// The host cannot see a buffer in private storage, so the GPU copies it out.
    fn download(&self, from: usize, bytes: usize, take: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let lead = from % OFFSET_ALIGNMENT;
        let staging = self.new_buffer(lead + bytes.min(TRANSFER_BYTES))?;
        for at in (0..bytes).step_by(TRANSFER_BYTES) {
            let length = TRANSFER_BYTES.min(bytes - at);
            self.encode(&[self.copy(
                self.locate(from - lead + at)?,
                (staging.clone(), 0),
                lead + length,
            )?])?;
            self.synchronize()?;
            // SAFETY: the copy has filled that much, and has ended.
            take(at, unsafe { std::slice::from_raw_parts(staging.contents().add(lead), length) });
        }
        Ok(())
    }

    fn run(&self, dispatches: &[wgsl::ShaderDispatch]) -> Result<()> {
        let compiled = dispatches.iter().map(|own| self.compiled(&own.key)).collect::<Result<Vec<_>>>()?;
        let (mut encoded, mut scratch) = (Vec::new(), Vec::new());
        let mut each = dispatches.iter().zip(compiled.iter().map(Arc::as_ref));
        let outcome = each.try_for_each(|own| self.describe(own, &mut encoded, &mut scratch));
        let outcome = outcome.and_then(|()| self.encode(&encoded));
        scratch.into_iter().for_each(|address| self.free(address));
        outcome
    }

    /// The engine decides when to commit.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.engine.wait().map_err(|cause| self.failed(cause))
    }
}
