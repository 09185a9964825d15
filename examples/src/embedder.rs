//! Sentence embeddings: tokenise, pad, run BERT, average over the tokens, scale to unit length.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fuel_tensor::{DType, Device, Tensor};
use serde::Deserialize;
use tokenizers::{Override, Tokenizer, TruncationParams};

use crate::bert::{Bert, Config};
use crate::model_files::{ModelFiles, read_json};
use crate::tokenizer;

/// The model that the examples and benchmarks use unless told otherwise.
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Bounds the memory of a batch, padding included.
const MAX_BATCH_TOKENS: usize = 4096;

/// Turns texts into unit vectors whose dot products measure how alike they are.
pub struct Embedder {
    bert: Bert,
    tokenizer: Tokenizer,
    lowercase: bool,
    max_tokens: usize,
    device: Device,
    warning: Option<String>,
}

/// A text as the model reads it.
#[derive(Clone, Debug)]
pub struct Tokens {
    /// Vocabulary ids, with the start and end markers.
    pub ids: Vec<u32>,
    /// How many tokens were cut from the end to fit the model.
    pub dropped: usize,
}

/// The `sentence_bert_config.json` of a sentence-transformers model.
#[derive(Default, Deserialize)]
struct SentenceConfig {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

impl Embedder {
    /// Loads a BERT model from a folder, or from the hub by name.
    pub fn load(model: &str, device: &Device) -> Result<Self> {
        let files = ModelFiles::open(model)?;
        // First, so that a model of another kind is refused before its weights are downloaded.
        let config = read_bert_config(&files.path("config.json")?)?;

        // Offline, the cache may not know whether the model has this file, and can still run it.
        let (sentence, warning) = match files.find("sentence_bert_config.json") {
            Ok(Some(path)) => (read_json(&path)?, None),
            Ok(None) => (SentenceConfig::default(), None),
            Err(error) => {
                (SentenceConfig::default(), Some(format!("{error}; assuming that there is none")))
            }
        };
        let positions = config.max_position_embeddings;
        let max_tokens = sentence.max_seq_length.map_or(positions, |limit| limit.min(positions));
        ensure!(max_tokens > 2, "a limit of {max_tokens} tokens leaves no room for text");

        let tokenizer = tokenizer::load(&files)?;
        let bert = Bert::load(&config, files.weights(DType::F32, device)?)
            .context("cannot build BERT from config.json and model.safetensors")?;
        let lowercase = sentence.do_lower_case;
        Ok(Self { bert, tokenizer, lowercase, max_tokens, device: device.clone(), warning })
    }

    /// What loading had to assume, for the user to be told.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The most tokens of one text that the model reads.
    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// Splits `text` into at most [`max_tokens`](Self::max_tokens) tokens.
    pub fn tokenize(&self, text: &str) -> Result<Tokens> {
        let text = if self.lowercase { text.to_lowercase() } else { text.to_owned() };
        let whole = tokenizer::encode(&self.tokenizer, text.trim(), Override::Off)?;
        if whole.len() <= self.max_tokens {
            return Ok(Tokens { ids: whole, dropped: 0 });
        }
        // The tokenizer does the cutting, since it knows which end markers must stay.
        let mut truncation = TruncationParams::default();
        truncation.max_length = self.max_tokens;
        let ids = tokenizer::encode(&self.tokenizer, text.trim(), truncation.into())?;
        Ok(Tokens { dropped: whole.len() - ids.len(), ids })
    }

    /// Embeds `texts` as one batch, padded to the longest: `[texts, hidden_size]`, not yet evaluated.
    pub fn embed_batch(&self, texts: &[&Tokens]) -> Result<Tensor> {
        let length = texts.iter().map(|text| text.ids.len()).max().unwrap_or(0);
        // Padding is masked out, so any id serves.
        let mut ids = vec![0u32; texts.len() * length];
        let mut mask = vec![0f32; texts.len() * length];
        for (row, text) in texts.iter().enumerate() {
            let filled = row * length..row * length + text.ids.len();
            ids[filled.clone()].copy_from_slice(&text.ids);
            mask[filled].fill(1.);
        }
        let ids = Tensor::from_vec(ids, (texts.len(), length), &self.device)?;
        let mask = Tensor::from_vec(mask, (texts.len(), length), &self.device)?;

        let states = self.bert.forward(&ids, &ids.zeros_like()?, &mask)?;
        let weights = mask.unsqueeze(2)?;
        let mean = states.broadcast_mul(&weights)?.sum(1)?.broadcast_div(&weights.sum(1)?)?;
        let norm = mean.sqr()?.sum_keepdim(1)?.sqrt()?;
        Ok(mean.broadcast_div(&norm)?)
    }

    /// Embeds any number of texts, in batches of similar length, and returns the vectors in the
    /// order of `texts`. `on_batch` is called with each batch once it is done.
    pub fn embed(
        &self,
        texts: &[Tokens],
        mut on_batch: impl FnMut(&[&Tokens]),
    ) -> Result<Vec<Vec<f32>>> {
        let lengths: Vec<usize> = texts.iter().map(|text| text.ids.len()).collect();
        let mut vectors = vec![Vec::new(); texts.len()];
        for indices in batches_by_length(&lengths) {
            let batch: Vec<&Tokens> = indices.iter().map(|&index| &texts[index]).collect();
            for (index, vector) in indices.into_iter().zip(self.embed_batch(&batch)?.to_vec2()?) {
                ensure!(
                    vector.iter().all(|value: &f32| value.is_finite()),
                    "the model gives NaN or infinity: its weights are damaged"
                );
                vectors[index] = vector;
            }
            on_batch(&batch);
        }
        Ok(vectors)
    }
}

/// Reads a `config.json`, and refuses any architecture but BERT by name.
pub fn read_bert_config(path: &Path) -> Result<Config> {
    #[derive(Deserialize)]
    struct Architecture {
        model_type: Option<String>,
    }
    // RoBERTa and others have the same fields and weights, and would run to a wrong answer.
    match read_json::<Architecture>(path)?.model_type.as_deref() {
        Some("bert") | None => read_json(path),
        Some(other) => bail!("its model_type is `{other}`, and only `bert` is supported"),
    }
}

/// Groups the indices of `lengths`, longest first, so that padding is at most a quarter of a row.
fn batches_by_length(lengths: &[usize]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by_key(|&index| Reverse(lengths[index]));
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for index in order {
        let fits = |batch: &[usize]| {
            let longest = lengths[batch[0]];
            (batch.len() + 1) * longest <= MAX_BATCH_TOKENS && 4 * lengths[index] >= 3 * longest
        };
        match batches.last_mut() {
            Some(batch) if fits(batch) => batch.push(index),
            _ => batches.push(vec![index]),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_are_not_padded_to_a_long_one() {
        assert_eq!(batches_by_length(&[8, 200, 6, 150, 5]), [vec![1, 3], vec![0, 2], vec![4]]);
    }

    #[test]
    fn a_batch_stays_within_its_token_budget() {
        let sizes: Vec<usize> = batches_by_length(&[128; 70]).iter().map(Vec::len).collect();
        assert_eq!(sizes, [32, 32, 6]);
        assert_eq!(batches_by_length(&[MAX_BATCH_TOKENS + 1; 2]), [[0], [1]]);
    }
}
