//! What `workloads.rs` and `worker.rs` need of an engine, from Fuel. The candle peer has a twin.

use std::path::Path;

use fuel_examples::bert::Bert;
use fuel_examples::embedder::read_bert_config;
use fuel_examples::model_files::ModelFiles;
pub use fuel_examples::transformer;
pub use fuel_tensor::{D, DType, Device, Module, Result, Tensor, nn, safetensors};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns once `tensor` is computed.
pub fn finish(tensor: &Tensor) -> Result<()> {
    tensor.eval()?;
    tensor.device().synchronize()
}

/// The model in `folder`, as a function of tokens, segments and mask.
pub fn load_bert(
    folder: &Path,
    device: &Device,
) -> anyhow::Result<impl Fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor> + use<>> {
    let files = ModelFiles::open(&folder.to_string_lossy())?;
    let config = read_bert_config(&files.path("config.json")?)?;
    let bert = Bert::load(&config, files.weights(DType::F32, device)?)?;
    Ok(move |tokens: &Tensor, segments: &Tensor, mask: &Tensor| {
        bert.forward(tokens, segments, mask)
    })
}
