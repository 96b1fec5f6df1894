//! Log-probabilities and cross-entropy. Each is an expression over the rows of the logits.

use std::str::FromStr;

use super::call::Outputs;
use super::{Call, call_forms, check_floats};
use crate::error::{Error, Result, ensure, error};
use crate::plan::VANISHED;
use crate::view::Region;
use crate::{Binary, DType, Device, Expr, Layout, Reduce, Softmax, Tensor, View, ViewMut};

/// PyTorch's.
const IGNORE_INDEX: i64 = -100;

/// The log-softmax of each row of logits at that row's id. Classes lie on the last axis, and the ids have the other axes.
///
/// The results are f32, or f64 for f64 logits. An id is treated as an index of [`Take`](crate::Take), but for
/// [`ignore_index`](Self::ignore_index). A row's bits are the same alone or in a batch.
///
/// ```
/// # use rooflight::{Device, Tensor, TokenLogprobs};
/// # let device = Device::best();
/// let logits = Tensor::from_slice(&device, &[0.0f32, f32::NEG_INFINITY, 0.0], &[1, 3])?;
/// let ids = Tensor::from_slice(&device, &[2], &[1])?;
/// let (logs, entropy) = TokenLogprobs::new(&ids).run_with_entropy(&device, &logits)?;
/// assert!((logs.to_vec::<f32>()?[0] + 2f32.ln()).abs() < 1e-6);
/// assert!((entropy.to_vec::<f32>()?[0] - 2f32.ln()).abs() < 1e-6);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TokenLogprobs<'a> {
    ids: View<'a>,
    scale: f64,
    softcap: Option<f64>,
    ignore_index: i64,
}

/// The options that both ops have, and their forms with a second result.
macro_rules! shared {
    ($describe:ident, $run:ident, $run_into:ident, $second:ident) => {
        /// Bounds the logits, after any scale, as `cap * tanh(z / cap)`.
        pub fn softcap(self, cap: f64) -> Self {
            Self { softcap: Some(cap), ..self }
        }

        /// A row with this id, by default -100, gives 0 and has no gradient.
        pub fn ignore_index(self, ignore_index: i64) -> Self {
            Self { ignore_index, ..self }
        }

        call_forms!();

        #[doc = concat!("As [`run`](Self::run), and also gives the ", stringify!($second), " from the same pass.")]
        pub fn $run<'x>(&self, device: &Device, logits: impl Into<View<'x>>) -> Result<(Tensor, Tensor)> {
            Call::allocating_all(self.name(), device, |call| self.both(call, &logits.into().0)).map(Into::into)
        }

        #[doc = concat!("As [`result_of`](Self::result_of), for [`", stringify!($run), "`](Self::", stringify!($run), ").")]
        pub fn $describe<'x>(
            &self,
            device: &Device,
            logits: impl Into<View<'x>>,
        ) -> Result<((DType, Layout), (DType, Layout))> {
            Call::describing_all(self.name(), device, |call| self.both(call, &logits.into().0)).map(Into::into)
        }

        #[doc = concat!("As [`", stringify!($run), "`](Self::", stringify!($run), "), into two outputs.")]
        pub fn $run_into<'x, 'out, 'second>(
            &self,
            device: &Device,
            logits: impl Into<View<'x>>,
            out: impl Into<ViewMut<'out>>,
            $second: impl Into<ViewMut<'second>>,
        ) -> Result<()> {
            Call::writing_all(self.name(), device, [&out.into(), &$second.into()], |call| {
                self.both(call, &logits.into().0)
            })
        }
    };
}

impl<'a> TokenLogprobs<'a> {
    /// At these integers.
    pub fn new(ids: impl Into<View<'a>>) -> Self {
        Self { ids: ids.into(), scale: 1.0, softcap: None, ignore_index: IGNORE_INDEX }
    }

    /// Multiplies the logits first, as the inverse of a temperature does.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    shared!(results_of_with_entropy, run_with_entropy, run_with_entropy_into, entropy);

