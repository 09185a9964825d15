//! The model and the products of `benches/src/workloads.rs`, in burn.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use burn::tensor::activation::gelu;

use crate::{
    bert::Bert,
    engine::{Device, Floats, Ints, Tensor},
    protocol::Task,
};

pub type Operands = HashMap<String, Tensor>;
pub type Forward = Box<dyn Fn(&Operands) -> Result<Tensor>>;

macro_rules! getters {
    ($($name:ident: $variant:ident -> $type:ty;)*) => {$(
        pub fn $name(operands: &Operands, name: &str) -> Result<$type> {
            match operands.get(name) {
                Some(Tensor::$variant(tensor)) => Ok(tensor.clone()),
                _ => bail!("there is no {} `{name}`", stringify!($name)),
            }
        }
    )*};
}

getters! {
    vector: Vector -> Floats<1>;
    matrix: Matrix -> Floats<2>;
    ids: Ids -> Ints<2>;
}

pub fn build(task: &Task, device: &Device) -> Result<Forward> {
    let project =
        |t: &Operands| anyhow::Ok(matrix(t, "x")?.matmul(matrix(t, "weight")?.transpose()));
    Ok(match task.workload.as_str() {
        "bert" | "bert-base" => {
            let bert = Bert::load(task.model.as_ref().context("no model")?, device)?;
            Box::new(move |t| {
                Ok(Tensor::Batch(bert.forward(
                    ids(t, "tokens")?,
                    ids(t, "segments")?,
                    ids(t, "mask")?,
                )))
            })
        }
        "matmul" => Box::new(move |t| project(t).map(Tensor::Matrix)),
        "matmul-fresh" => Box::new(|t| Ok(Tensor::Matrix(matrix(t, "a")?.matmul(matrix(t, "b")?)))),
        "linear-gelu" => Box::new(move |t| {
            Ok(Tensor::Matrix(gelu(project(t)? + vector(t, "bias")?.unsqueeze())))
        }),
        other => bail!("the burn peer does not define `{other}`"),
    })
}
