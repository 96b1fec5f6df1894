//! Running out of memory on the devices that take the host's, which promises more than it has unless it is capped.
//! The cap holds for the whole process, so this file has one test. CUDA's case is in the suite.
#![cfg(target_os = "linux")]

use rlimit::Resource;
use rooflight::{DType, Device, ErrorKind, Reduce, Result, Scan, Tensor, testing};

const PIECE: usize = 512 << 20;

fn address_space() -> usize {
    let status = std::fs::read_to_string("/proc/self/statm").unwrap();
    status.split(' ').next().unwrap().parse::<usize>().unwrap() * region::page::size()
}

fn recovers(device: &Device) -> Result<()> {
    let one = Tensor::from_slice(device, &[1u8], &[1])?;
    let count = |len: usize| {
        let counts = Scan::sum().dtype(DType::I32).run(device, one.view().broadcast_to(&[len])?)?;
        Reduce::max().run(device, &counts)?.to_vec::<i32>()
    };
    // Threads and compilers take their share first.
    let len = PIECE / 32;
    assert_eq!(count(len)?, [len as i32]);

    let (soft, hard) = Resource::AS.get().unwrap();
    Resource::AS.set((address_space() + 5 * PIECE / 2) as u64, hard).unwrap();
    let piece = || Tensor::zeros(device, DType::U8, &[PIECE]);
    let held = [piece()?, piece()?];
    let refusals = [piece().map(drop), count(PIECE / 4).map(drop)];
    drop(held);
    // Of another size, so that a device that keeps freed buffers must let them go.
    let again = Tensor::zeros(device, DType::U8, &[3 * PIECE / 2]).and_then(|_larger| count(len));
    Resource::AS.set(soft, hard).unwrap();

    for refusal in refusals {
        let error = refusal.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(error.to_string().ends_with(&format!("{device} cannot allocate {PIECE} bytes")), "{error}");
    }
    assert_eq!(again?, [len as i32]);
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_error_after_which_the_device_works() -> Result<()> {
    let software = |device: &Device| testing::wgpu_traits(device).is_some_and(|traits| traits.software);
    Device::all().into_iter().filter(software).chain([Device::cpu()]).try_for_each(|device| recovers(&device))
}
