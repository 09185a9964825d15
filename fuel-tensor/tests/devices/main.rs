//! Devices, random tensors and the conformance suite, through the public API.

mod channels_last;
mod conformance;
mod cpu_kernels;
mod devices;
mod planted;
mod random;

use std::sync::Arc;

use fuel_tensor::{Device, backend::CpuBackend};

/// A CPU whose seed, counters and settings no other test shares.
fn private_cpu() -> Device {
    Device::custom(Arc::new(CpuBackend::new()))
}
