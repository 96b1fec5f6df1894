//! RMS norm and layer norm: a pass for each line's moments, then one that writes it while it is in cache.
//! A residual is added in a pass before those, which then find the sum in cache too.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::folds::factors::LineMoments;
use super::folds::moments::{MeasuredTiles, measure_row};
use super::host::Cpu;
use super::simd::{
    At, Format, Isa, Real, TileShape, each_vector, native_zeros, sweep, vectorize, vectorize_widely,
    with_format,
};
use super::streaming::Stores;
use super::summary::{FIELDS, Summary};
use super::tile::{Patch, Tile};
use super::tiling::{Bundle, Crew, Tiling, is_lone_row};
use super::tuning::TileLimits;
use super::workspace::{Scratch, Workspace};
use super::{bricks, reorder};
use crate::DType;
use crate::plan::{Lines, NormPlan, OUT, Origin, Residual, Vector, Walk, X};

struct NormJob<'a> {
    isa: Isa,
    plan: &'a NormPlan,
    tiling: Tiling<'a, 4>,
    /// What is normalised, with its place among the strides.
    source: (Origin, usize),
    streams: bool,
}

/// The weights and biases of one run, which are dense.
#[derive(Clone, Copy)]
struct AffineRun {
    weight: *const u8,
    bias: Option<*const u8>,
    /// That of x, or its compute type.
    dtype: DType,
    weight_offset: f64,
}

// SAFETY: they are only addresses, as an `Origin` is.
unsafe impl Sync for AffineRun {}

impl AffineRun {
    /// Converting them repays its pass only if they are `reused`.
    #[inline(always)]
    unsafe fn read(isa: Isa, plan: &NormPlan, span: Range<usize>, reused: bool, scratch: Scratch) -> Self {
        let is_like_x = |vector: Vector| vector.origin.dtype == plan.x.dtype;
        let are_ready = !reused && plan.weight.is_some_and(is_like_x) && plan.bias.is_none_or(is_like_x);
        let dtype = if are_ready { plan.x.dtype } else { plan.x.dtype.compute() };
        let read = |Vector { origin, stride }, buffer: *mut u8| {
            let first = origin.offset(span.start as isize * stride);
            if stride == 1 && origin.dtype == dtype {
                return first.address.cast_const();
            }
            Patch::line(first, span.len(), stride).pack(isa, dtype, buffer);
            buffer
        };
        static ONES: (f32, f64) = (1.0, 1.0);
        let one = match plan.x.dtype {
            DType::F64 => Origin { address: (&raw const ONES.1).cast_mut().cast(), dtype: DType::F64 },
            _ => Origin { address: (&raw const ONES.0).cast_mut().cast(), dtype: DType::F32 },
        };
        let weight = read(plan.weight.unwrap_or(Vector { origin: one, stride: 0 }), scratch.weights());
        let bias = plan.bias.map(|bias| read(bias, scratch.biases()));
        Self { weight, bias, dtype, weight_offset: plan.weight_offset }
    }
}

pub unsafe fn run(cpu: &Cpu, plan: &NormPlan) {
    let is_plain = plan.residual.is_none() && plan.x.dtype != DType::F64;
    if is_plain && is_lone_row(&plan.lines, &[OUT, X], TileLimits::BUFFERED) {
        let mut is_done = false;
        Workspace::with(|Workspace { scratch }| {
            let affine = &AffineRun::read(cpu.isa, plan, 0..plan.lines.line.extent, false, scratch);
            is_done = with_format!(plan.x.dtype, [F16: half::f16, BF16: half::bf16, F32: f32], |F| {
                vectorize!(cpu.isa, |simd| lone_row::<F, _>(simd, plan, affine))
            });
        });
        if is_done {
            return;
        }
    }
    let (Lines { outer, line }, bytes) = (&plan.lines, 2 * plan.x.dtype.size());
    if plan.residual.is_none()
        && let Some(lines) = reorder::into_output(cpu, plan.out, plan.x, &plan.lines)
    {
        return run(cpu, &NormPlan { x: plan.out, lines, ..*plan });
    }
    if plan.residual.is_none() && bricks::suit_lines(outer, line, plan.x.dtype, line.extent) {
        return bricks::for_each_of_lines(
            cpu.isa,
            (outer, line),
            (plan.out, line.extent),
            &[plan.x],
            bytes,
            &|lines, origins| {
                tiled(cpu.isa, &NormPlan { out: origins[OUT], x: origins[X], lines, ..*plan }, false)
            },
        );
    }
    let inputs = [plan.x, plan.residual.map_or(plan.x, |residual| residual.addend)];
    cpu.writing(Stores::AmidLoads, plan.out, plan.lines.count(), &inputs, |streams| {
        tiled(cpu.isa, plan, streams)
    });
}

