//! Where a GPU backend plugs in: one function lists its GPUs, and one opens any of them.
//!
//! A probe lists its GPUs in the order of their numbers, so that entry `n` has the location
//! `cuda:n` or `wgpu:n`. If the driver cannot be used it says why, and what to install.

use std::sync::Arc;

use fuel_core::{Error, Result, backend::DynBackendDevice};

use super::{Found, Gpu};

#[cfg(feature = "cuda")]
pub(super) fn probe_cuda() -> Found {
    use super::{GpuApi, GpuKind};

    const NVIDIA: u32 = 0x10de;
    let cards = fuel_cuda::CudaBackend::probe().map_err(|error| error.to_string())?;
    let gpus = cards.into_iter().map(|(card, description)| Gpu {
        description,
        api: GpuApi::Cuda,
        kind: GpuKind::Discrete,
        vendor_id: NVIDIA,
        pci_address: Some(card.pci_address),
    });
    Ok(gpus.collect())
}

#[cfg(feature = "cuda")]
pub(super) fn open_cuda(gpu: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    let fuel_core::backend::DeviceLocation::Cuda { device_id } = gpu.location() else {
        return Err(Error::Device("CUDA has no such device".into()));
    };
    Ok(Arc::new(fuel_cuda::CudaBackend::new(device_id)?))
}

#[cfg(not(feature = "cuda"))]
const NO_CUDA: &str = "this build of Fuel lacks the `cuda` feature";

#[cfg(not(feature = "cuda"))]
pub(super) fn probe_cuda() -> Found {
    Err(NO_CUDA.into())
}

#[cfg(not(feature = "cuda"))]
pub(super) fn open_cuda(_: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    Err(Error::Device(NO_CUDA.into()))
}

#[cfg(feature = "wgpu")]
pub(super) fn probe_wgpu() -> Found {
    use fuel_wgpu::{Adapter, Backend, Capabilities, DeviceType};

    use super::{GpuApi, GpuKind};

    let gpus = Adapter::all(Capabilities::default()).into_iter().map(|adapter| {
        let info = adapter.info();
        Gpu {
            description: adapter.describe(),
            api: match info.backend {
                Backend::Metal => GpuApi::Metal,
                Backend::Dx12 => GpuApi::DirectX12,
                _ => GpuApi::Vulkan,
            },
            kind: match info.device_type {
                DeviceType::DiscreteGpu => GpuKind::Discrete,
                DeviceType::Cpu => GpuKind::Software,
                _ => GpuKind::Integrated,
            },
            vendor_id: info.vendor,
            pci_address: adapter.pci_address(),
        }
    });
    let gpus: Vec<_> = gpus.collect();
    if gpus.is_empty() {
        return Err("there is no wgpu adapter: install a Vulkan, Metal or DirectX 12 driver".into());
    }
    Ok(gpus)
}

#[cfg(feature = "wgpu")]
pub(super) fn open_wgpu(gpu: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    use fuel_wgpu::{Adapter, Capabilities, WgpuBackend};

    let mut adapters = Adapter::all(Capabilities::default()).into_iter();
    let adapter = adapters.find(|adapter| adapter.describe().location == gpu.location());
    let adapter = adapter.ok_or_else(|| Error::Device("wgpu has no such adapter".into()))?;
    Ok(Arc::new(WgpuBackend::new(&adapter)?))
}

#[cfg(not(feature = "wgpu"))]
const NO_WGPU: &str = "this build of Fuel lacks the `wgpu` feature";

#[cfg(not(feature = "wgpu"))]
pub(super) fn probe_wgpu() -> Found {
    Err(NO_WGPU.into())
}

#[cfg(not(feature = "wgpu"))]
pub(super) fn open_wgpu(_: &Gpu) -> Result<Arc<dyn DynBackendDevice>> {
    Err(Error::Device(NO_WGPU.into()))
}