    fn name(&self) -> &'static str {
        "token_logprobs"
    }

    fn steps<'x>(&'x self, call: &Call<'_>, logits: &'x Region) -> Result<[Expr<'x>; 2]> {
        let (logits, ids) = (Expr::named(call, "logits", logits)?, Expr::named(call, "ids", &self.ids.0)?);
        Labelled::new(&logits, &ids, self.scale, self.softcap, self.ignore_index)
            .map(|rows| rows.with_entropy())
    }

    fn apply(&self, call: &mut Call<'_>, logits: &Region) -> Result<()> {
        self.steps(call, logits)?[0].apply_as_op(call)
    }

    fn both(&self, call: &mut Call<'_>, logits: &Region) -> Result<()> {
        Expr::apply_all_as_op(&self.steps(call, logits)?, call)
    }
}

/// What [`CrossEntropy`] makes of its rows' losses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossReduction {
    /// Their sum over the count of the kept rows, or over their classes' weights. With none kept it is NaN.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Each row's own.
    None,
}

/// Parses `mean`, `sum` or `none`.
impl FromStr for LossReduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "mean" => Ok(Self::Mean),
            "sum" => Ok(Self::Sum),
            "none" => Ok(Self::None),
            _ => Err(error!(Argument, "unknown reduction {name:?}, expected mean, sum or none")),
        }
    }
}

/// PyTorch's cross-entropy of logits and the ids of their classes, which lie on the last axis.
///
/// Dtypes and ids are as for [`TokenLogprobs`]. The gradient is that of the sum of the losses, in the logits' dtype.
///
/// ```
/// # use rooflight::{CrossEntropy, Device, Tensor};
/// # let device = Device::best();
/// let mut logits = Tensor::from_slice(&device, &[0.0f32, 0.0, 3.0, 9.0], &[2, 2])?;
/// let ids = Tensor::from_slice(&device, &[1, -100], &[2])?;
/// let loss = CrossEntropy::new(&ids).run_with_gradient_in_place(&device, &mut logits)?;
/// assert!((loss.to_vec::<f32>()?[0] - 2f32.ln()).abs() < 1e-6);
/// assert!((logits.to_vec::<f32>()?[1] + 0.5).abs() < 1e-6);
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CrossEntropy<'a> {
    ids: View<'a>,
    weight: Option<View<'a>>,
    ignore_index: i64,
    label_smoothing: f64,
    z_loss: f64,
    softcap: Option<f64>,
    reduction: LossReduction,
}

/// Each row's loss, and its share of what a mean divides by.
struct RowLosses<'a> {
    losses: Expr<'a>,
    weights: Expr<'a>,
}

impl<'a> CrossEntropy<'a> {
    /// Against these integers.
    pub fn new(ids: impl Into<View<'a>>) -> Self {
        Self {
            ids: ids.into(),
            weight: None,
            ignore_index: IGNORE_INDEX,
            label_smoothing: 0.0,
            z_loss: 0.0,
            softcap: None,
            reduction: LossReduction::Mean,
        }
    }

