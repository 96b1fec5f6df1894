//! Wrong arguments of each op, and how their errors start.

use rooflight::DType::{self, Bool, F16, F32, I32, U8};
use rooflight::ErrorKind::{self, Argument};
use rooflight::{
    Activation, Binary, Bincount, Cast, Clip, Compress, CrossEntropy, Device, Dropout, Expr, Fill,
    Flatnonzero, Histogram, LayerNorm, LinearScan, Paths, Random, Reduce, Result, RmsNorm, Rope, Sample,
    Scan, Sobol, Softmax, Tensor, TokenLogprobs, TopK, Unary, ViewMut, Where,
};

use super::{INF, NAN};

const DTYPE: ErrorKind = ErrorKind::DType;

/// Makes inputs for a call whose output is f32 `[2, 4]`.
pub struct Zeros<'a>(pub &'a Device);

impl Zeros<'_> {
    pub fn of(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_bytes(self.0, &vec![0; shape.iter().product::<usize>() * dtype.size()], dtype, shape)
    }

    pub fn floats(&self, shape: &[usize]) -> Result<Tensor> {
        self.of(F32, shape)
    }

    pub fn x(&self) -> Result<Tensor> {
        self.floats(&[2, 4])
    }
}

pub type Attempt = fn(&Zeros<'_>, ViewMut<'_>) -> Result<()>;

