//! The public ops. Each validates its arguments, makes a plan and hands it to the device's back end.

pub mod map;
pub mod norm;
pub mod random;
pub mod reduce;
pub mod rope;
pub mod scan;
pub mod softmax;

use crate::backend::Backend;
use crate::error::{Result, ensure, error};
use crate::plan::Fold;
use crate::view::Region;
use crate::{DType, Device, Tensor, ViewMut};

/// One call of an op: its device, and where its result goes.
///
/// A plan whose inputs passed [`input`](Self::input) and whose output came from [`output`](Self::output) meets
/// the conditions of [`Backend`]: views are in bounds, and their borrows keep the output apart from the inputs.
struct Call<'a> {
    device: &'a Device,
    given: Option<&'a Region>,
    allocated: Option<Tensor>,
}

impl<'a> Call<'a> {
    /// Runs `op`, which allocates its result.
    fn allocating(
        name: &str,
        device: &'a Device,
        op: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Tensor> {
        let mut call = Self { device, given: None, allocated: None };
        op(&mut call).map_err(|error| error.in_op(name))?;
        Ok(call.allocated.expect("an op that succeeds has asked for its output"))
    }

    /// Runs `op` into `out`.
    fn writing(
        name: &str,
        device: &'a Device,
        out: &'a ViewMut<'_>,
        op: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        op(&mut Self { device, given: Some(&out.0), allocated: None }).map_err(|error| error.in_op(name))
    }

    fn backend(&self) -> &'a dyn Backend {
        self.device.backend()
    }

    /// Checks that the device can reach an argument.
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
    fn float_input(&self, name: &str, input: &Region) -> Result<()> {
        let dtype = input.dtype();
        ensure!(dtype.is_float(), DType, "{name} is {dtype}, expected a float dtype; cast it to f32 first");
        self.input(name, input)
    }

    /// The dtype that the caller asked for, by an option or else by the output.
    fn requested(&self, option: Option<DType>) -> Option<DType> {
        option.or(self.given.map(Region::dtype))
    }

    /// Checks the caller's output or allocates one, so it comes after all other checks.
    fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<Region> {
        let Some(out) = self.given else {
            return Ok(self.allocated.insert(Tensor::unfilled(self.device, dtype, shape)?).view().0);
        };
        self.input("out", out)?;
        ensure!(out.shape() == shape, Argument, "out has shape {:?}, expected {shape:?}", out.shape());
        ensure!(
            out.dtype() == dtype,
            DType,
            "out is {}, expected {dtype}; cast the result afterwards",
            out.dtype()
        );
        Ok(*out)
    }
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
