//! Drawing tokens from logits.

use std::ops::RangeInclusive;

use super::map::OperandKind;
use super::reduce::index_dtype;
use super::{Call, call_forms};
use crate::error::{Result, ensure, error};
use crate::plan::{Lines, MAX_VOCABULARY, SamplePlan, Setting};
use crate::view::Region;
use crate::{DType, Layout, MAX_RANK, Operand, Reduce, Scalar};

/// Draws an index from each row of logits, along the last axis, after temperature, top-k, top-p and min-p, in that
/// order. Tokens that tie stay or go together. The result is i64, with the other axes of the logits. A row may have
/// up to 2^22 tokens.
///
/// The draw is by Gumbel-max, with noise that follows from the seed, the stream, the offset and a token's index. So a
/// small change in the logits rarely changes the token. The noise shares no words with [`Random`](crate::Random).
///
/// Each setting is a number, or a tensor on the device that broadcasts to the rows. A number out of range is an
/// error. A row whose own setting is out of range gives -1, which in u32 is all ones, as does one with a NaN, plus
/// infinity or no finite logit. Float settings are rounded to f32. In a tensor, seeds and offsets are taken modulo 2^64.
///
/// ```
/// # use rooflight::{Device, Sample, Tensor};
/// # let device = Device::best();
/// let logits = Tensor::from_slice(&device, &[1.0f32, 9.0, 8.5, 0.0, 3.0, 2.0, 1.0, 2.9], &[2, 4])?;
/// let temperatures = Tensor::from_slice(&device, &[0.8f32, 0.0], &[2])?;
/// for step in 0..10 {
///     let sample = Sample::new(42, step).temperature(&temperatures).top_p(0.9);
///     let tokens: Vec<i64> = sample.run(&device, &logits)?.to_vec()?;
///     assert!(matches!(tokens[..], [1 | 2, 0]));
/// }
/// # Ok::<(), rooflight::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sample<'a> {
    seed: Operand<'a>,
    offset: Operand<'a>,
    temperature: Operand<'a>,
    top_k: Operand<'a>,
    top_p: Operand<'a>,
    min_p: Operand<'a>,
    dtype: Option<DType>,
}

/// The valid values of each float setting, and those in words.
const RANGES: [(RangeInclusive<f64>, &str); SamplePlan::FLOATS] = [
    (0.0..=f32::MAX as f64, "a finite f32 that is not negative"),
    (0.0f64.next_up()..=1.0, "more than 0 and at most 1"),
    (0.0..=1.0, "from 0 to 1"),
];

impl<'a> Sample<'a> {
    /// With one seed, row `r` draws from Philox stream `r`. With a seed for each row, each draws from stream 0 of
    /// its own, and so gets the same token in any batch.
    ///
    /// `offset` is the number of the step, each of which has its own noise. Keep it in a tensor for a captured
    /// graph to draw afresh.
    pub fn new(seed: impl Into<Operand<'a>>, offset: impl Into<Operand<'a>>) -> Self {
        let [temperature, top_k, top_p, min_p] = [1, 0, 1, 0].map(Operand::from);
        Self { seed: seed.into(), offset: offset.into(), temperature, top_k, top_p, min_p, dtype: None }
    }

    /// Divides the logits. At 0 the result is the argmax.
    pub fn temperature(self, temperature: impl Into<Operand<'a>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }

    /// Keeps the `k` likeliest tokens, or all of them for 0 or less.
    pub fn top_k(self, k: impl Into<Operand<'a>>) -> Self {
        Self { top_k: k.into(), ..self }
    }

    /// Of what top-k leaves, keeps the fewest of the likeliest tokens whose share reaches `p`, which is in (0, 1].
    pub fn top_p(self, p: impl Into<Operand<'a>>) -> Self {
        Self { top_p: p.into(), ..self }
    }

    /// Keeps the tokens that are at least `p` times as likely as the likeliest, for `p` in [0, 1].
    pub fn min_p(self, p: impl Into<Operand<'a>>) -> Self {
        Self { min_p: p.into(), ..self }
    }

    /// The result's dtype: i64, or u32.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    call_forms!();

    fn name(&self) -> &'static str {
        "sample"
    }

