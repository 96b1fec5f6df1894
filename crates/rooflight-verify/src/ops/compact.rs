//! compress, whose inputs are x and keep, and flatnonzero.

use std::fmt;

use rooflight::DType::{self, Bool, I64};
use rooflight::{Compress, Device, Flatnonzero, Result, Tensor};

use super::describe;
use crate::array::HostArray;
use crate::call::{Arg, Input, Output, Recipe, Target, TestedOp, each, launch_apart, tensor, written};
use crate::data::Data;
use crate::judge::{Judge, Want};
use crate::placement::{axis_of, stride};

#[derive(Clone, Copy)]
pub struct Keeping {
    /// That of compress. flatnonzero has none.
    pub axis: Option<isize>,
    /// The result's length along it.
    pub size: usize,
    /// Whether the library must find that length, and gives no count.
    pub waits: bool,
}

pub fn compress(axis: isize, size: usize) -> Keeping {
    Keeping { axis: Some(axis), size, waits: false }
}

pub fn flatnonzero(size: usize) -> Keeping {
    Keeping { axis: None, size, waits: false }
}

/// Drops or keeps about one in so many.
pub fn dropping(period: usize) -> Data {
    Data::Mostly(1.0, 0.0, period)
}

pub fn keeping(period: usize) -> Data {
    Data::Mostly(0.0, 1.0, period)
}

impl Keeping {
    /// For compress, `keep` holds this data. flatnonzero puts it in x.
    pub fn of(self, x: Input, data: Data) -> Recipe {
        let result = |dtype, shape| Output { dtype, shape, overwrites: None };
        let (inputs, out) = match self.axis.map(|axis| axis_of(&x.shape, axis)) {
            Some(axis) => {
                let (keep, mut out) =
                    (tensor(Bool, &[x.shape[axis]]).holding(data), result(x.dtype, x.shape.clone()));
                out.shape[axis] = self.size;
                (vec![x, keep], out)
            }
            None => (vec![x.holding(data)], result(I64, vec![self.size])),
        };
        let count = (!self.waits).then(|| result(I64, Vec::new()));
        Recipe::with_outputs(self, inputs, [out].into_iter().chain(count).collect())
    }

    /// The places of the last input that are not zero.
    pub fn kept(inputs: &[HostArray]) -> impl Iterator<Item = usize> + Clone {
        let tested = &inputs[inputs.len() - 1];
        (0..tested.len()).filter(|&index| tested.float(index) != 0.0)
    }
}

macro_rules! launch_counted {
    ($own:expr, $op:expr, $device:expr, $target:expr, $x:expr) => {
        match $target {
            target if $own.waits => launch_apart!($op, $device, target, $x),
            Target::New(_) => {
                $op.size($own.size).run_counted($device, $x).map(|(out, count)| vec![out, count])
            }
            Target::Into(outs) | Target::InPlace(outs) => {
                let [out, count] = each(outs);
                $op.size($own.size).run_counted_into($device, $x, out, count).map(written)
            }
        }
    };
}

impl TestedOp for Keeping {
    fn computes(&self) -> bool {
        false
    }

    fn runs_in_place(&self) -> bool {
        false
    }

    fn launch(&self, device: &Device, args: &[Arg<'_>], target: Target<'_>) -> Result<Vec<Tensor>> {
        let x = args[0].view();
        let positions = match &target {
            Target::New(outputs) if outputs[0].dtype == DType::U32 => Flatnonzero::new().dtype(DType::U32),
            _ => Flatnonzero::new(),
        };
        match self.axis {
            Some(axis) => launch_counted!(self, Compress::new(args[1].view()).axis(axis), device, target, x),
            None => launch_counted!(self, positions, device, target, x),
        }
    }

    fn reference(&self, inputs: &[HostArray], judge: &mut Judge<'_>) {
        let (x, kept) = (&inputs[0], Self::kept(inputs));
        let places = kept.clone().map(Some).chain(std::iter::repeat(None)).take(self.size);
        if let Some(axis) = self.axis.map(|axis| axis_of(&x.shape, axis)) {
            let (inner, mut index) = (stride(&x.shape, axis), 0);
            for outer in 0..x.shape[..axis].iter().product() {
                for (place, within) in
                    places.clone().flat_map(|place| (0..inner).map(move |within| (place, within)))
                {
                    let bits =
                        place.map_or(0, |place| x.bits((outer * x.shape[axis] + place) * inner + within));
                    // Any byte but 0 is true.
                    let bits = if x.dtype == Bool && bits != 0 { judge.offered(index).max(1) } else { bits };
                    judge.expect(index, Want::Bits(bits));
                    index += 1;
                }
            }
        } else {
            judge.expect_all(places.map(|place| Want::Bits(place.unwrap_or(0) as u64)));
        }
        if !self.waits {
            judge.turn_to(1);
            judge.expect(0, Want::Bits(kept.count() as u64));
        }
    }
}

impl fmt::Display for Keeping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axis = self.axis.unwrap_or(0);
        let options =
            [(axis != 0, format_args!("axis={axis}")), (!self.waits, format_args!("size={}", self.size))];
        describe(f, if self.axis.is_some() { "compress" } else { "flatnonzero" }, &options)
    }
}