/// How the message starts, the kind of error, and the call.
pub const REFUSALS: &[(&str, ErrorKind, Attempt)] = &[
    ("add: b is f16, expected f32; cast", DTYPE, |i, out| {
        Binary::add().run_into(i.0, &i.x()?, &i.of(F16, &[2, 4])?, out)
    }),
    ("add: b has shape [3], which does not broadcast", Argument, |i, out| {
        Binary::add().run_into(i.0, &i.x()?, &i.floats(&[3])?, out)
    }),
    ("add: out has shape [2, 4], expected [3, 2, 4]", Argument, |i, out| {
        Binary::add().run_in_place(i.0, out, &i.floats(&[3, 1, 1])?)
    }),
    ("add: a and b are both scalars", Argument, |i, out| Binary::add().run_into(i.0, 1, 2, out)),
    ("add: u8 cannot hold the scalar 256", Argument, |i, out| {
        Binary::add().run_into(i.0, &i.of(U8, &[2, 4])?, 256, out)
    }),
    ("multiply: i32 cannot hold the scalar 0.5", DTYPE, |i, out| {
        Binary::multiply().run_into(i.0, &i.of(I32, &[2, 4])?, 0.5, out)
    }),
    ("multiply: f32 cannot hold the scalar 1e39", Argument, |i, out| {
        Binary::multiply().run_in_place(i.0, out, 1e39)
    }),
    ("fuse: divide: f32 cannot hold the scalar 1e39", Argument, |i, out| {
        (Expr::target() / 1e39).run_into(i.0, out)
    }),
    ("less: out is f32, expected bool", DTYPE, |i, out| Binary::less().run_in_place(i.0, out, 0)),
    ("subtract: the operands are bool", DTYPE, |i, out| {
        Binary::subtract().run_into(i.0, &i.of(Bool, &[2, 4])?, true, out)
    }),
    ("logical_and: the operands are f32, expected bool", DTYPE, |i, out| {
        Binary::logical_and().run_in_place(i.0, out, true)
    }),
    ("left_shift: the operands are f32, expected integers", DTYPE, |i, out| {
        Binary::left_shift().run_in_place(i.0, out, 1)
    }),
    ("bitwise_not: x is f32, expected integers or bool", DTYPE, |i, out| {
        Unary::bitwise_not().run_in_place(i.0, out)
    }),
    ("isnan: out is f32, expected bool", DTYPE, |i, out| Unary::isnan().run_in_place(i.0, out)),
    ("token_logprobs: ids has shape [2], expected [2, 4]", Argument, |i, out| {
        TokenLogprobs::new(&i.of(I32, &[2])?).run_into(i.0, &i.floats(&[2, 4, 3])?, out)
    }),
    ("cross_entropy: ids is f32, expected an integer dtype", DTYPE, |i, out| {
        CrossEntropy::new(&i.floats(&[2])?).run_with_gradient_in_place(i.0, out).map(drop)
    }),
    ("cross_entropy: weight has shape [2], expected [4]", Argument, |i, out| {
        CrossEntropy::new(&i.of(I32, &[2])?)
            .weight(&i.floats(&[2])?)
            .run_with_gradient_in_place(i.0, out)
            .map(drop)
    }),
    ("cross_entropy: label_smoothing is 1.5, expected 0 to 1", Argument, |i, out| {
        CrossEntropy::new(&i.of(I32, &[2])?)
            .label_smoothing(1.5)
            .run_with_gradient_in_place(i.0, out)
            .map(drop)
    }),
    ("dropout: p is -0.1, expected 0 to 1", Argument, |i, out| Dropout::new(-0.1, 0).run_in_place(i.0, out)),
    ("gradients: input 0 is no part of the expression", Argument, |i, out| {
        Expr::from(&i.x()?).exp().gradients(1.0, [&i.x()?])?[0].run_into(i.0, out)
    }),
    ("gradients: cumprod has no gradient for x", ErrorKind::Unsupported, |i, out| {
        let x = i.x()?;
        Expr::from(&x).scan(Scan::prod(), None).gradients(1.0, [&x])?[0].run_into(i.0, out)
    }),
    ("glu: gate is i32, expected a float dtype", DTYPE, |i, out| {
        Binary::glu(Activation::Silu).run_into(i.0, &i.of(I32, &[2, 4])?, 1, out)
    }),
    ("glu: up is f16, expected f32", DTYPE, |i, out| {
        Binary::glu(Activation::Silu).run_in_place(i.0, out, &i.of(F16, &[2, 4])?)
    }),
    ("shape [2, 7] has no even last axis", Argument, |i, _| i.floats(&[2, 7])?.view().halves().map(drop)),
    ("exp: x is i32, expected a float dtype", DTYPE, |i, out| {
        Unary::exp().run_into(i.0, &i.of(I32, &[2, 4])?, out)
    }),
    ("clip: low is f16, expected f32", DTYPE, |i, out| {
        Clip::new().low(&i.of(F16, &[])?).run_in_place(i.0, out)
    }),
    ("where: condition is u8, expected bool", DTYPE, |i, out| {
        Where::new().run_in_place(i.0, &i.of(U8, &[4])?, out, 0)
    }),
    ("astype: out is f32, expected f16", DTYPE, |i, out| Cast::to(F16).run_into(i.0, &i.x()?, out)),
    ("fill: u8 cannot hold the scalar -1", Argument, |i, _| Fill::new(-1).run(i.0, U8, &[2]).map(drop)),
    ("sum: axis 3 is out of range for shape [2, 4, 5]", Argument, |i, out| {
        Reduce::sum().axis(3).run_into(i.0, &i.floats(&[2, 4, 5])?, out)
    }),
    ("sum: axis 2 appears twice", Argument, |i, out| {
        Reduce::sum().axes(&[2, -1]).run_into(i.0, &i.floats(&[2, 4, 5])?, out)
    }),
    ("sum: out has shape [2, 4], expected [2, 5]", Argument, |i, out| {
        Reduce::sum().axis(1).run_into(i.0, &i.floats(&[2, 4, 5])?, out)
    }),
    ("sum: x is i32, which cannot give a result of f32", DTYPE, |i, out| {
        Reduce::sum().axis(2).run_into(i.0, &i.of(I32, &[2, 4, 5])?, out)
    }),
    ("mean: x is i32, expected a float dtype", DTYPE, |i, out| {
        Reduce::mean().axis(2).run_into(i.0, &i.of(I32, &[2, 4, 5])?, out)
    }),
    ("max: x has shape [2, 4, 0], which is empty", Argument, |i, out| {
        Reduce::max().axis(2).run_into(i.0, &i.floats(&[2, 4, 0])?, out)
    }),
    ("argmin: x has shape [0], which is empty", Argument, |i, _| {
        Reduce::argmin().run(i.0, &i.floats(&[0])?).map(drop)
    }),
    ("argmax: an index is i64 or u32, not f32", DTYPE, |i, out| {
        Reduce::argmax().axis(2).run_into(i.0, &i.floats(&[2, 4, 5])?, out)
    }),
    ("argmax: it takes one axis", Argument, |i, out| {
        Reduce::argmax().axes(&[0, 1]).run_into(i.0, &i.x()?, out)
    }),
    ("argmax: u32 cannot hold an index", Argument, |i, _| {
        Reduce::argmax()
            .dtype(DType::U32)
            .run(i.0, i.floats(&[])?.view().broadcast_to(&[(1 << 32) + 1])?)
            .map(drop)
    }),
    ("cumsum: axis -3 is out of range", Argument, |i, out| Scan::sum().axis(-3).run_in_place(i.0, out)),
    ("logcumsumexp: x is i32, expected a float dtype", DTYPE, |i, out| {
        Scan::logsumexp().run_into(i.0, &i.of(I32, &[2, 4])?, out)
    }),
    ("cumsum: offsets is f32, expected an integer dtype", DTYPE, |i, out| {
        Scan::sum().offsets(&i.floats(&[2])?).run_in_place(i.0, out)
    }),
    ("cumsum: offsets has shape [1], expected an entry for each", Argument, |i, out| {
        Scan::sum().offsets(&i.of(I32, &[1])?).run_in_place(i.0, out)
    }),
    ("sum: offsets cut one axis of x [2, 0]", Argument, |i, out| {
        Reduce::sum().offsets(&i.of(I32, &[5])?).run_into(i.0, &i.floats(&[2, 0])?, out)
    }),
    ("var: only sum, mean, min and max take offsets", Argument, |i, out| {
        Reduce::var().axis(1).offsets(&i.of(I32, &[5])?).run_into(i.0, &i.floats(&[2, 0])?, out)
    }),
    ("linear_scan: a has shape [3, 2, 4], which does not broadcast to b", Argument, |i, out| {
        LinearScan::new(&i.floats(&[3, 2, 4])?).run_in_place(i.0, out)
    }),
    ("linear_scan: initial has shape [4], expected [2]", Argument, |i, out| {
        LinearScan::new(0.5).initial(&i.floats(&[4])?).run_in_place(i.0, out)
    }),
    ("cummax: x is f32, which cannot give a result of f16", DTYPE, |i, out| {
        Scan::max().dtype(F16).run_in_place(i.0, out)
    }),
    ("softmax: window needs causal", Argument, |i, out| Softmax::new().window(2).run_in_place(i.0, out)),
    ("softmax: window is 0", Argument, |i, out| Softmax::new().causal(true).window(0).run_in_place(i.0, out)),
    ("softmax: causal needs the last axis", Argument, |i, out| {
        Softmax::new().causal(true).axis(0).run_in_place(i.0, out)
    }),
    ("softmax: scale is NaN", Argument, |i, out| Softmax::new().scale(NAN).run_in_place(i.0, out)),
    ("log_softmax: softcap is 0.0", Argument, |i, out| Softmax::log().softcap(0.0).run_in_place(i.0, out)),
    ("softmax: mask has shape [3], which does not broadcast", Argument, |i, out| {
        Softmax::new().mask(&i.floats(&[3])?).run_in_place(i.0, out)
    }),
    ("softmax: mask is i32", DTYPE, |i, out| Softmax::new().mask(&i.of(I32, &[4])?).run_in_place(i.0, out)),
    (
        "rms_norm: weight has shape [3], expected [4] to match the last axis of x [2, 4]",
        Argument,
        |i, out| RmsNorm::new(0.0).weight(&i.floats(&[3])?).run_in_place(i.0, out),
    ),
    ("rms_norm: eps is 1e-50, which is too small for f32", Argument, |i, out| {
        RmsNorm::new(1e-50).run_in_place(i.0, out)
    }),
    ("rms_norm: eps is -1.0", Argument, |i, out| RmsNorm::new(-1.0).run_in_place(i.0, out)),
    ("rms_norm: weight_offset is inf", Argument, |i, out| {
        RmsNorm::new(0.0).weight_offset(INF).run_in_place(i.0, out)
    }),
    ("layer_norm: bias is i32", DTYPE, |i, out| {
        LayerNorm::new(0.0).bias(&i.of(I32, &[4])?).run_in_place(i.0, out)
    }),
    ("layer_norm: x has rank 0", Argument, |i, out| LayerNorm::new(0.0).run_into(i.0, &i.floats(&[])?, out)),
    ("add_rms_norm: residual has shape [4], expected [2, 4]", Argument, |i, out| {
        RmsNorm::new(0.0).run_added_in_place(i.0, out, &mut i.floats(&[4])?)
    }),
    ("add_rms_norm: residual is f16, expected f32", DTYPE, |i, out| {
        RmsNorm::new(0.0).run_added_in_place(i.0, out, &mut i.of(F16, &[2, 4])?)
    }),
    ("add_layer_norm: sum has shape [4, 2], expected [2, 4]", Argument, |i, out| {
        LayerNorm::new(0.0).run_added_into(i.0, &i.x()?, &i.x()?, out, &mut i.floats(&[4, 2])?)
    }),
    ("add_layer_norm: out is f16, expected f32", DTYPE, |i, sum| {
        LayerNorm::new(0.0).run_added_into(i.0, &i.x()?, &i.x()?, &mut i.of(F16, &[2, 4])?, sum)
    }),
    ("rope_qk: cos has shape [2, 2], but the last axis of k [2, 2]", Argument, |i, q| {
        let table = i.floats(&[2, 2])?;
        Rope::new(&table, &table).run_qk_in_place(i.0, q, &mut i.floats(&[2, 2])?)
    }),
    ("rope_qk: k_out has shape [4], expected [2, 4]", Argument, |i, out| {
        let table = i.floats(&[2, 2])?;
        Rope::new(&table, &table).run_qk_into(i.0, &i.x()?, &i.x()?, out, &mut i.floats(&[4])?)
    }),
    ("rope: sin has shape [2, 1], expected [2, 2]", Argument, |i, out| {
        Rope::new(&i.floats(&[2, 2])?, &i.floats(&[2, 1])?).run_in_place(i.0, out)
    }),
    ("rope: cos has shape [2, 4], but the last axis", Argument, |i, out| {
        Rope::new(&i.x()?, &i.x()?).run_in_place(i.0, out)
    }),
    ("rope: cos has shape [3, 2], expected it to start with [2]", Argument, |i, out| {
        Rope::new(&i.floats(&[3, 2])?, &i.floats(&[3, 2])?).run_in_place(i.0, out)
    }),
    ("rope: positions is f32", DTYPE, |i, out| {
        Rope::new(&i.floats(&[9, 2])?, &i.floats(&[9, 2])?).positions(&i.floats(&[2])?).run_in_place(i.0, out)
    }),
    ("sample: temperature is -0.5, expected a finite f32", Argument, |i, out| {
        Sample::new(0, 0).temperature(-0.5).run_into(i.0, &i.x()?, out)
    }),
    ("sample: temperature is NaN", Argument, |i, out| {
        Sample::new(0, 0).temperature(NAN).run_into(i.0, &i.x()?, out)
    }),
    ("sample: top_p is 0.0, expected more than 0 and at most 1", Argument, |i, out| {
        Sample::new(0, 0).top_p(0.0).run_into(i.0, &i.x()?, out)
    }),
    ("sample: top_p is 1.0000000001", Argument, |i, out| {
        Sample::new(0, 0).top_p(1.0000000001).run_into(i.0, &i.x()?, out)
    }),
    ("sample: min_p is 2, expected from 0 to 1", Argument, |i, out| {
        Sample::new(0, 0).min_p(2).run_into(i.0, &i.x()?, out)
    }),
    ("sample: top_k is 1.5, expected a whole number", Argument, |i, out| {
        Sample::new(0, 0).top_k(1.5).run_into(i.0, &i.x()?, out)
    }),
    ("sample: offset is 0.5, expected a whole number", Argument, |i, out| {
        Sample::new(0, 0.5).run_into(i.0, &i.x()?, out)
    }),
    ("sample: top_k is f32, expected an integer dtype", DTYPE, |i, out| {
        Sample::new(0, 0).top_k(&i.floats(&[2])?).run_into(i.0, &i.x()?, out)
    }),
    ("sample: top_p has shape [4], which does not broadcast to the rows [2]", Argument, |i, out| {
        Sample::new(0, 0).top_p(&i.floats(&[4])?).run_into(i.0, &i.x()?, out)
    }),
    ("sample: seed has shape [4], expected one seed, or [2, 4]", Argument, |i, out| {
        Sample::new(&i.of(I32, &[4])?, 0).run_into(i.0, &i.floats(&[2, 4, 5])?, out)
    }),
    ("sample: logits has shape [2, 0], which has no token", Argument, |i, out| {
        Sample::new(0, 0).run_into(i.0, &i.floats(&[2, 0])?, out)
    }),
    ("sample: logits has rows of 4194305 tokens, past the limit", ErrorKind::Unsupported, |i, out| {
        Sample::new(0, 0).run_into(i.0, i.floats(&[])?.view().broadcast_to(&[(1 << 22) + 1])?, out)
    }),
    ("sample: an index is i64 or u32, not f32", DTYPE, |i, out| {
        Sample::new(0, 0).run_into(i.0, &i.x()?, out)
    }),
    ("compress: keep is i32, expected bool", DTYPE, |i, out| {
        Compress::new(&i.of(I32, &[2])?).run_into(i.0, &i.x()?, out)
    }),
    ("compress: keep has shape [2], expected [4] to match axis 1 of x [2, 4]", Argument, |i, out| {
        Compress::new(&i.of(Bool, &[2])?).axis(-1).run_into(i.0, &i.x()?, out)
    }),
    ("compress: axis 0 is out of range for shape []", Argument, |i, out| {
        Compress::new(&i.of(Bool, &[1])?).run_into(i.0, &i.floats(&[])?, out)
    }),
    ("compress: out has shape [2, 4], expected [1, 4]", Argument, |i, out| {
        Compress::new(&i.of(Bool, &[2])?).size(1).run_into(i.0, &i.x()?, out)
    }),
    ("compress: count is i32, expected i64", DTYPE, |i, out| {
        Compress::new(&i.of(Bool, &[2])?).size(2).run_counted_into(i.0, &i.x()?, out, &mut i.of(I32, &[])?)
    }),
    ("flatnonzero: an index is i64 or u32, not f32", DTYPE, |i, out| {
        Flatnonzero::new().run_into(i.0, &i.x()?, out)
    }),
    ("bincount: x is f32, expected integers or bool", DTYPE, |i, out| {
        Bincount::new(4).run_into(i.0, &i.x()?, out)
    }),
    ("bincount: length is 1073741825, past the limit", ErrorKind::Unsupported, |i, out| {
        Bincount::new((1 << 30) + 1).run_into(i.0, &i.of(I32, &[4])?, out)
    }),
    ("histogram: bins is 0", Argument, |i, out| Histogram::new(0, 0.0, 1.0).run_into(i.0, &i.x()?, out)),
    ("histogram: range is (1.0, 0.0), expected", Argument, |i, out| {
        Histogram::new(4, 1.0, 0.0).run_into(i.0, &i.x()?, out)
    }),
    ("histogram: range is (0.0, inf), expected", Argument, |i, out| {
        Histogram::new(4, 0.0, INF).run_into(i.0, &i.x()?, out)
    }),
    ("histogram: range is (0.0, 100000.0), which f16 cannot hold", Argument, |i, out| {
        Histogram::new(4, 0.0, 1e5).run_into(i.0, &i.of(F16, &[4])?, out)
    }),
    ("histogram: 2049 bins from 0.0 to 1.0 are narrower than the gap", Argument, |i, out| {
        Histogram::new(2049, 0.0, 1.0).run_into(i.0, &i.of(F16, &[4])?, out)
    }),
    ("top_k: k is 4, but x has shape [2, 3], with only 3 along axis 1", Argument, |i, out| {
        TopK::new(4).run_into(i.0, &i.floats(&[2, 3])?, out, &mut i.of(DType::I64, &[2, 4])?)
    }),
    ("top_k: k is 4097, past the limit of 4096", ErrorKind::Unsupported, |i, _| {
        TopK::new(4097).run(i.0, &i.floats(&[5000])?).map(drop)
    }),
    ("top_k: axis -1 is out of range for shape []", Argument, |i, _| {
        TopK::new(1).run(i.0, &i.floats(&[])?).map(drop)
    }),
    ("top_k: values is f32, expected f16", DTYPE, |i, out| {
        TopK::new(4).run_into(i.0, &i.of(F16, &[2, 9])?, out, &mut i.of(DType::I64, &[2, 4])?)
    }),
    ("top_k: indices has shape [2, 5], expected [2, 4]", Argument, |i, out| {
        TopK::new(4).run_into(i.0, &i.floats(&[2, 9])?, out, &mut i.of(DType::I64, &[2, 5])?)
    }),
    ("top_k: an index is i64 or u32, not i32", DTYPE, |i, out| {
        TopK::new(4).run_into(i.0, &i.floats(&[2, 9])?, out, &mut i.of(I32, &[2, 4])?)
    }),
    ("top_k: u32 cannot hold an index among 4294967297 elements", Argument, |i, _| {
        let op = TopK::new(1).index_dtype(DType::U32);
        op.run(i.0, i.floats(&[])?.view().broadcast_to(&[(1 << 32) + 1])?).map(drop)
    }),
    ("fuse: add: b is f16, expected f32; cast", DTYPE, |i, out| {
        (Expr::from(&i.x()?) + &i.of(F16, &[4])?).run_into(i.0, out)
    }),
    ("fuse: exp: x is i32, expected a float", DTYPE, |i, out| {
        Expr::target().cast(I32).exp().run_into(i.0, out)
    }),
    ("fuse: where: condition is f32", DTYPE, |i, out| Expr::target().select(1, 0).run_into(i.0, out)),
    ("fuse: multiply: a tensor has shape [3], which does not broadcast", Argument, |i, out| {
        (Expr::target() * &i.floats(&[3])?).run_into(i.0, out)
    }),
    ("fuse: the expression has only scalars", Argument, |i, out| (Expr::from(1) + 2).run_into(i.0, out)),
    ("fuse: bits: the dtype is f32", DTYPE, |i, out| {
        Expr::random(Random::bits(0), F32, &[2, 4]).run_into(i.0, out)
    }),
    ("fuse: only a run into an output has a target", Argument, |i, _| Expr::target().run(i.0).map(drop)),
    ("fuse: sum: axis 2 is out of range", Argument, |i, out| {
        Expr::from(&i.x()?).exp().reduce(Reduce::sum().axis(2)).run_into(i.0, out)
    }),
    ("fuse: the expression has 100000 ops, past the limit of 1024", ErrorKind::Unsupported, |i, out| {
        (0..100_000).fold(Expr::target(), |x, _| -x).run_into(i.0, out)
    }),
    ("fuse: the expression has 1026 ops, past the limit of 1024; split", ErrorKind::Unsupported, |i, out| {
        (0..342).fold(Expr::target(), |x, _| x.sin() + x.cos()).run_into(i.0, out)
    }),
    (
        "fuse: the expression has 17 tensors and draws, past the limit of 16",
        ErrorKind::Unsupported,
        |i, out| {
            (0..16)
                .fold(Expr::target(), |x, seed| x + Expr::random(Random::normal(seed), F32, &[4]))
                .run_into(i.0, out)
        },
    ),
    ("moments: x is i32, expected a float", DTYPE, |i, _| {
        Expr::from(&i.of(I32, &[4])?).moments(i.0).map(drop)
    }),
    ("paths: step gives 2 values, but init has 1", Argument, |i, _| {
        Paths::new([0], 1, |s, _| [s[0].clone(), -&s[0]], |s| s.to_vec()).simulate(0, 1).values(i.0).map(drop)
    }),
    ("paths: result gives bool, expected f64", DTYPE, |i, _| {
        Paths::new([0], 1, |s, _| s.to_vec(), |s| [s[0].less(1)]).simulate(0, 1).values(i.0).map(drop)
    }),
    ("paths: 16777217 steps are past the limit", ErrorKind::Unsupported, |i, _| {
        Paths::new([0], (1 << 24) + 1, |s, _| s.to_vec(), |s| s.to_vec()).simulate(0, 1).values(i.0).map(drop)
    }),
    ("paths: 65 draws in a step are past the limit", ErrorKind::Unsupported, |i, _| {
        Paths::new([0], 1, |s, draw| [(0..65).fold(s[0].clone(), |x, _| x + draw.normal())], |s| s.to_vec())
            .simulate(0, 1)
            .values(i.0)
            .map(drop)
    }),
    ("paths: step: normal: a simulation takes only numbers", Argument, |i, _| {
        Paths::new([0], 1, |_, _| [Expr::random(Random::normal(0), F32, &[])], |s| s.to_vec())
            .simulate(0, 1)
            .values(i.0)
            .map(drop)
    }),
    ("paths: step: interp: xp falls from 2.0 to 1.0", Argument, |i, _| {
        let step = |s: &[Expr<'static>], _: &mut _| [s[0].interp(vec![2.0, 1.0], vec![0.0; 2])];
        Paths::new([0], 1, step, |s| s.to_vec()).simulate(0, 1).values(i.0).map(drop)
    }),
    ("paths: step: normals: the factor must be a matrix", Argument, |i, _| {
        Paths::new([0, 0], 1, |_, draw| draw.normals([vec![1.0], vec![0.6, 0.8]]), |s| s.to_vec())
            .simulate(0, 1)
            .values(i.0)
            .map(drop)
    }),
    ("paths: init[0] has values for 2 paths, but the run goes on to path 2", Argument, |i, _| {
        Paths::new([vec![0.0; 2]], 1, |s, _| s.to_vec(), |s| s.to_vec())
            .simulate(0, 2)
            .first(1)
            .values(i.0)
            .map(drop)
    }),
    ("paths: out has strides [1, 4], expected a contiguous one", Argument, |i, out| {
        Paths::new([0, 0], 1, |s, _| s.to_vec(), |s| s.to_vec())
            .dtype(F32)
            .simulate(0, 4)
            .values_into(i.0, out.transpose(0, 1)?)
    }),
    ("paths: 2 paths from", Argument, |i, _| {
        Paths::new([0], 1, |s, _| s.to_vec(), |s| s.to_vec())
            .simulate(0, 2)
            .first(u64::MAX)
            .values(i.0)
            .map(drop)
    }),
    ("bits: the dtype is f32, expected u32", DTYPE, |i, out| Random::bits(0).run_into(i.0, out)),
    ("exponential: 8 elements from offset", Argument, |i, out| {
        Random::exponential(0).offset((1 << 62) - 7).run_into(i.0, out)
    }),
    ("gamma: alpha is 0.0, expected a finite f32 above 0", Argument, |i, out| {
        Random::gamma(0, 0.0).run_into(i.0, out)
    }),
    ("gamma: alpha is 1e-50", Argument, |i, out| Random::gamma(0, 1e-50).run_into(i.0, out)),
    ("fuse: gamma: alpha is NaN", Argument, |i, out| {
        Expr::random(Random::gamma(0, NAN), F32, &[2, 4]).run_into(i.0, out)
    }),
    ("poisson: rate is 1e39, expected a finite f32", Argument, |i, out| {
        Random::poisson(0, 1e39).run_into(i.0, out)
    }),
    ("poisson: rate is 129.0, past the limit of 128", Argument, |i, _| {
        Random::poisson(0, 129.0).run(i.0, U8, &[0]).map(drop)
    }),
    ("paths: step: poisson: rate is -1.0", Argument, |i, _| {
        Paths::new([0], 1, |_, draw| [draw.poisson(-1)], |s| s.to_vec()).simulate(0, 1).values(i.0).map(drop)
    }),
    ("stable: alpha is 2.5", Argument, |i, out| Random::stable(0, 2.5, 0.0).run_into(i.0, out)),
    ("paths: step: stable: beta is NaN", Argument, |i, _| {
        Paths::new([0], 1, |_, draw| [draw.stable(1.0, NAN)], |s| s.to_vec())
            .simulate(0, 1)
            .values(i.0)
            .map(drop)
    }),
    ("integers: the dtype is f32", DTYPE, |i, out| Random::integers(0, 0, 2).run_into(i.0, out)),
    ("integers: low is 3 and high is 3", Argument, |i, _| {
        Random::integers(0, 3, 3).run(i.0, U8, &[1]).map(drop)
    }),
    ("integers: u8 cannot hold the integers from 0 to 256", Argument, |i, _| {
        Random::integers(0, 0, 257).run(i.0, U8, &[1]).map(drop)
    }),
    ("sobol: 21202 dimensions are past the limit of 21201", ErrorKind::Unsupported, |i, _| {
        Sobol::plain().run(i.0, F32, &[1, 21_202]).map(drop)
    }),
    (
        "paths: 10601 steps of 2 draws take 21202 dimensions, past Sobol's limit of 21201",
        ErrorKind::Unsupported,
        |i, _| {
            Paths::new([0], 10_601, |_, draw| [draw.normal() + draw.uniform()], |s| s.to_vec())
                .simulate(0, 1)
                .sobol(1)
                .values(i.0)
                .map(drop)
        },
    ),
    ("sobol: 2 points from offset 4294967295 pass the end", Argument, |i, out| {
        Sobol::plain().offset((1 << 32) - 1).run_into(i.0, out)
    }),
    ("fuse: sobol: the shape is [4]", Argument, |i, out| {
        (Expr::target() + Expr::sobol(Sobol::plain(), F32, &[4])).run_into(i.0, out)
    }),
    ("normal: 8 elements from offset", Argument, |i, out| {
        Random::normal(0).offset(u64::MAX - 6).run_into(i.0, out)
    }),
];
