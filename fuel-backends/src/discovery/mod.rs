//! Finding the machine's devices, and choosing among them.
//!
//! `drivers` is the only part that touches hardware. The rest is a pure function of the [`Gpu`]s
//! that the drivers report.

mod choice;
mod drivers;
mod gpu;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use fuel_core::{
    Context, Error, Result,
    backend::{DeviceDescription, DeviceLocation, DynBackendDevice},
};

pub use choice::DEVICE_VARIABLE;
pub use gpu::{Gpu, GpuApi, GpuKind};

/// What one driver finds, or why it cannot be used.
type Found = Result<Vec<Gpu>, String>;

/// A machine's GPUs. Each driver is asked once, and only when an answer depends on it.
pub struct Machine {
    cuda: OnceLock<Found>,
    wgpu: OnceLock<Found>,
    /// The graphics API that the operating system itself offers.
    native_api: GpuApi,
}

impl Machine {
    /// The machine that this program runs on.
    pub fn this() -> &'static Self {
        static THIS: Machine =
            Machine { cuda: OnceLock::new(), wgpu: OnceLock::new(), native_api: GpuApi::NATIVE };
        &THIS
    }

    /// The cards that CUDA reaches.
    pub fn cuda_cards(&self) -> &[Gpu] {
        self.cuda().as_deref().unwrap_or_default()
    }

    /// The adapters that wgpu offers, software ones too. One card may have several.
    pub fn adapters(&self) -> &[Gpu] {
        self.wgpu().as_deref().unwrap_or_default()
    }

    /// The GPU that `location` names, or an error that says what there is instead.
    pub fn find(&self, location: DeviceLocation) -> Result<&Gpu> {
        let (found, index, noun) = match location {
            DeviceLocation::Cuda { device_id } => (self.cuda(), device_id, "CUDA devices"),
            DeviceLocation::Wgpu { adapter_index } => {
                (self.wgpu(), adapter_index as usize, "wgpu adapters")
            }
            DeviceLocation::Metal { device_id } => (self.wgpu(), device_id, "Apple GPUs"),
            DeviceLocation::Rocm { device_id } => (self.wgpu(), device_id, "AMD GPUs"),
            DeviceLocation::Cpu | DeviceLocation::Custom { .. } => {
                return Err(Error::Device(format!("{location} is not a GPU")));
            }
        };
        let refuse = |why: &str| Error::Device(format!("{location} is not available: {why}"));
        let all = found.as_ref().map_err(|why| refuse(why))?.iter();
        let gpus = match location {
            DeviceLocation::Metal { .. } => all.filter(|gpu| gpu.api == GpuApi::Metal).collect(),
            DeviceLocation::Rocm { .. } => {
                self.one_per_card(self.hardware_adapters().filter(|gpu| gpu.is_amd()))
            }
            _ => all.collect(),
        };
        gpus.get(index).copied().ok_or_else(|| {
            let names: Vec<_> = gpus.iter().map(|gpu| gpu.description.name.as_str()).collect();
            refuse(&match names.len() {
                0 => format!("there are no {noun}"),
                _ => format!("the {noun}, numbered from 0, are {}", names.join(", ")),
            })
        })
    }

    /// What the GPU at `location` is. Under a `metal` or `rocm` name it keeps that name.
    pub fn describe(&self, location: DeviceLocation) -> Result<DeviceDescription> {
        Ok(DeviceDescription { location, ..self.find(location)?.description.clone() })
    }

    fn cuda(&self) -> &Found {
        self.cuda.get_or_init(drivers::probe_cuda)
    }

    fn wgpu(&self) -> &Found {
        self.wgpu.get_or_init(drivers::probe_wgpu)
    }

    /// `gpus` without those whose card came earlier.
    fn one_per_card<'a>(&self, gpus: impl Iterator<Item = &'a Gpu>) -> Vec<&'a Gpu> {
        let mut kept: Vec<&Gpu> = Vec::new();
        for gpu in gpus {
            if !kept.iter().any(|other| self.same_card(gpu, other)) {
                kept.push(gpu);
            }
        }
        kept
    }

    fn same_card(&self, a: &Gpu, b: &Gpu) -> bool {
        if let (Some(a), Some(b)) = (a.pci_address, b.pci_address) {
            return a == b;
        }
        // Without addresses, the Nth card of a name under one API is the Nth under another.
        let twins_before = |gpu: &Gpu| {
            let all = if gpu.api == GpuApi::Cuda { self.cuda_cards() } else { self.adapters() };
            let before = all.iter().take_while(|other| other.location() != gpu.location());
            before
                .filter(|other| {
                    other.api == gpu.api && other.description.name == gpu.description.name
                })
                .count()
        };
        a.description.name == b.description.name && twins_before(a) == twins_before(b)
    }
}

impl Gpu {
    /// Starts a new backend on this GPU.
    pub fn open(&self) -> Result<Arc<dyn DynBackendDevice>> {
        drivers::open(self.location()).with_context(|| format!("cannot open {}", self.location()))
    }
}
