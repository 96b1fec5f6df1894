//! The ways in which elements are combined.

/// An associative and commutative way to combine two elements. Min and max propagate NaN, and integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Prod,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The output has the input's dtype, or f32 for a half, or any integer dtype for an integer sum or product.
    Fold(Fold),
    Mean,
    Var,
    LogSumExp,
    /// The output is i64 or u32.
    ArgMin,
    ArgMax,
    /// Sampling at temperature 0: the argmax of floats, or all ones where the element there is not finite.
    Greedy,
}

impl Reduction {
    pub fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax | Self::Greedy)
    }
}
