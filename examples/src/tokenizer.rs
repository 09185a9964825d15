//! Text to token ids.

use anyhow::{Context, Result, anyhow};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

use crate::model_files::{ModelFiles, damaged};

/// The model's `tokenizer.json`.
pub fn load(files: &ModelFiles) -> Result<Tokenizer> {
    let path = files.path("tokenizer.json")?;
    tokenizers::from_file(&path).map_err(anyhow::Error::from_boxed).with_context(|| damaged(&path))
}

/// The ids of `text`, with the model's markers and no padding.
pub fn encode(
    tokenizer: &Tokenizer,
    text: &str,
    truncation: Override<TruncationParams>,
) -> Result<Vec<u32>> {
    // tokenizer.json carries padding and truncation left over from training.
    let options = EncodeOptions::default().with_padding(Override::Off).with_truncation(truncation);
    let encodings = tokenizer.encode(text, &options).wait();
    let encodings = encodings.map_err(|error| anyhow!("cannot tokenise the text: {error}"))?;
    Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
}
