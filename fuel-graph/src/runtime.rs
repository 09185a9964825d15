//! The state that all handles to one device share.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
    },
};

use fuel_core::{
    DType, Error, Result,
    backend::{Buffer, DeviceDescription, DeviceLocation, DynBackendDevice, HostData},
};

use crate::{
    Checking, Counters, RandomStream,
    counters::{Meter, Storage},
    inspect::Watchers,
    lock,
    plan::Caches,
    program::Fusing,
};

/// Every runtime, under its backend's address.
static ALIVE: Mutex<Vec<(usize, Weak<Runtime>)>> = Mutex::new(Vec::new());

/// A backend together with what Fuel keeps for it: caches, random stream, counters and settings.
pub struct Runtime {
    backend: Arc<dyn DynBackendDevice>,
    description: DeviceDescription,
    /// Whether the backend is a GPU's, even under a custom location.
    pub(crate) is_gpu: bool,
    random: RandomStream,
    strict: AtomicBool,
    fusion: AtomicBool,
    checking: AtomicU8,
    pub(crate) meter: Arc<Meter>,
    pub(crate) caches: Caches,
    pub(crate) watchers: Watchers,
}

impl Runtime {
    /// The runtime of `backend`: the one that is alive, or else a new one. A new one that
    /// `is_custom` gets a custom location, since each of the others has a runtime of its own.
    pub fn of(backend: Arc<dyn DynBackendDevice>, is_custom: bool) -> Arc<Self> {
        let (address, mut description) = (Arc::as_ptr(&backend).addr(), backend.describe());
        let mut alive = lock(&ALIVE);
        alive.retain(|(_, runtime)| runtime.strong_count() > 0);
        let mut same = alive.iter().filter(|(other, _)| *other == address);
        if let Some(runtime) = same.find_map(|(_, runtime)| runtime.upgrade()) {
            return runtime;
        }
        let is_gpu = description.location.is_gpu();
        if is_custom && !description.location.is_custom() {
            description.location = DeviceLocation::new_custom();
        }
        let setting = |name| std::env::var(name).unwrap_or_default();
        let runtime = Arc::new(Self {
            backend,
            description,
            is_gpu,
            random: RandomStream::from_entropy(),
            strict: (!matches!(&*setting("FUEL_STRICT"), "" | "0")).into(),
            fusion: (setting("FUEL_FUSION") != "0").into(),
            checking: (Checking::named(&setting("FUEL_CHECK")) as u8).into(),
            meter: Arc::default(),
            caches: Caches::default(),
            watchers: Watchers::default(),
        });
        alive.push((address, Arc::downgrade(&runtime)));
        runtime
    }

    /// The oldest live runtime whose backend is at `location`.
    pub fn alive_at(location: DeviceLocation) -> Option<Arc<Self>> {
        let alive: Vec<_> = lock(&ALIVE).iter().filter_map(|(_, weak)| weak.upgrade()).collect();
        alive.into_iter().find(|runtime| runtime.description.location == location)
    }

    /// The backend.
    pub fn backend(&self) -> &Arc<dyn DynBackendDevice> {
        &self.backend
    }

    /// What the backend said of itself.
    pub fn description(&self) -> &DeviceDescription {
        &self.description
    }

    /// The stream that random ops use unless they are given another.
    pub fn random(&self) -> &RandomStream {
        &self.random
    }

    /// What the device has done so far.
    pub fn counters(&self) -> Counters {
        self.meter.read()
    }

    /// Whether running a declined kernel on the host is an error. `FUEL_STRICT=1` starts it on.
    pub fn is_strict(&self) -> bool {
        self.strict.load(Relaxed)
    }

    /// Sets [`is_strict`](Self::is_strict).
    pub fn set_strict(&self, strict: bool) {
        self.strict.store(strict, Relaxed);
    }

    /// Whether ops are fused and common subexpressions removed. If not, each op is one kernel.
    pub fn fuses(&self) -> bool {
        self.fusion.load(Relaxed) && self.checking() != Checking::Nans
    }

    pub(crate) fn fusing(&self) -> Fusing {
        match (self.fuses(), self.checking().has_nans()) {
            (false, _) => Fusing::Nothing,
            (true, true) => Fusing::AllButAttention,
            (true, false) => Fusing::All,
        }
    }

    /// Sets [`fuses`](Self::fuses).
    pub fn set_fusion(&self, fusion: bool) {
        self.fusion.store(fusion, Relaxed);
    }

    /// What is checked as kernels run. `FUEL_CHECK` gives its first value.
    #[inline]
    pub fn checking(&self) -> Checking {
        Checking::MODES[usize::from(self.checking.load(Relaxed))]
    }

    /// Sets [`checking`](Self::checking).
    pub fn set_checking(&self, checking: Checking) {
        self.checking.store(checking as u8, Relaxed);
    }

    pub(crate) fn allocate(&self, dtype: DType, count: usize) -> Result<Storage> {
        let bytes = self.within_limit(count * dtype.size_in_bytes())?;
        Ok(Storage::new(self.backend.allocate(dtype, count)?, bytes, &self.meter))
    }

    pub(crate) fn upload(&self, dtype: DType, data: HostData) -> Result<Storage> {
        let bytes = self.within_limit(data.len())?;
        self.meter.count_copy(bytes);
        Ok(Storage::new(self.backend.upload(dtype, data)?, bytes, &self.meter))
    }

    pub(crate) fn download(&self, from: &Buffer, byte_offset: usize, to: &mut [u8]) -> Result<()> {
        self.meter.count_copy(to.len());
        self.backend.download(from, byte_offset, to).inspect(|()| self.update_profiles())
    }

    /// Waits for the work that the backend has been given.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.synchronize().inspect(|()| self.update_profiles())
    }

    /// These `bytes` of a buffer of `source`: copied by the backend if it can, or through the host.
    pub(crate) fn copy_from(
        &self,
        source: &Self,
        buffer: &Buffer,
        bytes: Range<usize>,
        dtype: DType,
    ) -> Result<Storage> {
        let len = self.within_limit(bytes.len())?;
        if let Some(copy) = self.backend.copy_from(&*source.backend, buffer, bytes.clone())? {
            return Ok(Storage::new(copy, len, &self.meter));
        }
        let mut data = HostData::zeroed_vec::<u8>(len)?;
        source.download(buffer, bytes.start, &mut data)?;
        self.upload(dtype, HostData::from_vec(data))
    }

    fn within_limit(&self, bytes: usize) -> Result<usize> {
        let limit = self.description.limits.max_buffer_bytes;
        if bytes as u64 > limit {
            let context = format!("{} holds {limit} bytes a buffer", self.description.location);
            return Err(Error::OutOfMemory { bytes }.context(context));
        }
        Ok(bytes)
    }
}
