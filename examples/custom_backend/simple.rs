//! Step 1: a whole device. Its memory is `Vec<u8>`, and the reference interpreter runs its kernels.

use fuel_tensor::backend::{
    Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData, Kernel, Launch,
    reference,
};
use fuel_tensor::{DType, Fault, Result};

/// A correct, slow device.
pub struct SimpleBackend {
    description: DeviceDescription,
}

impl Default for SimpleBackend {
    fn default() -> Self {
        Self { description: DeviceDescription::custom("example backend") }
    }
}

impl DynBackendDevice for SimpleBackend {
    fn describe(&self) -> DeviceDescription {
        self.description.clone()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        // Unlike `vec!`, this returns an error when memory runs out.
        let bytes: Vec<u8> = HostData::zeroed_vec(count.saturating_mul(dtype.size_in_bytes()))?;
        Ok(Buffer::new(bytes))
    }

    fn upload(&self, _: DType, data: HostData) -> Result<Buffer> {
        Ok(Buffer::new(data.to_vec()))
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        reference::read_range(buffer.get::<Vec<u8>>()?, byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        // An interpreter has nothing to prepare. `Ok(None)` would decline the kernel.
        Ok(Some(CompiledKernel::new(kernel.clone())))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        reference::run(kernel.get()?, on_bytes(launch)?)
    }

    fn synchronize(&self) -> Result<()> {
        // Every launch has finished by the time it returns.
        Ok(())
    }
}

/// The same launch, with each `Buffer` replaced by the bytes in it.
pub fn on_bytes(launch: Launch<'_>) -> Result<Launch<'_, [u8]>> {
    launch.try_map(
        |buffer| buffer.get::<Vec<u8>>().map(Vec::as_slice),
        |buffer| buffer.get_mut::<Vec<u8>>().map(Vec::as_mut_slice),
    )
}
