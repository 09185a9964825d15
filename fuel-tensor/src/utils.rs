//! Facts about the machine, under candle's names.

use crate::{Device, DeviceType};

/// The threads that the CPU backend shares its work among. `RAYON_NUM_THREADS` sets it.
pub fn get_num_threads() -> usize {
    Device::Cpu.capabilities().compute_units.unwrap_or(1)
}

/// Whether this machine has a CUDA device.
pub fn cuda_is_available() -> bool {
    Device::cuda_available()
}

/// Whether this machine has an Apple GPU.
pub fn metal_is_available() -> bool {
    DeviceType::Metal.is_available()
}

/// False: Fuel has products of its own, and does not link Intel's MKL.
pub fn has_mkl() -> bool {
    false
}

/// False: Fuel has products of its own, and does not link Apple's Accelerate.
pub fn has_accelerate() -> bool {
    false
}
