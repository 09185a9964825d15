//! The same values in another dtype, buffer or device.

use fuel_core::{DType, Result};

use super::Call;
use crate::{Device, Tensor};

/// # Conversions
impl Tensor {
    /// The values as `dtype`.
    ///
    /// Floats round to nearest, integers wrap, and a float becomes an integer by truncation. A half
    /// type seen as `F32` is a view: it stays 16 bits in memory.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, Tensor};
    /// let x = Tensor::new(&[2.9f32, -2.9], &Device::cpu())?;
    /// assert_eq!(x.to_dtype(DType::I32)?.to_vec1::<i32>()?, [2, -2]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        Call::to("to_dtype").cast(self, dtype)
    }

    /// The values on `device`. They move when they are first needed there.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Call::to("to_device").transfer(self, device)
    }

    /// The values in a buffer of their own, so that a small view keeps no large tensor alive.
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        Call::to("copy").copy(self)
    }

    /// [`copy`](Self::copy), which is always contiguous.
    #[track_caller]
    pub fn force_contiguous(&self) -> Result<Self> {
        Call::to("force_contiguous").copy(self)
    }
}
