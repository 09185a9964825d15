//! What a driver reports of a GPU without opening it.

use fuel_core::backend::{DeviceDescription, DeviceLocation};

/// A card as one API sees it.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// What its backend would describe, at a `cuda` or `wgpu` location. An adapter's `api` reads
    /// like `Vulkan through wgpu`.
    pub description: DeviceDescription,
    /// The API that found it.
    pub api: GpuApi,
    /// What sort of hardware it is.
    pub kind: GpuKind,
    /// The PCI number of its maker.
    pub vendor_id: u32,
    /// Its PCI domain, bus and device, if the API tells them. They identify a card across APIs.
    pub pci_address: Option<[u32; 3]>,
}

/// A way to reach a GPU. All but CUDA go through wgpu.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuApi {
    /// NVIDIA's driver API.
    Cuda,
    /// Vulkan.
    Vulkan,
    /// Apple's Metal.
    Metal,
    /// Microsoft's DirectX 12.
    DirectX12,
}

/// The sorts of GPU, the most wanted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuKind {
    /// A card with memory of its own.
    Discrete,
    /// Any other hardware: part of the processor, or a virtual machine's share of a card.
    Integrated,
    /// An emulation on the CPU, such as lavapipe or WARP.
    Software,
}

impl Gpu {
    /// Its `cuda` or `wgpu` location.
    pub fn location(&self) -> DeviceLocation {
        self.description.location
    }

    pub(super) fn is_amd(&self) -> bool {
        self.vendor_id == 0x1002
    }
}

impl GpuApi {
    pub(super) const NATIVE: Self = if cfg!(target_vendor = "apple") {
        Self::Metal
    } else if cfg!(windows) {
        Self::DirectX12
    } else {
        Self::Vulkan
    };
}
