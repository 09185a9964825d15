//! What `workloads.rs` and `worker.rs` need of an engine, from candle.

use std::fs;
use std::path::Path;

pub use candle_core::{D, DType, Device, Module, Result, Tensor, bail, safetensors};
pub use candle_nn as nn;
use candle_transformers::models::bert::BertModel;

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
    let weights = fs::read(folder.join("model.safetensors"))?;
    let weights = nn::VarBuilder::from_buffered_safetensors(weights, DType::F32, device)?;
    let bert = BertModel::load(weights, &config)?;
    Ok(move |tokens: &Tensor, segments: &Tensor, mask: &Tensor| {
        bert.forward(tokens, segments, Some(mask))
    })
}
