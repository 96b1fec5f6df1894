//! Rotary position embedding.

use arrayvec::ArrayVec;

use super::{Call, call_forms};
use crate::error::{Result, ensure, error};
use crate::plan::{Lines, Positions, RopePlan};
use crate::view::Region;
use crate::{DType, Device, Layout, MAX_RANK, Tensor, View, ViewMut};

/// Rotates pairs of features on the last axis: `(a, b)` becomes `(a cos - b sin, a sin + b cos)`.
///
/// The tables are `[T, R/2]`, or `[B, T, R/2]` with B the first axis of `x` or 1, in any float dtype. The first R
/// features rotate and the rest pass through. The result has the shape and dtype of `x`.
///
/// ```
/// # use rooflight::{Device, Rope, Tensor};
/// # let device = Device::best();
/// let mut q = Tensor::from_slice(&device, &[1.0f32, 0.0, 5.0], &[1, 1, 1, 3])?;
/// let cos = Tensor::from_slice(&device, &[0.0f32], &[1, 1])?;
/// let sin = Tensor::from_slice(&device, &[1.0f32], &[1, 1])?;
/// Rope::new(&cos, &sin).run_in_place(&device, &mut q)?;
/// assert_eq!(q.to_vec::<f32>()?, [0.0, 1.0, 5.0]);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rope<'a> {
    pub(super) cos: View<'a>,
    pub(super) sin: View<'a>,
    pub(super) positions: Option<View<'a>>,
    pub(super) interleaved: bool,
    pub(super) per_feature: bool,
    pub(super) inverse: bool,
    pub(super) seq_axis: isize,
}

impl<'a> Rope<'a> {
    /// Pairs feature `i` with `i + R/2`, for `x` of `[B, H, T, D]`.
    pub fn new(cos: impl Into<View<'a>>, sin: impl Into<View<'a>>) -> Self {
        Self {
            cos: cos.into(),
            sin: sin.into(),
            positions: None,
            interleaved: false,
            per_feature: false,
            inverse: false,
            seq_axis: -2,
        }
    }

    /// Pairs feature `2i` with `2i + 1` instead.
    pub fn interleaved(self, interleaved: bool) -> Self {
        Self { interleaved, ..self }
    }

    /// Takes tables with an entry for each feature that rotates, as those of transformers have. Each feature of the
    /// result uses its own entries.
    pub fn per_feature(self, per_feature: bool) -> Self {
        Self { per_feature, ..self }
    }

    /// Turns by the opposite angles, which undoes a rotation and is its gradient.
    pub fn inverse(self, inverse: bool) -> Self {
        Self { inverse, ..self }
    }

    /// The axis of the tokens: -2 for `[B, H, T, D]`, and -3 for `[B, T, H, D]`.
    pub fn seq_axis(self, seq_axis: isize) -> Self {
        Self { seq_axis, ..self }
    }

    /// Integers of shape `[T]` or `[B, T]` that pick each token's row in tables of `[P, R/2]`. One that is out of
    /// range gives NaN for that token's rotated features.
    pub fn positions(self, positions: impl Into<View<'a>>) -> Self {
        Self { positions: Some(positions.into()), ..self }
    }

    call_forms!(and in place);

    /// Rotates the queries and the keys in one call, into new row-major tensors. They may differ in their heads.
    /// On CUDA they share a launch where their layouts are of one kind.
    pub fn run_qk<'q, 'k>(
        &self,
        device: &Device,
        q: impl Into<View<'q>>,
        k: impl Into<View<'k>>,
    ) -> Result<(Tensor, Tensor)> {
        Call::allocating_all("rope_qk", device, |call| self.both(call, &q.into().0, &k.into().0))
            .map(Into::into)
    }

    /// Checks the arguments, and gives the dtypes and layouts of what [`run_qk`](Self::run_qk) would return.
    pub fn results_of_qk<'q, 'k>(
        &self,
        device: &Device,
        q: impl Into<View<'q>>,
        k: impl Into<View<'k>>,
    ) -> Result<((DType, Layout), (DType, Layout))> {
        Call::describing_all("rope_qk", device, |call| self.both(call, &q.into().0, &k.into().0))
            .map(Into::into)
    }

