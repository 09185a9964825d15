//! Fuel's built-in backends. They use only what a backend from outside can use.
//!
//! Programs use them through `fuel_tensor`.

mod cpu;
pub mod discovery;

pub use cpu::{CpuBackend, SimdLevel, start_threads};
#[cfg(feature = "cuda")]
pub use fuel_cuda as cuda;
#[cfg(feature = "wgpu")]
pub use fuel_wgpu as wgpu;
