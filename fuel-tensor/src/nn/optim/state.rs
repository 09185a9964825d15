//! What every optimizer does in a step, whatever its rule.

use std::borrow::Borrow;

use indexmap::IndexMap;

use crate::{Error, Result, Tensor, TensorId, Var, backprop::GradStore, lazy::Call};

/// An optimizer's variables, and what it remembers of each.
///
/// An optimizer that steps through this gets one plan a step, steps that succeed or change nothing,
/// and [checkpoints](super::Resumable).
///
/// ```
/// # use fuel_tensor::{Device, Var, nn::optim::OptimizerState};
/// let x = Var::new(&[3f32, -3.], &Device::cpu())?;
/// let mut state = OptimizerState::new([x.clone()]);
/// // Descent along the gradient's sign.
/// state.step(x.sqr()?.backward()?, |update| &update.weight - update.gradient.sign()?)?;
/// assert_eq!(x.to_vec1::<f32>()?, [2., -2.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct OptimizerState {
    pub(super) entries: IndexMap<TensorId, Entry>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub var: Var,
    pub steps: u64,
    pub buffers: Vec<Tensor>,
}

/// What a rule gets for one variable. Half types are widened, so that the new weight rounds once.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update {
    /// The variable's id.
    pub id: TensorId,
    /// Its present value.
    pub weight: Tensor,
    /// Its gradient.
    pub gradient: Tensor,
    /// Which of its updates this is, from 1.
    pub number: u64,
    /// What the rule left here at the last update, such as a momentum. It starts empty.
    pub buffers: Vec<Tensor>,
}

impl OptimizerState {
    /// The state of `vars` before any step. See [`push`](Self::push).
    pub fn new(vars: impl IntoIterator<Item = Var>) -> Self {
        let mut state = Self::default();
        vars.into_iter().for_each(|var| state.push(&var));
        state
    }

    /// Adds a variable, unless it is there already or is not a float.
    pub fn push(&mut self, var: &Var) {
        if var.dtype().is_float() {
            let entry = Entry { var: var.as_stored(), steps: 0, buffers: Vec::new() };
            self.entries.entry(var.id()).or_insert(entry);
        }
    }

    /// The variables, in the order in which they were added.
    pub fn vars(&self) -> Vec<Var> {
        self.entries.values().map(|entry| entry.var.clone()).collect()
    }

    /// Sets each variable that has a gradient to what `rule` returns, once all are computed.
    #[track_caller]
    pub fn step(
        &mut self,
        grads: impl Borrow<GradStore>,
        mut rule: impl FnMut(&mut Update) -> Result<Tensor>,
    ) -> Result<()> {
        let (call, store) = (Call::to("step"), grads.borrow());
        // In the order of the backward pass, each layer's activations are freed soonest.
        let mut updates = Vec::with_capacity(self.entries.len());
        for (id, gradient) in store.entries() {
            if let Some((at, _, entry)) = self.entries.get_full(id) {
                updates.push((at, entry.updated(call, gradient, &mut rule)?));
            }
        }
        if updates.is_empty() {
            return call.refuse(Error::Argument(format!(
                "the loss depends on none of the optimizer's {} variables: build the model before \
                 the optimizer, and look for detach and no_grad",
                self.entries.len()
            )));
        }
        let losses = store.losses().to_vec();
        drop(grads);
        let results =
            updates.iter().flat_map(|(_, (weight, buffers))| buffers.iter().chain([weight]));
        crate::eval(&losses.iter().chain(results).collect::<Vec<_>>())?;

        for (at, (weight, buffers)) in updates {
            let entry = &mut self.entries[at];
            entry.var.set(&weight)?;
            (entry.steps, entry.buffers) = (entry.steps.saturating_add(1), buffers);
        }
        Ok(())
    }
}

impl Entry {
    /// The next weight and buffers, recorded and not yet computed.
    fn updated(
        &self,
        call: Call,
        gradient: &Tensor,
        rule: impl FnOnce(&mut Update) -> Result<Tensor>,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        call.expect_alike(&self.var, gradient)?;
        let dtype = self.var.dtype();
        let mut update = Update {
            id: self.var.id(),
            weight: call.cast(&self.var.detach(), dtype.compute_type())?,
            gradient: call.cast(&gradient.detach(), dtype.compute_type())?,
            number: self.steps.saturating_add(1),
            buffers: self.buffers.clone(),
        };
        let weight = call.cast(&rule(&mut update)?.detach(), dtype)?;
        call.expect_alike(&self.var, &weight)?;
        let buffers = update.buffers.iter().map(|buffer| call.as_restored(buffer));
        Ok((call.as_restored(&weight)?, buffers.collect::<Result<_>>()?))
    }
}
