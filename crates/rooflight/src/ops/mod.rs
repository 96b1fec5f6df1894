//! The public ops. Each validates its arguments, makes a plan and hands it to the device's back end.

pub mod fuse;
pub mod map;
pub mod norm;
pub mod paths;
pub mod random;
pub mod reduce;
pub mod rope;
pub mod sample;
pub mod scan;
pub mod softmax;

use crate::backend::Backend;
use crate::error::{Result, ensure, error};
use crate::plan::Fold;
use crate::view::Region;
use crate::{DType, Device, Layout, Tensor, ViewMut};

/// One call of an op: its device, and where its result goes.
///
/// A plan whose inputs passed [`input`](Self::input) and whose output came from [`output`](Self::output) meets
/// the conditions of [`Backend`]: views are in bounds, and their borrows keep the output apart from the inputs.
struct Call<'a> {
    device: &'a Device,
    target: Target<'a>,
}

enum Target<'a> {
    Given(&'a Region),
    Allocated(Option<&'a mut Option<Tensor>>),
    Described(&'a mut Option<(DType, Layout)>),
}

/// An op that asks each of two calls for an output.
trait TwoResults: FnOnce(&mut Call<'_>, &mut Call<'_>) -> Result<()> {}

impl<F: FnOnce(&mut Call<'_>, &mut Call<'_>) -> Result<()>> TwoResults for F {}

impl<'a> Call<'a> {
    /// Runs `op`, which allocates its result.
    fn allocating(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<Tensor> {
        let mut tensor = None;
        Call { device, target: Target::Allocated(Some(&mut tensor)) }.run(name, op)?;
        Ok(tensor.expect("an op that succeeds has asked for its output"))
    }

    /// Runs `op` into `out`.
    fn writing(
        name: &str,
        device: &Device,
        out: &ViewMut<'_>,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<()> {
        Call { device, target: Target::Given(&out.0) }.run(name, op)
    }

    /// Runs `op` only as far as its checks.
    fn describing(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<(DType, Layout)> {
        let mut result = None;
        Call { device, target: Target::Described(&mut result) }.run(name, op)?;
        Ok(result.expect("an op that succeeds has asked for its output"))
    }

    /// Runs `op`, whose result is no tensor.
    fn querying<T>(name: &str, device: &Device, op: impl FnOnce(&Call<'_>) -> Result<T>) -> Result<T> {
        op(&Call { device, target: Target::Described(&mut None) }).map_err(|error| error.in_op(name))
    }

    /// As [`allocating`](Self::allocating), for an op with two results.
    fn allocating_two(name: &str, device: &Device, op: impl TwoResults) -> Result<(Tensor, Tensor)> {
        let mut second = None;
        let first = Call::allocating(name, device, |call| {
            op(call, &mut call.beside(Target::Allocated(Some(&mut second))))
        })?;
        Ok((first, second.expect("an op that succeeds has asked for its outputs")))
    }

    fn writing_two(name: &str, device: &Device, outs: [&ViewMut<'_>; 2], op: impl TwoResults) -> Result<()> {
        Call::writing(name, device, outs[0], |call| op(call, &mut call.beside(Target::Given(&outs[1].0))))
    }

    fn describing_two(
        name: &str,
        device: &Device,
        op: impl TwoResults,
    ) -> Result<((DType, Layout), (DType, Layout))> {
        let mut second = None;
        let first = Call::describing(name, device, |call| {
            op(call, &mut call.beside(Target::Described(&mut second)))
        })?;
        Ok((first, second.expect("an op that succeeds has asked for its outputs")))
    }

    /// The same call, for its second result.
    fn beside<'b>(&self, target: Target<'b>) -> Call<'b>
    where
        'a: 'b,
    {
        Call { device: self.device, target }
    }

    fn run(mut self, name: &str, op: impl FnOnce(&mut Call<'_>) -> Result<()>) -> Result<()> {
        op(&mut self).map_err(|error| error.in_op(name))
    }

    fn backend(&self) -> &'a dyn Backend {
        self.device.backend()
    }

    /// Checks that the device can reach an argument.
    #[inline(always)]
    fn input(&self, name: &str, input: &Region) -> Result<()> {
        let device = self.device;
        ensure!(
            input.place == device.place(),
            Argument,
            "{name} is on {}, but the op runs on {device}; copy it there first",
            input.place
        );
        Ok(())
    }

    /// As [`input`](Self::input), for an argument that must hold floats.
    #[inline(always)]
    fn float_input(&self, name: &str, input: &Region) -> Result<()> {
        check_floats(name, input.dtype())?;
        self.input(name, input)
    }

    /// The dtype that the caller asked for, by an option or else by the output.
    fn requested(&self, option: Option<DType>) -> Option<DType> {
        match self.target {
            Target::Given(out) => option.or(Some(out.dtype())),
            _ => option,
        }
    }

    /// Checks the caller's output or allocates one, so it comes after all other checks. There is none where
    /// nothing is to be written.
    #[inline(always)]
    fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<&'a Region>> {
        self.named_output("out", dtype, shape)
    }

    #[inline(always)]
    fn named_output(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Option<&'a Region>> {
        let Target::Given(out) = self.target else { return self.new_output(dtype, shape) };
        self.input(name, out)?;
        ensure!(
            out.shape().iter().eq(shape),
            Argument,
            "{name} has shape {:?}, expected {shape:?}",
            out.shape()
        );
        let found = out.dtype();
        ensure!(found == dtype, DType, "{name} is {found}, expected {dtype}; cast the result afterwards");
        Ok(Some(out).filter(|out| !out.layout.is_empty()))
    }

    fn new_output(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<&'a Region>> {
        match &mut self.target {
            Target::Allocated(slot) => {
                let slot = slot.take().expect("an op asks for its output once");
                // SAFETY: the op fills it, or fails and it is dropped.
                let out = slot.insert(unsafe { Tensor::uninit(self.device, dtype, shape)? }).region();
                Ok(Some(out).filter(|out| !out.layout.is_empty()))
            }
            Target::Described(result) => {
                **result = Some((dtype, Layout::contiguous(shape)?));
                Ok(None)
            }
            Target::Given(_) => unreachable!("it has an output"),
        }
    }
}

#[inline(always)]
fn check_floats(name: &str, dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), DType, "{name} is {dtype}, expected a float dtype; cast it to f32 first");
    Ok(())
}

/// The result's dtype where it is x's own, except that halves may ask for f32.
fn same_or_computed(x: DType, requested: Option<DType>) -> Result<DType> {
    match requested.unwrap_or(x) {
        dtype if dtype == x || dtype == x.compute() => Ok(dtype),
        dtype => {
            Err(error!(DType, "x is {x}, which cannot give a result of {dtype}; cast x to {dtype} first"))
        }
    }
}

/// The result's dtype for a reduction or a scan by `fold`.
fn fold_dtype(fold: Fold, x: DType, requested: Option<DType>) -> Result<DType> {
    match requested {
        _ if x.is_float() || matches!(fold, Fold::Min | Fold::Max) => same_or_computed(x, requested),
        None if x.is_signed() || x == DType::Bool => Ok(DType::I64),
        None => Ok(DType::U64),
        Some(dtype) if dtype.is_integer() => Ok(dtype),
        Some(dtype) if dtype.is_float() => same_or_computed(x, requested),
        Some(dtype) => Err(error!(DType, "a sum or product of {x} needs an integer result, got {dtype}")),
    }
}

/// Gives an op with `name(&self)` and `apply(&self, call, x)` its public call forms.
macro_rules! call_forms {
    () => {
        /// Runs the op on `x`, into a new row-major tensor.
        pub fn run<'x>(
            &self,
            device: &$crate::Device,
            x: impl Into<$crate::View<'x>>,
        ) -> Result<$crate::Tensor> {
            let x = x.into();
            Call::allocating(self.name(), device, |call| self.apply(call, &x.0))
        }

        /// Checks the arguments, and gives the dtype and layout of what [`run`](Self::run) would return, for
        /// callers that allocate it themselves.
        pub fn result_of<'x>(
            &self,
            device: &$crate::Device,
            x: impl Into<$crate::View<'x>>,
        ) -> Result<($crate::DType, $crate::Layout)> {
            let x = x.into();
            Call::describing(self.name(), device, |call| self.apply(call, &x.0))
        }

        /// Runs the op on `x`, into `out`, which must have the result's shape. An error leaves `out` untouched.
        pub fn run_into<'x, 'out>(
            &self,
            device: &$crate::Device,
            x: impl Into<$crate::View<'x>>,
            out: impl Into<$crate::ViewMut<'out>>,
        ) -> Result<()> {
            let (x, out) = (x.into(), out.into());
            Call::writing(self.name(), device, &out, |call| self.apply(call, &x.0))
        }
    };
    (and in place) => {
        call_forms!();

        /// Runs the op on `x`, and overwrites it with the result. An error leaves `x` untouched.
        pub fn run_in_place<'x>(
            &self,
            device: &$crate::Device,
            x: impl Into<$crate::ViewMut<'x>>,
        ) -> Result<()> {
            let x = x.into();
            Call::writing(self.name(), device, &x, |call| self.apply(call, &x.0))
        }
    };
}

use call_forms;