    /// As [`run_qk`](Self::run_qk), into outputs of which the keys' may be a slot of a cache. An error leaves both
    /// untouched.
    pub fn run_qk_into<'q, 'k, 'qo, 'ko>(
        &self,
        device: &Device,
        q: impl Into<View<'q>>,
        k: impl Into<View<'k>>,
        q_out: impl Into<ViewMut<'qo>>,
        k_out: impl Into<ViewMut<'ko>>,
    ) -> Result<()> {
        Call::writing_all("rope_qk", device, [&q_out.into(), &k_out.into()], |call| {
            self.both(call, &q.into().0, &k.into().0)
        })
    }

    /// As [`run_qk`](Self::run_qk), overwriting both. An error leaves both untouched.
    ///
    /// ```
    /// # use rooflight::{Device, Rope, Tensor};
    /// # let device = Device::best();
    /// # let cos = Tensor::from_slice(&device, &[0.0f32], &[1, 1])?;
    /// # let sin = Tensor::from_slice(&device, &[1.0f32], &[1, 1])?;
    /// // [B, T, H, D], with two heads of queries, one of keys and one of values.
    /// let mut qkv = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], &[1, 1, 4, 2])?;
    /// let (q, rest) = qkv.view_mut().split_at(2, 2)?;
    /// Rope::new(&cos, &sin).seq_axis(-3).run_qk_in_place(&device, q, rest.narrow(2, 0, 1)?)?;
    /// assert_eq!(qkv.to_vec::<f32>()?, [-2.0, 1.0, -4.0, 3.0, -6.0, 5.0, 7.0, 8.0]);
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn run_qk_in_place<'q, 'k>(
        &self,
        device: &Device,
        q: impl Into<ViewMut<'q>>,
        k: impl Into<ViewMut<'k>>,
    ) -> Result<()> {
        let (q, k) = (q.into(), k.into());
        Call::writing_all("rope_qk", device, [&q, &k], |call| self.both(call, &q.0, &k.0))
    }

    fn both(&self, call: &mut Call<'_>, q: &Region, k: &Region) -> Result<()> {
        let plans = [self.plan(call, ["q", "q_out"], q)?, self.plan(call, ["k", "k_out"], k)?];
        let plans: ArrayVec<_, 2> = plans.into_iter().flatten().collect();
        // SAFETY: see `Call`.
        if plans.is_empty() { Ok(()) } else { unsafe { call.backend().rope(&plans) } }
    }

