//! Continues a text with GPT-2 or a Llama-style model, printing each piece as it comes.
//!
//! ```text
//! cargo run --release --example generate -- "The meaning of life is"
//! ```

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fuel_examples::cli::{DeviceOption, exit_code, tell};
use fuel_examples::decoders;
use fuel_examples::model_files::ModelFiles;
use fuel_examples::sampler::Sampling;
use fuel_examples::tokenizer;
use fuel_tensor::{RandomStream, Tensor};
use serde::Deserialize;
use tokenizers::{DecodeOptions, Override};

/// Continues a text with GPT-2 or a Llama-style model.
#[derive(Parser)]
#[command(name = "generate")]
struct Args {
    /// The start of the text
    prompt: String,

    /// A model's name on the Hugging Face Hub, such as HuggingFaceTB/SmolLM2-135M, or its folder
    #[arg(long, default_value = "openai-community/gpt2")]
    model: String,

    /// The most tokens to add
    #[arg(long, default_value_t = 100)]
    max_tokens: usize,

    #[command(flatten)]
    sampling: Sampling,

    /// Gives the same text each time [default: a new one, which is reported]
    #[arg(long)]
    seed: Option<u64>,

    /// Print only a JSON array of the new tokens' ids
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    device: DeviceOption,
}

/// The tokens that start and end a text, from `config.json`.
#[derive(Deserialize)]
struct Markers {
    bos_token_id: Option<u32>,
    /// One id, or a list.
    #[serde(default)]
    eos_token_id: serde_json::Value,
}

impl Markers {
    fn ends_text(&self, id: u32) -> bool {
        let ends = self
            .eos_token_id
            .as_array()
            .map_or(std::slice::from_ref(&self.eos_token_id), Vec::as_slice);
        ends.iter().any(|end| *end == id)
    }
}

pub(crate) fn main() -> ExitCode {
    exit_code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    args.sampling.check()?;
    let device = args.device.open()?;
    let load = || {
        let files = ModelFiles::open(&args.model)?;
        let model = decoders::load(&files, &device)?;
        anyhow::Ok((model, tokenizer::load(&files)?, files.config::<Markers>()?))
    };
    let (model, tokenizer, markers) =
        load().with_context(|| format!("cannot load the model {}", args.model))?;

    let mut prompt = tokenizer::encode(&tokenizer, &args.prompt, Override::Off)?;
    if prompt.is_empty() {
        prompt.push(markers.bos_token_id.context("the prompt is empty")?);
    }
    let (given, limit) = (prompt.len(), model.max_tokens());
    ensure!(
        given < limit,
        "the prompt has {given} tokens, and the model's limit is {limit} in all"
    );
    let stream = args.seed.map_or_else(RandomStream::from_entropy, RandomStream::new);

    let mut ids = Tensor::new(&prompt[..], &device)?.unsqueeze(0)?;
    let mut text = tokenizer.decode_stream(prompt, DecodeOptions::default());
    let (mut cache, mut added, mut out) = (model.new_cache(), Vec::new(), io::stdout().lock());
    let mut show = |piece: &str| match args.json {
        true => Ok(()),
        false => out.write_all(piece.as_bytes()).and_then(|()| out.flush()),
    };
    show(&args.prompt)?;
    let (start, mut first_token_at) = (Instant::now(), None);
    while added.len() < args.max_tokens.min(limit - given) {
        ids = args.sampling.choose(&model.next_logits(&ids, &mut cache)?, &stream)?;
        let id = ids.reshape(())?.to_scalar::<u32>()?;
        first_token_at.get_or_insert_with(Instant::now);
        added.push(id);
        if markers.ends_text(id) {
            break;
        }
        show(&text.step(&[id]).map_err(anyhow::Error::from_boxed)?.unwrap_or_default())?;
    }
    writeln!(out, "{}", if args.json { serde_json::to_string(&added)? } else { String::new() })?;

    if given + added.len() == limit && added.len() < args.max_tokens {
        tell(&format!("note: stopped at the model's limit of {limit} tokens"));
    }
    if let Some(first) = first_token_at.filter(|_| added.len() > 1) {
        let (rate, seed) =
            ((added.len() - 1) as f64 / first.elapsed().as_secs_f64(), stream.seed()?);
        let (wait, place) = (first - start, device.location());
        tell(&format!(
            "first token in {wait:.0?}, then {rate:.1} a second on {place}; seed {seed}"
        ));
    }
    Ok(())
}
