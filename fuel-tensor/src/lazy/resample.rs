//! Signals and images at another resolution.

use fuel_core::{Error, Result};

use super::Call;
use crate::Tensor;

/// # Resampling
///
/// The input is `[batch, channels, length]` or `[batch, channels, height, width]`. These shrink
/// too, with no antialiasing.
impl Tensor {
    /// Resized to `target_size` by repeating or dropping entries: PyTorch's mode `nearest`.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[[[1u8, 2]]], &Device::cpu())?;
    /// assert_eq!(x.upsample_nearest1d(5)?.to_vec3::<u8>()?, [[[1, 1, 1, 2, 2]]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn upsample_nearest1d(&self, target_size: usize) -> Result<Self> {
        Call::to("upsample_nearest1d").nearest(self, &[target_size])
    }

    /// The same as [`upsample_nearest1d`](Self::upsample_nearest1d).
    #[track_caller]
    pub fn interpolate1d(&self, target_size: usize) -> Result<Self> {
        Call::to("interpolate1d").nearest(self, &[target_size])
    }

    /// [`upsample_nearest1d`](Self::upsample_nearest1d) over a height and a width.
    #[track_caller]
    pub fn upsample_nearest2d(&self, target_h: usize, target_w: usize) -> Result<Self> {
        Call::to("upsample_nearest2d").nearest(self, &[target_h, target_w])
    }

    /// The same as [`upsample_nearest2d`](Self::upsample_nearest2d).
    #[track_caller]
    pub fn interpolate2d(&self, target_h: usize, target_w: usize) -> Result<Self> {
        Call::to("interpolate2d").nearest(self, &[target_h, target_w])
    }

    /// Floats resized by mixing the four nearest. `align_corners` lines up the centres of the two
    /// images' corner pixels, in place of their outer edges.
    #[track_caller]
    pub fn upsample_bilinear2d(
        &self,
        target_h: usize,
        target_w: usize,
        align_corners: bool,
    ) -> Result<Self> {
        Call::to("upsample_bilinear2d").bilinear(self, [target_h, target_w], None, align_corners)
    }

    /// [`upsample_bilinear2d`](Self::upsample_bilinear2d) by factors. The sizes round down.
    #[track_caller]
    pub fn upsample_bilinear2d_with_scale(
        &self,
        scale_h: f64,
        scale_w: f64,
        align_corners: bool,
    ) -> Result<Self> {
        let (call, scales) = (Call::to("upsample_bilinear2d_with_scale"), [scale_h, scale_w]);
        call.expect_spatial(self, 2)?;
        let sizes = [0, 1].map(|at| (self.dims()[2 + at] as f64 * scales[at]) as usize);
        call.bilinear(self, sizes, Some(scales), align_corners)
    }
}

impl Call {
    fn expect_resizable(self, x: &Tensor, sizes: &[usize]) -> Result<()> {
        self.expect_spatial(x, sizes.len())?;
        if sizes.contains(&0) || x.dims()[2..].contains(&0) {
            return self.refuse(Error::Shape(format!("cannot resize {} to {sizes:?}", x.shape())));
        }
        Ok(())
    }

    fn nearest(self, x: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        self.expect_resizable(x, sizes)?;
        let resize = |x: Tensor, (axis, &size): (usize, &usize)| {
            let len = x.dims()[axis];
            if size.is_multiple_of(len) && (size / len).is_power_of_two() {
                return x.repeat_interleave(size / len, axis);
            }
            // PyTorch's rounding, which is exact only in the case above.
            let step = len as f32 / size as f32;
            let sources = (0..size).map(|at| ((at as f32 * step) as i64).min(len as i64 - 1));
            x.index_select(&Tensor::from_iter(sources, x.device())?, axis)
        };
        self.as_one(|| (2..).zip(sizes).try_fold(x.unchanged(), resize))
    }

    fn bilinear(
        self,
        x: &Tensor,
        sizes: [usize; 2],
        scales: Option<[f64; 2]>,
        align_corners: bool,
    ) -> Result<Tensor> {
        self.expect_resizable(x, &sizes)?;
        let resize = |x: Tensor, at: usize| {
            let (len, size) = (x.dims()[2 + at], sizes[at]);
            let (step, centre) = match (align_corners, scales) {
                _ if len == size => return Ok(x),
                (true, _) => ((len - 1) as f64 / (size - 1).max(1) as f64, 0.),
                (false, Some(scales)) => (scales[at].recip(), 0.5),
                (false, None) => (len as f64 / size as f64, 0.5),
            };
            let place = |output: usize| ((output as f64 + centre) * step - centre).max(0.);
            self.sample_linearly(&x, 2 + at, (0..size).map(place))
        };
        // Picking along rows is the slower step, so it comes while there are fewer of them.
        let axes = if sizes[0] > x.dims()[2] { [1, 0] } else { [0, 1] };
        self.as_one(|| self.widened_float(x, |x| axes.into_iter().try_fold(x.unchanged(), resize)))
    }

    /// `x` at fractional `places` of `axis`.
    fn sample_linearly(
        self,
        x: &Tensor,
        axis: usize,
        places: impl Iterator<Item = f64> + Clone,
    ) -> Result<Tensor> {
        let (last, device) = (x.dims()[axis] as i64 - 1, x.device());
        let neighbour = |ahead: i64| {
            let sources = places.clone().map(|place| (place as i64 + ahead).min(last));
            let values = x.index_select(&Tensor::from_iter(sources, device)?, axis)?;
            let weights = places.clone().map(|place| (1. - ahead as f64 - place.fract()).abs());
            // Rounded on the CPU, as the device may have no `F64`.
            let weights = Tensor::from_iter(weights, &crate::Device::Cpu)?.to_dtype(x.dtype())?;
            &values * self.spread_along(&weights.to_device(device)?, axis, values.shape())
        };
        neighbour(0)? + neighbour(1)?
    }
}
