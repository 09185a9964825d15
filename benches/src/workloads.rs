//! What each workload computes.
//!
//! The candle peer compiles this file too, so it keeps to the API that both engines have, in the
//! spelling that is fastest in candle.

use std::collections::HashMap;

use anyhow::{Context, bail};

use crate::engine::{self, D, Device, Module, Result, Tensor, nn};
use crate::protocol::Task;

/// A task's weights and inputs, by the names that `rows.rs` gives them.
pub type Operands = HashMap<String, Tensor>;

/// Records a workload's graph anew.
pub type Forward = Box<dyn Fn(&Operands) -> Result<Tensor>>;

pub fn build(task: &Task, device: &Device) -> anyhow::Result<Forward> {
    let (sizes, device) = (task.sizes.clone(), device.clone());
    Ok(match task.workload.as_str() {
        "bert" => {
            let bert = engine::load_bert(task.model.as_ref().context("no model")?, &device)?;
            Box::new(move |t| bert(&t["tokens"], &t["segments"], &t["mask"]))
        }
        "matmul" => Box::new(|t| t["x"].matmul(&t["weight"].t()?)),
        "matmul-fresh" => Box::new(|t| t["a"].matmul(&t["b"])),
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
        other => bail!("workloads.rs does not define `{other}`"),
    })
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
