//! Threads of our own, so that rayon's stay free for the kernels under test, and the memory they may use.

use std::num::NonZero;
use std::sync::Mutex;
use std::thread;

use rooflight::{Device, Result, testing};

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Hands out `items` in order to `threads` threads.
pub fn for_each<T>(threads: usize, items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let next = || items.lock().expect("taking an item does not panic").next();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}

/// The bytes of the host's memory that this process occupies.
pub fn resident_memory() -> usize {
    let (mut system, own) = (sysinfo::System::new(), sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    system.process(own).expect("this process is running").memory() as usize
}

/// The bytes that `device` can still allocate. wgpu does not say, so there it is a guess of two bindings' worth.
pub fn free_memory(device: &Device) -> Result<usize> {
    let bindings = testing::wgpu_traits(device).map_or(usize::MAX, |traits| 2 * traits.binding_limit);
    Ok(testing::free_memory(device)?.unwrap_or_else(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        system.available_memory().min(limit).min(bindings as u64) as usize
    }))
}
