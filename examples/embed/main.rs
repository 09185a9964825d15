//! Embeds texts with a BERT sentence model and shows how alike they are.
//!
//! ```text
//! cargo run --release --example embed -- "first sentence" "second sentence"
//! ```

mod table;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use fuel_examples::cli::{DeviceOption, exit_code, tell};
use fuel_examples::embedder::{DEFAULT_MODEL, Embedder, Tokens};
use fuel_examples::text_file;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Embeds texts with a BERT sentence model and prints their cosine similarities.
#[derive(Parser)]
#[command(name = "embed")]
struct Args {
    /// The texts to embed
    #[arg(required_unless_present = "file")]
    texts: Vec<String>,

    /// Embed each line of this file, skipping blank lines
    #[arg(long, conflicts_with = "texts")]
    file: Option<PathBuf>,

    /// Print only a JSON array of unit-length vectors, one per text
    #[arg(long)]
    json: bool,

    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, default_value = DEFAULT_MODEL)]
    model: String,

    #[command(flatten)]
    device: DeviceOption,
}

/// A text, and the number by which the user knows it: its line, or its place among the arguments.
struct Text {
    number: usize,
    content: String,
}

pub(crate) fn main() -> ExitCode {
    exit_code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let texts = match &args.file {
        Some(path) => lines(&text_file::read(path)?),
        None => (1..).zip(args.texts).map(|(number, content)| Text { number, content }).collect(),
    };
    let device = args.device.open()?;
    let embedder = Embedder::load(&args.model, &device)
        .with_context(|| format!("cannot load the model {}", args.model))?;
    if let Some(warning) = embedder.warning() {
        tell(&format!("warning: {warning}"));
    }

    let tokens: Vec<Tokens> =
        texts.iter().map(|text| embedder.tokenize(&text.content)).collect::<Result<_>>()?;
    let noun = if args.file.is_some() { "line" } else { "text" };
    report_truncation(noun, &texts, &tokens, embedder.max_tokens());

    let bar = if args.file.is_some() { progress_bar(&tokens)? } else { ProgressBar::hidden() };
    let vectors = embedder.embed(&tokens, |batch| bar.inc(count_tokens(batch.iter().copied())))?;
    drop(bar);

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer(&mut out, &vectors).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        table::write(&mut out, &texts, &vectors, &device)?;
    }
    Ok(out.flush()?)
}

/// The lines that are not blank.
fn lines(text: &str) -> Vec<Text> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| Text { number, content: line.to_owned() }).collect()
}

fn report_truncation(noun: &str, texts: &[Text], tokens: &[Tokens], limit: usize) {
    const LISTED: usize = 5;
    let mut truncated = texts.iter().zip(tokens).filter(|(_, tokens)| tokens.dropped > 0);
    for (Text { number, .. }, tokens) in truncated.by_ref().take(LISTED) {
        let length = tokens.ids.len() + tokens.dropped;
        tell(&format!(
            "note: {noun} {number} has {length} tokens and is truncated to the model's limit of {limit}"
        ));
    }
    let unlisted = truncated.count();
    if unlisted > 0 {
        tell(&format!("note: {} {noun}s are truncated in all", LISTED + unlisted));
    }
}

/// Counts tokens, not texts: the longest texts go first, and would spoil the estimate.
fn progress_bar(texts: &[Tokens]) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("embedding {msg} {wide_bar} {percent}% ({eta} left)")?;
    Ok(ProgressBar::new(count_tokens(texts))
        .with_style(style)
        .with_message(format!("{} lines", texts.len()))
        .with_finish(ProgressFinish::AndClear))
}

fn count_tokens<'a>(texts: impl IntoIterator<Item = &'a Tokens>) -> u64 {
    texts.into_iter().map(|text| text.ids.len() as u64).sum()
}
