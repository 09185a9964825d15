//! Where tensors live.

mod capabilities;
mod choose;
mod device_type;
mod settings;

use std::{
    fmt,
    sync::{Arc, LazyLock, Mutex},
};

use fuel_backends::{CpuBackend, discovery::Machine};
use fuel_core::{
    Error, Result,
    backend::{DeviceLocation, DynBackendDevice},
};
use fuel_graph::Runtime;

use crate::{inspect::watch_if_asked, tolerant::lock};
pub use capabilities::DeviceCapabilities;
pub use device_type::DeviceType;

static CPU: LazyLock<Arc<Runtime>> =
    LazyLock::new(|| watch_if_asked(Runtime::of(Arc::new(CpuBackend::default()), false)));

/// The GPUs opened so far. They stay open, so that a seed or a cache outlasts any one handle.
static GPUS: Mutex<Vec<Arc<Runtime>>> = Mutex::new(Vec::new());

/// A cheap handle to a device. Handles to one device share its memory, caches and random stream,
/// and compare equal.
///
/// ```
/// use fuel_tensor::{Device, Tensor};
///
/// let device = Device::best_available();
/// let squares = Tensor::new(&[1f32, 2., 3.], &device)?.sqr()?;
/// assert_eq!(squares.to_vec1::<f32>()?, [1., 4., 9.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    /// `None` is the CPU, so that its handle can be a constant and costs nothing to clone.
    opened: Option<Arc<Opened>>,
}

struct Opened {
    runtime: Arc<Runtime>,
    /// The name that was asked for: `metal:0` and `wgpu:0` may be one device.
    location: DeviceLocation,
}

macro_rules! predicates {
    ($($(#[$doc:meta])* $name:ident is $on_the_cpu:literal,)+) => {$(
        $(#[$doc])*
        ///
        /// ```
        /// # use fuel_tensor::Device;
        #[doc = concat!("assert_eq!(Device::cpu().", stringify!($name), "(), ", $on_the_cpu, ");")]
        /// ```
        pub fn $name(&self) -> bool {
            self.location().$name()
        }
    )+};
}

impl Device {
    /// The CPU, under candle's name for it.
    #[allow(non_upper_case_globals)]
    pub const Cpu: Self = Self { opened: None };

    /// The CPU. A program that uses nothing else never touches a GPU driver.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert_eq!(Device::cpu(), Device::Cpu);
    /// ```
    pub const fn cpu() -> Self {
        Self::Cpu
    }

    /// The device at `location`, or an error that says why it is not available.
    ///
    /// `metal:N` and `rocm:N` open the Nth Apple or AMD GPU through wgpu. A custom location gives
    /// the [custom](Self::custom) device that has it, while a handle or a tensor keeps that alive.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(Device::new("cpu".parse()?)?.is_cpu());
    /// assert!(Device::new("cuda:99".parse()?).is_err());
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn new(location: DeviceLocation) -> Result<Self> {
        let runtime = match location {
            DeviceLocation::Cpu => return Ok(Self::Cpu),
            DeviceLocation::Custom { .. } => Runtime::alive_at(location).ok_or_else(|| {
                Error::Device(format!("{location} is not open: pass its backend to Device::custom"))
            })?,
            gpu => open_gpu(gpu)?,
        };
        Ok(Self { opened: Some(Arc::new(Opened { runtime, location })) })
    }

    /// CUDA device `device_id`, under candle's name for that.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(Device::new_cuda(99).is_err());
    /// ```
    pub fn new_cuda(device_id: usize) -> Result<Self> {
        Self::new(DeviceLocation::Cuda { device_id })
    }

    /// Apple GPU `device_id`, through wgpu, under candle's name for that.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(Device::new_metal(99).is_err());
    /// ```
    pub fn new_metal(device_id: usize) -> Result<Self> {
        Self::new(DeviceLocation::Metal { device_id })
    }

    /// The device that runs on `backend`. Each backend instance is one device, with a custom
    /// location unless it came from [`as_dyn`](Self::as_dyn). Its seed, caches and counters last
    /// while a handle or a tensor does.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use fuel_tensor::{Device, backend::reference::ReferenceBackend};
    /// let device = Device::custom(Arc::new(ReferenceBackend::default()));
    /// assert!(device.is_custom());
    /// ```
    pub fn custom(backend: Arc<dyn DynBackendDevice>) -> Self {
        let runtime = watch_if_asked(Runtime::of(backend, true));
        if LazyLock::get(&CPU).is_some_and(|cpu| Arc::ptr_eq(cpu, &runtime)) {
            return Self::Cpu;
        }
        let location = runtime.description().location;
        Self { opened: Some(Arc::new(Opened { runtime, location })) }
    }

    /// The backend that the device runs on.
    ///
    /// ```
    /// # use fuel_tensor::{Device, backend::CpuBackend};
    /// let device = Device::cpu();
    /// assert!(device.as_dyn().downcast_ref::<CpuBackend>().is_some());
    /// assert_eq!(Device::custom(device.as_dyn().clone()), device);
    /// ```
    pub fn as_dyn(&self) -> &Arc<dyn DynBackendDevice> {
        self.runtime().backend()
    }

    /// Which device this is.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert_eq!(Device::cpu().location().to_string(), "cpu");
    /// ```
    pub fn location(&self) -> DeviceLocation {
        self.opened.as_ref().map_or(DeviceLocation::Cpu, |opened| opened.location)
    }

    /// Whether tensors on the two handles can be used together.
    ///
    /// ```
    /// # use fuel_tensor::{Device, DeviceLocation};
    /// assert!(Device::new(DeviceLocation::Cpu)?.same_device(&Device::cpu()));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[inline]
    pub fn same_device(&self, other: &Self) -> bool {
        match (&self.opened, &other.opened) {
            (Some(a), Some(b)) => Arc::ptr_eq(&a.runtime, &b.runtime),
            (a, b) => a.is_none() && b.is_none(),
        }
    }

    predicates! {
        /// Whether this is the CPU.
        is_cpu is true,
        /// Whether this is a CUDA device.
        is_cuda is false,
        /// Whether this was opened as a wgpu adapter.
        is_wgpu is false,
        /// Whether this was opened as `metal:N`.
        is_metal is false,
        /// Whether this is a CUDA, wgpu, Metal or ROCm device.
        is_gpu is false,
        /// Whether this is a backend from outside Fuel.
        is_custom is false,
    }

    /// Waits for the work that the device has been given. It evaluates nothing.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let device = Device::best_available();
    /// Tensor::randn(0f32, 1., 1000, &device)?.eval()?;
    /// device.synchronize()?;
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn synchronize(&self) -> Result<()> {
        self.runtime().synchronize()
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        self.opened.as_ref().map_or_else(|| &*CPU, |opened| &opened.runtime)
    }

    /// The error for using tensors of this device and `other` in one op.
    #[cold]
    pub(crate) fn mismatch(&self, other: &Self) -> Error {
        let (a, b) = (self.location(), other.location());
        let instances = if a == b { ", which are two instances of one backend" } else { "" };
        Error::Device(format!("devices differ: {a} and {b}{instances}; move one with to_device"))
    }
}

fn open_gpu(location: DeviceLocation) -> Result<Arc<Runtime>> {
    let gpu = Machine::this().find(location)?;
    let mut gpus = lock(&GPUS);
    if let Some(open) = gpus.iter().find(|open| open.description().location == gpu.location()) {
        return Ok(open.clone());
    }
    let runtime = watch_if_asked(Runtime::of(gpu.open()?, false));
    gpus.push(runtime.clone());
    Ok(runtime)
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.same_device(other)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.location())
    }
}
