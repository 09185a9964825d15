//! Random tensors. Each is a counter-based draw followed by ordinary ops, so it fuses with its
//! readers and has the same values however it is evaluated.

mod draws;

use fuel_core::{FloatDType, IntDType, Result, Shape};
use fuel_graph::{RandomStream, Recorder};

use super::{Call, Tensor};
use crate::Device;
use draws::Draws;

impl Tensor {
    /// Uniform values in `[lo, up)`, from the device's stream. Rounding never makes one `up`.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let values = Tensor::rand(-1f32, 1., 100, &Device::Cpu)?.to_vec1::<f32>()?;
    /// assert!(values.iter().all(|value| (-1.0..1.0).contains(value)));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn rand<S: Into<Shape>, T: FloatDType>(
        lo: T,
        up: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Self::rand_from(device.runtime().random(), lo, up, shape, device)
    }

    /// [`rand`](Self::rand) from a stream of the caller's, which no other code or thread disturbs.
    ///
    /// ```
    /// # use fuel_tensor::{Device, RandomStream, Tensor};
    /// let draw = || Tensor::rand_from(&RandomStream::new(7), 0f32, 1., 4, &Device::Cpu);
    /// assert_eq!(draw()?.to_vec1::<f32>()?, draw()?.to_vec1::<f32>()?);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn rand_from<S: Into<Shape>, T: FloatDType>(
        stream: &RandomStream,
        lo: T,
        up: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Call::to("rand").record(device, |recorder| {
            Draws::new(recorder, stream, shape).uniform(lo.to_f64(), up.to_f64(), T::DTYPE)
        })
    }

    /// [`rand`](Self::rand) with this tensor's shape, dtype and device. The bounds are rounded to
    /// that dtype.
    #[track_caller]
    pub fn rand_like(&self, lo: f64, up: f64) -> Result<Self> {
        let call = Call::to("rand_like");
        call.expect_float(self)?;
        call.record(&self.device, |recorder| {
            self.draws(recorder, self.device.runtime().random()).uniform(lo, up, self.dtype())
        })
    }

    /// Normal values with this mean and standard deviation, from the device's stream.
    #[track_caller]
    pub fn randn<S: Into<Shape>, T: FloatDType>(
        mean: T,
        std: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Self::randn_from(device.runtime().random(), mean, std, shape, device)
    }

    /// [`randn`](Self::randn) from a stream of the caller's.
    #[track_caller]
    pub fn randn_from<S: Into<Shape>, T: FloatDType>(
        stream: &RandomStream,
        mean: T,
        std: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Call::to("randn").record(device, |recorder| {
            Draws::new(recorder, stream, shape).normal(mean.to_f64(), std.to_f64(), T::DTYPE)
        })
    }

    /// [`randn`](Self::randn) with this tensor's shape, dtype and device.
    #[track_caller]
    pub fn randn_like(&self, mean: f64, stdev: f64) -> Result<Self> {
        let call = Call::to("randn_like");
        call.expect_float(self)?;
        call.record(&self.device, |recorder| {
            let draws = self.draws(recorder, self.device.runtime().random());
            draws.normal(mean, stdev, self.dtype())
        })
    }

    /// Integers in `[lo, up)`, from the device's stream. Over any range, each one's chance is
    /// within one part in 2³² of its fair share.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let dice = Tensor::randint(1u32, 7, 100, &Device::Cpu)?.to_vec1::<u32>()?;
    /// assert!(dice.iter().all(|face| (1..=6).contains(face)));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn randint<S: Into<Shape>, T: IntDType>(
        lo: T,
        up: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Self::randint_from(device.runtime().random(), lo, up, shape, device)
    }

    /// [`randint`](Self::randint) from a stream of the caller's.
    #[track_caller]
    pub fn randint_from<S: Into<Shape>, T: IntDType>(
        stream: &RandomStream,
        lo: T,
        up: T,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        let (lo, up) = (lo.to_scalar().as_i64(), up.to_scalar().as_i64());
        Call::to("randint").record(device, |recorder| {
            Draws::new(recorder, stream, shape).integers(lo, up, T::DTYPE)
        })
    }

    /// [`randint`](Self::randint) with this tensor's shape, dtype and device. The dtype must be an
    /// integer type or `Bool`, and hold `lo` and `up - 1`.
    #[track_caller]
    pub fn randint_like(&self, lo: i64, up: i64) -> Result<Self> {
        Call::to("randint_like").record(&self.device, |recorder| {
            self.draws(recorder, self.device.runtime().random()).integers(lo, up, self.dtype())
        })
    }

    /// `Bool`s, each true with the probability that this tensor has in its place. A probability
    /// outside `[0, 1]`, or NaN, is an error when the result is read.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let coins = Tensor::new(&[0f32, 0.5, 1.], &Device::Cpu)?.bernoulli()?.to_vec1::<u8>()?;
    /// assert_eq!([coins[0], coins[2]], [0, 1]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn bernoulli(&self) -> Result<Self> {
        self.bernoulli_from(self.device.runtime().random())
    }

    /// [`bernoulli`](Self::bernoulli) from a stream of the caller's.
    #[track_caller]
    pub fn bernoulli_from(&self, stream: &RandomStream) -> Result<Self> {
        let call = Call::to("bernoulli");
        call.expect_float(self)?;
        call.record(&self.device, |recorder| self.draws(recorder, stream).bernoulli(&self.value()))
    }

    /// For each row of weights along the last axis, which is removed, a `U32` index drawn in
    /// proportion to them. For several draws from one row, broadcast it first.
    ///
    /// Weights need not add up to 1, and a zero is never drawn. A row that has a negative, infinite
    /// or NaN weight, or only zeros, is an error when the result is read.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let weights = Tensor::new(&[3f32, 0., 1.], &Device::Cpu)?;
    /// let draws = weights.broadcast_as((100, 3))?.categorical()?.to_vec1::<u32>()?;
    /// assert!(draws.iter().all(|&index| index == 0 || index == 2));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[doc(alias = "multinomial")]
    #[track_caller]
    pub fn categorical(&self) -> Result<Self> {
        self.categorical_from(self.device.runtime().random())
    }

    /// [`categorical`](Self::categorical) from a stream of the caller's.
    #[track_caller]
    pub fn categorical_from(&self, stream: &RandomStream) -> Result<Self> {
        Call::to("categorical").record(&self.device, |recorder| {
            self.draws(recorder, stream).categorical(&self.value())
        })
    }

    fn draws<'a>(&self, recorder: Recorder<'a>, stream: &'a RandomStream) -> Draws<'a> {
        Draws::new(recorder, stream, self.shape().clone())
    }
}
