//! What a device must do for Fuel to run on it.

mod aligned;
mod buffer;
mod description;
mod location;
mod timing;

use std::{any::Any, ops::Range, sync::Arc};

pub use aligned::AlignedBytes;
pub use buffer::{Buffer, HostData};
pub use description::{DeviceDescription, DeviceLimits};
pub use location::DeviceLocation;
pub use timing::{Timer, Timing};

use crate::{
    DType, Error, Fault, Result,
    kernel::{Kernel, Launch},
};

/// A device: memory, and a way to run [`Kernel`]s on it.
///
/// Fusion, caching, random counters and falling back to the host are done above this trait. Any
/// thread may call any method at any time. Work takes effect in the order in which it was handed
/// over, and need not have finished before [`download`](Self::download) or
/// [`synchronize`](Self::synchronize). To get back to the concrete type, use
/// [`downcast_ref`](#method.downcast_ref).
pub trait DynBackendDevice: Any + Send + Sync {
    /// What the device is and what it can do. A `Device` keeps the first answer.
    fn describe(&self) -> DeviceDescription;

    /// Memory for `count` elements of `dtype`, with any contents. Dropping it frees it.
    fn allocate(&self, dtype: DType, count: usize) -> Result<Buffer>;

    /// A buffer that holds `data`. It is seldom written, so a device that can read host memory may
    /// keep `data` and copy nothing until then.
    fn upload(&self, dtype: DType, data: HostData) -> Result<Buffer>;

    /// Fills `destination` with the bytes of `buffer` from `byte_offset` on.
    fn download(&self, buffer: &Buffer, byte_offset: usize, destination: &mut [u8]) -> Result<()>;

    /// Prepares `kernel` for any number of launches, or declines it with `None`. Fuel then splits
    /// it up or runs it on the host.
    fn compile(&self, kernel: &Kernel) -> Result<Option<CompiledKernel>>;

    /// Runs a kernel. One that meets bad data finishes its other elements and returns the fault.
    fn launch(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Option<Fault>>;

    /// [`launch`](Self::launch), for a device that would have to wait to know of a fault. Fuel
    /// calls this, and asks the flag only when a result that depends on the kernel is read.
    fn start(&self, kernel: &CompiledKernel, launch: Launch<'_>) -> Result<Started> {
        self.launch(kernel, launch).map(Started::Known)
    }

    /// [`start`](Self::start), while the device is profiled. A device with timers of its own can
    /// use them here, and so need not be waited for.
    fn start_timed(
        &self,
        kernel: &CompiledKernel,
        launch: Launch<'_>,
    ) -> Result<(Started, Timing)> {
        Timing::on_host(self, || self.start(kernel, launch))
    }

    /// Why [`compile`](Self::compile) declines `kernel`, for `explain`.
    fn why_declined(&self, _kernel: &Kernel) -> Option<String> {
        None
    }

    /// The source that it would generate for a launch, for `explain`. In place of each buffer, the
    /// launch has its size in bytes.
    fn source(&self, _: &CompiledKernel, _: &Launch<'_, usize>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Waits for all work handed over so far.
    fn synchronize(&self) -> Result<()>;

    /// Wraps one evaluation: `work` allocates and launches all that it needs. A device can gather
    /// those launches here and submit them at once.
    fn submit(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    /// Whether `cat` may append to a buffer that other threads can read, which saves copying a
    /// cache of keys for each token. Those threads wait for the launch, so it must not itself wait
    /// for threads that a program may use, such as those of rayon's global pool.
    fn appends_in_place(&self) -> bool {
        false
    }

    /// Whether its convolutions and pools are faster on images whose channels are neighbours. What
    /// passes only between those kernels is then viewed that way.
    fn prefers_channels_last(&self) -> bool {
        false
    }

    /// A buffer that holds these `bytes` of a buffer of `source`, if this device can copy them
    /// itself. With `None` they go through the host.
    fn copy_from(
        &self,
        _source: &dyn DynBackendDevice,
        _buffer: &Buffer,
        _bytes: Range<usize>,
    ) -> Result<Option<Buffer>> {
        Ok(None)
    }

    /// Frees the host memory that it keeps for reuse, because Fuel has run out.
    fn release_idle_memory(&self) {}

    /// The precision that its `F32` products now have at least.
    fn precision(&self) -> Precision {
        Precision::Full
    }

    /// Allows later launches this precision. A device with nothing to gain from it ignores it.
    fn set_precision(&self, _precision: Precision) {}
}

impl dyn DynBackendDevice {
    /// The backend as its concrete type, if that is `T`.
    pub fn downcast_ref<T: DynBackendDevice>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

impl std::fmt::Debug for dyn DynBackendDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DynBackendDevice({})", self.describe().name)
    }
}

/// How accurate a device's `F32` products must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As accurate as a loop of fused multiply-adds.
    #[default]
    Full,
    /// The factors may be rounded to TF32's 11 significant bits, for NVIDIA's tensor cores.
    Tf32,
}

/// What a device knows of a kernel's fault once it has [started](DynBackendDevice::start) it.
pub enum Started {
    /// The kernel has met this fault, or meets none.
    Known(Option<Fault>),
    /// The flag will tell.
    Flagged(Arc<dyn FaultFlag>),
}

/// Where a running kernel reports a fault.
pub trait FaultFlag: Send + Sync {
    /// Whether [`wait`](Self::wait) would return at once.
    fn is_settled(&self) -> bool;

    /// The kernel's fault, once it has finished. It may be asked any number of times.
    fn wait(&self) -> Result<Option<Fault>>;
}

/// Whatever a backend makes of a [`Kernel`].
#[derive(Clone)]
pub struct CompiledKernel(Arc<dyn Any + Send + Sync>);

impl CompiledKernel {
    /// Wraps a backend's own form of a kernel.
    pub fn new(compiled: impl Any + Send + Sync) -> Self {
        Self(Arc::new(compiled))
    }

    /// What was wrapped, or an error if that is not a `T`.
    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.downcast_ref().ok_or_else(|| from_another_backend("kernel"))
    }
}

#[cold]
fn from_another_backend(what: &str) -> Error {
    Error::Device(format!("the {what} was made by another backend"))
}
