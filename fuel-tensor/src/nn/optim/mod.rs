//! Optimizers, learning-rate schedules, gradient clipping and checkpoints. `docs/training.md` is
//! the guide.
//!
//! ```
//! use fuel_tensor::nn::{AdamW, Optimizer};
//! use fuel_tensor::{Device, Var};
//!
//! let x = Var::new(0f32, &Device::cpu())?;
//! let mut optimizer = AdamW::new_lr(vec![x.clone()], 0.1)?;
//! for _ in 0..200 {
//!     optimizer.backward_step(&(x.as_tensor() - 3.)?.sqr()?)?;
//! }
//! assert!((x.to_scalar::<f32>()? - 3.).abs() < 0.05);
//! # Ok::<(), fuel_tensor::Error>(())
//! ```

mod adamw;
mod checkpoint;
mod clip;
mod schedule;
mod sgd;
mod state;

use std::ops::RangeBounds;

pub use adamw::{AdamW, ParamsAdamW};
pub use checkpoint::{Checkpoint, Resumable};
pub use clip::{clip_grad_norm, clip_grad_value};
pub use schedule::{Decay, Schedule};
pub use sgd::{ParamsSGD, SGD};
pub use state::{OptimizerState, Update};

use crate::{Error, Result, Tensor, Var, backprop::GradStore, lazy::Call};

/// Updates [`Var`]s from their gradients. To write one, see [`OptimizerState`].
pub trait Optimizer: Sized {
    /// Its settings.
    type Config: Sized;

    /// The optimizer of those of `vars` that are floats.
    fn new(vars: Vec<Var>, config: Self::Config) -> Result<Self>;

    /// Updates each of its variables that has a gradient. It is an error if none has.
    ///
    /// Fuel's optimizers compute the loss, the gradients and the updates as one plan, and change
    /// nothing if that fails.
    fn step(&mut self, grads: &GradStore) -> Result<()>;

    /// The rate of the next step.
    fn learning_rate(&self) -> f64;

    /// Sets the rate of the steps from now on, which plans and compiles nothing.
    fn set_learning_rate(&mut self, lr: f64);

    /// [`step`](Self::step), with gradients that nothing needs afterwards and so need not be stored.
    #[track_caller]
    fn step_owned(&mut self, grads: GradStore) -> Result<()> {
        self.step(&grads)
    }

    /// Takes a step down the gradient of `loss`.
    #[track_caller]
    fn backward_step(&mut self, loss: &Tensor) -> Result<()> {
        self.step_owned(loss.backward()?)
    }

    /// An optimizer with no variables yet.
    #[track_caller]
    fn empty(config: Self::Config) -> Result<Self> {
        Self::new(Vec::new(), config)
    }

    /// [`new`](Self::new), from references.
    #[track_caller]
    fn from_slice(vars: &[&Var], config: Self::Config) -> Result<Self> {
        Self::new(vars.iter().copied().cloned().collect(), config)
    }
}

impl Call {
    /// Refuses a setting outside `range`, and NaN.
    fn expect_setting(
        self,
        name: &str,
        value: f64,
        range: impl RangeBounds<f64> + std::fmt::Debug,
    ) -> Result<()> {
        if !range.contains(&value) {
            return self
                .refuse(Error::Argument(format!("{name} must be in {range:?}, not {value}")));
        }
        Ok(())
    }
}
