//! Fuel's built-in backends. They use only what a backend from outside can use.
//!
//! Programs use them through `fuel_tensor`.

pub mod discovery;

pub use fuel_core::reference::ReferenceBackend as CpuBackend;
