//! A statistic of a row program, as one of the folds.

use crate::DType;
use crate::cpu::folds::arg::TileIndices;
use crate::cpu::folds::exponentials::{Exponentiating, normalisers};
use crate::cpu::folds::factors::LineMoments;
use crate::cpu::folds::moments::MeasuredTiles;
use crate::cpu::folds::reducer::Reducer;
use crate::cpu::simd::Isa;
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::convert;
use crate::plan::{Measure, Node, Origin, Program, Slot, Step};

#[derive(Clone, Copy)]
enum Method {
    Reduce(Reducer),
    /// With the gain.
    Exponentials(f64),
    Moments {
        centred: bool,
        eps: f64,
    },
}

#[derive(Clone, Copy)]
pub struct Statistic {
    method: Method,
    /// The operand that has its elements, and their dtype.
    pub fed: (usize, DType),
    /// The operand in which it leaves a softmax's exponentials for later stages.
    pub leaves: Option<usize>,
    /// The first of the values that it keeps for each row, and their dtype.
    pub kept: usize,
    dtype: DType,
}

impl Statistic {
    /// The values that this node keeps for each row. Moments have their scales after their factors.
    pub fn values_of(node: Node) -> usize {
        match node.step {
            Step::Measure(Measure::Exponentials(_), _) => 3,
            Step::Measure(Measure::Moments { .. }, _) => FIELDS + 1,
            _ => 1,
        }
    }

    pub fn new(program: &Program, node: Node, fed: (usize, DType), kept: usize) -> Self {
        let number = |slot: Slot, dtype| match (program.scalars[usize::from(slot)], dtype) {
            (bits, DType::F64) => f64::from_bits(bits),
            (bits, _) => f32::from_bits(bits as u32).into(),
        };
        let dtype = node.dtype.compute();
        let method = match node.step {
            Step::Reduce(reduction, _, divisor) => {
                Method::Reduce(Reducer::new(reduction, fed.1, dtype, number(divisor, DType::F64)))
            }
            Step::Measure(Measure::Exponentials(gain), _) => {
                Method::Exponentials(gain.map_or(1.0, |gain| number(gain, dtype)))
            }
            Step::Measure(Measure::Moments { centred, eps }, _) => {
                Method::Moments { centred, eps: number(eps, dtype) }
            }
            step => unreachable!("{step:?} is no statistic"),
        };
        Self { method, fed, leaves: None, kept, dtype }
    }

    /// Gives `work` its way to summarise these tiles, each `run` long. `kept` are its values, if it has its scales.
    /// `keep` is the tile of the operand that it [`leaves`](Self::leaves).
    #[inline(always)]
    pub unsafe fn summarizing(
        &self,
        isa: Isa,
        tiles: Tiles,
        run: usize,
        kept: Option<Summary>,
        keep: Option<Origin>,
        work: impl Fn(&dyn Summarize),
    ) {
        match self.method {
            Method::Reduce(reducer) => {
                let indices = TileIndices { first: &|tile| (tile * run) as u64, step: 1, defers: false };
                reducer.summarizing(isa, tiles, indices, work)
            }
            Method::Exponentials(gain) => work(&Exponentiating { isa, tiles, gain, keep }),
            Method::Moments { centred, .. } => {
                let scales = kept.filter(|_| self.dtype == DType::F64).map(|kept| scales_in(kept));
                work(&MeasuredTiles { isa, tiles, centred, scales })
            }
        }
    }

    /// Finds the scales of moments of f64. If it returns true, the rows must be summarised again with them.
    pub unsafe fn needs_scaling(&self, summary: Summary, length: usize, kept: Summary) -> bool {
        self.dtype == DType::F64
            && self.moments(summary, length).is_some_and(|moments| moments.double_scales(kept.field(FIELDS)))
    }

    /// Turns the summary of whole rows into the values that it keeps.
    pub unsafe fn finish(&self, isa: Isa, summary: Summary, length: usize, kept: Summary) {
        match (self.method, self.moments(summary, length)) {
            (_, Some(moments)) if self.dtype == DType::F64 => moments.double_factors(scales_in(kept), kept),
            (_, Some(moments)) => moments.single_factors_with(isa, kept),
            (Method::Reduce(reducer), _) => {
                convert(isa, reducer.finish(isa, summary), kept.origin(0, self.dtype), kept.lines());
            }
            _ => {
                normalisers(isa, summary);
                for field in 0..3 {
                    convert(
                        isa,
                        summary.origin(field, DType::F64),
                        kept.origin(field, self.dtype),
                        kept.lines(),
                    );
                }
            }
        }
    }

    fn moments(&self, moments: Summary, length: usize) -> Option<LineMoments> {
        let Method::Moments { centred, eps } = self.method else { return None };
        Some(LineMoments { moments, centred, eps, count: length as f64 })
    }
}

unsafe fn scales_in<'a>(kept: Summary) -> &'a [f64] {
    std::slice::from_raw_parts(kept.field(FIELDS), kept.lines())
}