    /// Without its tensors.
    pub(super) fn options(self) -> Rope<'static> {
        let (Self { interleaved, per_feature, inverse, seq_axis, .. }, none) = (self, &[0.0f32; 0]);
        Rope { interleaved, per_feature, inverse, seq_axis, ..Rope::new(none, none) }
    }

    fn name(&self) -> &'static str {
        "rope"
    }

    /// Checks the tables against each other and against x's features, and returns how many pairs turn.
    fn pairs(&self, call: &Call<'_>, x_name: &str, x: &Region) -> Result<usize> {
        call.float_input("cos", &self.cos.0)?;
        call.float_input("sin", &self.sin.0)?;
        let shape = self.cos.shape();
        ensure!(
            self.sin.shape() == shape,
            Argument,
            "sin has shape {:?}, expected {shape:?} to match cos",
            self.sin.shape()
        );
        let entries = match (shape, self.positions) {
            (&[_, entries], _) | (&[_, _, entries], None) => entries,
            (_, None) => {
                return Err(error!(Argument, "cos has shape {shape:?}, expected [T, R/2] or [B, T, R/2]"));
            }
            _ => {
                return Err(error!(
                    Argument,
                    "cos has shape {shape:?}, expected [P, R/2] to go with positions"
                ));
            }
        };
        let features = x.shape()[x.layout.rank() - 1];
        if self.per_feature {
            ensure!(
                entries % 2 == 0 && entries <= features,
                Argument,
                "cos has shape {shape:?}, expected an even number of entries per feature, and at most the {features} of {x_name}"
            );
            return Ok(entries / 2);
        }
        ensure!(
            2 * entries <= features,
            Argument,
            "cos has shape {shape:?}, but the last axis of {x_name} {:?} holds at most {} pairs; a table has one entry per pair, unless per_feature is set",
            x.shape(),
            features / 2
        );
        Ok(entries)
    }

    pub(super) fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        // SAFETY: see `Call`.
        self.plan(call, ["x", "out"], x)?.map_or(Ok(()), |plan| unsafe { call.backend().rope(&[plan]) })
    }

    /// There is none where nothing is to be written.
    fn plan(
        &self,
        call: &mut Call<'_>,
        [x_name, out_name]: [&str; 2],
        x: &Region,
    ) -> Result<Option<RopePlan>> {
        call.float_input(x_name, x)?;
        let tokens = x.layout.axis(self.seq_axis)?;
        let last = x.layout.rank() - 1;
        ensure!(
            tokens != last,
            Argument,
            "seq_axis is {}, which holds the features of {x_name} {:?}",
            self.seq_axis,
            x.shape()
        );
        let pairs = self.pairs(call, x_name, x)?;

        let tables = [&self.cos.0, &self.sin.0];
        let (mut table_strides, mut position_strides) = ([[0; MAX_RANK]; 2], [0; MAX_RANK]);
        let mut positions = None;
        if let Some(ids) = self.positions.as_ref().map(|view| &view.0) {
            call.input("positions", ids)?;
            let dtype = ids.dtype();
            ensure!(
                dtype.is_integer(),
                DType,
                "positions is {dtype}, expected integers; cast it to i64 first"
            );
            position_strides = per_token("positions", ids, ids.layout.rank(), (x_name, x), tokens)?;
            let rows = self.cos.shape()[0];
            let row_strides = tables.map(|table| if rows > 1 { table.layout.strides()[0] } else { 0 });
            positions = Some(Positions { origin: ids.origin, rows, row_strides });
        }
        for (strides, table) in table_strides.iter_mut().zip(tables) {
            let leading = table.layout.rank() - 1;
            if positions.is_none() {
                *strides = per_token("cos", table, leading, (x_name, x), tokens)?;
            }
            strides[last] = if table.shape()[leading] > 1 { table.layout.strides()[leading] } else { 1 };
        }

        let Some(out) = call.named_output(out_name, x.dtype(), x.shape())? else { return Ok(None) };
        let [cos, sin] = &table_strides;
        let mut plan = RopePlan {
            out: out.origin,
            x: x.origin,
            cos: self.cos.0.origin,
            sin: self.sin.0.origin,
            positions,
            pairs,
            interleaved: self.interleaved,
            per_feature: self.per_feature,
            inverse: self.inverse,
            lines: Lines::default(),
        };
        let strides = [out.layout.strides(), x.layout.strides(), cos, sin, &position_strides];
        plan.lines.lay_along(x.shape(), strides, last);
        Ok(Some(plan))
    }
}

/// The strides, over x's axes, of an argument whose `leading` axes are `[T]`, `[B, T]` or `[1, T]`.
fn per_token(
    name: &str,
    values: &Region,
    leading: usize,
    (x_name, x): (&str, &Region),
    tokens: usize,
) -> Result<[isize; MAX_RANK]> {
    let (batch, length) = (x.shape()[0], x.shape()[tokens]);
    let mut strides = [0; MAX_RANK];
    match values.shape()[..leading] {
        [t] | [1, t] if t == length => {}
        [b, t] if tokens > 0 && (b, t) == (batch, length) => strides[0] = values.layout.strides()[0],
        _ => {
            let batched = if tokens > 0 { format!(" or [{batch}, {length}]") } else { String::new() };
            return Err(error!(
                Argument,
                "{name} has shape {:?}, expected it to start with [{length}]{batched} to match the tokens on axis {tokens} of {x_name} {:?}",
                values.shape(),
                x.shape()
            ));
        }
    }
    strides[tokens] = values.layout.strides()[leading - 1];
    Ok(strides)
}
