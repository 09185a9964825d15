//! A device's description of itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::DeviceLocation;
use crate::DType;

/// What a backend says of its device. Programs see it as `DeviceCapabilities`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceDescription {
    /// Where the device is.
    pub location: DeviceLocation,
    /// The processor's or card's name.
    pub name: String,
    /// How Fuel reaches it, such as `AVX-512`, `CUDA` or `Metal through wgpu`.
    pub api: String,
    /// Its memory in bytes, where that can be known.
    pub memory_bytes: Option<u64>,
    /// Its threads or multiprocessors, where that can be known.
    pub compute_units: Option<usize>,
    /// How many `F32` values one vector, warp or subgroup holds.
    pub vector_width: usize,
    /// The dtypes that it computes in as they are. The half types work on every device all the
    /// same, stored in 16 bits and computed in `F32`.
    pub native_dtypes: Vec<DType>,
    /// What the planner must stay within.
    pub limits: DeviceLimits,
}

/// What a device cannot go past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLimits {
    /// The most inputs and outputs that one kernel may have together. Fusion stops there. A single
    /// op needs up to 4.
    pub max_operands: usize,
    /// The largest buffer, in bytes.
    pub max_buffer_bytes: u64,
}

impl Default for DeviceLimits {
    fn default() -> Self {
        Self { max_operands: 48, max_buffer_bytes: isize::MAX as u64 }
    }
}

impl DeviceDescription {
    /// A description to start from for a backend of your own: a new custom location, one lane,
    /// every dtype but the half types, and the default limits.
    pub fn custom(name: impl Into<String>) -> Self {
        Self {
            location: DeviceLocation::new_custom(),
            name: name.into(),
            api: "custom".into(),
            memory_bytes: None,
            compute_units: None,
            vector_width: 1,
            native_dtypes: DType::ALL.into_iter().filter(|dtype| !dtype.is_half()).collect(),
            limits: DeviceLimits::default(),
        }
    }
}

impl fmt::Display for DeviceDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.location, self.name, self.api)?;
        if let Some(bytes) = self.memory_bytes {
            write!(f, ", {:.1} GiB", bytes as f64 / f64::from(1 << 30))?;
        }
        if let Some(units) = self.compute_units {
            write!(f, ", compute units: {units}")?;
        }
        let native: Vec<_> = self.native_dtypes.iter().map(DType::as_str).collect();
        write!(f, ", lanes: {}, native: {}", self.vector_width, native.join(" "))
    }
}