    /// A factor for each class, of any float dtype.
    pub fn weight(self, weight: impl Into<View<'a>>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Spreads this share of each target, from 0 to 1, over all the classes.
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing, ..self }
    }

    /// Adds this times the square of each kept row's logsumexp to its loss.
    pub fn z_loss(self, z_loss: f64) -> Self {
        Self { z_loss, ..self }
    }

    /// By default the mean over the rows that are kept, or over their classes' weights. With none kept that is NaN, and
    /// its gradient is zeros.
    pub fn reduction(self, reduction: LossReduction) -> Self {
        Self { reduction, ..self }
    }

    shared!(results_of_with_gradient, run_with_gradient, run_with_gradient_into, gradient);

    /// Gives the loss, and overwrites the logits with its gradient, in one pass over them.
    pub fn run_with_gradient_in_place<'x>(
        &self,
        device: &Device,
        logits: impl Into<ViewMut<'x>>,
    ) -> Result<Tensor> {
        let logits = logits.into();
        let (dtype, layout) = self.result_of(device, logits.view())?;
        // SAFETY: the op fills it, or fails and it is dropped.
        let mut loss = unsafe { Tensor::uninit(device, dtype, layout.shape())? };
        Call::writing_all(self.name(), device, [&loss.view_mut(), &logits], |call| {
            self.both(call, &logits.0)
        })?;
        Ok(loss)
    }

    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn of_rows<'x>(
        &self,
        logits: &Expr<'x>,
        ids: &Expr<'x>,
        weight: Option<&Expr<'x>>,
    ) -> Result<RowLosses<'x>> {
        let Self { label_smoothing: smoothing, z_loss, softcap, .. } = *self;
        ensure!(
            (0.0..=1.0).contains(&smoothing),
            Argument,
            "label_smoothing is {smoothing:?}, expected 0 to 1"
        );
        ensure!(z_loss.is_finite(), Argument, "z_loss is {z_loss:?}, expected a finite number");
        let rows = Labelled::new(logits, ids, 1.0, softcap, self.ignore_index)?;
        let weight = weight.map(|weight| rows.per_class(weight)).transpose()?;
        let own =
            weight.as_ref().map_or(Expr::from(1.0).cast(rows.dtype), |weight| weight.take(&rows.ids, 0));

        let mut losses = -(rows.picked() * &own);
        if smoothing > 0.0 {
            let all = weight.map_or(rows.logs.clone(), |weight| &rows.logs * weight);
            losses = losses * (1.0 - smoothing) - all.reduce(Reduce::mean().axis(-1)) * smoothing;
        }
        if z_loss != 0.0 {
            let logits = logits.cast(rows.dtype);
            let capped = softcap.map_or(logits.clone(), |cap| (logits / cap).tanh() * cap);
            losses += capped.reduce(Reduce::logsumexp().axis(-1)).square() * z_loss;
        }
        Ok(RowLosses {
            losses: rows.is_ignored.select(0.0, losses),
            weights: rows.is_ignored.select(0.0, own),
        })
    }

    fn reduced<'x>(&self, losses: &Expr<'x>, weights: &Expr<'x>) -> Expr<'x> {
        match self.reduction {
            LossReduction::Mean => losses.reduce(Reduce::sum()) / weights.reduce(Reduce::sum()),
            LossReduction::Sum => losses.reduce(Reduce::sum()),
            LossReduction::None => losses.clone(),
        }
    }

    fn steps<'x>(&'x self, call: &Call<'_>, logits: &'x Region) -> Result<(Expr<'x>, RowLosses<'x>)> {
        let (logits, ids) = (Expr::named(call, "logits", logits)?, Expr::named(call, "ids", &self.ids.0)?);
        let weight = self.weight.as_ref().map(|weight| Expr::named(call, "weight", &weight.0)).transpose()?;
        self.of_rows(&logits, &ids, weight.as_ref()).map(|rows| (logits, rows))
    }

    fn apply(&self, call: &mut Call<'_>, logits: &Region) -> Result<()> {
        let (_, RowLosses { losses, weights }) = self.steps(call, logits)?;
        self.reduced(&losses, &weights).apply_as_op(call)
    }

    /// The rows' losses are stored beside the gradient, and only then added up, or the logits would be read twice.
    fn both(&self, call: &mut Call<'_>, logits: &Region) -> Result<()> {
        let (x, RowLosses { losses, weights }) = self.steps(call, logits)?;
        let loss = self.reduced(&losses, &weights);
        let gradient = loss.gradients(1.0, [x])?.remove(0);
        if self.reduction == LossReduction::None || call.only_checks() || logits.layout.is_empty() {
            return Expr::apply_all_as_op(&[loss, gradient], call);
        }
        let (device, dtype) = (call.device, logits.dtype().compute());
        let outs = [
            call.named_output("out", dtype, &[])?,
            call.named_output("gradient", logits.dtype(), logits.shape())?,
        ];
        let [loss_out, gradient_out] = outs.map(|out| out.expect("neither is empty"));
        // SAFETY: the pass fills it, or fails and it is dropped.
        let stored = unsafe { Tensor::uninit(device, dtype, self.ids.shape())? };
        let outs = [stored.region(), gradient_out];
        Expr::apply_all_as_op(&[losses, gradient], &mut Call::new(device, Outputs::Given(&outs)))?;
        self.reduced(&Expr::from(&stored), &weights)
            .apply_as_op(&mut Call::new(device, Outputs::Given(&[loss_out])))
    }
}