#[inline(always)]
fn line_moments(plan: &NormPlan, moments: Summary) -> LineMoments {
    LineMoments { moments, centred: plan.centred, eps: plan.eps, count: plan.lines.line.extent as f64 }
}

/// The passes of [`tiled`] as one kernel. Returns false, with nothing written, if the row's moments need f64.
#[inline(always)]
unsafe fn lone_row<F: Format<Lane = f32>, S: Simd>(simd: S, plan: &NormPlan, &affine: &AffineRun) -> bool {
    let shape = TileShape::new(Walk::Rows, 1, plan.lines.line.extent);
    let [from, to] = [plan.x, plan.out].map(|origin| Tile::packed(origin.address, origin.dtype, 0));
    let (mut moments, mut factors) = ([0; FIELDS], [0; FIELDS]);
    let (moments, factors) = (Summary::of_one(&mut moments), Summary::of_one(&mut factors));
    if !measure_row::<F, S>(simd, plan.centred, shape, from, moments) {
        return false;
    }
    line_moments(plan, moments).single_factors(factors);
    let zeros = native_zeros::<f32, S>(simd);
    if affine.dtype == DType::F32 {
        normalize_as::<F, f32, S, _>(zeros, shape, from, to, factors, affine);
    } else {
        normalize_as::<F, F, S, _>(zeros, shape, from, to, factors, affine);
    }
    true
}

#[inline(never)]
unsafe fn tiled(isa: Isa, plan: &NormPlan, streams: bool) {
    let (source, operands) =
        plan.residual.map_or(((plan.x, X), 2), |residual| ((residual.sum, NormPlan::SUM), 4));
    let job = NormJob {
        isa,
        plan,
        tiling: Tiling::of_lines(&plan.lines.outer, &plan.lines.line, TileLimits::BUFFERED),
        source,
        streams,
    };
    let tiling = &job.tiling;
    tiling.for_each_bundle(
        tiling.runs(),
        tiling.traffic(operands * plan.x.dtype.size()),
        &|bundles, crew| {
            Workspace::with(|workspace| {
                let whole = (crew.tiles == 1)
                    .then(|| AffineRun::read(isa, plan, tiling.span(0), true, workspace.scratch));
                for bundle in bundles.map(|number| tiling.bundle(number)) {
                    if let Some(residual) = plan.residual {
                        crew.for_each(workspace, &|runs, scratch| {
                            runs.for_each(|run| job.add(residual, bundle, run, scratch))
                        });
                    }
                    let factors = job.factors(bundle, crew, workspace);
                    crew.for_each(workspace, &|runs, scratch| {
                        for run in runs {
                            let own =
                                || AffineRun::read(isa, plan, tiling.span(run), bundle.lines > 1, scratch);
                            job.write(bundle, run, factors, whole.unwrap_or_else(own), scratch);
                        }
                    });
                }
            });
        },
    );
}

