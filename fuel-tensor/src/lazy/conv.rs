//! Convolutions.

use fuel_core::{Error, Result};

use super::{Call, Slide};
use crate::{
    Tensor, ToUsize2,
    conv::{CudnnFwdAlgo, pair},
};

/// # Convolution
///
/// As in PyTorch, the kernel is not flipped, and padding adds zeros at both ends. The channels are
/// split into `groups` that do not mix. Only floats are taken.
impl Tensor {
    /// `[batch, channels, length]` under a kernel of `[outputs, channels / groups, taps]`.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let signal = Tensor::new(&[[[1f32, 4., 9., 16.]]], &Device::cpu())?;
    /// let difference = Tensor::new(&[[[-1f32, 1.]]], &Device::cpu())?;
    /// assert_eq!(signal.conv1d(&difference, 0, 1, 1, 1)?.to_vec3::<f32>()?, [[[3., 5., 7.]]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn conv1d(
        &self,
        kernel: &Self,
        padding: usize,
        stride: usize,
        dilation: usize,
        groups: usize,
    ) -> Result<Self> {
        Call::to("conv1d").convolve(self, kernel, 1, Slide::line(padding, stride, dilation, groups))
    }

    /// [`conv1d`](Self::conv1d). The algorithm is ignored.
    #[track_caller]
    pub fn conv1d_with_algo(
        &self,
        kernel: &Self,
        padding: usize,
        stride: usize,
        dilation: usize,
        groups: usize,
        _algorithm: Option<CudnnFwdAlgo>,
    ) -> Result<Self> {
        self.conv1d(kernel, padding, stride, dilation, groups)
    }

    /// `[batch, channels, height, width]` under a kernel of `[outputs, channels / groups, rows,
    /// columns]`.
    #[track_caller]
    pub fn conv2d(
        &self,
        kernel: &Self,
        padding: impl ToUsize2,
        stride: impl ToUsize2,
        dilation: impl ToUsize2,
        groups: usize,
    ) -> Result<Self> {
        let slide = Slide::plane(pair(padding), pair(stride), pair(dilation), groups);
        Call::to("conv2d").convolve(self, kernel, 2, slide)
    }

    /// [`conv2d`](Self::conv2d). The algorithm is ignored.
    #[track_caller]
    pub fn conv2d_with_algo(
        &self,
        kernel: &Self,
        padding: usize,
        stride: usize,
        dilation: usize,
        groups: usize,
        _algorithm: Option<CudnnFwdAlgo>,
    ) -> Result<Self> {
        self.conv2d(kernel, padding, stride, dilation, groups)
    }

    /// Spreads each element of `[batch, channels, length]` through a kernel of `[channels, outputs
    /// / groups, taps]`. `padding` is cut from both ends, and `output_padding` added at the far one.
    #[track_caller]
    pub fn conv_transpose1d(
        &self,
        kernel: &Self,
        padding: usize,
        output_padding: usize,
        stride: usize,
        dilation: usize,
        groups: usize,
    ) -> Result<Self> {
        let slide = Slide::line(padding, stride, dilation, groups).transposed([0, output_padding]);
        Call::to("conv_transpose1d").convolve(self, kernel, 1, slide)
    }

    /// [`conv_transpose1d`](Self::conv_transpose1d) over a height and a width, in one group.
    #[track_caller]
    pub fn conv_transpose2d(
        &self,
        kernel: &Self,
        padding: impl ToUsize2,
        output_padding: impl ToUsize2,
        stride: impl ToUsize2,
        dilation: impl ToUsize2,
    ) -> Result<Self> {
        Call::to("conv_transpose2d").as_one(|| {
            self.conv_transpose2d_with_groups(kernel, padding, output_padding, stride, dilation, 1)
        })
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) in several groups.
    #[track_caller]
    pub fn conv_transpose2d_with_groups(
        &self,
        kernel: &Self,
        padding: impl ToUsize2,
        output_padding: impl ToUsize2,
        stride: impl ToUsize2,
        dilation: impl ToUsize2,
        groups: usize,
    ) -> Result<Self> {
        let slide = Slide::plane(pair(padding), pair(stride), pair(dilation), groups);
        let slide = slide.transposed(pair(output_padding));
        Call::to("conv_transpose2d_with_groups").convolve(self, kernel, 2, slide)
    }
}

impl Call {
    /// The convolution over one or two spatial `axes`.
    pub(crate) fn convolve(
        self,
        x: &Tensor,
        kernel: &Tensor,
        axes: usize,
        slide: Slide,
    ) -> Result<Tensor> {
        self.as_planes(x, axes, |planes| {
            if kernel.rank() != x.rank() {
                let problem = format!("input {} does not fit kernel {}", x.shape(), kernel.shape());
                return self.refuse(Error::Shape(problem));
            }
            let filters = if axes == 1 { &self.unsqueeze(kernel, 2)? } else { kernel };
            let window =
                self.check(slide.window(planes, [filters.dims()[2], filters.dims()[3]]))?;
            self.conv(planes, filters, window, slide.output_padding.is_some())
        })
    }
}
