//! Makes `backward` fail at an op of rooflight's, where leaving it out of the graph would lose a gradient silently.

use std::sync::{Mutex, PoisonError};

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, MetalStorage, Result, Shape, Storage, Tensor};

/// A result that is not yet a tensor.
pub type BareTensor = (Storage, Shape);

/// Hands candle a result that is already computed. The trait's own `bwd` is the error.
struct Computed {
    name: &'static str,
    output: Mutex<Option<BareTensor>>,
}

macro_rules! forward {
    ($method:ident, $storage:ty, $variant:ident) => {
        fn $method(
            &self,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
        ) -> Result<($storage, Shape)> {
            match self.output.lock().unwrap_or_else(PoisonError::into_inner).take() {
                Some((Storage::$variant(storage), shape)) => Ok((storage, shape)),
                _ => unreachable!("candle asks once, on the device of the inputs"),
            }
        }
    };
}

impl CustomOp3 for Computed {
    fn name(&self) -> &'static str {
        self.name
    }

    forward!(cpu_fwd, CpuStorage, Cpu);
    forward!(cuda_fwd, CudaStorage, Cuda);
    forward!(metal_fwd, MetalStorage, Metal);
}

/// `output` as a tensor, which the graph knows to come from those `inputs` that are in it.
pub fn refusing(name: &'static str, inputs: &[&Tensor], (storage, shape): BareTensor) -> Result<Tensor> {
    let mut tracked = inputs.iter().filter(|input| input.track_op()).cycle();
    match [(); 3].map(|()| tracked.next()) {
        [Some(a), Some(b), Some(c)] => {
            a.apply_op3(b, c, Computed { name, output: Mutex::new(Some((storage, shape))) })
        }
        _ => Ok(Tensor::from_storage(storage, shape, BackpropOp::none(), false)),
    }
}
