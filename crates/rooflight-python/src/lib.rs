//! `rooflight._core`: the ops of rooflight-signatures, on NumPy arrays, PyTorch tensors and DLPack producers.

mod arguments;
mod array;
mod call;
mod devices;
mod dlpack;
mod eager;
mod errors;
mod fuse;
mod index;
mod moments;
mod ndarray;
mod number;
mod ops;
mod order;
mod paths;
mod tensor;
mod tensor_methods;
mod threads;
mod torch;
mod trace;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        devices::devices,
        fuse::{described, fused},
        moments::{
            array_statistics, covariance_statistics, merge_covariances, merge_moments, merge_moments_arrays,
            statistics,
        },
        ops::{call, signatures},
        paths::Paths,
        tensor::Tensor,
        tensor_methods::asarray,
        torch::is_recorded,
        trace::{Trace, current, gradients, operate, value::Value},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pyo3::pyfunction]
    fn blocks() -> [&'static str; 4] {
        use rooflight::blocks::{CUDA, WGSL, WGSL_SCAN, WGSL_SUBGROUPS};
        [CUDA, WGSL, WGSL_SCAN, WGSL_SUBGROUPS]
    }

    #[pymodule_init]
    fn start(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::threads::remember_process();
        Ok(())
    }
}
