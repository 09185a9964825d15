//! Makes a row's operands and writes them where every peer can read them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fuel_examples::model_files::{ModelFiles, read_json};
use fuel_tensor::{DType, Device, Tensor, safetensors};
use serde_json::Value;

use crate::protocol::Task;
use crate::rows::Row;

/// A tensor that a workload reads.
pub struct Operand {
    name: String,
    shape: Vec<usize>,
    fill: Fill,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Weight,
    Trained,
}

/// An operand's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    /// F32, normal, with this standard deviation.
    Normal(f32),
    /// BF16, standard normal.
    Halves,
    /// I64, spread over the model's vocabulary.
    TokenIds,
    /// I64, spread from 0 up to this number.
    IdsBelow(usize),
    /// I64 zeros.
    ZeroIds,
    /// I64, `[batch, tokens]`: rows of ones that shrink from full length to about half, then zeros.
    PaddingMask,
}

impl Operand {
    /// A standard normal operand that is new in every call.
    pub fn input(name: &str, shape: &[usize]) -> Self {
        Self { name: name.into(), shape: shape.to_vec(), fill: Fill::Normal(1.), role: Role::Input }
    }

    /// A standard normal constant, which a peer may pack beforehand.
    pub fn weight(name: &str, shape: &[usize]) -> Self {
        Self { role: Role::Weight, ..Self::input(name, shape) }
    }

    /// A standard normal weight that is trained. It goes in the task's model, of which a peer then
    /// holds no second copy.
    pub fn trained(name: &str, shape: &[usize]) -> Self {
        Self { role: Role::Trained, ..Self::input(name, shape) }
    }

    /// The same operand with other values.
    pub fn filled(self, fill: Fill) -> Self {
        Self { fill, ..self }
    }

    fn generate(&self, model: Option<&Path>, cpu: &Device) -> Result<Tensor> {
        let shape = self.shape.as_slice();
        Ok(match self.fill {
            Fill::Normal(deviation) => Tensor::randn(0f32, deviation, shape, cpu)?,
            Fill::Halves => Tensor::randn(0f32, 1., shape, cpu)?.to_dtype(DType::BF16)?,
            Fill::TokenIds => {
                let config: Value = read_json(&model.context("no model")?.join("config.json"))?;
                let end = config["vocab_size"].as_i64().context("the model has no vocabulary")?;
                Tensor::randint(0, end, shape, cpu)?
            }
            Fill::IdsBelow(end) => Tensor::randint(0, end as i64, shape, cpu)?,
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
/// folder, which takes the place of the workload's own.
pub fn write_task(row: &Row, model: Option<&str>, folder: &Path) -> Result<Task> {
    let operands = (row.workload.operands)(&row.sizes);
    let trains = operands.iter().any(|operand| operand.role == Role::Trained);
    let task = Task {
        workload: row.workload.name.to_owned(),
        sizes: row.sizes.clone(),
        weights: folder.join("weights.safetensors"),
        inputs: folder.join("inputs.safetensors"),
        model: match row.workload.model {
            Some(own) => Some(model_folder(model.unwrap_or(own))?),
            None => trains.then(|| folder.to_owned()),
        },
    };
    let trained = folder.join("model.safetensors");

    let cpu = Device::cpu();
    cpu.set_seed(0)?;
    for (path, role) in
        [(&task.weights, Role::Weight), (&task.inputs, Role::Input), (&trained, Role::Trained)]
    {
        let mut tensors = HashMap::new();
        for operand in operands.iter().filter(|operand| operand.role == role) {
            tensors.insert(&operand.name, operand.generate(task.model.as_deref(), &cpu)?);
        }
        safetensors::save(&tensors, path)?;
    }
    Ok(task)
}

fn model_folder(model: &str) -> Result<PathBuf> {
    let files = ModelFiles::open(model)?;
    files.path("config.json")?;
    let mut folder = std::path::absolute(files.path("model.safetensors")?)?;
    folder.pop();
    Ok(folder)
}
