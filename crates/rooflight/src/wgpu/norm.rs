//! RMS norm and layer norm.

use super::job::Job;
use super::lines::Lines;
use super::reduce::Folding;
use super::space::{Space, widened};
use super::tuning::Work;
use crate::Result;
use crate::plan::{NormPlan, X};

pub fn run(job: &mut Job<'_>, plan: &NormPlan) -> Result<()> {
    let [weight, bias] = [plan.weight, plan.bias].map(|values| values.map(|values| values.origin));
    let mut space =
        Space::new([Some(plan.out), Some(plan.x), weight, bias], plan.lines.axes().iter().map(widened));
    let outer = plan.lines.outer.len();
    for (stride, values) in space.axes[outer].strides[X + 1..].iter_mut().zip([plan.weight, plan.bias]) {
        *stride = values.map_or(0, |values| values.stride);
    }

    // A root that is positive must stay so.
    let root_of_eps =
        if plan.eps > 0.0 { (plan.eps.sqrt() as f32).clamp(f32::MIN_POSITIVE, f32::MAX) } else { 0.0 };
    let folding = Folding::Moments { centred: plan.centred, divisor: 1.0 };
    job.pieces(space, outer)?.into_iter().try_for_each(|piece| {
        Lines::new(piece, outer, plan.lines.walk(), Work::Normalise).normalise(
            job,
            "norm",
            &folding,
            |lines, launch| {
                lines.declare_tiled(launch, &["out", "x", "weights", "biases"]);
                launch.settings([root_of_eps, plan.weight_offset as f32].map(f32::to_bits));
            },
        )
    })
}
