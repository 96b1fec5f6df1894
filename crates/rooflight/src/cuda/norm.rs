//! RMS norm and layer norm.

use super::Cuda;
use super::access::Access;
use super::kernel::kernel;
use super::params::{fields, float};
use super::rows::{RowShape, Rows};
use super::tuning::{RowCut, Team, vector_of};
use crate::plan::{NormPlan, OUT, Residual, Vector, X};
use crate::{DType, Result};

kernel!(
    "norm",
    struct NormKey {
        centred: bool,
        r#in: DType,
        x_access: Access,
        out_access: Access,
        added: bool,
        addend_access: Access,
        sum_access: Access,
        weighted: bool,
        weight: DType,
        weight_access: Access,
        offset: bool,
        biased: bool,
        bias: DType,
        bias_access: Access,
        shape: RowShape,
    }
);

pub unsafe fn run(cuda: &Cuda, plan: &NormPlan) -> Result<()> {
    let (line, dtype) = (plan.lines.line, plan.x.dtype);
    let rows = Rows {
        outer: &plan.lines.outer,
        line,
        cut: RowCut::held(cuda.chip, line.extent, vector_of([dtype]), dtype.size()),
    };
    let describe = |values: Option<Vector>| {
        values.map_or((dtype, Access::Broadcast), |values| {
            (values.origin.dtype, Access::of(values.origin, rows.cut.vector, values.stride, []))
        })
    };
    let ((weight, weight_access), (bias, bias_access)) = (describe(plan.weight), describe(plan.bias));
    let Residual { addend, sum } = plan.residual.unwrap_or(Residual { addend: plan.x, sum: plan.x });
    let key = NormKey {
        centred: plan.centred,
        r#in: dtype,
        x_access: rows.access(plan.x, X),
        out_access: rows.access(plan.out, OUT),
        added: plan.residual.is_some(),
        addend_access: rows.access(addend, NormPlan::ADDEND),
        sum_access: rows.access(sum, NormPlan::SUM),
        weighted: plan.weight.is_some(),
        weight,
        weight_access,
        offset: plan.weight_offset != 0.0,
        biased: plan.bias.is_some(),
        bias,
        bias_access,
        shape: rows.shape(cuda.chip),
    };
    let vector = |values: Option<Vector>| {
        fields! { origin: values.map(|values| values.origin), step: values.map_or(0, |values| values.stride) }
    };
    let params = fields! {
        out: plan.out,
        x: plan.x,
        addend,
        sum,
        rows: rows.param(line.strides.len()),
        weight: vector(plan.weight),
        bias: vector(plan.bias),
        eps: float(plan.eps, dtype),
        weight_offset: float(plan.weight_offset, dtype),
        inverse_length: float(1.0 / line.extent as f64, dtype),
    };
    // Here weights and biases both come from L2, and stores must keep memory busy meanwhile.
    let stores_early = plan.bias.is_some() && rows.cut.team == Team::Cluster;
    let keyed = |shape: RowShape| NormKey { shape: shape.branching(!stores_early), ..key };
    // SAFETY: these are the kernel's parameters, up to its trees.
    unsafe { rows.normalise(cuda, params, keyed) }
}
