//! The folds that reductions, scans and row programs share.

use super::prelude::{Constant, Prelude};
use crate::DType;
use crate::plan::{Fold, Measure, Reduction, Running, Slot};

/// One of the shaders in `folds/`, with its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FoldShader {
    Integer { product: bool, long: bool },
    Extreme { least: bool, element: DType },
    Position { least: bool, finite: bool, element: DType },
    Sum { mean: bool },
    Product,
    Exponentials { gain: Option<Slot> },
    Moments,
    Squares,
    RunningSum,
    RunningExponentials,
    Linear,
}

impl FoldShader {
    pub fn of(fold: Fold, element: DType, result: DType) -> Self {
        match fold {
            Fold::Min | Fold::Max => Self::Extreme { least: fold == Fold::Min, element },
            _ if !element.is_float() => {
                Self::Integer { product: fold == Fold::Prod, long: result.size() == 8 }
            }
            Fold::Sum => Self::Sum { mean: false },
            Fold::Prod => Self::Product,
        }
    }

    pub fn of_reduction(reduction: Reduction, element: DType, result: DType) -> Self {
        match reduction {
            Reduction::Fold(fold) => Self::of(fold, element, result),
            Reduction::Mean => Self::Sum { mean: true },
            Reduction::Var => Self::Moments,
            Reduction::LogSumExp => Self::Exponentials { gain: None },
            Reduction::ArgMin => Self::Position { least: true, finite: false, element },
            Reduction::ArgMax => Self::Position { least: false, finite: false, element },
            Reduction::Greedy => Self::Position { least: false, finite: true, element },
        }
    }

    pub fn of_scan(running: Running, element: DType, result: DType) -> Self {
        match running {
            Running::Fold(Fold::Sum) if element.is_float() => Self::RunningSum,
            Running::Fold(fold) => Self::of(fold, element, result),
            Running::LogSumExp => Self::RunningExponentials,
            Running::Linear { .. } => Self::Linear,
        }
    }

    pub fn of_measure(measure: Measure) -> Self {
        match measure {
            Measure::Exponentials(gain) => Self::Exponentials { gain },
            Measure::Moments { centred: true, .. } => Self::Moments,
            Measure::Moments { centred: false, .. } => Self::Squares,
        }
    }

    /// Whether its `finish` takes the divisor as a share of the count.
    pub fn divides_by_share(self) -> bool {
        self == Self::Moments
    }

    /// Whether no order or grouping of its elements changes a bit.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Extreme { .. })
    }

    /// Whether two states give the same bits either way round.
    pub fn commutes(self) -> bool {
        self.is_exact() || matches!(self, Self::RunningSum | Self::Product)
    }

    /// Includes it under `name`.
    pub fn declare(self, name: &str, prelude: &mut Prelude) {
        let (shader, constants): (_, &[(_, Constant)]) = match self {
            Self::Integer { product, long } => {
                ("integer", &[("PRODUCT", product.into()), ("LONG", long.into())])
            }
            Self::Extreme { least, element } => {
                ("extreme", &[("LEAST", least.into()), ("ELEMENT", element.into())])
            }
            Self::Position { least, finite, element } => (
                "position",
                &[("LEAST", least.into()), ("FINITE", finite.into()), ("ELEMENT", element.into())],
            ),
            Self::Sum { mean } => ("sum", &[("MEAN", mean.into())]),
            Self::Product => ("product", &[]),
            Self::Exponentials { gain } => (
                "exponentials",
                &[("GAINED", gain.is_some().into()), ("GAIN", usize::from(gain.unwrap_or(0)).into())],
            ),
            Self::Moments => ("moments", &[]),
            Self::Squares => ("squares", &[]),
            Self::RunningSum => ("running_sum", &[]),
            Self::RunningExponentials => ("running_exponentials", &[]),
            Self::Linear => ("linear", &[]),
        };
        prelude.instantiate(&format!("folds/{shader}"), name, constants);
        prelude.instantiate("folds/team", name, &[]);
        if self != Self::Moments {
            prelude.instantiate("folds/butterfly", name, &[]);
        }
    }
}
