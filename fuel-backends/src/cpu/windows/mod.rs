//! Convolution and pooling. The algorithm depends on the shapes:
//!
//! | module | for | its vectors run along |
//! |---|---|---|
//! | `gemm` | filters of one tap, on large planes | the plane |
//! | `winograd` | filters of 3 × 3 with many channels | channels |
//! | `direct` | other convolutions with many filters | filters |
//! | `planar` | pooling, and few filters in a group | a row of outputs |
//! | `wide` | the same, for windows wider than that row or than the plane | a window |

mod blocks;
mod channels_last;
mod direct;
mod filters;
mod line;
mod planar;
mod wide;
mod winograd;

use fuel_core::{
    DType, Result, View,
    kernel::{MatmulDims, PoolOp, Window},
};

use super::{
    Context,
    block::Code,
    dense::{self, Owned},
    gemm::{self, Float, Matrices},
    map,
    memory::Shared,
};
use blocks::Target;
use filters::{Filters, Form};
use line::Line;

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
    planes: &'a [T],
    target: Target<'a, T>,
}

/// What makes one value of a window.
#[derive(Clone, Copy)]
enum Fold<'a, T> {
    Weighted(&'a [T]),
    Pool(PoolOp),
}

impl<T: Float> Convolution<'_, T> {
    /// How many neighbouring outputs read about [`MAX_INPUTS`] between them.
    fn outputs_that_fit(&self) -> usize {
        let [down, across] = self.target.lines.map(|line| line.stride.min(line.taps));
        MAX_INPUTS / (self.sizes.channels * down * across)
    }

    fn fold(&self, fold: Fold<T>) -> Result<()> {
        let [down, across] = &self.target.lines;
        let is_mostly_padding = [down, across].iter().any(|line| line.taps / 4 > line.len);
        match is_mostly_padding || (across.outputs < 4 && across.taps >= across.outputs) {
            true => wide::run(self, fold),
            false => planar::run(self, fold),
        }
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
    if is_pointwise && dims[2] * dims[3] >= MIN_PRODUCT_PLANE {
        return multiply::<T>(code, context, sizes, dims[2] * dims[3]);
    }
    let [downs, acrosses] = [0, 1].map(|axis| match sizes.transposed {
        true => Line::phases(window, axis, dims[2 + axis]),
        false => vec![Line::plain(window, axis, dims[2 + axis])],
    });
    let has_phases = sizes.transposed && window.stride != [1, 1];
    let mut result = has_phases.then(|| Owned::<T>::new(context.count)).transpose()?;
    let computed = |lines: &[Line]| lines.iter().map(|line| line.outputs).sum::<usize>();
    if let Some(result) = &mut result
        && [computed(&downs), computed(&acrosses)] != window.output
    {
        result.fill(T::zeroed());
    }
    let shared = result.as_mut().map(|result| Shared::new(result));
    dense::with_input(context, 0, |planes: &[T]| {
        let pairs = downs.iter().flat_map(|&down| acrosses.iter().map(move |&it| [down, it]));
        let mut phases = pairs.map(|lines| {
            let target =
                Target { code, context, lines, plane: window.output, phases: shared.as_ref() };
            Convolution { sizes, planes, target }
        });
        if sizes.filters < MIN_FILTERS {
            return dense::with_input(context, 1, |weights: &[T]| {
                phases.try_for_each(|phase| phase.fold(Fold::Weighted(weights)))
            });
        }
        if let Some(whole) = phases.clone().next().filter(|it| !has_phases && winograd::suits(it))
            && winograd::run(&whole, &Filters::of(context, sizes, Form::Winograd)?)?
        {
            return Ok(());
        }
        let filters = Filters::of(context, sizes, Form::Direct)?;
        phases.try_for_each(|phase| direct::run(&phase, &filters))
    })?;
    result.map_or(Ok(()), |result| map::run_on_head(code, context, &result))
}

/// Filters of one tap times planes of `n` elements.
fn multiply<T: Float>(code: &Code, context: &Context, sizes: Sizes, n: usize) -> Result<()> {
    let Sizes { images, groups, channels: k, filters: m, .. } = sizes;
    let matrices =
        |values: &[T], axes| Matrices::new(values.as_ptr().cast(), T::DTYPE, &View::new(axes, 0));
    dense::with_input(context, 0, |planes: &[T]| {
        dense::with_input(context, 1, |weights: &[T]| {
            let (down, across) = (sizes.slice(0, 1, 0), sizes.slice(0, 0, 1));
            let left = matrices(weights, [(images, 0), (groups, m * k), (m, down), (k, across)]);
            let right =
                matrices(planes, [(images, groups * k * n), (groups, k * n), (k, n), (n, 1)]);
            gemm::multiply::<T>(
                code,
                context,
                MatmulDims { batch: images * groups, m, n, k },
                &left,
                &right,
            )
        })
    })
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
    let lines = [0, 1].map(|axis| Line::plain(window, axis, dims[2 + axis]));
    let target = Target { code, context, lines, plane: window.output, phases: None };
    dense::with_input(context, 0, |planes: &[T]| {
        Convolution { sizes, planes, target }.fold(Fold::Pool(op))
    })
}

/// Whether `value` takes the place of `best` as a window's greatest. The first NaN wins.
#[inline(always)]
#[expect(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord, reason = "these are tests for NaN")]
fn beats<T: Float>(value: T, best: T) -> bool {
    !(value <= best) & (best == best)
}
