//! An engine that runs its dispatches on the CPU.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rooflight::metal::{Dispatch, Engine, Failure};

use crate::caller::with_caller;
use crate::clang::{Clang, Maths};
use crate::memory::EmulatedBuffer;
use crate::rules::{BoundBuffer, RecordedDispatch};
use crate::threadgroups::EmulatedKernel;

/// The dispatches in one command buffer.
const COMMITTED_AT: usize = 50;

/// Whose encoder it stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoder {
    /// Serial, and with wgpu's rules for bindings.
    Wgpu,
    /// Concurrent, as candle's is: it puts a barrier only where the marks of reads and writes ask for one.
    Engine,
}

/// Nothing runs until a command buffer is full or someone waits, so that memory which is reused or written from the
/// host too soon shows in the results.
pub struct Emulator {
    encoder: Encoder,
    maths: Maths,
    clang: Clang,
    queued: Mutex<Vec<(Arc<EmulatedKernel>, RecordedDispatch)>>,
    compiled: AtomicUsize,
    waits: AtomicUsize,
}

impl Emulator {
    /// Fails if there is no clang.
    pub fn new(encoder: Encoder, maths: Maths) -> Result<Self> {
        let (clang, [compiled, waits]) = (Clang::new(maths)?, [0, 0].map(AtomicUsize::new));
        Ok(Self { encoder, maths, clang, queued: Mutex::default(), compiled, waits })
    }

    /// The shaders that it has been given.
    pub fn compiled(&self) -> usize {
        self.compiled.load(Ordering::Relaxed)
    }

    /// How often it has been asked to wait.
    pub fn waits(&self) -> usize {
        self.waits.load(Ordering::Relaxed)
    }

    /// Between two barriers, the last dispatch runs first.
    fn commit(&self, queued: &mut Vec<(Arc<EmulatedKernel>, RecordedDispatch)>) -> Result<()> {
        let concurrent = self.encoder == Encoder::Engine;
        let all = std::mem::take(queued);
        let mut rest = &all[..];
        while !rest.is_empty() {
            let is_free =
                |&next: &usize| concurrent && !rest[..next].iter().any(|own| rest[next].1.follows(&own.1));
            let (together, later) = rest.split_at(1 + (1..rest.len()).take_while(is_free).count());
            together.iter().rev().try_for_each(|(kernel, command)| kernel.run(command, concurrent))?;
            rest = later;
        }
        Ok(())
    }

    fn checked(
        &self,
        dispatch: &Dispatch<'_, EmulatedBuffer, Arc<EmulatedKernel>>,
    ) -> Result<(Arc<EmulatedKernel>, RecordedDispatch)> {
        let bound = |own: &rooflight::metal::Binding<EmulatedBuffer>| BoundBuffer {
            slot: own.slot,
            buffer: own.buffer.clone(),
            offset: own.offset,
            length: own.length,
            written: own.written,
        };
        let command = RecordedDispatch {
            bytes: dispatch
                .bytes
                .iter()
                .map(|(slot, bytes)| (*slot, EmulatedBuffer::holding(bytes)))
                .collect(),
            buffers: dispatch.buffers.iter().map(bound).collect(),
            threadgroup_memory: dispatch.threadgroup_memory.to_vec(),
            threadgroups: dispatch.threadgroups,
            threads: dispatch.threads,
        };
        command.check_for_metal(&dispatch.pipeline.signature)?;
        // The copy of bytes has no slot for naga's sizes. wgpu uploads and downloads by other means.
        if self.encoder == Encoder::Wgpu && command.bytes.len() > 1 {
            command.check_for_wgpu()?;
        }
        Ok((dispatch.pipeline.clone(), command))
    }
}

// SAFETY: `commit` keeps the order that the marks ask for, and a command holds its kernel and its buffers.
unsafe impl Engine for Emulator {
    type Buffer = EmulatedBuffer;
    type Pipeline = Arc<EmulatedKernel>;

    fn name(&self) -> String {
        let whose = if self.encoder == Encoder::Wgpu { "wgpu" } else { "an engine" };
        let maths = if self.maths == Maths::Safe { "safe" } else { "fast" };
        format!("MSL by clang, as {whose} binds it, with {maths} maths")
    }

    fn compile(&self, source: &str, function: &str) -> Result<Arc<EmulatedKernel>, Failure> {
        self.compiled.fetch_add(1, Ordering::Relaxed);
        let (text, signature) = with_caller(source, function)?;
        // SAFETY: it is the library of that text.
        Ok(Arc::new(unsafe { EmulatedKernel::load(&self.clang.library(&text)?, signature) }?))
    }

    fn allocate(&self, bytes: usize) -> Result<EmulatedBuffer, Failure> {
        Ok(EmulatedBuffer::poisoned(bytes)?)
    }

    fn encode(
        &self,
        dispatches: &[Dispatch<'_, EmulatedBuffer, Arc<EmulatedKernel>>],
    ) -> Result<(), Failure> {
        let commands =
            dispatches.iter().map(|dispatch| self.checked(dispatch)).collect::<Result<Vec<_>>>()?;
        let mut queued = self.queued.lock().expect("running does not panic");
        queued.extend(commands);
        if queued.len() >= COMMITTED_AT {
            self.commit(&mut queued)?;
        }
        Ok(())
    }

    fn wait(&self) -> Result<(), Failure> {
        self.waits.fetch_add(1, Ordering::Relaxed);
        Ok(self.commit(&mut self.queued.lock().expect("running does not panic"))?)
    }
}
