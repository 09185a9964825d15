//! What each workload computes.
//!
//! The candle peer compiles this file too, so it keeps to the API that both engines have, in the
//! spelling that is fastest in candle.

use std::{cell::RefCell, collections::HashMap};

use anyhow::{Context, bail};

use crate::engine::nn::{self, Optimizer};
use crate::engine::transformer::{Config, Transformer};
use crate::engine::{self, D, DType, Device, Module, Result, Tensor};
use crate::protocol::Task;

/// A task's weights and inputs, by the names that `catalogue.rs` gives them.
pub type Operands = HashMap<String, Tensor>;

/// Records a workload's graph anew.
pub type Forward = Box<dyn Fn(&Operands) -> Result<Tensor>>;

/// The computation of `task` on `device`.
pub fn build(task: &Task, device: &Device) -> anyhow::Result<Forward> {
    let (sizes, device) = (task.sizes.clone(), device.clone());
    let model = || task.model.as_ref().context("no model");
    Ok(match task.workload.as_str() {
        "bert" | "bert-base" => {
            let bert = engine::load_bert(model()?, &device)?;
            Box::new(move |t| bert(&t["tokens"], &t["segments"], &t["mask"]))
        }
        name @ ("resnet18" | "resnet50") => {
            let resnet = engine::load_resnet(name, model()?, &device)?;
            Box::new(move |t| resnet.forward(&t["images"]))
        }
        "prompt" | "decode" => {
            let (decoder, mut cache) = engine::load_decoder(model()?, &device)?;
            if let Some(past) = engine::safetensors::load(&task.weights, &device)?.get("past") {
                // The last two go singly, so that the cache is as it is in a run of tokens.
                let first = past.dim(1)?.saturating_sub(2).max(1);
                let singles = (first..past.dim(1)?).map(|start| (start, 1));
                for (start, len) in [(0, first)].into_iter().chain(singles) {
                    engine::finish(&decoder(&past.narrow(1, start, len)?, &mut cache)?)?;
                }
            }
            Box::new(move |t| decoder(&t["tokens"], &mut cache.clone()))
        }
        "conv" => Box::new(move |t| t["x"].conv2d(&t["weight"], sizes[4] / 2, sizes[5], 1, 1)),
        "matmul" | "matmul-bf16" => Box::new(|t| t["x"].matmul(&t["weight"].t()?)),
        "matmul-fresh" | "matmul-batched" => Box::new(|t| t["a"].matmul(&t["b"])),
        "linear-gelu" => Box::new(|t| {
            let linear = nn::Linear::new(t["weight"].clone(), Some(t["bias"].clone()));
            linear.forward(&t["x"])?.gelu_erf()
        }),
        "elementwise" => Box::new(|t| (((&t["x"] * 2.)? + &t["y"])?.relu()? * &t["x"])?.tanh()),
        "softmax" => Box::new(|t| nn::ops::softmax_last_dim(&t["x"])),
        "layer-norm" => Box::new(|t| {
            nn::LayerNorm::new(t["weight"].clone(), t["bias"].clone(), 1e-5).forward(&t["x"])
        }),
        "attention" => Box::new(|t| attention(&t["query"], &t["key"], &t["value"])),
        "tiny-ops" => Box::new(move |t| tiny_ops(sizes[0], &t["x"], &t["y"], &t["z"])),
        "randn" => Box::new(move |_| Tensor::randn(0f32, 1., sizes[0], &device)),
        "train" => training_step(task, &device)?,
        other => bail!("workloads.rs does not define `{other}`"),
    })
}

/// The model of a `train` row, whose sizes `catalogue.rs` explains.
pub fn transformer_config(sizes: &[usize]) -> Config {
    let (context, layers, heads, vocabulary) = (sizes[1], sizes[2], sizes[3], sizes[5]);
    Config { vocabulary, context, width: heads * sizes[4], heads, layers }
}

/// Slow enough that the one batch is not learnt, which would make the gradients subnormal.
pub const RATE: f64 = 1e-4;

/// The model of a `train` task, and its weights.
pub fn load_transformer(task: &Task, device: &Device) -> anyhow::Result<(Transformer, nn::VarMap)> {
    let mut weights = nn::VarMap::new();
    let builder = nn::VarBuilder::from_varmap(&weights, DType::F32, device);
    let model = Transformer::new(transformer_config(&task.sizes), builder)?;
    weights.load(task.model.as_ref().context("no model")?.join("model.safetensors"))?;
    Ok((model, weights))
}

/// Each call is forward, backward and AdamW, and gives the loss.
fn training_step(task: &Task, device: &Device) -> anyhow::Result<Forward> {
    let (model, weights) = load_transformer(task, device)?;
    let optimizer = RefCell::new(nn::AdamW::new_lr(weights.all_vars(), RATE)?);
    Ok(Box::new(move |t| {
        let loss = model.loss(&t["ids"])?;
        optimizer.borrow_mut().backward_step(&loss)?;
        Ok(loss.detach())
    }))
}

fn attention(query: &Tensor, key: &Tensor, value: &Tensor) -> Result<Tensor> {
    let scale = (query.dim(D::Minus1)? as f64).sqrt().recip();
    let scores = (query.matmul(&key.t()?)? * scale)?;
    nn::ops::softmax_last_dim(&scores)?.matmul(value)
}

/// Takes tensors as operands, since a compiler could fold a chain of scalars into one op.
fn tiny_ops(count: usize, x: &Tensor, y: &Tensor, z: &Tensor) -> Result<Tensor> {
    (0..count).try_fold(x.clone(), |x, step| match step % 4 {
        0 => x * y,
        1 => x + z,
        2 => x.tanh(),
        _ => x - y,
    })
}
