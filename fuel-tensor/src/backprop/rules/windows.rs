//! Convolution and pooling.

use fuel_core::kernel::{PoolOp, ScatterOp, Window};

use crate::{Result, Tensor, lazy::Call};

/// On smaller planes, a product for each image is too shallow to be fast.
const MIN_PRODUCT_AREA: usize = 128;

/// `window`, giving planes of `x`'s size.
fn back_to(x: &Tensor, window: Window) -> Window {
    Window { output: [x.dims()[2], x.dims()[3]], ..window }
}

impl Call {
    pub(crate) fn derive_conv(
        self,
        [x, filters]: [&Tensor; 2],
        window: Window,
        transposed: bool,
        y: &Tensor,
    ) -> Tensor {
        let back = back_to(x, window);
        (self
            .derive(y)
            .by(x, [filters], move |g, [filters]| self.conv(g, filters, back, !transposed)))
        .by(filters, [x], move |g, [x]| match transposed {
            false => self.filter_gradient(x, g, window),
            true => self.filter_gradient(g, x, window),
        })
        .finish()
    }

    /// Correlates the planes that windows slide over with those that have a value for each window.
    /// The batch takes the place of the channels, and the stride that of the dilation.
    fn filter_gradient(
        self,
        planes: &Tensor,
        per_window: &Tensor,
        window: Window,
    ) -> Result<Tensor> {
        let (batch, channels, height, width) = planes.dims4()?;
        let Window { groups, stride, dilation, .. } = window;
        let (filters, area) = (per_window.dims()[1], height * width);
        // A product for each image reads both as they lie, and here is no larger than its factors.
        if (window.size, stride, window.padding) == ([1; 2], [1; 2], [0; 2])
            && per_window.dims()[2..] == [height, width]
            && area >= channels.min(filters).max(MIN_PRODUCT_AREA)
        {
            let rows = |x: &Tensor, count: usize| {
                x.to_dtype(x.dtype().compute_type())?.reshape((batch, groups, count / groups, area))
            };
            let products = rows(per_window, filters)?.matmul(&rows(planes, channels)?.t()?)?;
            return products.sum(0)?.reshape((filters, channels / groups, 1, 1));
        }
        let planes = planes.reshape((batch, groups, channels / groups, height, width))?;
        let planes =
            planes.transpose(0, 2)?.reshape((channels / groups, groups * batch, height, width))?;
        let size = [per_window.dims()[2], per_window.dims()[3]];
        let swapped =
            Window { size, stride: dilation, dilation: stride, output: window.size, ..window };
        self.conv(&planes, &per_window.transpose(0, 1)?, swapped, false)?.transpose(0, 1)
    }

    pub(crate) fn derive_pool(
        self,
        op: PoolOp,
        x: &Tensor,
        window: Window,
        y: &Tensor,
    ) -> Result<Tensor> {
        let (shape, back, y_from) = (x.shape().clone(), back_to(x, window), self.derive(y));
        let (batch, channels, height, width) = shape.dims4()?;
        Ok(match op {
            PoolOp::Sum => y_from.by(x, [], move |g, []| {
                let ones =
                    self.constant_like(g, 1, (1, 1, window.size[0], window.size[1]).into())?;
                let planes =
                    g.reshape((batch * channels, 1, window.output[0], window.output[1]))?;
                self.conv(&planes, &ones, back, true)?.reshape(&shape)
            }),
            PoolOp::Max => y_from.by(x, [x], move |g, [x]| {
                let places = self.pool(PoolOp::ArgMax, x, window)?.flatten_from(2)?;
                let zeros = self.constant_like(g, 0, (batch, channels, height * width).into())?;
                self.scatter(ScatterOp::Add, &zeros, &places, &g.flatten_from(2)?, 2)?
                    .reshape(&shape)
            }),
            PoolOp::ArgMax => y_from,
        }
        .finish())
    }
}
