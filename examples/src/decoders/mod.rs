//! Language models that predict the next token, and keep a cache of the earlier ones.

pub mod gpt2;
pub mod llama;

use anyhow::{Context, Result, bail};
use fuel_tensor::nn::kv_cache::KvCache;
use fuel_tensor::nn::{AttentionConfig, scaled_dot_product_attention};
use fuel_tensor::{DType, Device, Tensor};
use serde::Deserialize;

use crate::model_files::ModelFiles;

/// A model, without the state of any one text.
pub trait Decoder: Send + Sync {
    /// An empty cache for each layer.
    fn new_cache(&self) -> Vec<KvCache>;

    /// The most tokens that a text can have.
    fn max_tokens(&self) -> usize;

    /// The `[batch, vocabulary]` logits after the `[batch, tokens]` `ids`, which follow those in
    /// `cache` and join them.
    fn next_logits(&self, ids: &Tensor, cache: &mut [KvCache]) -> fuel_tensor::Result<Tensor>;
}

/// Loads the model that `files` hold, to compute in `F32`.
pub fn load(files: &ModelFiles, device: &Device) -> Result<Box<dyn Decoder>> {
    #[derive(Deserialize)]
    struct Architecture {
        model_type: String,
    }
    let Architecture { model_type } = files.config()?;
    let weights = || files.weights(DType::F32, device);
    let model: fuel_tensor::Result<Box<dyn Decoder>> = match model_type.as_str() {
        "gpt2" => gpt2::Gpt2::load(&files.config()?, weights()?).map(|it| Box::new(it) as _),
        "llama" => llama::Llama::load(&files.config()?, weights()?).map(|it| Box::new(it) as _),
        other => bail!("its model_type is `{other}`, and only `gpt2` and `llama` are supported"),
    };
    model.context("cannot build the model from config.json and its weights")
}

/// `[batch, tokens, heads · width]` as `[batch, heads, tokens, width]`.
fn split_heads(x: &Tensor, heads: usize) -> fuel_tensor::Result<Tensor> {
    let (batch, tokens, _) = x.dims3()?;
    x.reshape((batch, tokens, heads, ()))?.transpose(1, 2)
}

/// Causal attention over the cached tokens and the new ones, with the heads joined again.
fn attend([query, key, value]: [Tensor; 3], cache: &mut KvCache) -> fuel_tensor::Result<Tensor> {
    let (keys, values) = cache.append(&key, &value)?;
    let causal = AttentionConfig { causal: true, ..Default::default() };
    scaled_dot_product_attention(&query, &keys, &values, causal)?.transpose(1, 2)?.flatten_from(2)
}

fn empty_cache(layers: usize) -> Vec<KvCache> {
    vec![KvCache::new(2, 0); layers]
}

fn cached_tokens(cache: &[KvCache]) -> usize {
    cache.first().map_or(0, KvCache::current_seq_len)
}
