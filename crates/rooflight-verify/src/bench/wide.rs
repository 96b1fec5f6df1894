//! The wide grid: steps of training and of recent models, each written as a fused function.

use rooflight::DType::{BF16, F32};

use super::cell::{Cell, K, M, by_rows, large, shrunk};
use crate::ops::program::models::{adamw, delta_step, gated_rms_norm, norm_backward};

/// The cells, with the first extent of each divided by `shrink`.
#[rustfmt::skip]
pub fn cells(shrink: usize) -> Vec<Cell> {
    let t = |dtype, shape: &[usize]| shrunk(shrink, dtype, shape);
    let backward = |name, call| Cell { sums_rows: true, ..large(name, by_rows(call)) };
    vec![
        large("AdamW, three results f32 [32M]", by_rows(adamw(t(F32, &[32 * M])))),
        large("gated rms_norm bf16 [512K,128]", by_rows(gated_rms_norm(t(BF16, &[512 * K, 128])))),
        large("Gated DeltaNet step f32 [128,32,128,128]", by_rows(delta_step(t(F32, &[128, 32, 128, 128])))),
        backward("rms_norm backward bf16 [16384,4096]", norm_backward::<false>(t(BF16, &[16384, 4096]))),
        backward("rms_norm backward bf16 [524288,128]", norm_backward::<false>(t(BF16, &[524_288, 128]))),
        backward("layer_norm backward bf16 [65536,768]", norm_backward::<true>(t(BF16, &[65536, 768]))),
        backward("layer_norm backward bf16 [8192,8192]", norm_backward::<true>(t(BF16, &[8192, 8192]))),
    ]
}
