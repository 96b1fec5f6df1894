//! Drawing tokens from logits.

use candle_core::{Result, Tensor};
use rooflight::{DType, Operand};

use crate::call::{constant, with_views};

/// A number, or a tensor on the logits' device that broadcasts to their rows. Make one with `From`.
#[derive(Clone, Copy, Debug)]
pub struct Setting<'a>(SettingSource<'a>);

#[derive(Clone, Copy, Debug)]
enum SettingSource<'a> {
    Number(Operand<'static>),
    Tensor(&'a Tensor),
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl From<$type> for Setting<'_> {
            fn from(number: $type) -> Self {
                Self(SettingSource::Number(number.into()))
            }
        }
    )*};
}

numbers!(i32, u32, i64, u64, usize, f32, f64);

impl<'a> From<&'a Tensor> for Setting<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(SettingSource::Tensor(tensor))
    }
}

/// [`rooflight::Sample`] on candle's tensors: a u32 token from each row of logits, with no copy to the host. A row that has no token to give,
/// such as one with a NaN, gives `u32::MAX`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sample<'a> {
    seed: Setting<'a>,
    offset: Setting<'a>,
    temperature: Setting<'a>,
    top_k: Setting<'a>,
    top_p: Setting<'a>,
    min_p: Setting<'a>,
}

macro_rules! setters {
    ($($name:ident)*) => {$(
        #[doc = concat!("As [`rooflight::Sample::", stringify!($name), "`].")]
        pub fn $name(self, $name: impl Into<Setting<'a>>) -> Self {
            Self { $name: $name.into(), ..self }
        }
    )*};
}

impl<'a> Sample<'a> {
    /// As [`rooflight::Sample::new`]: `offset` is the number of the step.
    pub fn new(seed: impl Into<Setting<'a>>, offset: impl Into<Setting<'a>>) -> Self {
        let [temperature, top_k, top_p, min_p] = [1, 0, 1, 0].map(Setting::from);
        Self { seed: seed.into(), offset: offset.into(), temperature, top_k, top_p, min_p }
    }

    setters!(temperature top_k top_p min_p);

    /// Draws along the last dimension.
    pub fn run(&self, logits: &Tensor) -> Result<Tensor> {
        // The logits stand in for a setting that is a number.
        let settings = [self.seed, self.offset, self.temperature, self.top_k, self.top_p, self.min_p];
        let [seed, offset, temperature, top_k, top_p, min_p] = settings.map(|setting| match setting.0 {
            SettingSource::Number(_) => logits,
            SettingSource::Tensor(tensor) => tensor,
        });
        let inputs = [logits, seed, offset, temperature, top_k, top_p, min_p];
        let [tokens] = with_views("sample", logits.device(), inputs, |bridge, views| {
            let [logits, seed, offset, temperature, top_k, top_p, min_p] = views;
            let op = rooflight::Sample::new(self.seed.operand(seed), self.offset.operand(offset))
                .temperature(self.temperature.operand(temperature))
                .top_k(self.top_k.operand(top_k))
                .top_p(self.top_p.operand(top_p))
                .min_p(self.min_p.operand(min_p))
                .dtype(DType::U32);
            let result = op.result_of(&bridge.device, logits).map(|result| [result]);
            bridge.fill(result, |[out]| op.run_into(&bridge.device, logits, out))
        })?;
        Ok(constant(tokens))
    }
}

impl Setting<'_> {
    fn operand(self, view: rooflight::View<'_>) -> Operand<'_> {
        match self.0 {
            SettingSource::Number(number) => number,
            SettingSource::Tensor(_) => view.into(),
        }
    }
}
