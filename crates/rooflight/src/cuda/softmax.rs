//! Softmax down columns. Along rows it is a row program.

use super::Cuda;
use super::access::Access;
use super::columns::{ColumnShape, Columns};
use super::kernel::kernel;
use super::params::{Param, fields, float};
use super::prelude::Constant;
use super::replay;
use super::tuning::{ColumnCut, vector_of};
use crate::plan::{OUT, Origin, SoftmaxPlan, Walk, X};
use crate::{DType, Result};

kernel!(
    "softmax_columns",
    struct SoftmaxColumnsKey {
        logits: LogitsKey,
        shape: ColumnShape,
    }
);

/// The constants that `logits.cuh` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LogitsKey {
    log: bool,
    capped: bool,
    gained: bool,
    x: (DType, Access),
    out: (DType, Access),
    mask: Option<(DType, Access)>,
}

impl LogitsKey {
    fn new(plan: &SoftmaxPlan, access: impl Fn(Origin, usize) -> Access) -> Self {
        let operand = |origin: Origin, operand| (origin.dtype, access(origin, operand));
        Self {
            log: plan.log,
            capped: plan.softcap.is_some(),
            gained: plan.gain() != 1.0,
            x: operand(plan.x, X),
            out: operand(plan.out, OUT),
            mask: plan.mask.map(|mask| operand(mask, SoftmaxPlan::MASK)),
        }
    }
}

impl Constant for LogitsKey {
    fn declare(&self, _: &str, prelude: &mut String) {
        for (name, value) in [
            ("log", self.log),
            ("capped", self.capped),
            ("gained", self.gained),
            ("masked", self.mask.is_some()),
        ] {
            value.declare(name, prelude);
        }
        SoftmaxPlan::MASK.declare("mask", prelude);
        let mask = self.mask.unwrap_or((DType::Bool, Access::Broadcast));
        for (type_name, access_name, (dtype, access)) in
            [("in", "x_access", self.x), ("out", "out_access", self.out), ("mask", "mask_access", mask)]
        {
            dtype.declare(type_name, prelude);
            access.declare(access_name, prelude);
        }
    }
}

/// The `Logits` of `logits.cuh`.
fn logits(plan: &SoftmaxPlan) -> impl Param {
    let (dtype, cap, gain) = (plan.x.dtype, plan.softcap.unwrap_or(1.0), plan.gain());
    fields! {
        out: plan.out,
        x: plan.x,
        mask: plan.mask,
        scale: float(plan.scale / gain, dtype),
        cap: float(cap, dtype),
        inverse_cap: float(1.0 / cap, dtype),
        gain: float(gain, dtype),
        inverse_gain: float(1.0 / gain, dtype),
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &SoftmaxPlan) -> Result<()> {
    // SAFETY: the plan is valid.
    unsafe {
        match plan.walk() {
            Walk::Rows => replay::softmax(cuda, plan),
            Walk::Columns => columns(cuda, plan, vector_of([plan.x.dtype, plan.out.dtype]).min(4)),
        }
    }
}

unsafe fn columns(cuda: &Cuda, plan: &SoftmaxPlan, vector: usize) -> Result<()> {
    let down = plan.lines.line;
    let columns = Columns::new(&plan.lines.outer, down.extent, vector);
    let cut = ColumnCut::new(cuda.chip, columns.vectors(), columns.height);
    let access = |origin, operand| {
        let access = columns.access(origin, operand, [down.strides[operand]]);
        if operand == OUT { access.unshifted() } else { access }
    };
    let key = SoftmaxColumnsKey {
        logits: LogitsKey::new(plan, access),
        shape: columns.shape(cuda.chip, ColumnCut::DEPTH),
    };
    columns.with_scratch(cuda, cut, |grid, scratch| {
        (0..cut.chunks.min(2)).try_for_each(|revisiting| {
            let columns = columns.param(down.strides.len(), cut, scratch);
            let params = fields! { logits: logits(plan), columns, down: down.strides, revisiting };
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
        })
    })
}
