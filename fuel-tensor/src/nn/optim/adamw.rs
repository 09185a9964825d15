//! Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

use std::borrow::Borrow;

use rustc_hash::FxHashSet;

use super::{Optimizer, OptimizerState, Resumable, Update};
use crate::{Result, Tensor, TensorId, Var, backprop::GradStore, lazy::Call};

/// The settings of [`AdamW`], whose meanings and defaults are those of `torch.optim.AdamW`.
#[derive(Clone, Debug, PartialEq)]
pub struct ParamsAdamW {
    /// The learning rate; 0.001 by default.
    pub lr: f64,
    /// The share of the gradient's running mean that a step keeps; 0.9 by default.
    pub beta1: f64,
    /// The same for its running mean square; 0.999 by default.
    pub beta2: f64,
    /// Added to the root of the mean square; 1e-8 by default.
    pub eps: f64,
    /// A step shrinks the weights by `lr · weight_decay` of themselves; 0.01 by default.
    pub weight_decay: f64,
}

impl Default for ParamsAdamW {
    fn default() -> Self {
        Self { lr: 1e-3, beta1: 0.9, beta2: 0.999, eps: 1e-8, weight_decay: 0.01 }
    }
}

impl ParamsAdamW {
    fn check(&self, call: Call) -> Result<()> {
        call.expect_setting("lr", self.lr, 0.0..f64::INFINITY)?;
        call.expect_setting("beta1", self.beta1, 0.0..1.)?;
        call.expect_setting("beta2", self.beta2, 0.0..1.)?;
        call.expect_setting("eps", self.eps, 0.0..f64::INFINITY)?;
        call.expect_setting("weight_decay", self.weight_decay, 0.0..f64::INFINITY)
    }

    /// PyTorch's formulas, in its order.
    fn apply(&self, update: &mut Update, decays: bool) -> Result<Tensor> {
        let Self { lr, beta1, beta2, eps, weight_decay } = *self;
        let (gradient, number) = (&update.gradient, update.number as f64);
        let (mean, square) = match &update.buffers[..] {
            [mean, square] => (mean.clone(), square.clone()),
            _ => (gradient.zeros_like()?, gradient.zeros_like()?),
        };
        let mean = (&mean + (gradient - &mean)? * (1. - beta1))?;
        let square = ((square * beta2)? + (gradient * (1. - beta2))? * gradient)?;
        let root = ((square.sqrt()? / (1. - beta2.powf(number)).sqrt())? + eps)?;
        let change = ((&mean * (lr / (1. - beta1.powf(number))))? / root)?;
        update.buffers = vec![mean, square];
        (&update.weight * if decays { 1. - lr * weight_decay } else { 1. })? - change
    }
}

/// Adam with decoupled weight decay. The running means of half-precision weights are `F32`.
#[derive(Debug)]
pub struct AdamW {
    state: OptimizerState,
    params: ParamsAdamW,
    undecayed: FxHashSet<TensorId>,
}

impl AdamW {
    /// The optimizer with this rate and otherwise the default settings.
    #[track_caller]
    pub fn new_lr(vars: Vec<Var>, learning_rate: f64) -> Result<Self> {
        Self::new(vars, ParamsAdamW { lr: learning_rate, ..ParamsAdamW::default() })
    }

    /// This optimizer, with no weight decay for the variables that `is_exempt` picks.
    ///
    /// ```
    /// # use fuel_tensor::nn::{AdamW, VarMap};
    /// # let weights = VarMap::new();
    /// // Biases and norms have one axis.
    /// let optimizer = AdamW::new_lr(weights.all_vars(), 1e-3)?.without_decay(|var| var.rank() < 2);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn without_decay(mut self, is_exempt: impl FnMut(&Var) -> bool) -> Self {
        self.undecayed.extend(self.state.vars().into_iter().filter(is_exempt).map(|var| var.id()));
        self
    }

    /// The settings.
    pub fn params(&self) -> &ParamsAdamW {
        &self.params
    }

    /// Changes the settings, which the next step checks.
    pub fn set_params(&mut self, params: ParamsAdamW) {
        self.params = params;
    }

    #[track_caller]
    fn descend(&mut self, grads: impl Borrow<GradStore>) -> Result<()> {
        let call = Call::to("AdamW::step");
        self.params.check(call)?;
        self.state.step(grads, |update| {
            let decays = !self.undecayed.contains(&update.id);
            call.as_one(|| self.params.apply(update, decays))
        })
    }
}

impl Optimizer for AdamW {
    type Config = ParamsAdamW;

    #[track_caller]
    fn new(vars: Vec<Var>, params: ParamsAdamW) -> Result<Self> {
        params.check(Call::to("AdamW"))?;
        Ok(Self { state: OptimizerState::new(vars), params, undecayed: FxHashSet::default() })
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

impl Resumable for AdamW {
    const NAME: &'static str = "AdamW";

    fn state(&self) -> &OptimizerState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut OptimizerState {
        &mut self.state
    }
}
