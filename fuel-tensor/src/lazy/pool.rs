//! Pooling.

use fuel_core::{
    Error, Result, Shape,
    kernel::{BinaryOp, PoolOp},
};

use super::{Call, Slide};
use crate::{Tensor, ToUsize2, conv::pair};

#[derive(Clone, Copy, PartialEq)]
enum Pooling {
    Average,
    Max,
}

use Pooling::{Average, Max};

/// From this size on, windows that lie side by side are summed faster as two reductions.
const MIN_TILE_TAPS: f64 = 25.;

macro_rules! pools {
    ($($pooling:ident $what:literal: $plain:ident $strided:ident $padded:ident $line:ident $adaptive:ident $adaptive_line:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of each window of `sz`, with the windows side by side.")]
        #[track_caller]
        pub fn $plain<T: ToUsize2>(&self, sz: T) -> Result<Self> {
            let size = pair(sz);
            Call::to(stringify!($plain)).slide($pooling, self, size, size, [0; 2])
        }

        #[doc = concat!("[`Self::", stringify!($plain), "`], with windows that start `stride` apart.")]
        #[track_caller]
        pub fn $strided<T: ToUsize2>(&self, kernel_size: T, stride: T) -> Result<Self> {
            Call::to(stringify!($strided)).slide($pooling, self, pair(kernel_size), pair(stride), [0; 2])
        }

        #[doc = concat!("[`Self::", stringify!($strided), "`], with `padding` at both ends.")]
        #[track_caller]
        pub fn $padded<T: ToUsize2>(&self, kernel_size: T, stride: T, padding: T) -> Result<Self> {
            let call = Call::to(stringify!($padded));
            call.slide($pooling, self, pair(kernel_size), pair(stride), pair(padding))
        }

        #[doc = concat!("[`Self::", stringify!($padded), "`], of `[batch, channels, length]`.")]
        #[track_caller]
        pub fn $line(&self, kernel_size: usize, stride: usize, padding: usize) -> Result<Self> {
            let call = Call::to(stringify!($line));
            call.as_planes(self, 1, |x| call.slide($pooling, x, [1, kernel_size], [1, stride], [0, padding]))
        }

        #[doc = concat!("The ", $what, " of windows that are sized to give planes of `output_size`.")]
        #[track_caller]
        pub fn $adaptive<T: ToUsize2>(&self, output_size: T) -> Result<Self> {
            Call::to(stringify!($adaptive)).adapt($pooling, self, pair(output_size))
        }

        #[doc = concat!("[`Self::", stringify!($adaptive), "`], of `[batch, channels, length]`.")]
        #[track_caller]
        pub fn $adaptive_line(&self, output_size: usize) -> Result<Self> {
            let call = Call::to(stringify!($adaptive_line));
            call.as_planes(self, 1, |x| call.adapt($pooling, x, [1, output_size]))
        }
    )*};
}

/// # Pooling
///
/// The input is `[batch, channels, height, width]` floats. Padding is at most half a window. It
/// counts as zeros in an average, and takes no part in a maximum. The first greatest element of a
/// window gets its gradient.
///
/// ```
/// # use fuel_tensor::{Device, Tensor};
/// let image = Tensor::arange(0f32, 8., &Device::cpu())?.reshape((1, 1, 2, 4))?;
/// assert_eq!(image.max_pool2d(2)?.flatten_all()?.to_vec1::<f32>()?, [5., 7.]);
/// assert_eq!(image.adaptive_avg_pool2d(1)?.flatten_all()?.to_vec1::<f32>()?, [3.5]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
impl Tensor {
    pools! {
        Average "mean": avg_pool2d avg_pool2d_with_stride avg_pool2d_with_padding avg_pool1d
            adaptive_avg_pool2d adaptive_avg_pool1d;
        Max "maximum": max_pool2d max_pool2d_with_stride max_pool2d_with_padding max_pool1d
            adaptive_max_pool2d adaptive_max_pool1d;
    }
}

