//! Names for devices.

use std::{
    fmt,
    str::FromStr,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde::{Deserialize, Serialize};

use crate::Error;

/// Which device.
///
/// It is written, parsed and serialised as `cpu`, `cuda:1`, `wgpu:0` (or `webgpu:0`), `metal:0`,
/// `rocm:0` or `custom:0`. Letter case and surrounding spaces do not matter, and a missing number
/// means 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum DeviceLocation {
    /// The host's processors.
    #[default]
    Cpu,
    /// An NVIDIA GPU, through CUDA.
    Cuda {
        /// The driver's number for it.
        device_id: usize,
    },
    /// A Vulkan, Metal or DirectX 12 adapter, through wgpu.
    Wgpu {
        /// Its place among the adapters.
        adapter_index: u32,
    },
    /// An Apple GPU, reached through wgpu.
    Metal {
        /// Its place among the Apple GPUs.
        device_id: usize,
    },
    /// An AMD GPU, reached through wgpu and not through ROCm's own libraries.
    Rocm {
        /// Its place among the AMD GPUs.
        device_id: usize,
    },
    /// A backend from outside Fuel.
    Custom {
        /// Tells custom devices apart within one process.
        id: usize,
    },
}

impl DeviceLocation {
    /// A custom location that no earlier call gave.
    pub fn new_custom() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self::Custom { id: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    /// The number of a CUDA, Metal or ROCm device.
    pub fn device_id(&self) -> Option<usize> {
        match *self {
            Self::Cuda { device_id } | Self::Metal { device_id } | Self::Rocm { device_id } => {
                Some(device_id)
            }
            _ => None,
        }
    }

    /// The number of a wgpu adapter.
    pub fn adapter_index(&self) -> Option<u32> {
        match *self {
            Self::Wgpu { adapter_index } => Some(adapter_index),
            _ => None,
        }
    }

    /// Whether this is [`Cpu`](Self::Cpu).
    pub fn is_cpu(&self) -> bool {
        matches!(self, Self::Cpu)
    }

    /// Whether this is [`Cuda`](Self::Cuda).
    pub fn is_cuda(&self) -> bool {
        matches!(self, Self::Cuda { .. })
    }

    /// Whether this is [`Wgpu`](Self::Wgpu).
    pub fn is_wgpu(&self) -> bool {
        matches!(self, Self::Wgpu { .. })
    }

    /// Whether this is [`Metal`](Self::Metal).
    pub fn is_metal(&self) -> bool {
        matches!(self, Self::Metal { .. })
    }

    /// Whether this is [`Rocm`](Self::Rocm).
    pub fn is_rocm(&self) -> bool {
        matches!(self, Self::Rocm { .. })
    }

    /// Whether this is [`Custom`](Self::Custom).
    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom { .. })
    }

    /// Whether this is a CUDA, wgpu, Metal or ROCm device.
    pub fn is_gpu(&self) -> bool {
        !self.is_cpu() && !self.is_custom()
    }
}

impl fmt::Display for DeviceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Cpu => "cpu".into(),
            Self::Cuda { device_id } => format!("cuda:{device_id}"),
            Self::Wgpu { adapter_index } => format!("wgpu:{adapter_index}"),
            Self::Metal { device_id } => format!("metal:{device_id}"),
            Self::Rocm { device_id } => format!("rocm:{device_id}"),
            Self::Custom { id } => format!("custom:{id}"),
        })
    }
}

impl FromStr for DeviceLocation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind, digits) = text.split_once(':').unwrap_or((text, "0"));
        let location = |number: usize| match kind.trim().to_ascii_lowercase().as_str() {
            "cpu" if number == 0 => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda { device_id: number }),
            "wgpu" | "webgpu" => Some(Self::Wgpu { adapter_index: number.try_into().ok()? }),
            "metal" => Some(Self::Metal { device_id: number }),
            "rocm" => Some(Self::Rocm { device_id: number }),
            "custom" => Some(Self::Custom { id: number }),
            _ => None,
        };
        digits.trim().parse().ok().and_then(location).ok_or_else(|| {
            Error::Argument(format!(
                "{text:?} is not a device: expected cpu, or cuda, wgpu, metal or rocm with an \
                 optional number, as in cuda:1"
            ))
        })
    }
}

impl From<DeviceLocation> for String {
    fn from(location: DeviceLocation) -> Self {
        location.to_string()
    }
}

impl TryFrom<String> for DeviceLocation {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
