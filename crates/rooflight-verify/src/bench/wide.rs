//! The wide grid: users' whole jobs, from steps of training to recurrences and packed sequences.

use rooflight::DType::{BF16, F8E4M3, F32, I32};

use super::cell::{Cell, K, M, NUCLEUS, by_rows, large, shrunk, small};
use crate::call::Input;
use crate::cases::gradient::{norm_formula, softmax, swiglu};
use crate::data::{Data, Packing};
use crate::ops::Fold::Sum;
use crate::ops::compact::{compress, keeping};
use crate::ops::count::bincount;
use crate::ops::linear::{LINEAR, LinearScan};
use crate::ops::program::models::{adamw, add_rms_norm_quantized, delta_step, gated_rms_norm, glu_quantized};
use crate::ops::quantize;
use crate::ops::reduce::SUM;
use crate::ops::sample::Sample;
use crate::ops::scan::{Running, Scan};
use crate::ops::sequences::packed;
use crate::ops::top_k::{TopK, top};

/// The cells, with the first extent of each divided by `shrink`.
#[rustfmt::skip]
pub fn cells(shrink: usize) -> Vec<Cell> {
    let t = |dtype, shape: &[usize]| shrunk(shrink, dtype, shape);
    let backward = |name, is_centred: bool, x: Input| {
        let inputs = [vec![x.clone()], vec![x.per_feature(); 1 + usize::from(is_centred)]].concat();
        Cell { sums_rows: true, ..large(name, by_rows(norm_formula(is_centred, 0.0).gradients_like_x(inputs.len(), inputs))) }
    };
    let recurrence = |b: Input, axis| LinearScan { axis, ..LINEAR }.of(b.clone().holding(Data::Between(0.0, 0.98)), b);
    let cuts = |count: usize, length: usize| packed(Packing::Random, (count / shrink).max(1), length / shrink);
    let cumsum = Scan::along(Sum, 0);
    let (uncut, both_cuts) = (Sample { top_p: 1.0, ..NUCLEUS }, Sample { top_k: 50, ..NUCLEUS });
    vec![
        large("AdamW, three results f32 [32M]", by_rows(adamw(t(F32, &[32 * M])))),
        large("add_rms_norm to fp8 by row bf16 [16384,4096]", by_rows(add_rms_norm_quantized(t(BF16, &[16384, 4096]), quantize::to(F8E4M3, None)))),
        large("glu to fp8 by 128 bf16 [16384,8192]", by_rows(glu_quantized(t(BF16, &[16384, 8192]), quantize::to(F8E4M3, Some(128))))),
        large("gated rms_norm bf16 [512K,128]", by_rows(gated_rms_norm(t(BF16, &[512 * K, 128])))),
        large("Gated DeltaNet step f32 [128,32,128,128]", by_rows(delta_step(t(F32, &[128, 32, 128, 128])))),
        large("recurrence f32 [16384,4096] axis 1", by_rows(recurrence(t(F32, &[16384, 4096]), 1))),
        large("recurrence bf16 [16,4096,1024] axis 1", (recurrence(t(BF16, &[16, 4096, 1024]), 1), Some(2))),
        large("recurrence f32 [64M]", (recurrence(t(F32, &[64 * M]), 0), None)),
        large("cumsum in 4096 segments f32 [64M]", (cumsum.of_segments(t(F32, &[64 * M]), cuts(4096, 64 * M)), None)),
        large("cumsum in 512 segments f32 [1M,32] axis 0", (cumsum.of_segments(t(F32, &[M, 32]), cuts(512, M)), Some(1))),
        large("sum of 4096 segments f32 [64K,1024] axis 0", (SUM.over(&[0]).of_segments(t(F32, &[64 * K, 1024]), cuts(4096, 64 * K)), Some(1))),
        large("logcumsumexp f32 [16384,4096]", by_rows(Scan::along(Running::LogSumExp, -1).of(t(F32, &[16384, 4096])))),
        large("compress, half kept f32 [128M]", (compress(0, 64 * M / shrink).of(t(F32, &[128 * M]), keeping(2)), None)),
        large("bincount of 256 i32 [128M]", (bincount(256).of(t(I32, &[128 * M]).holding(Data::Between(0.0, 256.0))), None)),
        large("bincount of 256, one full i32 [128M]", (bincount(256).of(t(I32, &[128 * M]).holding(Data::Between(7.0, 7.0))), None)),
        large("route top-8 f32 [256K,256]", by_rows(TopK { routes: true, ..top(8) }.of(t(F32, &[256 * K, 256])))),
        large("top-50 f32 [512,128256]", by_rows(top(50).of(t(F32, &[512, 128_256])))),
        large("top-2048 f32 [512,131072]", by_rows(top(2048).of(t(F32, &[512, 131_072])))),
        small("sample f32 [1,128256]", (uncut.of(t(F32, &[1, 128_256])), None)),
        small("sample top-k top-p f32 [1,128256]", (both_cuts.of(t(F32, &[1, 128_256])), None)),
        small("sample top-p f32 [1,128256]", (NUCLEUS.of(t(F32, &[1, 128_256])), None)),
        large("sample f32 [256,128256]", (uncut.of(t(F32, &[256, 128_256])), None)),
        large("sample top-k top-p f32 [256,128256]", (both_cuts.of(t(F32, &[256, 128_256])), None)),
        large("sample top-p f32 [256,128256]", (NUCLEUS.of(t(F32, &[256, 128_256])), None)),
        backward("rms_norm backward bf16 [16384,4096]", false, t(BF16, &[16384, 4096])),
        backward("rms_norm backward bf16 [524288,128]", false, t(BF16, &[524_288, 128])),
        backward("layer_norm backward bf16 [65536,768]", true, t(BF16, &[65536, 768])),
        backward("layer_norm backward bf16 [8192,8192]", true, t(BF16, &[8192, 8192])),
        large("softmax backward bf16 [16384,4096]", by_rows(softmax(0, t(BF16, &[16384, 4096]), -1))),
        large("glu backward bf16 [8192,8192]", by_rows(swiglu(t(BF16, &[8192, 8192])))),
    ]
}
