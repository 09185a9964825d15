//! Kinds of device.

use std::{fmt, sync::OnceLock};

use fuel_backends::discovery::{GpuApi, Machine};
use fuel_core::backend::DeviceLocation;

use super::{DeviceCapabilities, choose};

/// A kind of device, for asking what a machine offers. A [`DeviceLocation`] names one device.
///
/// ```
/// # use fuel_tensor::DeviceType;
/// for kind in DeviceType::list_available() {
///     println!("{}: {}", kind.display_name(), kind.probe_caps().unwrap());
/// }
/// assert!(DeviceType::auto().is_available());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DeviceType {
    /// The host's processors.
    #[default]
    Cpu,
    /// NVIDIA GPUs, through CUDA.
    Cuda,
    /// Any Vulkan, Metal or DirectX 12 adapter, through wgpu.
    WebGpu,
    /// Apple GPUs, reached through wgpu.
    Metal,
    /// AMD GPUs, reached through wgpu and not through ROCm's own libraries.
    Rocm,
    /// Windows GPUs, reached through wgpu on DirectX 12 and not through DirectML itself.
    DirectMl,
    /// Reserved, and never available.
    CoreMl,
}

impl DeviceType {
    /// The kind of the device that [`Device::best_available`](crate::Device::best_available)
    /// prefers. It is worked out once, and opens no GPU.
    pub fn auto() -> Self {
        static AUTO: OnceLock<DeviceType> = OnceLock::new();
        *AUTO.get_or_init(|| {
            choose::or_best(|location| DeviceCapabilities::probe(location).map(|_| location))
                .map_or(Self::Cpu, Self::of)
        })
    }

    /// Every kind, available or not.
    pub const fn all_variants() -> &'static [Self] {
        use DeviceType::*;
        &[Cpu, Cuda, WebGpu, Metal, Rocm, DirectMl, CoreMl]
    }

    /// The kinds that are [available](Self::is_available), with the CPU last.
    pub fn list_available() -> Vec<Self> {
        let mut available = Self::all_variants().to_vec();
        available.retain(Self::is_available);
        available.sort_by_key(|kind| *kind == Self::Cpu);
        available
    }

    /// Whether the machine has a device of this kind, even one that must be asked for by name.
    pub fn is_available(&self) -> bool {
        self.probe_caps().is_some()
    }

    /// What the best device of this kind can do, if there is one. Its `location` opens it.
    pub fn probe_caps(&self) -> Option<DeviceCapabilities> {
        let machine = Machine::this();
        let location = match self {
            Self::Cpu => DeviceLocation::Cpu,
            Self::Cuda => machine.ranked_cuda_cards().next()?.location(),
            Self::WebGpu => machine.ranked_adapters().next()?.location(),
            Self::Metal => DeviceLocation::Metal { device_id: 0 },
            Self::Rocm => DeviceLocation::Rocm { device_id: 0 },
            Self::DirectMl => {
                machine.ranked_adapters().find(|gpu| gpu.api == GpuApi::DirectX12)?.location()
            }
            Self::CoreMl => return None,
        };
        DeviceCapabilities::probe(location).ok()
    }

    /// The name in lower case, such as `webgpu`.
    pub const fn name(&self) -> &'static str {
        self.names().0
    }

    /// The name as it is written in prose, such as `WebGPU`. `Display` shows this.
    pub const fn display_name(&self) -> &'static str {
        self.names().1
    }

    const fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Cpu => ("cpu", "CPU"),
            Self::Cuda => ("cuda", "CUDA"),
            Self::WebGpu => ("webgpu", "WebGPU"),
            Self::Metal => ("metal", "Metal"),
            Self::Rocm => ("rocm", "ROCm"),
            Self::DirectMl => ("directml", "DirectML"),
            Self::CoreMl => ("coreml", "Core ML"),
        }
    }

    fn of(location: DeviceLocation) -> Self {
        match location {
            DeviceLocation::Cpu | DeviceLocation::Custom { .. } => Self::Cpu,
            DeviceLocation::Cuda { .. } => Self::Cuda,
            DeviceLocation::Wgpu { .. } => Self::WebGpu,
            DeviceLocation::Metal { .. } => Self::Metal,
            DeviceLocation::Rocm { .. } => Self::Rocm,
        }
    }
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.display_name())
    }
}
