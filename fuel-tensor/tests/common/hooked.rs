//! A CPU that a test can watch, and make fail.

use std::sync::Arc;

use fuel_tensor::backend::{
    Buffer, CompiledKernel, CpuBackend, DeviceDescription, DynBackendDevice, HostData, Kernel,
    Launch,
};
use fuel_tensor::{DType, Device, Fault, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Allocate,
    Download,
}

/// A CPU that calls `hook` before each event, and fails if that does.
pub fn hooked_cpu(hook: impl Fn(Event) -> Result<()> + Send + Sync + 'static) -> Device {
    Device::custom(Arc::new(Hooked { cpu: CpuBackend::new(), hook }))
}

/// A CPU whose counters and random stream no other test shares.
pub fn private_cpu() -> Device {
    hooked_cpu(|_| Ok(()))
}

/// Checks that `result` is an error whose text has each of `parts`.
#[track_caller]
pub fn assert_says<T>(result: Result<T>, parts: &[&str]) {
    let error = result.map(drop).expect_err("it must fail").to_string();
    parts.iter().for_each(|part| assert!(error.contains(part), "{part:?} is not in {error:?}"));
}

struct Hooked<F> {
    cpu: CpuBackend,
    hook: F,
}

impl<F: Fn(Event) -> Result<()> + Send + Sync + 'static> DynBackendDevice for Hooked<F> {
    fn describe(&self) -> DeviceDescription {
        self.cpu.describe()
    }

    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer> {
        (self.hook)(Event::Allocate)?;
        self.cpu.allocate(dtype, count)
    }

    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer> {
        self.cpu.upload(dtype, data)
    }

    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()> {
        (self.hook)(Event::Download)?;
        self.cpu.download(buffer, byte_offset, destination)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>> {
        self.cpu.compile(kernel)
    }

    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>> {
        self.cpu.launch(kernel, launch)
    }

    fn synchronize(&self) -> Result<()> {
        self.cpu.synchronize()
    }
}
