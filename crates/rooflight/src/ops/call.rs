//! One call of an op: its device, and where its results go.

use crate::backend::Backend;
use crate::error::{Result, ensure, error};
use crate::view::Region;
use crate::{DType, Device, Layout, Tensor, ViewMut};

/// A plan whose inputs passed [`input`](Self::input) and whose outputs came from [`output`](Self::output) meets
/// the conditions of [`Backend`]: views are in bounds, and their borrows keep the outputs apart from the inputs.
pub struct Call<'a> {
    pub device: &'a Device,
    /// Those that the op has yet to ask for.
    outputs: Outputs<'a>,
}

pub type Description = (DType, Layout);

/// One for each result.
pub enum Outputs<'a> {
    Given(&'a [&'a Region]),
    Allocated(&'a mut [Option<Tensor>]),
    /// The op runs only as far as its checks.
    Described(&'a mut [Option<Description>]),
}

pub const ASKED: &str = "an op that succeeds has asked for each output once";

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(device: &'a Device, outputs: Outputs<'a>) -> Self {
        Self { device, outputs }
    }

    #[inline(always)]
    pub fn run<T>(
        name: &str,
        device: &'a Device,
        outputs: Outputs<'a>,
        op: impl FnOnce(&mut Call<'_>) -> Result<T>,
    ) -> Result<T> {
        op(&mut Call::new(device, outputs)).map_err(|error| error.in_op(name))
    }

    /// Runs `op`, which allocates its results.
    pub fn allocating_all<const N: usize>(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<[Tensor; N]> {
        let mut tensors = [const { None }; N];
        Call::run(name, device, Outputs::Allocated(&mut tensors), op)?;
        Ok(tensors.map(|tensor| tensor.expect(ASKED)))
    }

    /// Runs `op` into `outs`.
    #[inline(always)]
    pub fn writing_all<const N: usize>(
        name: &str,
        device: &Device,
        outs: [&ViewMut<'_>; N],
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<()> {
        Call::run(name, device, Outputs::Given(&outs.map(|out| &out.0)), op)
    }

    /// Runs `op` only as far as its checks.
    pub fn describing_all<const N: usize>(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<[Description; N]> {
        let mut results = [None; N];
        Call::run(name, device, Outputs::Described(&mut results), op)?;
        Ok(results.map(|result| result.expect(ASKED)))
    }

    pub fn allocating(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<Tensor> {
        Call::allocating_all(name, device, op).map(|[tensor]| tensor)
    }

    pub fn writing(
        name: &str,
        device: &Device,
        out: &ViewMut<'_>,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<()> {
        Call::writing_all(name, device, [out], op)
    }

    pub fn describing(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<()>,
    ) -> Result<Description> {
        Call::describing_all(name, device, op).map(|[result]| result)
    }

    /// Runs `op`, whose result is no tensor.
    pub fn querying<T>(
        name: &str,
        device: &Device,
        op: impl FnOnce(&mut Call<'_>) -> Result<T>,
    ) -> Result<T> {
        Call::run(name, device, Outputs::Given(&[]), op)
    }

    pub fn only_checks(&self) -> bool {
        matches!(self.outputs, Outputs::Described(_))
    }

    /// The caller's outputs, from the next on.
    #[inline(always)]
    pub fn given(&self) -> &'a [&'a Region] {
        if let Outputs::Given(outs) = self.outputs { outs } else { &[] }
    }

    pub fn backend(&self) -> &'a dyn Backend {
        self.device.backend()
    }

    /// Checks that the device can reach an argument, and compute on it.
    #[inline(always)]
    pub fn input(&self, name: &str, input: &Region) -> Result<()> {
        check_not_fp8(name, input.dtype())?;
        self.reaches(name, input)
    }

    /// As [`input`](Self::input), for memory that may hold fp8.
    #[inline(always)]
    pub fn reaches(&self, name: &str, input: &Region) -> Result<()> {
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
    pub fn float_input(&self, name: &str, input: &Region) -> Result<()> {
        check_floats(name, input.dtype())?;
        self.input(name, input)
    }

    /// The dtype that the caller asked for, by an option or else by the next output.
    #[inline(always)]
    pub fn requested(&self, option: Option<DType>) -> Option<DType> {
        option.or(self.given().first().map(|out| out.dtype()))
    }

    /// Checks the caller's next output or allocates one, so it comes after all other checks. There is none where
    /// nothing is to be written.
    #[inline(always)]
    pub fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<Option<&'a Region>> {
        self.named_output("out", dtype, shape)
    }

    #[inline(always)]
    pub fn named_output(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<Option<&'a Region>> {
        let Outputs::Given(outs) = &mut self.outputs else { return self.new_output(dtype, shape) };
        let out = *outs.split_off_first().expect(ASKED);
        self.reaches(name, out)?;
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
        match &mut self.outputs {
            Outputs::Allocated(slots) => {
                let slot = slots.split_off_first_mut().expect(ASKED);
                // SAFETY: the op fills it, or fails and it is dropped.
                let out = slot.insert(unsafe { Tensor::uninit(self.device, dtype, shape)? }).region();
                Ok(Some(out).filter(|out| !out.layout.is_empty()))
            }
            Outputs::Described(slots) => {
                *slots.split_off_first_mut().expect(ASKED) = Some((dtype, Layout::contiguous(shape)?));
                Ok(None)
            }
            Outputs::Given(_) => unreachable!("it has its outputs"),
        }
    }
}

#[inline(always)]
pub fn check_floats(name: &str, dtype: DType) -> Result<()> {
    if dtype.is_float() {
        return Ok(());
    }
    check_not_fp8(name, dtype)?;
    Err(error!(DType, "{name} is {dtype}, expected a float dtype; cast it to f32 first"))
}

#[inline(always)]
pub fn check_not_fp8(name: &str, dtype: DType) -> Result<()> {
    ensure!(
        !dtype.is_fp8(),
        DType,
        "{name} is {dtype}, which is only for storage; cast or dequantize it first"
    );
    Ok(())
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

pub(super) use call_forms;
