//! Scratch memory, in which the blocks of a launch meet.
//!
//! Only work that runs in order may share it. So each stream has its own, and so does each graph that a stream is
//! captured into, since a graph can be replayed anywhere.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::sys;

use super::Cuda;
use super::driver::{Capture, Stream, cu, cu_get};
use crate::Result;

const SMALLEST_BYTES: usize = 4096;

/// A scan stamps its slots with a 32-bit launch number. They are cleared long before it could come round again.
const USES_BEFORE_CLEARING: u32 = 1 << 30;

/// Kernels leave each kind of scratch in a state that the next user of that kind relies on. All start as zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// Anything.
    States,
    /// Zero between launches.
    Counters,
    /// The `Chains` of `lookback.cuh`.
    Chains,
}

/// Who holds a buffer, among the users of one stream handle.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Owner {
    zone: Zone,
    thread: Option<ThreadId>,
}

pub struct ScratchBuffer {
    owner: Owner,
    /// The capture whose graph owns the memory.
    capture: Option<u64>,
    address: u64,
    bytes: usize,
    uses: u32,
}

/// The memory of graphs that have been destroyed, with the stream to free it on. A graph's destructor may not call
/// the driver, so the next capture does.
static RETIRED: Mutex<Vec<(Stream, u64)>> = Mutex::new(Vec::new());

impl Cuda {
    /// Runs `launch` with the address of that many bytes in each zone. No other call on the stream uses scratch
    /// meanwhile, so one launch may leave results there for the next.
    pub(super) fn with_scratch<const N: usize>(
        &self,
        needs: [(Zone, usize); N],
        launch: impl FnOnce([u64; N]) -> Result<()>,
    ) -> Result<()> {
        let Some(stream) = self.stream.filter(|_| needs.iter().any(|&(_, bytes)| bytes > 0)) else {
            return launch([0; N]);
        };
        let capture = stream.capture()?;
        let thread = stream.is_per_thread().then(|| thread::current().id());
        let mut buffers = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let mut addresses = [0; N];
        for (address, (zone, bytes)) in addresses.iter_mut().zip(needs) {
            *address = Self::reserve(stream, &mut buffers, Owner { zone, thread }, capture.as_ref(), bytes)?;
        }
        launch(addresses)
    }

    fn reserve(
        stream: Stream,
        buffers: &mut Vec<ScratchBuffer>,
        owner: Owner,
        capture: Option<&Capture>,
        bytes: usize,
    ) -> Result<u64> {
        let id = capture.map(|capture| capture.id);
        // An owner has one buffer of its stream's, and remembers one of its latest capture's.
        if let Some(at) =
            buffers.iter().position(|held| held.owner == owner && held.capture.is_some() == id.is_some())
        {
            let held = &mut buffers[at];
            if held.capture == id && held.bytes >= bytes && held.uses < USES_BEFORE_CLEARING {
                held.uses += 1;
                return Ok(held.address);
            }
            buffers.swap_remove(at).release(stream);
        }
        let bytes = bytes.max(SMALLEST_BYTES).next_power_of_two();
        let address = match capture {
            Some(capture) => stream.gpu.aside(|side| allocate_for_graph(side, capture, bytes))?,
            None => allocate_zeroed(stream, bytes)?,
        };
        buffers.push(ScratchBuffer { owner, capture: id, address, bytes, uses: 1 });
        Ok(address)
    }
}

impl ScratchBuffer {
    pub fn release(self, stream: Stream) {
        if self.capture.is_some() {
            return;
        }
        // Another thread's stream cannot be named from here, so the free must wait for them all.
        if self.owner.thread.is_some_and(|thread| thread != thread::current().id()) {
            // SAFETY: the context is current.
            let _ = stream.gpu.enter(|| unsafe { cu!(cuCtxSynchronize()) });
        }
        // SAFETY: the buffer has left the list, so nothing later uses it.
        unsafe { stream.free(self.address) };
    }
}

fn allocate_zeroed(stream: Stream, bytes: usize) -> Result<u64> {
    let address = stream.allocate(bytes)?;
    // SAFETY: the memory is new, and on an error nobody has seen it.
    unsafe { stream.zero(address, bytes).inspect_err(|_| stream.free(address)).map(|()| address) }
}

/// Zeroed memory that lives as long as the graph and its instances, and adds no node to it.
fn allocate_for_graph(side: Stream, capture: &Capture, bytes: usize) -> Result<u64> {
    unsafe extern "C" fn retire(memory: *mut c_void) {
        // SAFETY: this is called once, with the box that is made below.
        let memory = unsafe { Box::from_raw(memory.cast()) };
        RETIRED.lock().unwrap_or_else(PoisonError::into_inner).push(*memory);
    }

    let retired = std::mem::take(&mut *RETIRED.lock().unwrap_or_else(PoisonError::into_inner));
    for (stream, address) in retired {
        // SAFETY: the graph that used it is gone, and its launches have ended.
        unsafe { stream.free(address) };
    }
    let address = allocate_zeroed(side, bytes)?;
    let memory: *mut (Stream, u64) = Box::into_raw(Box::new((side, address)));
    let no_sync = sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
    let hand_over = sys::CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as u32;
    // SAFETY: the graph is alive while it is being captured, and takes over the object's one reference. Whoever
    // holds the memory when a step fails gives it up.
    unsafe {
        let object = side
            .synchronize()
            .and_then(|()| cu_get!(cuUserObjectCreate(memory.cast(), Some(retire), 1, no_sync)))
            .inspect_err(|_| retire(memory.cast()))?;
        cu!(cuGraphRetainUserObject(capture.graph, object, 1, hand_over))
            .inspect_err(|_| _ = cu!(cuUserObjectRelease(object, 1)))
            .map(|()| address)
    }
}
