//! What a step draws.

use crate::Expr;
use crate::ops::fuse::PathValue;

/// What is new in each step of a simulation.
///
/// With n normals in a step, the j-th of step t is element `t * n + j` of the path's stream of normals. Its uniforms
/// are counted in the same way, from element 2^63 of the stream's open uniforms.
#[derive(Clone, Debug)]
pub struct Draw {
    pub(super) normals: usize,
    pub(super) uniforms: usize,
    pub(super) factors: Vec<Factor>,
}

/// A matrix that mixes some of a step's normals.
#[derive(Clone, Debug)]
pub(super) struct Factor {
    pub first_normal: usize,
    pub rows: Vec<Vec<f64>>,
}

impl Draw {
    pub(super) fn new() -> Self {
        Self { normals: 0, uniforms: 0, factors: Vec::new() }
    }

    /// A fresh number of mean 0 and variance 1.
    pub fn normal(&mut self) -> Expr<'static> {
        self.normals += 1;
        Expr::argument(PathValue::Normal(self.normals - 1))
    }

    /// The matrix with these rows, times a vector of fresh normals. Their covariance is the matrix times its
    /// transpose, so a Cholesky factor gives normals with the correlations that it came from.
    ///
    /// It draws a [`normal`](Self::normal) for each column. A step's matrices may have 64 rows in all.
    ///
    /// ```
    /// # use rooflight::{Device, Paths};
    /// let factor = [[1.0, 0.0], [0.6, 0.8]];
    /// let pair = Paths::new([0.0; 2], 1, |_, draw| draw.normals(factor), |state| [&state[0] * &state[1]]);
    /// assert!((pair.simulate(1, 100_000).moments(&Device::cpu())?[0].mean() - 0.6).abs() < 0.02);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn normals(&mut self, factor: impl IntoIterator<Item: AsRef<[f64]>>) -> Vec<Expr<'static>> {
        let rows: Vec<_> = factor.into_iter().map(|row| row.as_ref().to_vec()).collect();
        let (first, first_normal) = (self.mixed(), self.normals);
        self.normals += rows.first().map_or(0, Vec::len);
        self.factors.push(Factor { first_normal, rows });
        (first..self.mixed()).map(|number| Expr::argument(PathValue::Mixed(number))).collect()
    }

    /// A fresh number in (0, 1).
    pub fn uniform(&mut self) -> Expr<'static> {
        self.uniforms += 1;
        Expr::argument(PathValue::Uniform(self.uniforms - 1))
    }

    /// The index of the step, from 0, as a float.
    pub fn step(&self) -> Expr<'static> {
        Expr::argument(PathValue::Index)
    }

    /// The rows of all its factors.
    pub(super) fn mixed(&self) -> usize {
        self.factors.iter().map(|factor| factor.rows.len()).sum()
    }
}
