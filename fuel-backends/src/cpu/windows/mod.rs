//! Convolution and pooling. The algorithm depends on the shapes:
//!
//! | module | for | its vectors run along |
//! |---|---|---|
//! | `pointwise` | filters of one tap | the result's memory |
//! | `winograd` | filters of 3 × 3 with many channels | channels |
//! | `direct` | other convolutions with many filters | filters |
//! | `planar` | pooling, and few filters in a group | a row of outputs |
//! | `depthwise` | the same, for one channel a group in a channels-last image | channels |
//! | `wide` | the same, for windows wider than that row or than the plane | a window |
//!
//! The layout of the images changes no bits.

mod blocks;
mod depthwise;
mod direct;
mod filters;
mod line;
mod order;
mod phases;
mod pixels;
mod planar;
mod planes;
mod pointwise;
mod staging;
mod wide;
mod winograd;

use fuel_core::{
    DType, Result,
    kernel::{PoolOp, Window},
};

pub(super) use filters::Form as FilterForm;
pub(super) use order::{dims_to_turn, turned};

use super::{Context, block::Code, dense, gemm::Float};
use blocks::Target;
use filters::Filters;
use line::Line;
use phases::Phases;
use planes::Planes;

/// With fewer filters in a group, most lanes of a vector of them would be idle.
const MIN_FILTERS: usize = 8;

/// On smaller planes, the last vector of a row of the plain product wastes too much.
const MIN_PRODUCT_PLANE: usize = 256;

/// About the most inputs that a block reads: half of a second cache.
const MAX_INPUTS: usize = 1 << 16;

/// The sizes of a convolution. A pool is one with a group for each channel.
#[derive(Clone, Copy)]
struct Sizes {
    images: usize,
    groups: usize,
    /// In a group.
    channels: usize,
    /// In a group.
    filters: usize,
    /// Of a filter.
    size: [usize; 2],
    transposed: bool,
}

impl Sizes {
    fn entries(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Where the weights have the entries for a filter and a channel of `group`.
    fn slice(&self, group: usize, filter: usize, channel: usize) -> usize {
        self.entries()
            * match self.transposed {
                true => (group * self.channels + channel) * self.filters + filter,
                false => (group * self.filters + filter) * self.channels + channel,
            }
    }
}

/// A convolution, or one phase of a transposed one.
struct Convolution<'a, T> {
    sizes: Sizes,
    planes: &'a Planes<'a, T>,
    target: Target<'a, T>,
}

/// What makes one value of a window.
#[derive(Clone, Copy)]
enum Fold<'a, T> {
    Weighted(&'a [T]),
    Pool(PoolOp),
}

impl<T: Float> Fold<'_, T> {
    /// What stands for padding, and starts each window's value.
    #[inline(always)]
    fn padding(self) -> T {
        match self {
            Self::Pool(PoolOp::Max | PoolOp::ArgMax) => T::NEG_INFINITY,
            _ => T::zeroed(),
        }
    }
}

impl<T: Float> Convolution<'_, T> {
    /// How many neighbouring outputs read about [`MAX_INPUTS`] between them.
    fn outputs_that_fit(&self) -> usize {
        let [down, across] = self.target.lines.map(|line| line.stride.min(line.taps));
        MAX_INPUTS / (self.sizes.channels * down * across)
    }
}

pub(super) fn conv(
    code: &Code,
    context: &Context,
    window: &Window,
    transposed: bool,
) -> Result<()> {
    let (dims, groups) = (context.sources[0].view.dims(), window.groups);
    let filters = context.count / (dims[0] * groups * window.output[0] * window.output[1]);
    let (images, channels, size) = (dims[0], dims[1] / groups, window.size);
    let sizes = Sizes { images, groups, channels, filters, size, transposed };
    match context.sources[0].dtype {
        DType::F64 => convolve::<f64>(code, context, window, sizes),
        _ => convolve::<f32>(code, context, window, sizes),
    }
}

fn convolve<T: Float>(code: &Code, context: &Context, window: &Window, sizes: Sizes) -> Result<()> {
    let dims = context.sources[0].view.dims();
    let is_pointwise = (window.size, window.stride, window.padding) == ([1, 1], [1, 1], [0, 0])
        && window.output == dims[2..];
    let (plane, is_turned) = (dims[2] * dims[3], context.is_channels_last);
    let has_few_filters = sizes.filters < MIN_FILTERS;
    let is_product =
        is_pointwise && plane >= MIN_PRODUCT_PLANE && (sizes.groups == 1 || !has_few_filters);
    if is_product && !is_turned {
        return pointwise::by_planes::<T>(code, context, sizes, plane);
    }
    if is_pointwise && is_turned && sizes.groups == 1 && (is_product || !has_few_filters) {
        return pointwise::by_pixels::<T>(code, context, sizes, plane);
    }
    let [downs, acrosses] = [0, 1].map(|axis| match sizes.transposed {
        true => Line::phases(window, axis, dims[2 + axis]),
        false => vec![Line::plain(window, axis, dims[2 + axis])],
    });
    let phases = Phases { code, context, sizes, lines: [&downs, &acrosses], plane: window.output };
    match has_few_filters {
        true => dense::with_input(context, 1, |weights: &[T]| phases.fold(Fold::Weighted(weights))),
        false => phases.multiply::<T>(),
    }
}

pub(super) fn pool(code: &Code, context: &Context, window: &Window, op: PoolOp) -> Result<()> {
    match context.sources[0].dtype {
        DType::F64 => pool_in::<f64>(code, context, window, op),
        _ => pool_in::<f32>(code, context, window, op),
    }
}

fn pool_in<T: Float>(code: &Code, context: &Context, window: &Window, op: PoolOp) -> Result<()> {
    let dims = context.sources[0].view.dims();
    let (images, groups, size) = (dims[0], dims[1], window.size);
    let sizes = Sizes { images, groups, channels: 1, filters: 1, size, transposed: false };
    let [down, across] = [0, 1].map(|axis| [Line::plain(window, axis, dims[2 + axis])]);
    let phases = Phases { code, context, sizes, lines: [&down, &across], plane: window.output };
    phases.fold::<T>(Fold::Pool(op))
}

/// Whether `value` takes the place of `best` as a window's greatest. The first NaN wins.
#[inline(always)]
#[expect(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord, reason = "these are tests for NaN")]
fn beats<T: Float>(value: T, best: T) -> bool {
    !(value <= best) & (best == best)
}
