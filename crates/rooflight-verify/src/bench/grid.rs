//! The workloads: shapes from language models and array code, each of a few hundred MiB at full size.

use rooflight::DType::{BF16, F16, F32, I32, U8};
use rooflight::{Device, testing};

use super::cell::{Cell, K, M, NUCLEUS, SampledCall, by_rows, large, shrunk, small};
use crate::call::{Input, tensor};
use crate::ops::Fold::Sum;
use crate::ops::glu::SWIGLU;
use crate::ops::map::{ADD, DIVIDE, LESS, MULTIPLY};
use crate::ops::norm::{LAYER_NORM, RMS_NORM};
use crate::ops::random::Distribution::{Normal, Uniform};
use crate::ops::reduce::Reduction::{self, ArgMax};
use crate::ops::reduce::{MAX, Reduce, SUM};
use crate::ops::rope::{ROPE, Rope};
use crate::ops::scan::Scan;
use crate::ops::softmax::{SOFTMAX, Softmax};
use crate::ops::unary::Function;
use crate::placement::Arrangement::{Misaligned, Permuted, Transposed};
use crate::placement::axis_of;

/// The hidden half of x need not be read.
fn half_read(cell: Cell) -> Cell {
    Cell { bytes: cell.bytes / 4 * 3, ..cell }
}

fn reduce(reduction: Reduction, x: Input, axes: &[isize]) -> SampledCall {
    let op = Reduce { keepdims: true, ..reduction.over(axes) };
    let kept = (0..x.shape.len()).find(|&axis| !op.reduces(&x.shape, axis));
    (op.of(x), kept)
}

fn cumsum(x: Input, axis: usize) -> SampledCall {
    let other = (0..x.shape.len()).find(|&other| other != axis);
    (Scan { dtype: Some(x.dtype), ..Scan::along(Sum, axis as isize) }.of(x), other)
}

fn softmax(x: Input) -> SampledCall {
    by_rows(SOFTMAX.of(x))
}

fn rms_norm(x: Input) -> SampledCall {
    by_rows(RMS_NORM.affine(x.clone(), Some(x.per_feature()), None))
}

fn add_rms_norm(x: Input) -> SampledCall {
    by_rows(RMS_NORM.added(x.clone(), Some(x.per_feature()), None))
}

fn layer_norm(x: Input) -> SampledCall {
    by_rows(LAYER_NORM.affine(x.clone(), Some(x.per_feature()), Some(x.per_feature())))
}

fn rope(op: Rope, x: Input) -> SampledCall {
    let tokens = x.shape[axis_of(&x.shape, op.seq_axis)];
    let tables = [(); 2].map(|()| tensor(F32, &[tokens, x.shape[3] / 2]));
    by_rows(op.of(x, tables, None))
}

const LONG_SCAN: &str = "cumsum i32 [128M]";

/// The cells, with the first extent of each large one divided by `shrink`. On wgpu the long scan is followed by the
/// classic scans in several passes.
pub fn cells(device: &Device, shrink: usize) -> Vec<Cell> {
    let with_baselines = |cell: Cell| {
        let traits = testing::wgpu_traits(device).filter(|_| cell.name == LONG_SCAN);
        let baselines = traits.into_iter().flat_map(|traits| traits.classic_scans).map(|(method, forced)| {
            Cell { name: format!("{LONG_SCAN} by {method}"), baseline: Some(forced), ..cell.clone() }
        });
        [cell.clone()].into_iter().chain(baselines).collect::<Vec<_>>()
    };
    workloads(shrink).into_iter().flat_map(with_baselines).collect()
}

