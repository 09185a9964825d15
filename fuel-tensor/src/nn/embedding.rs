//! A table of vectors, looked up by id.

use super::{Init, VarBuilder};
use crate::{Error, Module, Result, Tensor, lazy::Call};

/// Replaces each integer id with its row of a table, which adds a last axis.
#[derive(Clone, Debug)]
pub struct Embedding {
    embeddings: Tensor,
    hidden_size: usize,
}

impl Embedding {
    /// The layer with this `[ids, hidden_size]` table.
    pub fn new(embeddings: Tensor, hidden_size: usize) -> Self {
        Self { embeddings, hidden_size }
    }

    /// The table.
    pub fn embeddings(&self) -> &Tensor {
        &self.embeddings
    }

    /// The length of a row.
    pub fn hidden_size(&self) -> usize {
        self.hidden_size
    }
}

impl Module for Embedding {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let (call, table) = (Call::to("embedding"), &self.embeddings);
        if table.dims().last() != Some(&self.hidden_size) {
            let problem =
                format!("table {} does not have rows of {}", table.shape(), self.hidden_size);
            return call.refuse(Error::Shape(problem));
        }
        call.embedding(table, ids)
    }
}

/// The layer of `vb`'s `weight`, which has `in_size` rows of `out_size`.
#[track_caller]
pub fn embedding(in_size: usize, out_size: usize, vb: VarBuilder) -> Result<Embedding> {
    let init = Init::Randn { mean: 0., stdev: 1. };
    let table = vb.weight(Call::to("embedding"), (in_size, out_size), "weight", init)?;
    Ok(Embedding::new(table, out_size))
}
