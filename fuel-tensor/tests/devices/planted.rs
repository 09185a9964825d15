//! A backend for tests to plant faults in.

use std::sync::Arc;

use fuel_tensor::{
    DType, Device, Fault, Result,
    backend::{
        Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData, Kernel, Launch,
        reference::{self, ReferenceBackend},
    },
};

pub type Run = fn(&Kernel, Launch<'_, [u8]>) -> Result<Option<Fault>>;

/// The reference backend, but for the kernels that it takes and how it runs them.
pub struct Planted {
    pub description: DeviceDescription,
    pub takes: fn(&Kernel) -> bool,
    pub run: Run,
    pub prefers_channels_last: bool,
    memory: ReferenceBackend,
}

impl Planted {
    pub fn taking(takes: fn(&Kernel) -> bool) -> Self {
        let description = DeviceDescription::custom("planted");
        let memory = ReferenceBackend::default();
        Self { description, takes, run: reference::run, prefers_channels_last: false, memory }
    }

    pub fn running(self, run: Run) -> Self {
        Self { run, ..self }
    }

    pub fn device(self) -> Device {
        Device::custom(Arc::new(self))
    }
}

impl DynBackendDevice for Planted {
    fn describe(&self) -> DeviceDescription {
        self.description.clone()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        self.memory.allocate(dtype, count)
    }

    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer> {
        self.memory.upload(dtype, data)
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        self.memory.download(buffer, byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        Ok((self.takes)(kernel).then(|| CompiledKernel::new(kernel.clone())))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        let launch = launch.try_map(
            |buffer| buffer.get::<Vec<u8>>().map(Vec::as_slice),
            |buffer| buffer.get_mut::<Vec<u8>>().map(Vec::as_mut_slice),
        )?;
        (self.run)(kernel.get()?, launch)
    }

    fn prefers_channels_last(&self) -> bool {
        self.prefers_channels_last
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
