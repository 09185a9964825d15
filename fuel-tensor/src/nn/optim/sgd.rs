//! Stochastic gradient descent.

use std::borrow::Borrow;

use super::{Optimizer, OptimizerState, Resumable, Update};
use crate::{Error, Result, Tensor, Var, backprop::GradStore, lazy::Call};

/// The settings of [`SGD`], which mean what they do in `torch.optim.SGD`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParamsSGD {
    /// The learning rate; 0.001 by default.
    pub lr: f64,
    /// The share of the last step's direction that is kept; 0 by default.
    pub momentum: f64,
    /// Whether the step looks ahead along the momentum; not by default.
    pub nesterov: bool,
    /// The multiple of the weight that is added to its gradient; 0 by default.
    pub weight_decay: f64,
}

impl Default for ParamsSGD {
    fn default() -> Self {
        Self { lr: 1e-3, momentum: 0., nesterov: false, weight_decay: 0. }
    }
}

impl ParamsSGD {
    fn check(&self, call: Call) -> Result<()> {
        call.expect_setting("lr", self.lr, 0.0..f64::INFINITY)?;
        call.expect_setting("momentum", self.momentum, 0.0..f64::INFINITY)?;
        call.expect_setting("weight_decay", self.weight_decay, 0.0..f64::INFINITY)?;
        if self.nesterov && self.momentum == 0. {
            return call.refuse(Error::Argument("nesterov needs a momentum".into()));
        }
        Ok(())
    }

    fn apply(&self, update: &mut Update) -> Result<Tensor> {
        let mut direction = update.gradient.clone();
        if self.weight_decay != 0. {
            direction = (direction + &update.weight * self.weight_decay)?;
        }
        if self.momentum != 0. {
            let velocity = match update.buffers.first() {
                Some(velocity) => ((velocity * self.momentum)? + &direction)?,
                None => direction.clone(),
            };
            direction = match self.nesterov {
                true => (direction + &velocity * self.momentum)?,
                false => velocity.clone(),
            };
            update.buffers = vec![velocity];
        }
        &update.weight - direction * self.lr
    }
}

/// Stochastic gradient descent. [`new`](Optimizer::new) takes only the rate, and
/// [`with_params`](Self::with_params) momentum and weight decay too.
#[derive(Debug)]
pub struct SGD {
    state: OptimizerState,
    params: ParamsSGD,
}

impl SGD {
    /// The optimizer of those of `vars` that are floats.
    #[track_caller]
    pub fn with_params(vars: Vec<Var>, params: ParamsSGD) -> Result<Self> {
        params.check(Call::to("SGD"))?;
        Ok(Self { state: OptimizerState::new(vars), params })
    }

    /// The settings.
    pub fn params(&self) -> &ParamsSGD {
        &self.params
    }

    /// Changes the settings, which the next step checks.
    pub fn set_params(&mut self, params: ParamsSGD) {
        self.params = params;
    }

    /// Adds a variable.
    pub fn push(&mut self, var: &Var) {
        self.state.push(var);
    }

    /// The variables.
    pub fn into_inner(self) -> Vec<Var> {
        self.state.vars()
    }

    #[track_caller]
    fn descend(&mut self, grads: impl Borrow<GradStore>) -> Result<()> {
        let call = Call::to("SGD::step");
        self.params.check(call)?;
        self.state.step(grads, |update| call.as_one(|| self.params.apply(update)))
    }
}

impl Optimizer for SGD {
    type Config = f64;

    #[track_caller]
    fn new(vars: Vec<Var>, learning_rate: f64) -> Result<Self> {
        Self::with_params(vars, ParamsSGD { lr: learning_rate, ..ParamsSGD::default() })
    }

    #[track_caller]
    fn step(&mut self, grads: &GradStore) -> Result<()> {
        self.descend(grads)
    }

    fn step_owned(&mut self, grads: GradStore) -> Result<()> {
        self.descend(grads)
    }

    fn learning_rate(&self) -> f64 {
        self.params.lr
    }

    fn set_learning_rate(&mut self, lr: f64) {
        self.params.lr = lr;
    }
}

impl Resumable for SGD {
    const NAME: &'static str = "SGD";

    fn state(&self) -> &OptimizerState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut OptimizerState {
        &mut self.state
    }
}
