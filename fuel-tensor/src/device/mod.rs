//! Where tensors live.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use fuel_backends::CpuBackend;
use fuel_core::backend::{DeviceLocation, DynBackendDevice};
use fuel_graph::{Counters, Runtime};

static CPU: LazyLock<Arc<Runtime>> = LazyLock::new(|| Runtime::of(Arc::new(CpuBackend::default())));

/// A cheap handle to a device. Handles to one device share its memory, caches and random stream.
#[derive(Clone, PartialEq, Eq)]
pub struct Device {
    /// `None` is the CPU, so that its handle can be a constant and costs nothing to clone.
    runtime: Option<Shared>,
}

#[derive(Clone)]
struct Shared(Arc<Runtime>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Shared {}

impl Device {
    /// The CPU, under candle's name for it.
    #[allow(non_upper_case_globals)]
    pub const Cpu: Self = Self { runtime: None };

    /// The CPU.
    pub const fn cpu() -> Self {
        Self::Cpu
    }

    /// The device that runs on `backend`.
    pub fn custom(backend: Arc<dyn DynBackendDevice>) -> Self {
        let runtime = Runtime::of(backend);
        let is_the_cpu = LazyLock::get(&CPU).is_some_and(|cpu| Arc::ptr_eq(cpu, &runtime));
        Self { runtime: (!is_the_cpu).then_some(Shared(runtime)) }
    }

    /// Which device this is.
    pub fn location(&self) -> DeviceLocation {
        self.runtime().capabilities().location
    }

    /// Whether tensors on the two handles can be used together.
    pub fn same_device(&self, other: &Self) -> bool {
        self == other
    }

    /// What the device has done so far, and how much memory its tensors hold.
    pub fn counters(&self) -> Counters {
        self.runtime().counters()
    }

    /// Turns fusion off, so that each op is one kernel, or on again.
    pub fn set_fusion(&self, fusion: bool) {
        self.runtime().set_fusion(fusion);
    }

    /// Makes it an error, or not, to run a kernel that the backend declines on the host.
    pub fn set_strict(&self, strict: bool) {
        self.runtime().set_strict(strict);
    }

    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        self.runtime.as_ref().map_or_else(|| &*CPU, |shared| &shared.0)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.location())
    }
}
