//! Gradients, by reverse-mode differentiation.
//!
//! An op on a [`Var`], or on anything computed from one, leaves a record of its gradient rules.
//! Rules are ordinary ops, so a backward pass fuses, runs on every device, and has gradients itself.
//!
//! ```
//! use fuel_tensor::{Device, Var};
//!
//! let x = Var::new(&[1f32, 2., 3.], &Device::cpu())?;
//! let gradients = x.sqr()?.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&x).unwrap().to_vec1::<f32>()?, [2., 4., 6.]);
//! # Ok::<(), fuel_tensor::Error>(())
//! ```

mod backward;
mod custom;
mod record;
mod rules;
mod snapshot;
mod store;
mod total;
mod var;

use std::cell::Cell;

pub use custom::{checkpoint, with_gradient};
pub(crate) use record::History;
pub use store::{GradStore, TensorId};
pub use var::Var;

thread_local! {
    static IS_RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `code`, in which this thread's ops leave no gradient records.
///
/// ```
/// # use fuel_tensor::{Device, Var, no_grad};
/// let x = Var::new(2f32, &Device::cpu())?;
/// assert!(x.sqr()?.track_op());
/// assert!(!no_grad(|| x.sqr())?.track_op());
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
pub fn no_grad<T>(code: impl FnOnce() -> T) -> T {
    recording(false, code)
}

fn recording<T>(is_on: bool, code: impl FnOnce() -> T) -> T {
    let _restore = scopeguard::guard(IS_RECORDING.replace(is_on), |was| IS_RECORDING.set(was));
    code()
}