    /// Whether the seed is one for each row.
    fn seeds_rows(&self, rows: &[usize]) -> Result<bool> {
        let OperandKind::View(seed) = &self.seed.0 else { return Ok(false) };
        let one = seed.layout().len() == 1;
        // Rows that shared a seed by broadcasting would share their draws.
        ensure!(
            one || seed.shape() == rows,
            Argument,
            "seed has shape {:?}, expected one seed, or {rows:?} for one in each row",
            seed.shape()
        );
        Ok(!one)
    }

    fn apply(&self, call: &mut Call<'_>, x: &Region) -> Result<()> {
        call.float_input("logits", x)?;
        let Some((&vocabulary @ 1.., rows)) = x.shape().split_last() else {
            return Err(error!(Argument, "logits has shape {:?}, which has no token to draw", x.shape()));
        };
        ensure!(
            vocabulary <= MAX_VOCABULARY,
            Unsupported,
            "logits has rows of {vocabulary} tokens, past the limit of {MAX_VOCABULARY}"
        );
        let mut strides = [[0; MAX_RANK]; 9];
        if !self.seeds_rows(rows)? {
            strides[SamplePlan::STREAM][..rows.len()].copy_from_slice(Layout::contiguous(rows)?.strides());
        }
        let operands = [&self.temperature, &self.top_p, &self.min_p, &self.top_k, &self.seed, &self.offset];
        let mut settings = [Setting::Given(0); 6];
        for (number, operand) in operands.into_iter().enumerate() {
            settings[number] = match &operand.0 {
                OperandKind::Scalar(value) => Setting::Given(given(number, *value)?),
                OperandKind::View(view) => {
                    strides[SamplePlan::FIRST_SETTING + number] = stored(call, number, &view.0, rows)?;
                    Setting::Stored(view.0.origin)
                }
            };
        }
        let dtype = index_dtype(call.requested(self.dtype), vocabulary)?;
        if let [Setting::Given(0), Setting::Given(_), Setting::Given(_), ..] = settings {
            return Reduce::greedy().axis(-1).dtype(dtype).apply(call, x);
        }
        let Some(out) = call.output(dtype, rows)? else { return Ok(()) };

        for (strides, layout) in strides.iter_mut().zip([&out.layout, &x.layout]) {
            strides[..layout.rank()].copy_from_slice(layout.strides());
        }
        let mut plan = SamplePlan { out: out.origin, x: x.origin, settings, lines: Lines::default() };
        plan.lines.lay_along(x.shape(), strides.each_ref().map(|own| &own[..]), rows.len());
        // SAFETY: see `Call`.
        unsafe { call.backend().sample(&plan) }
    }
}

/// The bits of a setting that is a number.
fn given(number: usize, value: Scalar) -> Result<u64> {
    let name = SamplePlan::SETTINGS[number];
    if name == "top_k" {
        let expected = |_| error!(Argument, "top_k is {value}, expected a whole number of up to 64 bits");
        return value
            .bits(DType::U64)
            .or_else(|_| value.bits(DType::I64).map(|_negative| 0))
            .map_err(expected);
    }
    let Some((range, expected)) = RANGES.get(number) else {
        let expected = |_| error!(Argument, "{name} is {value}, expected a whole number from 0 to 2^64 - 1");
        return value.bits(DType::U64).map_err(expected);
    };
    let float = f64::from_bits(value.bits(DType::F64)?);
    ensure!(range.contains(&float), Argument, "{name} is {value}, expected {expected}");
    // Rounding must not turn a positive value into 0, which means something else.
    Ok(if float > 0.0 { (float as f32).max(f32::MIN_POSITIVE).to_bits().into() } else { 0 })
}

/// The strides, along the rows, of a setting that is a tensor.
fn stored(call: &Call<'_>, number: usize, setting: &Region, rows: &[usize]) -> Result<[isize; MAX_RANK]> {
    let (name, dtype) = (SamplePlan::SETTINGS[number], setting.dtype());
    if number < SamplePlan::FLOATS {
        call.float_input(name, setting)?;
    } else {
        ensure!(
            dtype.is_integer(),
            DType,
            "{name} is {dtype}, expected an integer dtype; cast it to i64 first"
        );
        call.input(name, setting)?;
    }
    if setting.layout.len() == 1 {
        return Ok([0; MAX_RANK]);
    }
    setting.layout.broadcast_strides(rows).ok_or_else(|| {
        error!(
            Argument,
            "{name} has shape {:?}, which does not broadcast to the rows {rows:?}",
            setting.shape()
        )
    })
}
