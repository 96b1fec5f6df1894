//! Sobol points, one digit at a time.

use std::fmt;
use std::sync::LazyLock;

use rooflight::{DType, Device, Expr, Result, Tensor};
use sobol::params::JoeKuoD6;

use super::describe;
use super::random::{Distribution, Random};
use crate::array::{HostArray, format, power_of_two};
use crate::call::{Arg, Recipe, Target, TestedOp, launch_fill, only, written};
use crate::judge::{Judge, Want};

#[derive(Clone, Copy)]
pub struct Sobol {
    /// The seed and the stream.
    pub scramble: Option<(u64, u64)>,
    pub offset: u64,
    /// Whether it is a step of an expression, and no fill.
    pub fused: bool,
}

/// One dimension's direction numbers, and the words of its scramble.
pub struct Dimension {
    directions: Vec<u32>,
    words: Option<Vec<u32>>,
}

impl Dimension {
    pub fn new(number: usize, scramble: Option<(u64, u64)>) -> Self {
        static FIRST: LazyLock<JoeKuoD6> = LazyLock::new(JoeKuoD6::standard);
        static ALL: LazyLock<JoeKuoD6> = LazyLock::new(JoeKuoD6::extended);
        let mut odd = vec![1u64; 32];
        if number > 0 {
            let own = &if number < FIRST.max_dims { &FIRST } else { &ALL }.dim_params[number - 1];
            let (degree, polynomial) = (own.m.len(), 1 << own.m.len() | own.a << 1 | 1);
            for k in 0..32 {
                let terms = (1..=degree).filter(|back| polynomial >> (degree - back) & 1 == 1);
                odd[k] = match own.m.get(k) {
                    Some(&given) => given.into(),
                    None => terms.fold(odd[k - degree], |all, back| all ^ odd[k - back] << back),
                };
            }
        }
        let words = scramble.map(|(seed, stream)| {
            let bits = Random { stream, ..Distribution::Bits.seeded(seed) };
            (32 * number as u128..).take(32).map(|word| bits.value(DType::U32, word) as u32).collect()
        });
        Self { directions: (0..32).map(|k| (odd[k] << (31 - k)) as u32).collect(), words }
    }

    pub fn coordinate(&self, point: u64, dtype: DType) -> f64 {
        let set = (0..32).filter(|bit| (point ^ point >> 1) >> bit & 1 == 1);
        let plain = set.fold(0, |all, bit| all ^ self.directions[bit]);
        let fraction = self.words.as_ref().map_or(plain, |words| {
            let set = (0..31).filter(|digit| plain >> (31 - digit) & 1 == 1);
            set.fold(plain ^ words[31], |all, digit| all ^ words[digit] >> (digit + 1))
        });
        let digits = format(dtype).0.min(33);
        ((u64::from(fraction) << 1 >> (33 - digits)) | u64::from(self.words.is_some())) as f64
            * power_of_two(-digits)
    }
}

impl Sobol {
    pub fn of(self, dtype: DType, shape: [usize; 2]) -> Recipe {
        Recipe::new(self, Vec::new(), dtype, shape.to_vec())
    }

    pub fn in_library(&self) -> rooflight::Sobol {
        let scrambled = |(seed, stream)| rooflight::Sobol::scrambled(seed).stream(stream);
        self.scramble.map_or(rooflight::Sobol::plain(), scrambled).offset(self.offset)
    }
}

impl TestedOp for Sobol {
    fn launch(&self, device: &Device, _: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let points = |dtype, shape: &[usize]| Expr::sobol(self.in_library(), dtype, shape);
        match target {
            Target::New(new) if self.fused => {
                points(new[0].dtype, &new[0].shape).run(device).map(|result| vec![result])
            }
            Target::Into(outs) if self.fused => {
                let out = only(outs);
                points(out.dtype(), out.shape()).run_into(device, out).map(written)
            }
            _ => launch_fill!(self.in_library(), device, target),
        }
    }

    fn reference(&self, _: &[HostArray], judge: &mut Judge<'_>) {
        let (dtype, &[count, width]) = (judge.dtype(), judge.shape()) else {
            unreachable!("it has two axes")
        };
        let dimensions: Vec<_> = (0..width).map(|number| Dimension::new(number, self.scramble)).collect();
        let point =
            |point| dimensions.iter().map(move |own| Want::exact(dtype, own.coordinate(point, dtype)));
        judge.expect_all((self.offset..).take(count).flat_map(point));
    }
}

impl fmt::Display for Sobol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            (self.scramble.is_some(), format_args!("scrambled")),
            (self.offset != 0, format_args!("offset={}", self.offset)),
            (self.fused, format_args!("fused")),
        ];
        describe(f, "sobol", &options)
    }
}
