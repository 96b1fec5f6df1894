//! Ops with two inputs and two results, as ops with one of each: both are cut in two along an axis.

use rooflight::{Cast, Device, Result, Tensor, View, ViewMut};

use crate::call::{Arg, Target};

/// The operands of one call form.
#[expect(clippy::large_enum_variant, reason = "a box would put an allocation into the timed call")]
pub enum Two<'a> {
    New([View<'a>; 2]),
    Into([View<'a>; 2], [ViewMut<'a>; 2]),
    InPlace([ViewMut<'a>; 2]),
}

#[derive(Clone, Copy)]
pub struct Parts {
    pub axis: usize,
    /// Where the second part starts.
    pub at: usize,
    /// Whether the op gets a dense copy of the second part, in a buffer of its own.
    pub apart: bool,
}

impl Parts {
    pub fn launch(
        self,
        device: &Device,
        x: Arg<'_>,
        target: Target<'_>,
        op: impl FnOnce(Two<'_>) -> Result<Option<(Tensor, Tensor)>>,
    ) -> Result<Option<Tensor>> {
        let axis = self.axis as isize;
        let copy = |from: View<'_>, to: ViewMut<'_>| Cast::to(from.dtype()).run_into(device, from, to);
        let own = |part: View<'_>| self.apart.then(|| Cast::to(part.dtype()).run(device, part)).transpose();
        let out = match target {
            Target::InPlace(x) => {
                let (first, second) = x.split_at(axis, self.at)?;
                let Some(mut own) = own(second.view())? else {
                    return op(Two::InPlace([first, second])).map(|_| None);
                };
                op(Two::InPlace([first, own.view_mut()]))?;
                return copy(own.view(), second).map(|()| None);
            }
            Target::Into(out) => Some(out.split_at(axis, self.at)?),
            Target::New(..) => None,
        };
        let x = x.view();
        let first = x.narrow(axis, 0, self.at)?;
        let second = x.narrow(axis, self.at, x.shape()[self.axis] - self.at)?;
        let own = own(second)?;
        let inputs = [first, own.as_ref().map_or(second, Tensor::view)];
        let Some((first, second)) = op(out.map_or(Two::New(inputs), |out| Two::Into(inputs, out.into())))?
        else {
            return Ok(None);
        };
        let mut whole = Tensor::zeros(device, x.dtype(), x.shape())?;
        let (front, back) = whole.view_mut().split_at(axis, self.at)?;
        copy(first.view(), front)?;
        copy(second.view(), back)?;
        Ok(Some(whole))
    }
}

/// Calls the method of `$op` that the form of `$two` asks for.
macro_rules! launch_two {
    ($op:expr, $device:expr, $two:expr, $new:ident, $into:ident, $in_place:ident) => {
        match $two {
            Two::New([a, b]) => $op.$new($device, a, b).map(Some),
            Two::Into([a, b], [first, second]) => $op.$into($device, a, b, first, second).map(|()| None),
            Two::InPlace([a, b]) => $op.$in_place($device, a, b).map(|()| None),
        }
    };
}

pub(super) use launch_two;