impl NormJob<'_> {
    unsafe fn add(&self, residual: Residual, bundle: Bundle<4>, run: usize, scratch: Scratch) {
        let (isa, dtype) = (self.isa, self.plan.x.dtype);
        let block = self.tiling.block(&bundle, self.tiling.span(run));
        let x = block.patch(self.plan.x, X).read(isa, dtype, scratch.input());
        let addend = block.patch(residual.addend, NormPlan::ADDEND).read(isa, dtype, scratch.second_input());
        let sum = block.patch(residual.sum, NormPlan::SUM);
        let to = sum.room(dtype, scratch.output(), false);
        with_format!(dtype, |F| vectorize_widely!(isa, <F as Format>::Lane, |zeros| add::<F, _, _>(
            zeros,
            block.shape,
            [x, addend],
            to
        )));
        sum.write(isa, to);
    }

    /// The [factors](super::folds::factors) of each line of a bundle.
    unsafe fn factors(&self, bundle: Bundle<4>, crew: Crew, workspace: Workspace) -> Summary {
        let (isa, plan) = (self.isa, self.plan);
        let tiles = &|run, _| {
            let block = self.tiling.block(&bundle, self.tiling.span(run));
            (block.shape, block.patch(self.source.0, self.source.1))
        };
        let measure = |scales| {
            crew.summarize(
                &MeasuredTiles { isa, tiles, centred: plan.centred, scales },
                bundle.lines,
                workspace,
            )
        };
        let lines = line_moments(plan, measure(None));
        let factors = workspace.stretch_summary(bundle.lines);
        if plan.x.dtype != DType::F64 {
            lines.single_factors_with(isa, factors);
            return factors;
        }
        let scales = workspace.scratch.more_per_line().cast::<f64>();
        let is_scaled = lines.double_scales(scales);
        let scales = std::slice::from_raw_parts(scales, bundle.lines);
        let moments = if is_scaled { measure(Some(scales)) } else { lines.moments };
        LineMoments { moments, ..lines }.double_factors(scales, factors);
        factors
    }

    unsafe fn write(
        &self,
        bundle: Bundle<4>,
        run: usize,
        factors: Summary,
        affine: AffineRun,
        scratch: Scratch,
    ) {
        let (isa, dtype) = (self.isa, self.plan.x.dtype);
        let block = self.tiling.block(&bundle, self.tiling.span(run));
        let (shape, out) = (block.shape, block.patch(self.plan.out, OUT));
        let source = block.patch(self.source.0, self.source.1);
        let mut from = source.read(isa, dtype, scratch.input());
        if self.tiling.runs() <= self.tiling.stretch() && from.address == source.origin.address {
            // Measuring brought this bundle into cache, which leaves the memory free to fetch the next.
            from.ahead = (bundle.lines * dtype.size()) as isize * self.tiling.across.strides[self.source.1];
        }
        let to = out.room(dtype, scratch.output(), self.streams);
        normalize(isa, shape, from, to, factors, affine);
        out.write(isa, to);
    }
}

#[inline(always)]
unsafe fn add<F: Format<Lane: Real>, S: Simd, V: SimdFloat<S, Element = F::Lane>>(
    zeros: V,
    shape: TileShape,
    [a, b]: [Tile; 2],
    to: Tile,
) {
    let simd = zeros.token();
    for row in 0..shape.rows {
        each_vector(
            shape.columns,
            V::LEN,
            #[inline(always)]
            |column, count| {
                let at = At::row(row, column, count);
                let sum = a.stream_in::<F, S, V>(simd, at) + b.stream_in::<F, S, V>(simd, at);
                to.stream_out::<F, S, _>(at, sum);
            },
        );
    }
}

unsafe fn normalize(isa: Isa, shape: TileShape, from: Tile, to: Tile, factors: Summary, affine: AffineRun) {
    with_format!(to.dtype, |F| if affine.dtype == to.dtype {
        vectorize_widely!(isa, <F as Format>::Lane, |zeros| normalize_as::<F, F, _, _>(
            zeros, shape, from, to, factors, affine
        ))
    } else {
        vectorize_widely!(isa, <F as Format>::Lane, |zeros| normalize_as::<F, <F as Format>::Lane, _, _>(
            zeros, shape, from, to, factors, affine
        ))
    });
}

#[inline(always)]
unsafe fn normalize_as<
    F: Format<Lane: Real>,
    Weight: Format<Lane = F::Lane>,
    S: Simd,
    V: SimdFloat<S, Element = F::Lane>,
>(
    zeros: V,
    shape: TileShape,
    from: Tile,
    to: Tile,
    factors: Summary,
    affine: AffineRun,
) {
    let (simd, weight_offset): (_, F::Lane) = (zeros.token(), Real::of(affine.weight_offset));
    sweep::<S, V, 4, 0>(
        shape,
        factors.fields().map(<*mut _>::cast_const),
        [],
        (simd, []),
        #[inline(always)]
        |[], at, [a, b, c, d]| {
            let normalized = from.stream_in::<F, S, V>(simd, at).mul_add(a, b).mul_add(c, d);
            let weight = at.per_position::<Weight, S, V>(simd, affine.weight) + weight_offset;
            let result = match affine.bias {
                Some(bias) => normalized.mul_add(weight, at.per_position::<Weight, S, V>(simd, bias)),
                None => normalized * weight,
            };
            to.stream_out::<F, S, _>(at, result);
            []
        },
        |[], []| [],
    );
}
