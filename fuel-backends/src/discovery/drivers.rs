//! Where a GPU backend plugs in: a probe lists its GPUs, and an arm of `open` starts one.
//!
//! A probe lists its GPUs in the order of their numbers, so that entry `n` has the location
//! `cuda:n` or `wgpu:n`. If the driver cannot be used it says why, and what to install.

use std::sync::Arc;

use fuel_core::{
    Error, Result,
    backend::{DeviceLocation, DynBackendDevice},
};

use super::Found;

#[cfg(feature = "cuda")]
pub(super) fn probe_cuda() -> Found {
    use super::{Gpu, GpuApi, GpuKind};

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

#[cfg(not(feature = "cuda"))]
pub(super) fn probe_cuda() -> Found {
    Err("this build of Fuel lacks the `cuda` feature".into())
}

#[cfg(feature = "wgpu")]
pub(super) fn probe_wgpu() -> Found {
    use fuel_wgpu::{Adapter, Backend, Capabilities, DeviceType};

    use super::{Gpu, GpuApi, GpuKind};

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

#[cfg(not(feature = "wgpu"))]
pub(super) fn probe_wgpu() -> Found {
    Err("this build of Fuel lacks the `wgpu` feature".into())
}

/// Starts a new backend at a location that a probe has listed.
pub(super) fn open(location: DeviceLocation) -> Result<Arc<dyn DynBackendDevice>> {
    match location {
        #[cfg(feature = "cuda")]
        DeviceLocation::Cuda { device_id } => Ok(Arc::new(fuel_cuda::CudaBackend::new(device_id)?)),
        #[cfg(feature = "wgpu")]
        DeviceLocation::Wgpu { adapter_index } => {
            let adapters = fuel_wgpu::Adapter::all(Default::default());
            let adapter = adapters.get(adapter_index as usize);
            let adapter =
                adapter.ok_or_else(|| Error::Device("wgpu has no such adapter".into()))?;
            Ok(Arc::new(fuel_wgpu::WgpuBackend::new(adapter)?))
        }
        _ => Err(Error::Device("this build of Fuel has no driver for it".into())),
    }
}
