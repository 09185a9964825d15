//! The host's description of itself.

use fuel_core::{
    DType,
    backend::{DeviceDescription, DeviceLimits, DeviceLocation},
};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{SimdLevel, threads};

pub(super) fn describe(level: SimdLevel) -> DeviceDescription {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted);
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|name| !name.is_empty());
    DeviceDescription {
        location: DeviceLocation::Cpu,
        name: brand.unwrap_or(std::env::consts::ARCH).into(),
        api: level.to_string(),
        memory_bytes: Some(system.total_memory()).filter(|&bytes| bytes > 0),
        compute_units: Some(threads::available()),
        vector_width: level.width(),
        native_dtypes: DType::ALL.into_iter().filter(|dtype| !dtype.is_half()).collect(),
        limits: DeviceLimits::default(),
    }
}
