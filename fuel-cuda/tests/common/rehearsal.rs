//! Finds the programs that some work needs, without running any.

use std::sync::{Arc, Mutex};

use fuel_core::{
    DType, Fault, Result,
    backend::{
        Buffer, CompiledKernel, DeviceDescription, DeviceLocation, DynBackendDevice, HostData,
    },
    bail, conformance,
    kernel::{Kernel, Launch},
};
use fuel_cuda::{Source, Sources};

/// Says which kernels to include.
pub type Filter = fn(&Kernel) -> bool;

/// Each of the suite's `wanted` kernels, with each of its programs on such a card.
pub fn programs(compute_capability: (u32, u32), wanted: Filter) -> Found {
    let rehearsal = Rehearsal::new(compute_capability, wanted);
    // Every check fails, as nothing runs.
    let _ = conformance::run(&*rehearsal);
    rehearsal.take()
}

type Found = Vec<(Arc<Kernel>, Source)>;

/// A device with no memory, which notes the programs of its launches.
pub struct Rehearsal {
    wanted: Filter,
    found: Mutex<(Sources, Found)>,
}

impl Rehearsal {
    pub fn new(compute_capability: (u32, u32), wanted: Filter) -> Arc<Self> {
        Arc::new(Self { wanted, found: Mutex::new((Sources::new(compute_capability), Vec::new())) })
    }

    /// The programs that are new since the last call.
    pub fn take(&self) -> Found {
        std::mem::take(&mut self.found.lock().unwrap().1)
    }
}

impl DynBackendDevice for Rehearsal {
    fn describe(&self) -> DeviceDescription {
        let location = DeviceLocation::Cuda { device_id: 0 };
        DeviceDescription { location, ..DeviceDescription::custom("rehearsal") }
    }

    fn allocate(&self, _: DType, _: usize) -> Result<Buffer> {
        Ok(Buffer::new(()))
    }

    fn upload(&self, _: DType, _: HostData) -> Result<Buffer> {
        Ok(Buffer::new(()))
    }

    fn download(&self, _: &Buffer, _: usize, _: &mut [u8]) -> Result<()> {
        bail!("a rehearsal has no results")
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        Ok((self.wanted)(kernel).then(|| CompiledKernel::new(Arc::new(kernel.clone()))))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        let kernel = kernel.get::<Arc<Kernel>>()?;
        let (sources, found) = &mut *self.found.lock().unwrap();
        found.extend(sources.add(kernel, &launch)?.into_iter().map(|it| (kernel.clone(), it)));
        Ok(None)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
