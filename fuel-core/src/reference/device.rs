//! The reference interpreter as a device.

use crate::{
    DType, Error, Fault, Result,
    backend::{Buffer, CompiledKernel, DeviceDescription, DynBackendDevice, HostData},
    kernel::{Kernel, Launch},
};

/// A device that runs every kernel on the reference interpreter: slow, and right by definition.
///
/// Its buffers are `Vec<u8>`s.
#[derive(Debug)]
pub struct ReferenceBackend {
    description: DeviceDescription,
}

impl Default for ReferenceBackend {
    fn default() -> Self {
        Self { description: DeviceDescription::custom("reference interpreter") }
    }
}

impl DynBackendDevice for ReferenceBackend {
    fn describe(&self) -> DeviceDescription {
        self.description.clone()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        HostData::zeroed_vec::<u8>(count.saturating_mul(dtype.size_in_bytes())).map(Buffer::new)
    }

    fn upload(&self, _: DType, data: HostData) -> Result<Buffer> {
        let mut bytes = HostData::zeroed_vec::<u8>(data.len())?;
        bytes.copy_from_slice(&data);
        Ok(Buffer::new(bytes))
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        read_range(buffer.get::<Vec<u8>>()?, byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        Ok(Some(CompiledKernel::new(kernel.clone())))
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        let launch = launch.try_map(
            |buffer| buffer.get::<Vec<u8>>().map(Vec::as_slice),
            |buffer| buffer.get_mut::<Vec<u8>>().map(Vec::as_mut_slice),
        )?;
        super::run(kernel.get()?, launch)
    }

    fn appends_in_place(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// Fills `destination` from `bytes[byte_offset..]`: the download of a device in host memory.
pub fn read_range(bytes: &[u8], byte_offset: usize, destination: &mut [u8]) -> Result<()> {
    let source = bytes.get(byte_offset..).and_then(|rest| rest.get(..destination.len()));
    let source = source.ok_or_else(|| Error::Argument("download past a buffer's end".into()))?;
    destination.copy_from_slice(source);
    Ok(())
}
