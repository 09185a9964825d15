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
    /// No gradient depends on its loss, so a step that left this pending would keep activations for
    /// it and need a second plan.
    losses: Vec<Tensor>,
}

impl GradStore {
    /// An empty store for the gradients of `result`.
    pub(super) fn of(result: &Tensor) -> Self {
        let loss = (result.elem_count() == 1).then(|| result.detach());
        Self { losses: loss.into_iter().collect(), ..Self::default() }
    }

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
        self.losses.extend(other.losses);
        Ok(())
    }

    /// Replaces each gradient with what `change` makes of it, or on an error none.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Var};
    /// let x = Var::new(3f32, &Device::cpu())?;
    /// let mut gradients = x.sqr()?.backward()?;
    /// gradients.map(|gradient| gradient / 4.)?;
    /// assert_eq!(gradients.get(&x).unwrap().to_scalar::<f32>()?, 1.5);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn map(&mut self, mut change: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<()> {
        let changed = self.entries().map(|(id, gradient)| Ok((*id, change(gradient)?)));
        for (id, gradient) in changed.collect::<Result<Vec<_>>>()? {
            self.insert_id(id, gradient);
        }
        Ok(())
    }

    /// Computes the loss and the gradients, which frees the activations. Between batches whose
    /// gradients are [added up](Self::extend), this keeps the memory to that of one batch.
    pub fn eval(&self) -> Result<()> {
        crate::eval(&self.losses.iter().chain(self.in_order()).collect::<Vec<_>>())
    }

    /// The single numbers that these are the gradients of.
    pub(crate) fn losses(&self) -> &[Tensor] {
        &self.losses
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

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&TensorId, &Tensor)> {
        let mut entries: Vec<_> = self.gradients.iter().collect();
        entries.sort_unstable_by_key(|(_, (turn, _))| *turn);
        entries.into_iter().map(|(id, (_, gradient))| (id, gradient))
    }
}
