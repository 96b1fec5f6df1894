//! A Llama decoder for one sequence. candle looks up embeddings and multiplies matrices; all else is in [`Ops`].

use candle_core::{Result, Tensor, bail};
use candle_nn::VarBuilder;
use rooflight_candle::{Decoder, map, ops, rotary_emb, stock};

type Two = Result<(Tensor, Tensor)>;

/// The ops that memory bounds, from one library or the other.
pub struct Ops {
    add_rms_norm: fn(&Tensor, &Tensor, &Tensor, f32) -> Two,
    rms_norm: fn(&Tensor, &Tensor, f32) -> Result<Tensor>,
    rope_qk: fn(&Tensor, &Tensor, &Tensor, &Tensor) -> Two,
    attention_softmax: fn(&Tensor, f64, Option<&Tensor>, bool) -> Result<Tensor>,
    swiglu: fn(&Tensor) -> Result<Tensor>,
    slice_set: fn(&Tensor, &Tensor, usize, usize) -> Result<()>,
    contiguous: fn(&Tensor) -> Result<Tensor>,
}

pub const ROOFLIGHT: Ops = Ops {
    add_rms_norm: ops::add_rms_norm,
    rms_norm: ops::rms_norm,
    rope_qk: rotary_emb::rope_qk,
    attention_softmax: ops::attention_softmax,
    swiglu: ops::swiglu,
    slice_set: map::slice_set,
    contiguous: map::contiguous,
};

pub const CANDLE: Ops = Ops {
    add_rms_norm: stock::add_rms_norm,
    rms_norm: stock::rms_norm,
    rope_qk: stock::rope_qk,
    attention_softmax: stock::attention_softmax,
    swiglu: stock::swiglu,
    slice_set: stock::slice_set,
    contiguous: stock::contiguous,
};

/// What is used of transformers' `config.json`.
#[derive(Clone, serde::Deserialize)]
pub struct Config {
    model_type: String,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    tie_word_embeddings: bool,
    pub eos_token_id: serde_json::Value,
    /// transformers 5 moves these two into `rope_parameters`.
    rope_theta: Option<f32>,
    #[serde(default, alias = "rope_parameters")]
    rope_scaling: serde_json::Value,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
}

impl Config {
    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }

    /// Refuses a model that this example cannot run, or not for `capacity` tokens.
    pub fn check(&self, capacity: usize) -> Result<()> {
        if self.model_type != "llama" || self.attention_bias || self.mlp_bias {
            bail!("the model is a {}, and this example runs only a llama with no biases", self.model_type);
        }
        if self.num_attention_heads == 0 || !self.num_attention_heads.is_multiple_of(self.num_key_value_heads)
        {
            bail!("the model has no whole number of query heads for each head of keys");
        }
        if capacity > self.max_position_embeddings {
            bail!("{capacity} tokens are past the model's limit of {}", self.max_position_embeddings);
        }
        Ok(())
    }

    pub fn sizes(&self) -> Decoder {
        Decoder {
            hidden: self.hidden_size,
            intermediate: self.intermediate_size,
            heads: self.num_attention_heads,
            key_heads: self.num_key_value_heads,
            head_size: self.head_size(),
            vocabulary: self.vocab_size,
        }
    }

    /// The cosines and sines for `tokens` positions, computed in f32 as transformers does.
    fn rope_tables(&self, tokens: usize, weights: &VarBuilder<'_>) -> Two {
        let theta = self.rope_theta.or(self.rope_scaling["rope_theta"].as_f64().map(|theta| theta as f32));
        let plain = self.rope_scaling.is_null() || self.rope_scaling["rope_type"] == "default";
        let Some(theta) = theta.filter(|_| plain) else {
            bail!("the model needs a rope_theta and no scaling of rope")
        };
        let pairs = self.head_size() / 2;
        let angle = |at: usize| (at / pairs) as f32 * theta.powf((at % pairs) as f32 / pairs as f32).recip();
        let table = |function: fn(f32) -> f32| {
            let values: Vec<_> = (0..tokens * pairs).map(angle).map(function).collect();
            Tensor::from_vec(values, (tokens, pairs), weights.device())?.to_dtype(weights.dtype())
        };
        Ok((table(f32::cos)?, table(f32::sin)?))
    }
}

