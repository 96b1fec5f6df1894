//! What the contract lets wgpu do otherwise: refuse f64 and what no binding holds, and flush subnormals.

use rooflight::DType::{self, F32, F64};
use rooflight::{Device, ErrorKind, testing};

use crate::array::HostArray;
use crate::call::Recipe;
use crate::failure::{self, Verdict};
use crate::judge::Judge;

pub fn is_wgpu(device: &Device) -> bool {
    testing::wgpu_traits(device).is_some()
}

pub fn is_software(device: &Device) -> bool {
    testing::wgpu_traits(device).is_some_and(|traits| traits.software)
}

/// Whether its cores are the host's, so that it can afford no more elements than the CPU.
pub fn runs_on_host(device: &Device) -> bool {
    device.is_cpu() || is_software(device)
}

/// `dtype`, or f32 in place of an f64 that the device lacks.
pub fn within(device: &Device, dtype: DType) -> DType {
    if dtype == F64 && is_wgpu(device) { F32 } else { dtype }
}

/// As [`Recipe::judge`], but wgpu's arithmetic may take subnormal inputs and results for 0.
pub fn judge(device: &Device, call: &Recipe, inputs: &[HostArray], got: &[HostArray]) -> Verdict {
    let verdict = call.judge(inputs, got, 0);
    if verdict.is_ok() || !call.op.computes() || !is_wgpu(device) {
        return verdict;
    }
    let mut judge = Judge::flushing(got);
    call.op.reference(inputs, &mut judge);
    let mut judge = judge.appeal();
    call.op.reference(&inputs.iter().map(HostArray::flushed).collect::<Vec<_>>(), &mut judge);
    judge.complete_verdict()
}

/// What the error must say, if `device` must refuse `call`.
pub fn refusal(device: &Device, call: &Recipe) -> Option<&'static str> {
    let limit = testing::wgpu_traits(device)?.binding_limit;
    let tensors = || call.inputs.iter().filter(|input| input.arrangement.is_some());
    let dtypes = || tensors().map(|input| input.dtype).chain(call.outputs.iter().map(|out| out.dtype));
    let copies = match call.op.to_string() {
        name if name.starts_with("rope") => call.inputs[call.outputs.len()].shape.last() == Some(&0),
        name if name.starts_with("compress") || name.starts_with("flatnonzero") => true,
        name => name == "astype" && dtypes().all(|dtype| dtype == F64),
    };
    let empty = call.outputs.iter().all(|out| out.shape.contains(&0));
    let empty = empty || (call.elements() == 0 && call.op.to_string().starts_with("histogram"));
    if dtypes().any(|dtype| dtype == F64) && !copies && !empty {
        return Some("has no f64");
    }
    // The tables have no such input whose rows are apart. Those are scripted.
    let oversized = tensors().any(|input| input.shape.iter().product::<usize>() * input.dtype.size() > limit);
    oversized.then_some("past this adapter's limit of")
}

pub fn refused<T>(outcome: Verdict<T>, message: &str) -> Verdict {
    failure::refused(outcome, ErrorKind::Unsupported, message)
}

/// The same call in f32, so that the shape and the layout whose turn fell to f64 are still tried.
pub fn without_f64(device: &Device, call: &Recipe) -> Option<Recipe> {
    let has_f64 = call.inputs.iter().any(|input| input.dtype == F64);
    if !is_wgpu(device) || !has_f64 || (call.outputs[0].dtype == F64 && call.op.to_string() == "astype") {
        return None;
    }
    let mut twin = call.clone();
    twin.outputs.iter_mut().for_each(|out| out.dtype = within(device, out.dtype));
    twin.inputs.iter_mut().for_each(|input| input.dtype = within(device, input.dtype));
    Some(twin)
}
