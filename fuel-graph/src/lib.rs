//! Fuel's lazy graph. Data flows one way:
//!
//! 1. `record`: each op adds a node, a [`Value`], and computes nothing.
//! 2. `program`: a read flattens the pending nodes that it needs into a program without sizes.
//! 3. `plan`: the program is fused into kernels, once for each distinct program.
//! 4. `run`: the plan's kernels are launched on the backend, with this read's sizes and buffers.
//!
//! `inspect` shows a plan, and what its launches cost.
//!
//! Programs use this crate through `fuel_tensor`.

#![forbid(unsafe_code)]

mod counters;
mod faults;
mod inspect;
mod node;
mod plan;
mod program;
mod random;
mod record;
mod run;
mod runtime;

pub use counters::Counters;
pub use inspect::{Explanation, KernelSummary, PlannedKernel, Profile, ProfiledKernel, Profiler};
pub use node::Value;
pub use random::{DrawTape, RandomStream};
pub use record::{Recorder, Term};
pub use run::Checking;
pub use runtime::Runtime;

/// Locks `mutex`, whose data no panic can leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
