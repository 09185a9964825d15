//! What `workloads.rs` and `worker.rs` need of an engine, from candle.

use std::fs;
use std::path::Path;

pub use candle_core::{D, DType, Device, Module, Result, Tensor, bail, safetensors};
pub use candle_nn as nn;
use candle_transformers::models::{bert::BertModel, llama, resnet};

pub use crate::transformer;

/// The version that `Cargo.toml` pins.
pub const VERSION: &str = "0.11.1";

/// Returns once `tensor` is computed.
pub fn finish(tensor: &Tensor) -> Result<()> {
    tensor.device().synchronize()
}

/// The model in `folder`, as a function of tokens, segments and mask.
pub fn load_bert(
    folder: &Path,
    device: &Device,
) -> anyhow::Result<impl Fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor> + use<>> {
    let config = serde_json::from_slice(&fs::read(folder.join("config.json"))?)?;
    let bert = BertModel::load(weights(folder, device)?, &config)?;
    Ok(move |tokens: &Tensor, segments: &Tensor, mask: &Tensor| {
        bert.forward(tokens, segments, Some(mask))
    })
}

pub fn load_resnet(
    architecture: &str,
    folder: &Path,
    device: &Device,
) -> anyhow::Result<impl Module + use<>> {
    let build = if architecture == "resnet18" { resnet::resnet18 } else { resnet::resnet50 };
    Ok(build(1000, weights(folder, device)?)?)
}

/// With the number of tokens that it has.
type Cache = (llama::Cache, usize);

/// The model in `folder`, as a function from new tokens to the next one's logits, and an empty cache.
pub fn load_decoder(
    folder: &Path,
    device: &Device,
) -> anyhow::Result<(impl Fn(&Tensor, &mut Cache) -> Result<Tensor> + use<>, Cache)> {
    let config: llama::LlamaConfig =
        serde_json::from_slice(&fs::read(folder.join("config.json"))?)?;
    let config = config.into_config(false);
    let model = llama::Llama::load(weights(folder, device)?, &config)?;
    let next_logits = move |tokens: &Tensor, (cache, len): &mut Cache| {
        let logits = model.forward(tokens, *len, cache);
        *len += tokens.dim(1)?;
        logits
    };
    Ok((next_logits, (llama::Cache::new(true, DType::F32, &config, device)?, 0)))
}

fn weights(folder: &Path, device: &Device) -> Result<nn::VarBuilder<'static>> {
    // SAFETY: nothing writes to the model while it is compared.
    unsafe {
        nn::VarBuilder::from_mmaped_safetensors(
            &[folder.join("model.safetensors")],
            DType::F32,
            device,
        )
    }
}
