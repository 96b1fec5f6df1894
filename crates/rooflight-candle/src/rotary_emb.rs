//! All of `candle_nn::rotary_emb`, on rooflight, and the rotation of queries and keys in one call.
//!
//! `cos` and `sin` are `[T, D/2]` or `[B, T, D/2]`, of any float dtype. As in candle, they may have rows to spare.
//!
//! [`rooflight::Rope`] gives the formula.
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use rooflight_candle::rotary_emb;
//!
//! // One token, with both its pairs turned by a quarter.
//! let xs = Tensor::new(&[[[[1.0f32, 2.0, 3.0, 4.0]]]], &Device::Cpu)?;
//! let cos = Tensor::zeros((1, 2), DType::F32, &Device::Cpu)?;
//! let sin = cos.ones_like()?;
//! assert_eq!(rotary_emb::rope(&xs, &cos, &sin)?.flatten_all()?.to_vec1::<f32>()?, [-3.0, -4.0, 1.0, 2.0]);
//! assert_eq!(rotary_emb::rope_i(&xs, &cos, &sin)?.flatten_all()?.to_vec1::<f32>()?, [-2.0, 1.0, -4.0, 3.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::{D, Result, Tensor, bail};
pub use candle_nn::rotary_emb::*;
use rooflight::{Expr, Rope, View};

use crate::forms::{run, run_two};
use crate::gradient::tracked;

/// The rows of the tables that the tokens of `xs` use.
fn tables(xs: &Tensor, seq_axis: isize, [cos, sin]: [&Tensor; 2]) -> Result<[Tensor; 2]> {
    let (_, second, third, _) = xs.dims4()?;
    let tokens = if seq_axis == -2 { third } else { second };
    let used = |name, table: &Tensor| match table.dims() {
        &[.., rows, _] if rows >= tokens => table.narrow(D::Minus2, 0, tokens),
        shape => bail!("rope: {name} has shape {shape:?}, which lacks a row for each of {tokens} tokens"),
    };
    Ok([used("cos", cos)?, used("sin", sin)?])
}

fn rotation<'a>(cos: View<'a>, sin: View<'a>, interleaved: bool, seq_axis: isize) -> Rope<'a> {
    Rope::new(cos, sin).interleaved(interleaved).seq_axis(seq_axis)
}

fn turned([xs, cos, sin]: [Expr<'_>; 3], interleaved: bool, seq_axis: isize) -> Expr<'_> {
    let no_table = View::from(&[0.0f32; 0]);
    xs.rope_with(rotation(no_table, no_table, interleaved, seq_axis), cos, sin, None)
}

macro_rules! rotations {
    ($($(#[$doc:meta])* $one:ident, $two:ident: interleaved $interleaved:literal, seq_axis $seq_axis:literal;)*) => {$(
        $(#[$doc])*
        pub fn $one(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
            let [cos, sin] = &tables(xs, $seq_axis, [cos, sin])?;
            run!(stringify!($one), [xs, cos, sin], rotation(cos, sin, $interleaved, $seq_axis), xs
                => turned([xs, cos, sin], $interleaved, $seq_axis))
        }

        #[doc = concat!("[`", stringify!($one), "`] of queries and of keys, which may have fewer heads.")]
        pub fn $two(q: &Tensor, k: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<(Tensor, Tensor)> {
            let [cos, sin] = &tables(q, $seq_axis, [cos, sin])?;
            let name = stringify!($two);
            let [turned_q, turned_k] =
                run_two!(name, [q, k, cos, sin], rotation(cos, sin, $interleaved, $seq_axis), results_of_qk, run_qk_into)?;
            let track = |xs, result| tracked(name, [xs, cos, sin], result, |all| turned(all, $interleaved, $seq_axis));
            Ok((track(q, turned_q)?, track(k, turned_k)?))
        }
    )*};
}

rotations! {
    /// Rotates `[B, H, T, D]`, pairing each feature with the one half a head away.
    rope, rope_qk: interleaved false, seq_axis -2;
    /// Rotates `[B, H, T, D]`, pairing neighbouring features.
    rope_i, rope_i_qk: interleaved true, seq_axis -2;
    /// Rotates `[B, T, H, D]`, pairing each feature with the one half a head away.
    rope_thd, rope_thd_qk: interleaved false, seq_axis -3;
}
