//! Lazy, fused tensors with pluggable device backends.

#![forbid(unsafe_code)]

pub mod backend;
mod device;
pub mod lazy;

pub use device::Device;
pub use fuel_core::{
    Context, D, DType, Error, Fault, FloatDType, IntDType, Result, Shape, WithDType,
    backend::{DeviceCapabilities, DeviceLocation},
    bail, shape,
};
pub use fuel_graph::Counters;
pub use lazy::Tensor;
