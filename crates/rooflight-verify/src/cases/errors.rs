//! Calls that must be refused, with the cause named and the output untouched.

use rooflight::DType::{self, F32};
use rooflight::ErrorKind::{self, Argument};
use rooflight::{Device, RmsNorm, Rope, Tensor, Unary};

use super::refusals::{Attempt, REFUSALS, Zeros};
use super::{Cases, Tier, Trial};
use crate::call::tensor;
use crate::failure::{Failure, Verdict};
use crate::guarded::Guarded;
use crate::limits;
use crate::ops::reduce::SUM;
use crate::placement::Arrangement::Dense;

pub fn add(cases: &mut Cases) {
    cases.group("errors", "arguments");
    for &(message, kind, attempt) in REFUSALS {
        cases.script(Tier::Quick, message, move |trial| refused(trial, message, kind, attempt));
    }
    cases.group("errors", "devices");
    cases.script(Tier::Quick, "out of memory", |trial| {
        let attempt: Attempt = |i, _| Tensor::zeros(i.0, F32, &[1 << 55]).map(drop);
        trial.judge(|| refused(trial, "fill: ", ErrorKind::OutOfMemory, attempt))?;
        trial.check(&SUM.over_all().of(tensor(F32, &[70_000]))).map(drop)
    });
    if limits::is_wgpu(&cases.device) {
        cases.script(Tier::Quick, "f64", |trial| {
            let attempt: Attempt =
                |i, out| RmsNorm::new(0.0).weight(&i.of(DType::F64, &[4])?).run_in_place(i.0, out);
            refused(trial, &no_f64("rms_norm", trial.device), ErrorKind::Unsupported, attempt)
        });
        cases.script(Tier::Quick, "f64 keys", |trial| {
            let attempt: Attempt = |i, q| {
                let table = i.floats(&[2, 2])?;
                Rope::new(&table, &table).run_qk_in_place(i.0, q, &mut i.of(DType::F64, &[2, 4])?)
            };
            refused(trial, &no_f64("rope_qk", trial.device), ErrorKind::Unsupported, attempt)
        });
    }
    if !cases.device.is_cpu() {
        cases.script(Tier::Quick, "an input on the host", |trial| {
            let attempt: Attempt = |i, out| Unary::exp().run_into(i.0, &Zeros(&Device::cpu()).x()?, out);
            refused(trial, "exp: x is on cpu, but the op runs on", Argument, attempt)
        });
    }
}

fn no_f64(op: &str, device: &Device) -> String {
    format!("{op}: {} has no f64", if device.to_string().starts_with("metal") { "Metal" } else { "wgpu" })
}

fn refused(trial: &Trial<'_>, message: &str, kind: ErrorKind, attempt: Attempt) -> Verdict {
    let mut out = Guarded::output(trial.device.into(), F32, Dense.place(&[2, 4]))?;
    match attempt(&Zeros(trial.device), out.view_mut()?) {
        Err(error) if error.kind() == kind && error.to_string().starts_with(message) => {
            trial.judge(|| out.check_untouched("the output"))
        }
        got => Err(Failure::Mismatch(format!("got {got:?}, expected {kind:?} error: {message}"))),
    }
}
