//! What all handles to a device share: its seed, its counters and its switches.

use fuel_core::{Result, backend::Precision};
use fuel_graph::{Checking, Counters};

use super::Device;

impl Device {
    /// Starts the device's random stream again from `seed`. Tensors made earlier keep their values,
    /// read or not.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let device = Device::cpu();
    /// device.set_seed(7)?;
    /// let first = Tensor::rand(0f32, 1., 4, &device)?;
    /// device.set_seed(7)?;
    /// let second = Tensor::rand(0f32, 1., 4, &device)?;
    /// assert_eq!(first.to_vec1::<f32>()?, second.to_vec1::<f32>()?);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn set_seed(&self, seed: u64) -> Result<()> {
        self.runtime().random().set_seed(seed);
        Ok(())
    }

    /// The seed last set or, if none was, the one taken from the operating system.
    ///
    /// ```
    /// # use fuel_tensor::Device;
    /// Device::cpu().set_seed(7)?;
    /// assert_eq!(Device::cpu().get_current_seed()?, 7);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn get_current_seed(&self) -> Result<u64> {
        self.runtime().random().seed()
    }

    /// What the device has done so far, and how much memory its tensors hold.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let device = Device::cpu();
    /// let before = device.counters().kernels;
    /// Tensor::rand(0f32, 1., 8, &device)?.exp()?.sin()?.eval()?;
    /// assert_eq!(device.counters().kernels - before, 1);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn counters(&self) -> Counters {
        self.runtime().counters()
    }

    /// Turns fusion off, so that each op is one kernel, or on again. `FUEL_FUSION=0` starts every
    /// device with it off.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let device = Device::cpu();
    /// device.set_fusion(false);
    /// let before = device.counters().kernels;
    /// Tensor::rand(0f32, 1., 8, &device)?.exp()?.sin()?.eval()?;
    /// assert_eq!(device.counters().kernels - before, 3);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn set_fusion(&self, fusion: bool) {
        self.runtime().set_fusion(fusion);
    }

    /// Has reads fail at the first op that gives a NaN, or whose kernel differs from the reference
    /// interpreter. `FUEL_CHECK` starts every device so: it is `nans`, `kernels` or `all`.
    ///
    /// ```
    /// # use fuel_tensor::{Checking, Device, Tensor};
    /// let device = Device::cpu();
    /// device.set_checking(Checking::All);
    /// let loss = Tensor::new(&[1f32, -1.], &device)?.log()?.exp()?.sum_all()?;
    /// let error = loss.to_scalar::<f32>().unwrap_err();
    /// assert!(error.to_string().starts_with("log: gives the first NaN"));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn set_checking(&self, checking: Checking) {
        self.runtime().set_checking(checking);
    }

    /// Makes it an error, or not, to run a kernel that the backend declines on the host.
    /// `FUEL_STRICT=1` starts every device so.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let device = Device::cpu();
    /// device.set_strict(true);
    /// Tensor::rand(0f32, 1., 8, &device)?.eval()?;
    /// assert_eq!(device.counters().host_fallbacks, 0);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn set_strict(&self, strict: bool) {
        self.runtime().set_strict(strict);
    }

    /// Lets the `F32` products that are evaluated from now on be less accurate, or no longer. A
    /// device with nothing to gain from that ignores it.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Precision};
    /// let device = Device::cpu();
    /// device.set_precision(Precision::Tf32);
    /// assert_eq!(device.precision(), Precision::Full);
    /// ```
    pub fn set_precision(&self, precision: Precision) {
        self.as_dyn().set_precision(precision);
    }

    /// The precision that its `F32` products have at least.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Precision};
    /// assert_eq!(Device::best_available().precision(), Precision::Full);
    /// ```
    pub fn precision(&self) -> Precision {
        self.as_dyn().precision()
    }
}
