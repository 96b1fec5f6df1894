//! The CPU's helpers wait for their caller's next call. That must not keep the pool from anything else. And how many
//! of them pass a carry along must not show in its bits.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use rooflight::{Cast, DType, Device, Fill, LinearScan, Random, Reduce, Result, Scan, Tensor};

/// Enough to be shared among threads, which pass a carry from one to the next.
const LENGTH: usize = 1 << 19;

fn count_in_steps_of(step: i32) {
    let cpu = &Device::cpu();
    let steps: Tensor = Fill::new(step).run(cpu, DType::I32, &[LENGTH]).unwrap();
    let sums = Scan::sum().dtype(DType::I32).run(cpu, &steps).unwrap().to_vec::<i32>().unwrap();
    assert!(sums.into_iter().eq((1..=LENGTH as i32).map(|count| count * step)), "steps of {step}");
}

#[test]
fn every_thread_of_a_pool_can_be_a_caller_at_once() {
    let pool = ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| (0..200).into_par_iter().for_each(count_in_steps_of));
}

#[test]
fn callers_that_come_and_go_leave_their_helpers_behind_safely() {
    for step in 0..200 {
        std::thread::spawn(move || count_in_steps_of(step)).join().unwrap();
    }
}

#[test]
fn a_call_finishes_alone_while_the_rest_of_its_pool_is_busy() {
    let (pool, is_done) = (ThreadPoolBuilder::new().num_threads(3).build().unwrap(), AtomicBool::new(false));
    pool.broadcast(|thread| {
        if thread.index() == 0 {
            count_in_steps_of(3);
            is_done.store(true, SeqCst);
        }
        while !is_done.load(SeqCst) {
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_caller_that_never_rests_lets_the_pool_run_other_jobs() {
    let (pool, has_run) = (ThreadPoolBuilder::new().num_threads(2).build().unwrap(), AtomicBool::new(false));
    pool.scope(|scope| {
        count_in_steps_of(1);
        scope.spawn(|_| has_run.store(true, SeqCst));
        while !has_run.load(SeqCst) {
            count_in_steps_of(2);
        }
    });
}

/// The bits of every fold's results along the first axis, whole and in segments.
fn folded_bits(a: &Tensor, x: &Tensor, offsets: &Tensor) -> Result<Vec<Vec<u64>>> {
    let cpu = &Device::cpu();
    let mut results = Vec::new();
    for scan in [Scan::sum(), Scan::max(), Scan::logsumexp().exclusive(true), Scan::sum().reverse(true)] {
        results.extend([scan.axis(0).run(cpu, x)?, scan.axis(0).offsets(offsets).run(cpu, x)?]);
    }
    let linear = LinearScan::new(a).axis(0);
    results.extend([linear.run(cpu, x)?, linear.offsets(offsets).run(cpu, x)?]);
    results.extend([Scan::prod().axis(0).run(cpu, a)?, Reduce::mean().axis(0).offsets(offsets).run(cpu, x)?]);
    let bits = |result| {
        Ok(Cast::to(DType::F64).run(cpu, result)?.to_vec::<f64>()?.into_iter().map(f64::to_bits).collect())
    };
    results.iter().map(bits).collect()
}

#[test]
fn any_number_of_threads_gives_the_same_bits() -> Result<()> {
    let cpu = &Device::cpu();
    let mut factors: Vec<f32> = (0..2 * LENGTH).map(|at| 1.0 - (at % 7) as f32 * 1e-6).collect();
    // Their products leave the range, so the next stretch must wait for this one's results.
    factors[LENGTH..][..4].copy_from_slice(&[1e-30, 1e-30, 1e30, 1e30]);
    factors[LENGTH * 7 / 4] = f32::INFINITY;
    for width in [1, 2, 32] {
        let (length, shape) = (2 * LENGTH / width, [2 * LENGTH / width, width]);
        let offsets = [0, 3, 3, 70, 1001, length * 5 / 6, length].map(|offset| offset as i64);
        let offsets = Tensor::from_slice(cpu, &offsets, &[offsets.len()])?;
        let (a, x) =
            (Tensor::from_slice(cpu, &factors, &shape)?, Random::normal(5).run(cpu, DType::F32, &shape)?);
        let on = |threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| folded_bits(&a, &x, &offsets))
        };
        for (number, (alone, shared)) in on(1)?.into_iter().zip(on(3)?).enumerate() {
            assert!(alone == shared, "result {number} of {width} columns");
        }
    }
    Ok(())
}
