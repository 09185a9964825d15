//! Fuel's backend for any Vulkan, Metal or DirectX 12 adapter, through wgpu.
//!
//! `fuel-gpu` writes the kernels. This crate spells them in WGSL, and runs them.

mod adapter;
mod backend;
mod context;
mod memory;
mod pipelines;
mod report;
mod stream;
mod tally;
mod timestamps;
mod transfer;
mod wgsl;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use adapter::{Adapter, BASELINE_VARIABLE, Capabilities};
pub use backend::WgpuBackend;
pub use wgpu::{AdapterInfo, Backend, DeviceType};

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
