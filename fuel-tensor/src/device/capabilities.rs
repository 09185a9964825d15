//! What devices are and can do.

use std::{fmt, ops::Deref};

use fuel_backends::discovery::Machine;
use fuel_core::{
    DType, Result,
    backend::{DeviceDescription, DeviceLocation},
};
use serde::{Deserialize, Serialize};

use super::Device;

/// What a device is and what it can do.
///
/// Its fields are those of the [description](DeviceDescription) that the backend gives: `location`,
/// `name`, `api`, `memory_bytes`, `compute_units`, `vector_width`, `native_dtypes` and `limits`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DeviceCapabilities(DeviceDescription);

impl DeviceCapabilities {
    /// Those of each of [`Device::detect_all_devices`], without opening any GPU.
    ///
    /// ```
    /// # use fuel_tensor::DeviceCapabilities;
    /// let all = DeviceCapabilities::probe_all();
    /// assert!(all.iter().any(|device| device.location.is_cpu()));
    /// ```
    pub fn probe_all() -> Vec<Self> {
        let locations = Device::detect_all_devices().into_iter();
        locations.filter_map(|location| Self::probe(location).ok()).collect()
    }

    pub(super) fn probe(location: DeviceLocation) -> Result<Self> {
        match location {
            DeviceLocation::Cpu => Ok(Device::Cpu.capabilities()),
            gpu => Machine::this().describe(gpu).map(Self),
        }
    }
}

impl Deref for DeviceCapabilities {
    type Target = DeviceDescription;

    fn deref(&self) -> &DeviceDescription {
        &self.0
    }
}

impl fmt::Display for DeviceCapabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Device {
    /// What the device is and what it can do.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device};
    /// let cpu = Device::cpu().capabilities();
    /// println!("{} with {}", cpu.name, cpu.api);
    /// assert!(cpu.native_dtypes.contains(&DType::F32));
    /// ```
    pub fn capabilities(&self) -> DeviceCapabilities {
        let description = self.runtime().description().clone();
        DeviceCapabilities(DeviceDescription { location: self.location(), ..description })
    }

    /// Whether the hardware computes in `BF16`, which the CPU never reports. `BF16` tensors work
    /// on every device all the same, stored in 16 bits and computed in `F32`.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(!Device::cpu().supports_bf16());
    /// ```
    pub fn supports_bf16(&self) -> bool {
        !self.is_cpu() && self.runtime().description().native_dtypes.contains(&DType::BF16)
    }

    /// `BF16` if the device [supports](Self::supports_bf16) it, else `F32`.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device};
    /// assert_eq!(Device::cpu().bf16_default_to_f32(), DType::F32);
    /// ```
    pub fn bf16_default_to_f32(&self) -> DType {
        if self.supports_bf16() { DType::BF16 } else { DType::F32 }
    }
}
