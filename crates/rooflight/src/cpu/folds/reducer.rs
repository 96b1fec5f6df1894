//! Which fold computes a [`Reduction`], and how its summary becomes the result.

use super::arg::{self, Searching, TileIndices};
use super::exponentials::{self, Exponentiating};
use super::fold::{FoldedTiles, Folder};
use super::moments::MeasuredTiles;
use crate::DType;
use crate::cpu::simd::{Isa, vectorize};
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::Summary;
use crate::plan::{Fold, Origin, Reduction};

#[derive(Clone, Copy)]
pub struct Reducer {
    reduction: Reduction,
    /// How it folds its elements, if it does.
    pub folder: Option<Folder>,
    divisor: f64,
}

impl Reducer {
    /// `divisor` is what a mean or a variance divides its sum by.
    #[inline(always)]
    pub fn new(reduction: Reduction, element: DType, result: DType, divisor: f64) -> Self {
        let fold = match reduction {
            Reduction::Fold(fold) => Some(fold),
            Reduction::Mean => Some(Fold::Sum),
            Reduction::ArgMin => Some(Fold::Min),
            Reduction::ArgMax | Reduction::Greedy => Some(Fold::Max),
            Reduction::Var | Reduction::LogSumExp => None,
        };
        Self { reduction, folder: fold.map(|fold| Folder::new(fold, element, result)), divisor }
    }

    /// For a reduction that gives an index.
    #[inline(always)]
    pub fn searching<'a>(
        self,
        isa: Isa,
        tiles: Tiles<'a>,
        indices: TileIndices<'a>,
    ) -> Option<Searching<'a>> {
        let (folder, largest) = (self.folder?, self.reduction != Reduction::ArgMin);
        self.reduction.gives_index().then_some(Searching { isa, folder, largest, tiles, indices })
    }

    /// Gives `work` its way to summarise these tiles.
    #[inline(always)]
    pub fn summarizing<T>(
        self,
        isa: Isa,
        tiles: Tiles,
        indices: TileIndices,
        work: impl FnOnce(&dyn Summarize) -> T,
    ) -> T {
        match (self.searching(isa, tiles, indices), self.folder, self.reduction) {
            (Some(searching), ..) => work(&searching),
            (_, Some(folder), _) => work(&FoldedTiles { isa, folder, tiles }),
            (.., Reduction::Var) => work(&MeasuredTiles { isa, tiles, centred: true, scales: None }),
            _ => work(&Exponentiating { isa, tiles, gain: 1.0, keep: None }),
        }
    }

    /// Turns the summary of whole lines into their results, and returns where in it those are.
    #[inline(always)]
    pub unsafe fn finish(self, isa: Isa, summary: Summary) -> Origin {
        match (self.reduction, self.folder) {
            (Reduction::Fold(_), Some(folder)) => {
                folder.finish(isa, summary);
                summary.origin(0, folder.lane)
            }
            (Reduction::Mean | Reduction::Var, _) => {
                let divisor = self.divisor;
                vectorize!(isa, |simd| for line in 0..summary.lines() {
                    *summary.field::<f64>(0).add(line) /= divisor;
                });
                summary.origin(0, DType::F64)
            }
            (reduction, Some(folder)) => {
                if reduction == Reduction::Greedy {
                    arg::keep_finite(folder.lane, summary);
                }
                summary.origin(arg::INDEX, DType::I64)
            }
            (_, None) => {
                exponentials::take_logarithm(isa, summary);
                summary.origin(exponentials::MAXIMUM, DType::F64)
            }
        }
    }
}