/// Its matrices are transposed views, ready to multiply by.
struct Layer {
    attention_norm: Tensor,
    qkv: Tensor,
    attention_out: Tensor,
    mlp_norm: Tensor,
    gate_up: Tensor,
    down: Tensor,
    /// Each `[1, heads, capacity, head size]`.
    keys: Tensor,
    values: Tensor,
}

impl Layer {
    fn load(config: &Config, capacity: usize, weights: &VarBuilder<'_>) -> Result<Self> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let shared = config.num_key_value_heads * config.head_size();
        let stacked = |columns: usize, parts: &[(&str, usize)]| {
            let matrices = parts
                .iter()
                .map(|&(name, rows)| weights.get((rows, columns), &format!("{name}_proj.weight")));
            Tensor::cat(&matrices.collect::<Result<Vec<_>>>()?, 0)?.t()
        };
        let cache = || {
            let shape = (1, config.num_key_value_heads, capacity, config.head_size());
            Tensor::zeros(shape, weights.dtype(), weights.device())
        };
        Ok(Self {
            attention_norm: weights.get(hidden, "input_layernorm.weight")?,
            qkv: stacked(
                hidden,
                &[("self_attn.q", hidden), ("self_attn.k", shared), ("self_attn.v", shared)],
            )?,
            attention_out: stacked(hidden, &[("self_attn.o", hidden)])?,
            mlp_norm: weights.get(hidden, "post_attention_layernorm.weight")?,
            gate_up: stacked(hidden, &[("mlp.gate", inner), ("mlp.up", inner)])?,
            down: stacked(inner, &[("mlp.down", hidden)])?,
            keys: cache()?,
            values: cache()?,
        })
    }
}

pub struct Llama {
    config: Config,
    ops: &'static Ops,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
    rope: (Tensor, Tensor),
}

impl Llama {
    /// With room for `capacity` tokens, which [`Config::check`] has allowed.
    pub fn load(
        config: &Config,
        capacity: usize,
        weights: &VarBuilder<'_>,
        ops: &'static Ops,
    ) -> Result<Self> {
        let shape = (config.vocab_size, config.hidden_size);
        let embeddings = weights.get(shape, "model.embed_tokens.weight")?;
        let head = if config.tie_word_embeddings {
            embeddings.clone()
        } else {
            weights.get(shape, "lm_head.weight")?
        };
        let layer = |number| Layer::load(config, capacity, &weights.pp(format!("model.layers.{number}")));
        Ok(Self {
            config: config.clone(),
            ops,
            embeddings,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: weights.get(config.hidden_size, "model.norm.weight")?,
            head: head.t()?,
            rope: config.rope_tables(capacity, weights)?,
        })
    }

    /// The `[1, vocabulary]` logits after `tokens`, which follow the `seen` that are in the cache.
    pub fn forward(&mut self, tokens: &Tensor, seen: usize) -> Result<Tensor> {
        let (ops, eps, count) = (self.ops, self.config.rms_norm_eps, tokens.dim(0)?);
        let rope = (self.rope.0.narrow(0, seen, count)?, self.rope.1.narrow(0, seen, count)?);
        let mut residual = self.embeddings.index_select(tokens, 0)?;
        let mut norms = self.layers.iter().map(|layer| &layer.attention_norm).chain([&self.norm]);
        let mut x = (ops.rms_norm)(&residual, norms.next().expect("there is a last norm"), eps)?;
        for (layer, next_norm) in self.layers.iter().zip(norms) {
            let attended = self.attend(layer, &x, &rope, seen)?;
            (x, residual) = (ops.add_rms_norm)(&attended, &residual, &layer.mlp_norm, eps)?;
            let mixed = (ops.swiglu)(&x.matmul(&layer.gate_up)?)?.matmul(&layer.down)?;
            (x, residual) = (ops.add_rms_norm)(&mixed, &residual, next_norm, eps)?;
        }
        x.narrow(0, count - 1, 1)?.matmul(&self.head)
    }

