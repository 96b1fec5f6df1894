//! Puts a result in candle's graph, with the gradients that the library derives from its formula.

use std::sync::{Mutex, PoisonError};

use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, Error, Layout, MetalStorage, Result, Shape, Storage, Tensor,
};
use rooflight::{Expr, Fused};

use crate::call::{BareTensor, constant, with_views};

/// Hands candle a result that is already computed. Its first `N` arguments are the inputs, and the rest fill up.
struct Computed<F, const N: usize> {
    name: &'static str,
    output: Mutex<Option<BareTensor>>,
    formula: F,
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

impl<F: for<'a> Fn([Expr<'a>; N]) -> Expr<'a>, const N: usize> CustomOp3 for Computed<F, N> {
    fn name(&self) -> &'static str {
        self.name
    }

    forward!(cpu_fwd, CpuStorage, Cpu);
    forward!(cuda_fwd, CudaStorage, Cuda);
    forward!(metal_fwd, MetalStorage, Metal);

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        _: &Tensor,
        upstream: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (tensors, mut found) = ([a, b, c, upstream], [None, None, None]);
        let wanted: Vec<_> = (0..N).filter(|&input| tensors[input].track_op()).collect();
        let made = match wanted.len() {
            1 => self.gradients::<1>(tensors, &wanted),
            2 => self.gradients::<2>(tensors, &wanted),
            _ => self.gradients::<3>(tensors, &wanted),
        };
        wanted.iter().zip(made?).for_each(|(&input, gradient)| found[input] = Some(gradient));
        Ok(found.into())
    }
}

impl<F: for<'a> Fn([Expr<'a>; N]) -> Expr<'a>, const N: usize> Computed<F, N> {
    /// Of the `M` inputs that are `wanted`.
    fn gradients<const M: usize>(&self, tensors: [&Tensor; 4], wanted: &[usize]) -> Result<Vec<Tensor>> {
        let made = with_views(self.name, tensors[0].device(), tensors, |bridge, views| {
            // A tensor that comes twice is two variables.
            let inputs: [_; N] = std::array::from_fn(|input| Expr::from(views[input]).detach());
            let all = (self.formula)(inputs.clone())
                .gradients(views[3], wanted.iter().map(|&input| &inputs[input]));
            let fused = Fused::new(all.map_err(Error::wrap)?);
            let results = fused
                .results_of(&bridge.device)
                .map(|all| std::array::from_fn::<_, M, _>(|number| all[number]));
            bridge.fill(results, |outs| fused.run_into(&bridge.device, outs))
        });
        Ok(made?.map(constant).into())
    }
}

/// `output` as a tensor, which the graph knows to be this `formula` of up to three `inputs`.
pub fn tracked<const N: usize>(
    name: &'static str,
    inputs: [&Tensor; N],
    output: BareTensor,
    formula: impl for<'a> Fn([Expr<'a>; N]) -> Expr<'a> + Send + Sync + 'static,
) -> Result<Tensor> {
    const { assert!(N <= 3) };
    if !output.0.dtype().is_float() || !inputs.iter().any(|input| input.track_op()) {
        return Ok(constant(output));
    }
    let [a, b, c] = [0, 1, 2].map(|place| inputs[place % N]);
    a.apply_op3(b, c, Computed { name, output: Mutex::new(Some(output)), formula })
}
