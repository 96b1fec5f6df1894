//! What the CPU allocates besides its results. The counts are the process's, so this file has one test.

use std::alloc::{GlobalAlloc, Layout as Block, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rooflight::{
    Binary, DType, Dequantize, Device, Expr, Fused, LayerNorm, Quantize, Random, Reduce, Result, RmsNorm,
    Rope, Sample, Scan, Softmax, Tensor, Unary, View,
};

const THREADS: usize = 3;
const BYTES_PER_THREAD: usize = 2 << 20;

static CALLS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, block: Block) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        PEAK.fetch_max(LIVE.fetch_add(block.size(), Relaxed) + block.size(), Relaxed);
        // SAFETY: the conditions are the caller's.
        unsafe { System.alloc(block) }
    }

    unsafe fn dealloc(&self, address: *mut u8, block: Block) {
        LIVE.fetch_sub(block.size(), Relaxed);
        // SAFETY: the conditions are the caller's.
        unsafe { System.dealloc(address, block) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Op<'a> = (&'a str, &'a mut (dyn FnMut() -> Result<()> + Send));

/// Hands `check` each op on a tensor of this dtype and shape, with its output ready.
fn each_op(dtype: DType, [rows, length]: [usize; 2], mut check: impl FnMut(Op<'_>)) -> Result<()> {
    let cpu = &Device::cpu();
    let [x, mut out] = [1, 2].map(|seed| Random::normal(seed).run(cpu, dtype, &[rows, length]).unwrap());
    let (weight, table) =
        (Tensor::zeros(cpu, dtype, &[length])?, Tensor::zeros(cpu, dtype, &[rows, length / 2])?);
    let turned: View = x.view().reshape(&[length, rows])?.transpose(0, 1)?;

    check(("add", &mut || Binary::add().run_into(cpu, &x, &x, &mut out)));
    check(("add of a transpose", &mut || Binary::add().run_into(cpu, &x, turned, &mut out)));
    check(("scale", &mut || Binary::multiply().run_into(cpu, &x, 0.5, &mut out)));
    check(("gelu", &mut || Unary::gelu().run_into(cpu, &x, &mut out)));
    check(("rms_norm", &mut || RmsNorm::new(1e-5).weight(&weight).run_into(cpu, &x, &mut out)));
    check(("layer_norm", &mut || LayerNorm::new(1e-5).bias(&weight).run_into(cpu, &x, &mut out)));
    check(("rope", &mut || Rope::new(&table, &table).run_into(cpu, &x, &mut out)));
    check(("normal", &mut || Random::normal(3).run_into(cpu, &mut out)));
    if rows > 1 {
        let unit = Expr::from(&x).exp().rms_norm(RmsNorm::new(1e-5));
        let centred = &unit - unit.reduce(Reduce::mean().axis(-1).keepdims(true));
        check(("a row program", &mut || centred.run_into(cpu, &mut out)));
        let (both, mut sums) = (
            Fused::new([centred, unit.reduce(Reduce::sum().axis(0))]),
            Tensor::zeros(cpu, dtype, &[length])?,
        );
        check(("a sum over rows", &mut || both.run_into(cpu, [out.view_mut(), sums.view_mut()])));

        // A second pass would need a temporary.
        let (sum, op) = (Expr::from(&x) + &x, Quantize::to(DType::F8E4M3));
        let mut q = Tensor::zeros(cpu, DType::F8E4M3, &[rows, length])?;
        for (y, group) in [(sum.rms_norm(RmsNorm::new(1e-5)), length), (sum.silu() * &x, 16.min(length))] {
            let mut scales = Tensor::zeros(cpu, DType::F32, &[rows, length / group])?;
            let all = Fused::new(y.quantize(op.group(group)).into_iter().chain([sum.clone()]));
            check(("quantize", &mut || all.run_into(cpu, [&mut q, &mut scales, &mut out])));
            check(("dequantize", &mut || Dequantize::new(&scales).run_into(cpu, &q, &mut out)));
        }
    }
    // Sampling allocates its lists, and has a limit on the length. A hot row makes every token a candidate.
    if rows > 1 && length <= 1 << 18 {
        let mut tokens = Tensor::zeros(cpu, DType::I64, &[rows])?;
        let hot = Sample::new(1, 0).temperature(100.0).top_k(length as u64 - 1).top_p(0.99);
        check(("sample", &mut || hot.run_into(cpu, &x, &mut tokens)));
    }
    for (axis, kept) in [(1, rows), (0, length)] {
        let (mut values, mut indices) =
            (Tensor::zeros(cpu, dtype, &[kept])?, Tensor::zeros(cpu, DType::I64, &[kept])?);
        check(("softmax", &mut || Softmax::new().axis(axis).run_into(cpu, &x, &mut out)));
        check(("cumsum", &mut || Scan::sum().axis(axis).run_into(cpu, &x, &mut out)));
        check(("sum", &mut || Reduce::sum().axis(axis).run_into(cpu, &x, &mut values)));
        check(("var", &mut || Reduce::var().axis(axis).run_into(cpu, &x, &mut values)));
        check(("argmax", &mut || Reduce::argmax().axis(axis).run_into(cpu, &x, &mut indices)));
        // Building an expression allocates.
        if rows > 1 {
            let fused = (Expr::from(&x) - turned).powi(2).reduce(Reduce::mean().axis(axis));
            check(("fused", &mut || fused.run_into(cpu, &mut values)));
        }
    }
    Ok(())
}

#[test]
fn small_calls_allocate_nothing_and_large_ones_little() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        each_op(dtype, [1, 64], |(name, op)| {
            // A thread's first call gets its buffers.
            op().unwrap();
            let before = CALLS.load(Relaxed);
            op().unwrap();
            assert_eq!(CALLS.load(Relaxed), before, "{name} of {dtype} allocated");
        })?;
    }
    for dtype in [DType::F32, DType::BF16] {
        for shape in [[1, 1 << 22], [14, 300_000], [16, 1 << 18], [2048, 2048], [1 << 20, 4]] {
            each_op(dtype, shape, |(name, op)| {
                // New threads have no buffers yet.
                let pool = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap();
                let before = LIVE.load(Relaxed);
                PEAK.store(before, Relaxed);
                pool.install(op).unwrap();
                let (extra, input) = (PEAK.load(Relaxed) - before, shape[0] * shape[1] * dtype.size());
                assert!(
                    extra <= input / 100 + THREADS * BYTES_PER_THREAD,
                    "{name} of {dtype} {shape:?} took {extra} bytes"
                );
            })?;
        }
    }
    Ok(())
}
