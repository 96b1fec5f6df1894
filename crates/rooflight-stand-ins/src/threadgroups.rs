//! Runs a compiled kernel: one threadgroup after another, each thread on a fiber, in SIMD groups of 32.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use libloading::Library;
use rooflight::metal::Buffer;

use crate::caller::SlotNeeds;
use crate::memory::{EmulatedBuffer, POISON};
use crate::rules::{RecordedDispatch, SLOTS};

const LANES: usize = 32;
const BARRIER: u32 = u32::MAX;
/// Unoptimised frames are large.
const STACK_BYTES: usize = 1 << 20;

/// As in `emulator.h`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct SlotArgument {
    data: *mut u8,
    length: usize,
}

/// As in `emulator.h`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Thread {
    buffers: *const SlotArgument,
    shared: *const SlotArgument,
    group: [u32; 2],
    index: u32,
    fault: *mut *const c_char,
    fiber: *const Yielder<u32, Wait>,
    wait: unsafe extern "C" fn(*const Yielder<u32, Wait>, u32, u32, u32) -> u32,
}

/// Where a thread stands: at a barrier, or offering a word for that of a lane.
#[derive(Clone, Copy)]
struct Wait {
    line: u32,
    word: u32,
    lane: u32,
}

unsafe extern "C" fn wait(fiber: *const Yielder<u32, Wait>, line: u32, word: u32, lane: u32) -> u32 {
    // SAFETY: a kernel that waits runs on that fiber.
    unsafe { &*fiber }.suspend(Wait { line, word, lane })
}

type FiberBody = unsafe extern "C" fn(*mut c_void);

/// A compiled kernel.
pub struct EmulatedKernel {
    pub(crate) signature: SlotNeeds,
    run_thread: unsafe extern "C" fn(*const Thread),
    with_metals_floats: unsafe extern "C" fn(FiberBody, *mut c_void),
    _library: Library,
}

