//! Finding and choosing devices.

use std::mem::discriminant;

use fuel_backends::discovery::{DEVICE_VARIABLE, Machine};
use fuel_core::{Result, backend::DeviceLocation};

use super::Device;
use crate::tolerant::say;

impl Device {
    /// The best device: the largest CUDA card with at least 6 GB, else a hardware wgpu adapter
    /// (discrete first, on the platform's native API), else the CPU. The reason is logged through
    /// `tracing`.
    ///
    /// `FUEL_DEVICE`, such as `cpu` or `cuda:1`, overrides the choice. If it cannot be met, a
    /// warning goes to stderr and the choice is made without it;
    /// [`try_best_available`](Self::try_best_available) returns an error instead.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// let device = Device::best_available();
    /// assert!(device.same_device(&Device::best_available()));
    /// ```
    #[doc(alias = "auto_detect")]
    pub fn best_available() -> Self {
        or_best(Self::new).unwrap_or(Self::Cpu)
    }

    /// [`best_available`](Self::best_available), or an error if `FUEL_DEVICE` cannot be met.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert_eq!(Device::try_best_available()?, Device::best_available());
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn try_best_available() -> Result<Self> {
        Ok(Self::best_available_with_reason()?.0)
    }

    /// [`try_best_available`](Self::try_best_available), and in words why it is the best.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// let (device, reason) = Device::best_available_with_reason()?;
    /// println!("using {}: {reason}", device.location());
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn best_available_with_reason() -> Result<(Self, String)> {
        choose(request().as_deref(), Self::new)
    }

    /// CUDA device `device_id` if it opens, else the CPU.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(Device::cuda_if_available(99).is_cpu());
    /// ```
    pub fn cuda_if_available(device_id: usize) -> Self {
        Self::or_cpu(DeviceLocation::Cuda { device_id })
    }

    /// Apple GPU `device_id`, through wgpu, if it opens; else the CPU.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert!(Device::metal_if_available(99).is_cpu());
    /// ```
    pub fn metal_if_available(device_id: usize) -> Self {
        Self::or_cpu(DeviceLocation::Metal { device_id })
    }

    /// Whether there is a CUDA device, of any size.
    ///
    /// ```
    /// # use fuel_tensor::{Device, DeviceType};
    /// assert_eq!(Device::cuda_available(), DeviceType::Cuda.is_available());
    /// ```
    pub fn cuda_available() -> bool {
        !Machine::this().cuda_cards().is_empty()
    }

    /// Whether there is a wgpu adapter, even a software one.
    ///
    /// ```
    /// # use fuel_tensor::{Device, DeviceType};
    /// assert_eq!(Device::wgpu_available(), DeviceType::WebGpu.is_available());
    /// ```
    pub fn wgpu_available() -> bool {
        !Machine::this().adapters().is_empty()
    }

    /// The CPU and each card once, however many APIs reach it, in order of preference. Those after
    /// the CPU, such as software adapters, are used only when asked for by name.
    ///
    /// ```
    /// # use fuel_tensor::{Device, DeviceLocation};
    /// assert!(Device::detect_all_devices().contains(&DeviceLocation::Cpu));
    /// ```
    pub fn detect_all_devices() -> Vec<DeviceLocation> {
        Machine::this().locations()
    }

    /// Those of [`detect_all_devices`](Self::detect_all_devices) that are of the best one's kind,
    /// such as all CUDA cards; or else the one that `FUEL_DEVICE` names. There is at least one.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// assert_eq!(Device::best_devices()?[0], Device::best_available().location());
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn best_devices() -> Result<Vec<DeviceLocation>> {
        let request = request().filter(|request| !request.trim().is_empty());
        let (best, _) = Machine::this().choose(request.as_deref(), Ok)?;
        if request.is_some() {
            return Ok(vec![best]);
        }
        let is_alike = |other: &DeviceLocation| discriminant(other) == discriminant(&best);
        Ok(Self::detect_all_devices().into_iter().take_while(is_alike).collect())
    }

    fn or_cpu(location: DeviceLocation) -> Self {
        let device = Self::new(location);
        match &device {
            Ok(_) => tracing::info!(device = %location, reason = "asked for", "chose a device"),
            Err(error) => tracing::info!(device = "cpu", reason = %error, "chose a device"),
        }
        device.unwrap_or(Self::Cpu)
    }
}

/// What `open` makes of the requested device or, after a warning if that fails, of the best one.
pub(super) fn or_best<T>(open: fn(DeviceLocation) -> Result<T>) -> Result<T> {
    let chosen = choose(request().as_deref(), open).or_else(|error| {
        tracing::warn!(%error, "choosing a device without {DEVICE_VARIABLE}");
        // Most programs have no subscriber.
        say(format_args!("warning: {error}; choosing a device without it"));
        choose(None, open)
    });
    Ok(chosen?.0)
}

fn choose<T>(request: Option<&str>, open: fn(DeviceLocation) -> Result<T>) -> Result<(T, String)> {
    let ((device, opened), reason) =
        Machine::this().choose(request, |location| Ok((location, open(location)?)))?;
    tracing::info!(%device, reason, "chose a device");
    Ok((opened, reason))
}

fn request() -> Option<String> {
    std::env::var_os(DEVICE_VARIABLE).map(|value| value.to_string_lossy().into_owned())
}
