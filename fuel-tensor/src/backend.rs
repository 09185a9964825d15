//! All that the author of a backend needs. `docs/backends.md` is the guide.
//!
//! Implement [`DynBackendDevice`], pass it to [`Device::custom`](crate::Device::custom), and check
//! it with [`conformance::run`].

#[cfg(feature = "cuda")]
pub use fuel_backends::cuda;
#[cfg(feature = "wgpu")]
pub use fuel_backends::wgpu;
pub use fuel_backends::{CpuBackend, SimdLevel};
pub use fuel_core::{Scalar, View, backend::*, kernel::*, philox, reference};

/// A new backend on the GPU at `location`, which shares no state with that of
/// [`Device::new`](crate::Device::new): for a test, or to wrap in a backend of your own.
pub fn open_gpu(location: DeviceLocation) -> crate::Result<std::sync::Arc<dyn DynBackendDevice>> {
    fuel_backends::discovery::Machine::this().find(location)?.open()
}

/// Checks a device against the [`reference`](mod@reference) interpreter, on every kernel family,
/// dtype and layout.
pub mod conformance {
    pub use fuel_core::conformance::{Check, Layout, Outcome, Report, kernels};

    use crate::Device;

    /// Runs the whole suite on the device's backend, whose errors and panics count as wrong results.
    /// Nothing falls back to the host, and the device's caches, seed and counters are untouched.
    ///
    /// ```
    /// use fuel_tensor::{Device, backend::conformance};
    ///
    /// let report = conformance::run(&Device::cpu());
    /// assert!(report.passed(), "{report}");
    /// ```
    pub fn run(device: &Device) -> Report {
        run_where(device, |_| true)
    }

    /// [`run`], of only the checks that are `wanted`, which is asked of each in a fixed order.
    pub fn run_where(device: &Device, wanted: impl FnMut(&super::Kernel) -> bool) -> Report {
        let mut report = fuel_core::conformance::run_where(device.as_dyn().as_ref(), wanted);
        // A custom backend does not know the location that its device was given.
        report.device.location = device.location();
        report
    }
}
