//! What `workloads.rs` and `worker.rs` need of an engine, from Fuel. The candle peer has a twin.

use std::path::Path;

use fuel_examples::bert::Bert;
use fuel_examples::embedder::read_bert_config;
use fuel_examples::model_files::ModelFiles;
pub use fuel_examples::transformer;
use fuel_examples::{decoders, resnet::ResNet};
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

pub fn load_resnet(
    architecture: &str,
    folder: &Path,
    device: &Device,
) -> anyhow::Result<impl Module + use<>> {
    let weights = ModelFiles::open(&folder.to_string_lossy())?.weights(DType::F32, device)?;
    Ok(ResNet::load(architecture, 1000, weights)?)
}

type Cache = Vec<nn::kv_cache::KvCache>;

/// The model in `folder`, as a function from new tokens to the next one's logits, and an empty cache.
pub fn load_decoder(
    folder: &Path,
    device: &Device,
) -> anyhow::Result<(impl Fn(&Tensor, &mut Cache) -> Result<Tensor> + use<>, Cache)> {
    let decoder = decoders::load(&ModelFiles::open(&folder.to_string_lossy())?, device)?;
    let cache = decoder.new_cache();
    Ok((move |tokens: &Tensor, cache: &mut Cache| decoder.next_logits(tokens, cache), cache))
}