impl Call {
    fn slide(
        self,
        pooling: Pooling,
        x: &Tensor,
        size: [usize; 2],
        stride: [usize; 2],
        padding: [usize; 2],
    ) -> Result<Tensor> {
        self.expect_spatial(x, 2)?;
        if let Some(axis) = (0..2).find(|&axis| padding[axis] > size[axis] / 2) {
            let (padding, size) = (padding[axis], size[axis]);
            let problem = format!("a padding of {padding} is over half a window of {size}");
            return self.refuse(Error::Argument(problem));
        }
        let window = self.check(Slide::plane(padding, stride, [1; 2], 1).window(x, size))?;
        match pooling {
            Max => self.pool(PoolOp::Max, x, window),
            Average => self.widened(x, |x| {
                let taps = size[0] as f64 * size[1] as f64;
                let sums = match (stride, padding) == (size, [0; 2]) && taps >= MIN_TILE_TAPS {
                    true => self.sum_tiles(x, size, window.output)?,
                    false => self.pool(PoolOp::Sum, x, window)?,
                };
                self.binary(BinaryOp::Div, &sums, taps)
            }),
        }
    }

    /// The sums of `counts` windows of `size` that lie side by side.
    fn sum_tiles(self, x: &Tensor, size: [usize; 2], counts: [usize; 2]) -> Result<Tensor> {
        self.expect_float(x)?;
        self.as_one(|| {
            (0..2).try_fold(x.unchanged(), |x, at| {
                let (axis, dims) = (2 + at, x.dims());
                let split = Shape::from(&dims[..axis]).extend(&[counts[at], size[at]]);
                let used = x.narrow(axis, 0, counts[at] * size[at])?;
                used.reshape(split.extend(&dims[axis + 1..]))?.sum(axis + 1)
            })
        })
    }

    /// Lays the windows side by side at one size, and pools that.
    fn adapt(self, pooling: Pooling, x: &Tensor, output: [usize; 2]) -> Result<Tensor> {
        self.expect_spatial(x, 2)?;
        if output.contains(&0) || x.dims()[2..].contains(&0) {
            let problem = format!("cannot pool {} to planes of {output:?}", x.shape());
            return self.refuse(Error::Shape(problem));
        }
        self.as_one(|| {
            self.widened_float(x, |x| {
                if pooling == Average && output == [1, 1] {
                    return x.mean_keepdim((2, 3));
                }
                let sides = [0, 1].map(|at| x.dims()[2 + at]);
                if (0..2).all(|at| sides[at].is_multiple_of(output[at])) {
                    let size = [0, 1].map(|at| sides[at] / output[at]);
                    return self.slide(pooling, x, size, size, [0; 2]);
                }
                // Whole rows are the quicker to gather, but a tie must go to the first in its row.
                let axes = if pooling == Max { [3, 2] } else { [2, 3] };
                axes.into_iter().try_fold(x.unchanged(), |x, axis| {
                    self.adapt_axis(pooling, &x, axis, output[axis - 2])
                })
            })
        })
    }

    /// Pools `axis` to `count` entries, by gathering windows that are padded to one size.
    fn adapt_axis(self, pooling: Pooling, x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
        let len = x.dims()[axis];
        if len.checked_mul(count).is_none_or(|product| product > i64::MAX as usize / 2) {
            return self.refuse(Error::Shape(format!("{count} windows of {len} are too many")));
        }
        // Window `i` runs from ⌊i · len / count⌋ to ⌈(i + 1) · len / count⌉.
        let window = |index: usize| index * len / count..((index + 1) * len).div_ceil(count);
        let size = (len - 1).div_ceil(count) + 1;
        let tap = |at: usize| (window(at / size).start + at % size, window(at / size).end);
        let taps = || (0..count.saturating_mul(size)).map(tap);
        let sources =
            Tensor::from_iter(taps().map(|(at, end)| at.min(end - 1) as i64), x.device())?;
        let windows = x.index_select(&sources, axis)?;
        if pooling == Max {
            let size = if axis == 2 { [size, 1] } else { [1, size] };
            return self.slide(Max, &windows, size, size, [0; 2]);
        }
        let (before, after) = (&x.dims()[..axis], &x.dims()[axis + 1..]);
        let windows = windows.reshape(Shape::from(before).extend(&[count, size]).extend(after))?;
        let beside = |width: usize| Shape::from(&[count, width, 1][..5 - axis]);
        let lengths = Tensor::from_iter((0..count).map(|at| window(at).len() as u32), x.device())?;
        let is_inside = Tensor::from_iter(taps().map(|(at, end)| u8::from(at < end)), x.device())?;
        let (lengths, is_inside) = (lengths.reshape(beside(1))?, is_inside.reshape(beside(size))?);
        let inside = self.select(&is_inside, &windows, 0.)?;
        (inside.sum_keepdim(axis + 1)? / lengths.to_dtype(x.dtype())?)?.squeeze(axis + 1)
    }
}