impl<'a> Expr<'a> {
    /// [`TokenLogprobs`] of it, with these ids in place of the op's, and each row's entropy.
    pub fn token_logprobs_with(&self, op: TokenLogprobs<'_>, ids: impl Into<Self>) -> [Self; 2] {
        let rows = Labelled::new(self, &ids.into(), op.scale, op.softcap, op.ignore_index);
        rows.map_or_else(
            |error| [(); 2].map(|()| Self::refused(op.name(), &error)),
            |rows| rows.with_entropy(),
        )
    }

    /// [`TokenLogprobs`] of it.
    pub fn token_logprobs(&self, op: TokenLogprobs<'a>) -> Self {
        let [logs, _] = self.token_logprobs_with(op, op.ids);
        logs
    }

    /// [`CrossEntropy`] of it, with these in place of the op's.
    pub fn cross_entropy_with(
        &self,
        op: CrossEntropy<'_>,
        ids: impl Into<Self>,
        weight: Option<Self>,
    ) -> Self {
        match op.of_rows(self, &ids.into(), weight.as_ref()) {
            Ok(RowLosses { losses, weights }) => op.reduced(&losses, &weights),
            Err(error) => Self::refused(op.name(), &error),
        }
    }

    /// [`CrossEntropy`] of it.
    pub fn cross_entropy(&self, op: CrossEntropy<'a>) -> Self {
        self.cross_entropy_with(op, op.ids, op.weight.map(Self::from))
    }
}

/// Rows of log-probabilities, each with the id of its class.
struct Labelled<'a> {
    dtype: DType,
    classes: usize,
    logs: Expr<'a>,
    is_ignored: Expr<'a>,
    /// With 0 where one is ignored.
    ids: Expr<'a>,
}

impl<'a> Labelled<'a> {
    fn new(
        logits: &Expr<'a>,
        ids: &Expr<'a>,
        scale: f64,
        softcap: Option<f64>,
        ignore_index: i64,
    ) -> Result<Self> {
        let ((dtype, shape), (id_dtype, rows)) = (logits.described()?, ids.described()?);
        check_floats("logits", dtype)?;
        ensure!(id_dtype.is_integer(), DType, "ids is {id_dtype}, expected an integer dtype");
        let Some((&classes @ 1.., outer)) = shape.split_last() else {
            return Err(error!(
                Argument,
                "logits has shape {shape:?}, expected a last axis with at least one class"
            ));
        };
        ensure!(
            rows[..] == *outer,
            Argument,
            "ids has shape {rows:?}, expected {outer:?}: one for each row of logits {shape:?}"
        );
        let (dtype, op) = (dtype.compute(), Softmax::log().scale(scale));
        let logs = logits.softmax(softcap.map_or(op, |cap| op.softcap(cap)).dtype(dtype));
        let is_ignored = ids.cast(DType::I64).equal(ignore_index);
        Ok(Self { dtype, classes, logs, ids: is_ignored.select(0, ids), is_ignored })
    }

    fn per_class(&self, weight: &Expr<'a>) -> Result<Expr<'a>> {
        let ((dtype, shape), classes) = (weight.described()?, self.classes);
        check_floats("weight", dtype)?;
        ensure!(
            shape[..] == [classes],
            Argument,
            "weight has shape {shape:?}, expected [{classes}]: one for each class"
        );
        Ok(weight.cast(self.dtype))
    }

    fn picked(&self) -> Expr<'a> {
        self.logs.take_along_axis(self.ids.unsqueeze(-1), -1).squeeze(-1)
    }

    fn with_entropy(&self) -> [Expr<'a>; 2] {
        // A masked class must add 0, not 0 times an infinity. `plan::entropy_of` knows this spelling.
        let surprises = -self.logs.binary(Binary::at_least(), VANISHED);
        [
            self.is_ignored.select(0.0, self.picked()),
            (self.logs.exp() * surprises).reduce(Reduce::sum().axis(-1)),
        ]
    }
}