    fn attend(
        &self,
        layer: &Layer,
        x: &Tensor,
        (cos, sin): &(Tensor, Tensor),
        seen: usize,
    ) -> Result<Tensor> {
        let (ops, count, size) = (self.ops, x.dim(0)?, self.config.head_size());
        let (heads, shared) = (self.config.num_attention_heads, self.config.num_key_value_heads);
        let qkv = x.matmul(&layer.qkv)?.reshape((1, count, heads + 2 * shared, size))?.transpose(1, 2)?;
        let (q, k) = (ops.rope_qk)(&qkv.narrow(1, 0, heads)?, &qkv.narrow(1, heads, shared)?, cos, sin)?;
        (ops.slice_set)(&layer.keys, &k, 2, seen)?;
        (ops.slice_set)(&layer.values, &qkv.narrow(1, heads + shared, shared)?, 2, seen)?;

        // The queries of heads that share their keys are the rows of one product.
        let (length, grouped) = (seen + count, heads / shared * count);
        let scores = q.reshape((1, shared, grouped, size))?.matmul(&layer.keys.narrow(2, 0, length)?.t()?)?;
        let weights = (ops.attention_softmax)(
            &scores.reshape((heads, count, length))?,
            (size as f64).powf(-0.5),
            None,
            true,
        )?;
        let mixed =
            weights.reshape((1, shared, grouped, length))?.matmul(&layer.values.narrow(2, 0, length)?)?;
        let by_token = (ops.contiguous)(&mixed.reshape((heads, count, size))?.transpose(0, 1)?)?;
        by_token.reshape((count, heads * size))?.matmul(&layer.attention_out)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};
    use candle_nn::{Init, var_builder::SimpleBackend};
    use rooflight_candle::{Random, random};

    use super::*;

    struct Seeded;

    impl SimpleBackend for Seeded {
        fn get(
            &self,
            shape: candle_core::Shape,
            name: &str,
            _: Init,
            dtype: DType,
            device: &Device,
        ) -> Result<Tensor> {
            let seed = name.bytes().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
            random::fill(Random::normal(seed), shape, dtype, device)? * 0.3
        }

        fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
            bail!("{name} needs a shape")
        }

        fn contains_tensor(&self, _: &str) -> bool {
            true
        }
    }

    #[test]
    fn steps_on_rooflight_agree_with_one_pass_on_candle() -> anyhow::Result<()> {
        let config: Config = serde_json::from_str(
            r#"{"model_type": "llama", "vocab_size": 50, "hidden_size": 48, "intermediate_size": 80,
                "num_hidden_layers": 2, "num_attention_heads": 6, "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
                "max_position_embeddings": 16, "tie_word_embeddings": false, "eos_token_id": 2, "rope_theta": 100}"#,
        )?;
        let weights = VarBuilder::from_backend(Box::new(Seeded), DType::F32, Device::Cpu);
        let tokens = Tensor::new(&[3u32, 41, 7, 7, 20, 0, 49], &Device::Cpu)?;
        let whole = Llama::load(&config, 7, &weights, &CANDLE)?.forward(&tokens, 0)?;

        let mut model = Llama::load(&config, 9, &weights, &ROOFLIGHT)?;
        model.forward(&tokens.narrow(0, 0, 4)?, 0)?;
        model.forward(&tokens.narrow(0, 4, 2)?, 4)?;
        let stepped = model.forward(&tokens.narrow(0, 6, 1)?, 6)?;
        let gaps = (stepped - &whole)?.abs()?.flatten_all()?.to_vec1::<f32>()?;
        assert!(gaps.iter().all(|&gap| gap < 1e-5), "{gaps:?}");
        assert!(whole.abs()?.max_all()?.to_scalar::<f32>()? > 0.5);
        Ok(())
    }
}
