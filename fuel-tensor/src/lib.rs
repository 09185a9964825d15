//! Lazy, fused tensors with pluggable device backends.

#![forbid(unsafe_code)]

pub mod backend;
mod device;
pub mod lazy;

pub use device::{Device, DeviceCapabilities, DeviceType};
pub use fuel_core::{
    Context, D, DType, Error, Fault, FloatDType, IntDType, Requirement, Result, Shape, WithDType,
    backend::DeviceLocation,
    bail, shape,
};
pub use fuel_graph::{Counters, RandomStream};
pub use lazy::Tensor;
