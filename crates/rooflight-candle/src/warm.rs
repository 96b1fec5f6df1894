//! Compiling a decoder's kernels before its first token.

use std::{panic, thread};

use candle_core::{DType, Device, Result, Tensor};

use crate::{Sample, ops, rotary_emb};

/// More rows than this would get the same kernels, and only take memory.
const MOST_TOKENS: usize = 256;

/// The sizes of a transformer decoder, from which [`warm`](Self::warm) knows the kernels that it needs.
///
/// ```
/// use candle_core::{DType, Device};
/// use rooflight_candle::{Decoder, Sample};
///
/// let decoder =
///     Decoder { hidden: 576, intermediate: 1536, heads: 9, key_heads: 3, head_size: 64, vocabulary: 49152 };
/// decoder.warm(&Device::cuda_if_available(0)?, DType::BF16, 12, Sample::new(42, 0).top_p(0.9))?;
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    /// The features of a token between layers.
    pub hidden: usize,
    /// The features of a token inside a gated MLP.
    pub intermediate: usize,
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys.
    pub key_heads: usize,
    /// The features of one head.
    pub head_size: usize,
    /// The logits of one token.
    pub vocabulary: usize,
}

type Job<'a> = &'a (dyn Fn() -> Result<()> + Sync);

impl Decoder {
    /// Runs the norms, rope, softmax and activation of a prompt of so many tokens and of the step after it, and
    /// `sample`, on zeros and each on a thread of its own.
    ///
    /// A GPU compiles each kernel at its first use. So this takes as long as the slowest, where the first tokens would
    /// wait for one after another. It needs no weights, and can run while they load.
    pub fn warm(&self, device: &Device, dtype: DType, prompt: usize, sample: Sample<'_>) -> Result<()> {
        let zeros = |shape: &[usize]| Tensor::zeros(shape, dtype, device);
        side_by_side(&[
            &|| sample.run(&zeros(&[1, self.vocabulary])?).map(drop),
            &|| self.warm_layer(&zeros, prompt.min(MOST_TOKENS), prompt),
            &|| self.warm_layer(&zeros, 1, prompt.saturating_add(1)),
        ])
    }

    fn warm_layer(
        &self,
        zeros: &dyn Fn(&[usize]) -> Result<Tensor>,
        tokens: usize,
        keys: usize,
    ) -> Result<()> {
        let (x, weight) = (zeros(&[tokens, self.hidden])?, zeros(&[self.hidden])?);
        let by_head = |heads| zeros(&[1, tokens, heads, self.head_size])?.transpose(1, 2);
        let (q, k) = (by_head(self.heads)?, by_head(self.key_heads)?);
        let (dense_q, table) = (zeros(q.dims())?, zeros(&[tokens, self.head_size / 2])?);
        let scores = zeros(&[self.heads, tokens, keys])?;
        let (gate, gate_and_up) =
            (zeros(&[tokens, self.intermediate])?, zeros(&[tokens, 2 * self.intermediate])?);
        side_by_side(&[
            &|| ops::rms_norm(&x, &weight, 1e-5).map(drop),
            &|| ops::add_rms_norm(&x, &x, &weight, 1e-5).map(drop),
            &|| rotary_emb::rope(&dense_q, &table, &table).map(drop),
            &|| rotary_emb::rope_qk(&q, &k, &table, &table).map(drop),
            &|| ops::softmax_last_dim(&scores).map(drop),
            &|| ops::attention_softmax(&scores, 0.125, None, true).map(drop),
            &|| ops::silu(&gate).map(drop),
            &|| ops::swiglu(&gate_and_up).map(drop),
        ])
    }
}

fn side_by_side(jobs: &[Job<'_>]) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = jobs.iter().map(|job| scope.spawn(job)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|why| panic::resume_unwind(why)))
    })
}
