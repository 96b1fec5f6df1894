//! Remembers the launches of softmax and the norms. To work one out from its program takes a sixth as long as the
//! launch itself, and a model makes the same few again and again.

use std::cell::RefCell;

use arrayvec::ArrayVec;
use foldhash::HashMap;

use super::Cuda;
use super::kernel::{CompileTarget, Launch};
use super::row_program;
use super::tuning::VECTOR_BYTES;
use crate::plan::{Lines, NormPlan, Origin, RowsPlan, SoftmaxPlan};
use crate::{MAX_RANK, Result};

/// A thread that has met more starts afresh.
const MOST_REMEMBERED: usize = 256;
const OPERANDS: usize = 6;

/// All that decides a launch, but for where its operands are.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    gpu: CompileTarget,
    words: ArrayVec<u64, { 6 + OPERANDS + 5 * MAX_RANK }>,
}

struct Remembered {
    launch: Launch,
    /// Each word of the parameters that is an address, with the number of its operand.
    addresses: ArrayVec<(usize, usize), OPERANDS>,
}

thread_local! {
    static LAUNCHES: RefCell<HashMap<Likeness, Remembered>> = RefCell::default();
}

pub unsafe fn softmax(cuda: &Cuda, plan: &SoftmaxPlan) -> Result<()> {
    let &SoftmaxPlan { out, x, mask, log, scale, softcap, causal, is_last_axis, ref lines } = plan;
    let (first_end, window) = causal.map_or((0, 0), |causal| (causal.first_end as u64, causal.window as u64));
    let flags = u64::from(log) << 1 | u64::from(is_last_axis);
    let options = [0, flags, scale.to_bits(), softcap.map_or(0, f64::to_bits), first_end, window];
    // SAFETY: the plan is valid, and these are all its parts.
    unsafe { run(cuda, options, &[Some(out), Some(x), mask], lines, is_last_axis, |run| plan.as_rows(run)) }
}

pub unsafe fn norm(cuda: &Cuda, plan: &NormPlan) -> Result<()> {
    let &NormPlan { out, x, residual, weight, bias, centred, eps, weight_offset, ref lines } = plan;
    let [weight_step, bias_step] =
        [weight, bias].map(|values| values.map_or(0, |values| values.stride as u64));
    let options = [1, centred.into(), eps.to_bits(), weight_offset.to_bits(), weight_step, bias_step];
    let [weight, bias] = [weight, bias].map(|values| values.map(|values| values.origin));
    let (addend, sum) = residual.map(|residual| (residual.addend, residual.sum)).unzip();
    // SAFETY: the plan is valid, and these are all its parts.
    unsafe {
        run(cuda, options, &[Some(out), Some(x), addend, sum, weight, bias], lines, true, |run| {
            plan.as_rows(run)
        })
    }
}

type RunRows<'a> = &'a mut dyn FnMut(&RowsPlan) -> Result<()>;

/// # Safety
/// `as_rows` gives a valid plan, which depends on nothing but the other arguments.
#[inline(always)]
unsafe fn run(
    cuda: &Cuda,
    options: [u64; 6],
    operands: &[Option<Origin>],
    lines: &Lines<4>,
    is_last_axis: bool,
    as_rows: impl FnOnce(RunRows<'_>) -> Result<()>,
) -> Result<()> {
    let address = |operand: &Option<Origin>| operand.map_or(0, |origin| origin.address.addr() as u64);
    let number_of = |at: u64| operands.iter().position(|operand| address(operand) == at);
    let mut likeness = Likeness { gpu: cuda.target(), words: ArrayVec::new() };
    likeness.words.extend(options);
    for operand in operands {
        // Its dtype and alignment, and the first operand that is in the same place.
        let (at, dtype) = (address(operand), operand.map_or(0, |origin| 1 + origin.dtype as u64));
        likeness
            .words
            .push(dtype << 16 | (at % VECTOR_BYTES as u64) << 8 | number_of(at).unwrap_or(0) as u64);
    }
    for axis in lines.outer.iter().chain([&lines.line]) {
        likeness.words.push(axis.extent as u64);
        likeness.words.extend(axis.strides.map(|stride| stride as u64));
    }

    let replayed = LAUNCHES.try_with(|launches| {
        let mut launches = launches.borrow_mut();
        let Remembered { launch, addresses } = launches.get_mut(&likeness)?;
        addresses.iter().for_each(|&(word, operand)| launch.words[word] = address(&operands[operand]));
        // SAFETY: it is the launch that this plan would make.
        Some(unsafe { cuda.launch_again(launch) })
    });
    if let Ok(Some(result)) = replayed {
        return result;
    }
    let (mut made, mut origins) = (None, 0);
    as_rows(&mut |plan| {
        origins = plan.operands();
        // SAFETY: the caller's condition.
        unsafe { row_program::run(cuda, plan, is_last_axis, Some(&mut made)) }
    })?;
    let Some(launch) = made else { return Ok(()) };
    // A count has no address.
    let stored = launch.words[..origins].iter().enumerate().filter(|&(_, &at)| at != 0);
    let addresses = stored.filter_map(|(word, &at)| Some((word, number_of(at)?))).collect();
    let _ = LAUNCHES.try_with(|launches| {
        let mut launches = launches.borrow_mut();
        if launches.len() == MOST_REMEMBERED {
            launches.clear();
        }
        launches.insert(likeness, Remembered { launch, addresses })
    });
    Ok(())
}
