//! The gradients that a backward pass gives.

use rustc_hash::FxHashMap;

use super::record::{History, Record};
use crate::{Result, Tensor};

/// Tells a tensor from every other that is alive. A `Var` keeps its id when it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId(Identity);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Identity {
    Variable(u64),
    Value(usize),
}

impl TensorId {
    pub(super) fn of_variable(record: &Record) -> Self {
        Self(Identity::Variable(record.number))
    }
}

impl Tensor {
    /// What a [`GradStore`] knows this tensor by. Clones share it.
    pub fn id(&self) -> TensorId {
        match &self.history {
            Some(History::Variable(slot)) => TensorId::of_variable(&slot.record),
            _ => TensorId(Identity::Value(self.node.address())),
        }
    }
}

/// The gradient of each [`Var`](super::Var) that a result depends on.
#[derive(Clone, Debug, Default)]
pub struct GradStore {
    /// Each with the turn at which it was last changed.
    gradients: FxHashMap<TensorId, (usize, Tensor)>,
    turns: usize,
}

impl GradStore {
    /// The gradient of a `Var`, or `None` if the result does not depend on it.
    pub fn get(&self, tensor: &Tensor) -> Option<&Tensor> {
        self.get_id(tensor.id())
    }

    /// [`get`](Self::get), by id.
    pub fn get_id(&self, id: TensorId) -> Option<&Tensor> {
        self.gradients.get(&id).map(|(_, gradient)| gradient)
    }

    /// The ids that have a gradient, in the order in which the backward pass finished them.
    pub fn get_ids(&self) -> impl Iterator<Item = &TensorId> {
        self.entries().map(|(id, _)| id)
    }

    /// Takes a gradient out.
    pub fn remove(&mut self, tensor: &Tensor) -> Option<Tensor> {
        self.gradients.remove(&tensor.id()).map(|(_, gradient)| gradient)
    }

    /// Sets the gradient of `tensor`, and returns the one that it had.
    pub fn insert(&mut self, tensor: &Tensor, grad: Tensor) -> Option<Tensor> {
        self.insert_id(tensor.id(), grad)
    }

    /// [`insert`](Self::insert), by id.
    pub fn insert_id(&mut self, id: TensorId, grad: Tensor) -> Option<Tensor> {
        let turn = self.gradients.get(&id).map_or(self.turns, |(turn, _)| *turn);
        self.turns += 1;
        self.gradients.insert(id, (turn, grad)).map(|(_, earlier)| earlier)
    }

    /// Adds `other`'s gradients to these, as for a step that takes several batches.
    #[track_caller]
    pub fn extend(&mut self, other: Self) -> Result<()> {
        for (&id, gradient) in other.entries() {
            self.accumulate(id, gradient.clone())?;
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn accumulate(&mut self, id: TensorId, gradient: Tensor) -> Result<()> {
        let total = self.get_id(id).map(|earlier| earlier + &gradient);
        let total = total.unwrap_or(Ok(gradient))?;
        self.gradients.remove(&id);
        self.insert_id(id, total);
        Ok(())
    }

    /// Evaluating in this order frees each layer's activations as early as can be.
    pub(crate) fn in_order(&self) -> impl Iterator<Item = &Tensor> {
        self.entries().map(|(_, gradient)| gradient)
    }

    fn entries(&self) -> impl Iterator<Item = (&TensorId, &Tensor)> {
        let mut entries: Vec<_> = self.gradients.iter().collect();
        entries.sort_unstable_by_key(|(_, (turn, _))| *turn);
        entries.into_iter().map(|(id, (_, gradient))| (id, gradient))
    }
}
