//! Makes a row's operands and writes them where every peer can read them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fuel_examples::embedder::read_bert_config;
use fuel_examples::model_files::ModelFiles;
use fuel_tensor::{DType, Device, Tensor, safetensors};

use crate::protocol::Task;
use crate::rows::Row;

/// A tensor that a workload reads.
pub struct Operand {
    name: &'static str,
    shape: Vec<usize>,
    fill: Fill,
    is_weight: bool,
}

/// An operand's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    /// F32, normal, with this standard deviation.
    Normal(f32),
    /// I64, spread over the model's vocabulary. A workload with such an operand gets the model.
    TokenIds,
    /// I64 zeros.
    ZeroIds,
    /// I64, `[batch, tokens]`: rows of ones that shrink from full length to about half, then zeros.
    PaddingMask,
}

impl Operand {
    /// A standard normal operand that is new in every call.
    pub fn input(name: &'static str, shape: &[usize]) -> Self {
        Self { name, shape: shape.to_vec(), fill: Fill::Normal(1.), is_weight: false }
    }

    /// A standard normal constant, which a peer may pack beforehand.
    pub fn weight(name: &'static str, shape: &[usize]) -> Self {
        Self { is_weight: true, ..Self::input(name, shape) }
    }

    /// The same operand with other values.
    pub fn filled(self, fill: Fill) -> Self {
        Self { fill, ..self }
    }

    fn generate(&self, model: Option<&Path>, cpu: &Device) -> Result<Tensor> {
        let shape = self.shape.as_slice();
        Ok(match self.fill {
            Fill::Normal(deviation) => Tensor::randn(0f32, deviation, shape, cpu)?,
            Fill::TokenIds => {
                let config = read_bert_config(&model.context("no model")?.join("config.json"))?;
                let last = (config.vocab_size - 1) as f32;
                Tensor::rand(0f32, last, shape, cpu)?.to_dtype(DType::I64)?
            }
            Fill::ZeroIds => Tensor::zeros(shape, DType::I64, cpu)?,
            Fill::PaddingMask => {
                let (batch, tokens) = (shape[0], shape[1]);
                let lengths = (0..batch).map(|row| tokens - row * tokens / (2 * batch));
                let mask =
                    lengths.flat_map(|length| (0..tokens).map(move |i| i64::from(i < length)));
                Tensor::from_vec(mask.collect(), shape, cpu)?
            }
        })
    }
}

/// Writes the operands of `row` into `folder`, the same on every run. `model` is a hub name or a
/// folder, and is fetched only if the row runs it.
pub fn write_task(row: &Row, model: &str, folder: &Path) -> Result<Task> {
    let operands = (row.workload.operands)(&row.sizes);
    let runs_model = operands.iter().any(|operand| operand.fill == Fill::TokenIds);
    let task = Task {
        workload: row.workload.name.to_owned(),
        sizes: row.sizes.clone(),
        weights: folder.join("weights.safetensors"),
        inputs: folder.join("inputs.safetensors"),
        model: runs_model.then(|| model_folder(model)).transpose()?,
    };

    let cpu = Device::cpu();
    cpu.set_seed(0)?;
    for (path, is_weight) in [(&task.weights, true), (&task.inputs, false)] {
        let mut tensors = HashMap::new();
        for operand in operands.iter().filter(|operand| operand.is_weight == is_weight) {
            tensors.insert(operand.name, operand.generate(task.model.as_deref(), &cpu)?);
        }
        safetensors::save(&tensors, path)?;
    }
    Ok(task)
}

fn model_folder(model: &str) -> Result<PathBuf> {
    let files = ModelFiles::open(model)?;
    read_bert_config(&files.path("config.json")?)?;
    let mut folder = std::path::absolute(files.path("model.safetensors")?)?;
    folder.pop();
    Ok(folder)
}
