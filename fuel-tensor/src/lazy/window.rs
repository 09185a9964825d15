//! Where the windows of a convolution or a pool lie.

use fuel_core::{Error, Result, kernel::Window};

use super::Call;
use crate::Tensor;

/// How a window moves. Each pair is `[height, width]`.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub padding: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub groups: usize,
    /// What a transposed convolution adds to its output's far end; `None` for the other ops.
    pub output_padding: Option<[usize; 2]>,
}

impl Slide {
    /// Along a line, which is a plane of height 1.
    pub fn line(padding: usize, stride: usize, dilation: usize, groups: usize) -> Self {
        Self::plane([0, padding], [1, stride], [1, dilation], groups)
    }

    pub fn plane(
        padding: [usize; 2],
        stride: [usize; 2],
        dilation: [usize; 2],
        groups: usize,
    ) -> Self {
        Self { padding, stride, dilation, groups, output_padding: None }
    }

    pub fn transposed(self, output_padding: [usize; 2]) -> Self {
        Self { output_padding: Some(output_padding), ..self }
    }

    /// The windows of `size` taps over `planes`, which has rank 4.
    pub(super) fn window(self, planes: &Tensor, size: [usize; 2]) -> Result<Window> {
        let Self { padding, stride, dilation, groups, .. } = self;
        if groups == 0 || [size, stride, dilation].as_flattened().contains(&0) {
            let problem = "the window, the stride, the dilation and the groups must be at least 1";
            return Err(Error::Argument(problem.into()));
        }
        let outputs = |axis: usize| self.outputs(axis, planes.dims()[2 + axis], size[axis]);
        Ok(Window { size, stride, dilation, padding, groups, output: [outputs(0)?, outputs(1)?] })
    }

    /// Saturates, which leaves refusing huge arguments to the limits on windows and shapes.
    fn outputs(self, axis: usize, len: usize, taps: usize) -> Result<usize> {
        let (padding, stride) = (self.padding[axis], self.stride[axis]);
        let reach = (taps - 1).saturating_mul(self.dilation[axis]).saturating_add(1);
        let both_ends = padding.saturating_mul(2);
        let count = match self.output_padding.map(|extra| extra[axis]) {
            None => (len.saturating_add(both_ends).checked_sub(reach))
                .map(|last_start| last_start / stride + 1),
            Some(extra) if extra >= stride.max(self.dilation[axis]) => {
                let problem = "the output padding must be less than the stride or the dilation";
                return Err(Error::Argument(problem.into()));
            }
            Some(extra) => len.checked_sub(1).and_then(|last| {
                let whole = last.saturating_mul(stride).saturating_add(reach).saturating_add(extra);
                whole.checked_sub(both_ends).filter(|&count| count > 0)
            }),
        };
        count.ok_or_else(|| {
            Error::Shape(format!(
                "a window that spans {reach} gives no output on an axis of {len} padded by {padding}"
            ))
        })
    }
}

impl Call {
    /// Checks that `x` is `[batch, channels]` and then `axes` more.
    pub(crate) fn expect_spatial(self, x: &Tensor, axes: usize) -> Result<()> {
        if x.rank() == 2 + axes {
            return Ok(());
        }
        let rest = if axes == 1 { "length" } else { "height, width" };
        self.refuse(Error::Shape(format!("expected [batch, channels, {rest}], got {}", x.shape())))
    }

    /// What `on_planes` makes of `x`, which has one or two spatial `axes`.
    pub(super) fn as_planes(
        self,
        x: &Tensor,
        axes: usize,
        on_planes: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.expect_spatial(x, axes)?;
        if axes == 2 {
            return on_planes(x);
        }
        self.squeeze(&on_planes(&self.unsqueeze(x, 2)?)?, &[2])
    }
}
