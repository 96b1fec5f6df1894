//! The building blocks of rooflight's GPU kernels, as source for your own: sums and scans across a warp and a block,
//! the random generators, whole powers and bf16. Each text documents its functions.

/// A CUDA header, for nvcc or NVRTC, which needs C++17 and no other header.
pub const CUDA: &str = include_str!("rooflight.cuh");

/// A WGSL module that any adapter compiles. Put it before your shader.
pub const WGSL: &str = concat!(include_str!("rooflight.wgsl"), "\n", include_str!("multiply.wgsl"));

/// Sums and scans across a subgroup, for a device that has the feature.
pub const WGSL_SUBGROUPS: &str = include_str!("subgroups.wgsl");

/// A scan across a workgroup, with a state and an operator that your shader declares. The operator need not commute.
pub const WGSL_SCAN: &str = include_str!("scan.wgsl");
