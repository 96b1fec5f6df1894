//! Generates text with a small Llama, in which candle only looks up embeddings and multiplies matrices.

mod llama;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use clap::Parser;
use llama::{Config, Llama};
use rooflight_candle::Sample;
use tokenizers::Tokenizer;

/// Continues a prompt, and prints the tokens per second.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    #[arg(default_value = "To bake a simple loaf of bread, first")]
    prompt: String,
    /// A folder with the model's config.json, tokenizer.json and model.safetensors
    #[arg(long)]
    model: PathBuf,
    /// The most tokens to generate
    #[arg(long, short = 'n', default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Use candle's own ops, to compare. Only a draw at a temperature above 0 stays with rooflight
    #[arg(long)]
    candle_ops: bool,
    /// Use the CPU, even in a build with the feature `cuda` or `metal`
    #[arg(long)]
    cpu: bool,
    #[arg(long, default_value = "f32", value_parser = ["f32", "bf16", "f16"])]
    dtype: String,
    /// At 0, each token is the likeliest
    #[arg(long, default_value_t = 0.0)]
    temperature: f64,
    /// At 0 or less, all tokens stay
    #[arg(long, default_value_t = 0)]
    top_k: i64,
    #[arg(long, default_value_t = 1.0)]
    top_p: f64,
    #[arg(long, default_value_t = 0.0)]
    min_p: f64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print a line of JSON for each token, with its id and its logit, in place of the text
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn file(&self, name: &str) -> Result<PathBuf> {
        let file = self.model.join(name);
        ensure!(file.is_file(), "--model must be a folder with {name}, and there is no {}", file.display());
        Ok(file)
    }

    fn device(&self) -> candle_core::Result<Device> {
        match () {
            _ if self.cpu => Ok(Device::Cpu),
            _ if cfg!(feature = "metal") => Device::new_metal(0),
            _ => Device::cuda_if_available(0),
        }
    }

    fn sample(&self, step: usize) -> Sample<'static> {
        Sample::new(self.seed, step)
            .temperature(self.temperature)
            .top_k(self.top_k)
            .top_p(self.top_p)
            .min_p(self.min_p)
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (device, dtype) = (arguments.device()?, arguments.dtype.parse::<DType>()?);
    // Wrong settings fail here, before the model is read.
    arguments.sample(0).run(&Tensor::new(&[0f32], &Device::Cpu)?)?;
    let config: Config =
        serde_json::from_slice(&std::fs::read(arguments.file("config.json")?)?).context("config.json")?;
    let tokenizer = Tokenizer::from_file(arguments.file("tokenizer.json")?)
        .map_err(Error::msg)
        .context("tokenizer.json")?;
    let prompt = tokenizer.encode(arguments.prompt.as_str(), true).map_err(Error::msg)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    let capacity = prompt.len() + arguments.tokens as usize;
    config.check(capacity)?;
    if !device.is_cpu() {
        config.sizes().warm(&device, dtype, prompt.len(), arguments.sample(0))?;
    }

    // SAFETY: the file is mapped only while the weights are copied out of it.
    let weights = unsafe {
        VarBuilder::from_mmaped_safetensors(&[arguments.file("model.safetensors")?], dtype, &device)?
    };
    let ops = if arguments.candle_ops { &llama::CANDLE } else { &llama::ROOFLIGHT };
    let mut model = Llama::load(&config, capacity, &weights, ops)?;
    drop(weights);

    let ends =
        config.eos_token_id.as_array().map_or(std::slice::from_ref(&config.eos_token_id), Vec::as_slice);
    let (mut text, mut out) = (tokenizer.decode_stream(true), std::io::stdout().lock());
    if !arguments.json {
        write!(out, "{}", arguments.prompt)?;
    }
    let (mut tokens, mut seen, mut times) = (Tensor::new(prompt, &device)?, 0, Vec::new());
    for step in 0..arguments.tokens as usize {
        let start = Instant::now();
        let logits = model.forward(&tokens, seen)?;
        seen += tokens.dim(0)?;
        tokens = if arguments.candle_ops && arguments.temperature == 0.0 {
            logits.argmax(1)
        } else {
            arguments.sample(step).run(&logits)
        }?;
        let id = tokens.to_vec1::<u32>()?[0];
        ensure!(id != u32::MAX, "the logits of step {step} have a NaN, plus infinity or nothing finite");
        times.push(start.elapsed().as_secs_f64());

        if arguments.json {
            let logit = logits.narrow(1, id as usize, 1)?.to_dtype(DType::F32)?.to_vec2::<f32>()?[0][0];
            writeln!(out, "{}", serde_json::json!({ "id": id, "logit": logit }))?;
        } else if let Some(piece) = text.step(id).map_err(Error::msg)? {
            write!(out, "{piece}").and_then(|()| out.flush())?;
        }
        if ends.iter().any(|end| *end == id) {
            break;
        }
    }
    if !arguments.json {
        writeln!(out)?;
    }
    // The first step reads the whole prompt, and on a GPU the second may still compile a kernel.
    if let Some(steps @ [_, ..]) = times.get(2..) {
        let (rate, whose) = (
            steps.len() as f64 / steps.iter().sum::<f64>(),
            if arguments.candle_ops { "candle" } else { "rooflight" },
        );
        eprintln!("{rate:.1} tokens per second over the last {}, with {whose}'s ops", steps.len());
    }
    Ok(())
}