#[rustfmt::skip]
fn workloads(shrink: usize) -> Vec<Cell> {
    let t = |dtype, shape: &[usize]| shrunk(shrink, dtype, shape);
    let square = || tensor(F32, &[(8192 * 8192 / shrink).isqrt(); 2]);
    let heads = || t(BF16, &[8, 32, 2048, 128]);
    let scores = || t(BF16, &[128, 1024, 1024]);
    let logits = || tensor(F32, &[1, 128_256]);
    let attention = Softmax { scale: 0.125, ..SOFTMAX };
    let draws = [256 * M / shrink];
    vec![
        large("add f32 [64M]", by_rows(ADD.of(t(F32, &[64 * M]), t(F32, &[64 * M])))),
        large("add u8 [256M]", by_rows(ADD.of(t(U8, &[256 * M]), t(U8, &[256 * M])))),
        large("lt f32 [64M]", by_rows(LESS.of(t(F32, &[64 * M]), t(F32, &[64 * M])))),
        large("mul bf16 [16384,4096]*[4096]", by_rows(MULTIPLY.of(t(BF16, &[16384, 4096]), tensor(BF16, &[4096])))),
        large("div f32 [16384,4096]/[16384,1]", by_rows(DIVIDE.of(t(F32, &[16384, 4096]), t(F32, &[16384, 1])))),
        large("add f32 [8192,8192]+transposed", by_rows(ADD.of(square(), square().arranged(Transposed)))),
        large("add bf16 [8,32,2048,128]+permuted(0,2,1,3)", (ADD.of(heads(), heads().arranged(Permuted)), Some(1))),
        large("add bf16 x[1:]+y[:-1] [64M]", by_rows(ADD.of(t(BF16, &[64 * M]).arranged(Misaligned), t(BF16, &[64 * M])))),
        large("silu_mul bf16 halves of [16384,8192]", by_rows(SWIGLU.of_halves(t(BF16, &[16384, 8192])))),
        large("powi(5) f32 [64M]", by_rows(Function::powi(5).of(t(F32, &[64 * M])))),
        large("sum f32 [256M]", reduce(SUM, t(F32, &[256 * M]), &[0])),
        large("sum bf16 [32768,4096] axis 1", reduce(SUM, t(BF16, &[32768, 4096]), &[1])),
        large("sum f32 [4M,16] axis 1", reduce(SUM, t(F32, &[4 * M, 16]), &[1])),
        large("sum f32 [16384,4096] axis 0", reduce(SUM, t(F32, &[16384, 4096]), &[0])),
        large("sum f32 [4M,16] axis 0", reduce(SUM, t(F32, &[4 * M, 16]), &[0])),
        large("sum bf16 [128,1024,1024] axis 1", reduce(SUM, scores(), &[1])),
        large("sum f32 [64,256,56,56] axes 0,2,3", reduce(SUM, t(F32, &[64, 256, 56, 56]), &[0, 2, 3])),
        large("max f16 [32768,4096] axis 1", reduce(MAX, t(F16, &[32768, 4096]), &[1])),
        large("argmax bf16 [1024,128256] axis 1", reduce(ArgMax, t(BF16, &[1024, 128_256]), &[1])),
        large("argmax f32 [256M]", reduce(ArgMax, t(F32, &[256 * M]), &[0])),
        large(LONG_SCAN, cumsum(t(I32, &[128 * M]), 0)),
        large("cumsum f32 [128M]", cumsum(t(F32, &[128 * M]), 0)),
        large("cumsum f32 [1M,64] axis 1", cumsum(t(F32, &[M, 64]), 1)),
        large("cumsum bf16 [16384,4096] axis 1", cumsum(t(BF16, &[16384, 4096]), 1)),
        large("cumsum f32 [256,128256] axis 1", cumsum(t(F32, &[256, 128_256]), 1)),
        large("cumsum f32 [16384,4096] axis 0", cumsum(t(F32, &[16384, 4096]), 0)),
        large("cumsum f32 [1M,32] axis 0", cumsum(t(F32, &[M, 32]), 0)),
        large("softmax bf16 [512K,128]", softmax(t(BF16, &[512 * K, 128]))),
        large("softmax bf16 [16384,4096]", softmax(t(BF16, &[16384, 4096]))),
        large("softmax f32 [16384,4096]", softmax(t(F32, &[16384, 4096]))),
        large("softmax bf16 [4096,32768]", softmax(t(BF16, &[4096, 32768]))),
        large("softmax bf16 [2048,50257]", softmax(t(BF16, &[2048, 50257]))),
        large("softmax bf16 [1024,128256]", softmax(t(BF16, &[1024, 128_256]))),
        large("softmax f32 [512,262144]", softmax(t(F32, &[512, 262_144]))),
        large("softmax scale+mask bf16 [128,1024,1024]", by_rows(attention.masked(scores(), Some(tensor(BF16, &[1024, 1024]))))),
        half_read(large("softmax causal bf16 [128,1024,1024]", by_rows(Softmax { causal: true, ..attention }.of(scores())))),
        large("rms_norm bf16 [512K,128]", rms_norm(t(BF16, &[512 * K, 128]))),
        large("rms_norm bf16 [128K,576]", rms_norm(t(BF16, &[128 * K, 576]))),
        large("rms_norm bf16 [16384,4096]", rms_norm(t(BF16, &[16384, 4096]))),
        large("rms_norm f32 [16384,4096]", rms_norm(t(F32, &[16384, 4096]))),
        large("rms_norm bf16 [4096,16384]", rms_norm(t(BF16, &[4096, 16384]))),
        large("add_rms_norm bf16 [16384,4096]", add_rms_norm(t(BF16, &[16384, 4096]))),
        large("layer_norm bf16 [64K,768]", layer_norm(t(BF16, &[64 * K, 768]))),
        large("layer_norm f32 [16384,4096]", layer_norm(t(F32, &[16384, 4096]))),
        large("rope half bf16 [8,32,2048,128]", rope(ROPE, heads())),
        large("rope interleaved bf16 [8,32,2048,128]", rope(Rope { interleaved: true, ..ROPE }, heads())),
        large("rope thd bf16 [8,2048,32,128]", rope(Rope { seq_axis: -3, ..ROPE }, t(BF16, &[8, 2048, 32, 128]))),
        large("uniform f32 [256M]", by_rows(Uniform.seeded(0).of(F32, &draws))),
        large("normal f32 [256M]", by_rows(Normal.seeded(0).of(F32, &draws))),
        large("normal bf16 [256M]", by_rows(Normal.seeded(0).of(BF16, &draws))),
        small("argmax f32 [1,128256]", reduce(ArgMax, logits(), &[1])),
        small("cumsum f32 [1,128256]", cumsum(logits(), 1)),
        small("softmax f32 [1,128256]", softmax(logits())),
        small("rms_norm bf16 [1,4096]", rms_norm(tensor(BF16, &[1, 4096]))),
        small("rope half bf16 [1,32,1,128]", rope(ROPE, tensor(BF16, &[1, 32, 1, 128]))),
        small("sample top-p f32 [1,128256]", (NUCLEUS.of(logits()), None)),
        small("sample top-p f32 [64,128256]", (NUCLEUS.of(tensor(F32, &[64, 128_256])), None)),
    ]
}