thread_local! {
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

impl EmulatedKernel {
    /// # Safety
    /// The library was compiled from what `caller.rs` wrote for that signature.
    pub(crate) unsafe fn load(path: &Path, signature: SlotNeeds) -> Result<Self> {
        // SAFETY: it has no initialisers, and these two functions.
        unsafe {
            let library = Library::new(path)?;
            let (run_thread, with_metals_floats) =
                (*library.get("run_thread")?, *library.get("with_metals_floats")?);
            Ok(Self { signature, run_thread, with_metals_floats, _library: library })
        }
    }

    /// Metal promises no order of threadgroups or of SIMD groups, so they may go `backwards`.
    pub(crate) fn run(&self, command: &RecordedDispatch, backwards: bool) -> Result<()> {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: it is the closure below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        let mut outcome = Ok(());
        let mut work: &mut dyn FnMut() = &mut || outcome = self.run_grid(command, backwards);
        // SAFETY: it only calls back, and nothing here computes with floats.
        unsafe { (self.with_metals_floats)(call, (&raw mut work).cast()) };
        outcome
    }

    fn run_grid(&self, command: &RecordedDispatch, backwards: bool) -> Result<()> {
        let whole =
            |memory: &EmulatedBuffer| SlotArgument { data: memory.contents(), length: memory.length() };
        let mut buffers = [SlotArgument::default(); SLOTS];
        command.bytes.iter().for_each(|(slot, bytes)| buffers[*slot] = whole(bytes));
        for own in &command.buffers {
            buffers[own.slot] =
                SlotArgument { data: own.buffer.contents().wrapping_add(own.offset), length: own.length };
        }
        let memory = command
            .threadgroup_memory
            .iter()
            .map(|&length| EmulatedBuffer::poisoned(length))
            .collect::<Result<Vec<_>>>()?;
        let (shared, fault): (Vec<_>, _) = (memory.iter().map(whole).collect(), Cell::new(std::ptr::null()));

        let [width, height] = command.threadgroups;
        for group in in_order(width * height, backwards) {
            // SAFETY: each is the whole of a buffer of this function's.
            shared.iter().for_each(|own| unsafe { own.data.write_bytes(POISON, own.length) });
            let first = Thread {
                buffers: buffers.as_ptr(),
                shared: shared.as_ptr(),
                group: [group % width, group / width].map(|place| place as u32),
                index: 0,
                fault: fault.as_ptr(),
                fiber: std::ptr::null(),
                wait,
            };
            if self.signature.cooperates {
                self.run_on_fibers(first, command.threads, backwards)?;
            } else {
                for index in in_order(command.threads, backwards) {
                    // SAFETY: the kernel checks its accesses against these arguments, and never waits.
                    unsafe { (self.run_thread)(&Thread { index: index as u32, ..first }) };
                }
            }
            if !fault.get().is_null() {
                // SAFETY: a fault is a literal of the library's.
                bail!("{}, in threadgroup {group}", unsafe { CStr::from_ptr(fault.get()) }.to_string_lossy());
            }
        }
        Ok(())
    }

    fn run_on_fibers(&self, first: Thread, threads: usize, backwards: bool) -> Result<()> {
        let (mut stacks, run_thread) = (STACKS.take(), self.run_thread);
        while stacks.len() < threads {
            stacks.push(DefaultStack::new(STACK_BYTES)?);
        }
        let start = |(index, stack)| {
            // SAFETY: the kernel checks its accesses against these arguments, and waits through this fiber.
            Coroutine::with_stack(stack, move |fiber, _| unsafe {
                run_thread(&Thread { index, fiber, ..first })
            })
        };
        let mut fibers: Vec<_> = (0..).zip(stacks).map(start).collect();
        let outcome = schedule(&mut fibers, backwards);
        let stop = |mut fiber: Fiber| {
            // SAFETY: a kernel's frames own nothing.
            unsafe { fiber.force_reset() };
            fiber.into_stack()
        };
        STACKS.set(fibers.into_iter().map(stop).collect());
        outcome
    }
}

type Fiber = Coroutine<u32, Wait, (), DefaultStack>;

fn in_order(count: usize, backwards: bool) -> impl Iterator<Item = usize> {
    (0..count).map(move |number| if backwards { count - 1 - number } else { number })
}

/// Each SIMD group runs on to the next barrier before another starts, so that a missing barrier shows.
fn schedule(fibers: &mut [Fiber], backwards: bool) -> Result<()> {
    loop {
        let mut stops = Vec::with_capacity(fibers.len());
        for group in in_order(fibers.len() / LANES, backwards) {
            stops.extend(run_to_barrier(&mut fibers[group * LANES..][..LANES])?);
        }
        match stops.iter().flatten().next() {
            None => return Ok(()),
            Some(line) => {
                ensure!(
                    stops.iter().all(|stop| *stop == Some(*line)),
                    "some threads skip the barrier in line {line}"
                )
            }
        }
    }
}

/// The line of the barrier at which each lane waits, unless it has ended.
fn run_to_barrier(lanes: &mut [Fiber]) -> Result<[Option<u32>; LANES]> {
    let resume = |fiber: &mut Fiber, word| match fiber.resume(word) {
        CoroutineResult::Yield(wait) => Some(wait),
        CoroutineResult::Return(()) => None,
    };
    let mut waits: [_; LANES] = std::array::from_fn(|lane| resume(&mut lanes[lane], 0));
    while waits.iter().flatten().any(|wait| wait.lane != BARRIER) {
        let offered = waits;
        for (lane, own) in offered.iter().enumerate() {
            let Some(own) = own.filter(|own| own.lane != BARRIER) else { continue };
            ensure!(
                (own.lane as usize) < LANES,
                "the shuffle in line {} asks for lane {}",
                own.line,
                own.lane
            );
            // A lane that is elsewhere gives anything.
            let source = offered[own.lane as usize].filter(|source| source.line == own.line);
            waits[lane] = resume(
                &mut lanes[lane],
                source.map_or(u32::from_ne_bytes([POISON; 4]), |source| source.word),
            );
        }
    }
    Ok(waits.map(|wait| wait.map(|wait| wait.line)))
}
