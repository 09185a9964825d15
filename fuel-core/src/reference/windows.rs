//! What convolution and pooling mean.

use super::{Input, mismatch, scalar_ops::reduce, tabulate};
use crate::{
    Result, Scalar,
    kernel::{PoolOp, ReduceOp, Window},
};

fn dims4(input: &Input) -> Result<[usize; 4]> {
    input.view.dims().try_into().map_err(|_| mismatch())
}

/// For the output at `place` in its plane: each tap's number, and the place in the input's
/// `plane` that it reads. Taps that fall on padding are left out.
fn taps(
    window: &Window,
    plane: [usize; 2],
    place: usize,
    transposed: bool,
) -> impl Iterator<Item = (usize, usize)> + Clone {
    let output = [place / window.output[1], place % window.output[1]];
    let source = move |axis: usize, tap: usize| {
        let (reach, stride) = (tap * window.dilation[axis], window.stride[axis]);
        let source = if transposed {
            let start = (output[axis] + window.padding[axis]).checked_sub(reach)?;
            start.is_multiple_of(stride).then_some(start / stride)?
        } else {
            (output[axis] * stride + reach).checked_sub(window.padding[axis])?
        };
        (source < plane[axis]).then_some(source)
    };
    let [height, width] = window.size;
    (0..height * width).filter_map(move |tap| {
        Some((tap, source(0, tap / width)? * plane[1] + source(1, tap % width)?))
    })
}

pub(super) fn conv(
    input: &Input,
    weights: &Input,
    window: &Window,
    transposed: bool,
    count: usize,
) -> Result<Vec<Scalar>> {
    let [batch, channels, height, width] = dims4(input)?;
    let (places, taps_per_filter) =
        (window.output[0] * window.output[1], window.size[0] * window.size[1]);
    let filters = count / (batch * places);
    let (group_channels, group_filters) = (channels / window.groups, filters / window.groups);
    let (input, weights) = (input.values()?, weights.values()?);
    tabulate(count, |position| {
        let (image, filter) = (position / places / filters, position / places % filters);
        let mut total = 0.0;
        for member in 0..group_channels {
            let channel = filter / group_filters * group_channels + member;
            let slice = if transposed {
                channel * group_filters + filter % group_filters
            } else {
                filter * group_channels + member
            };
            let plane = &input[(image * channels + channel) * height * width..];
            for (tap, source) in taps(window, [height, width], position % places, transposed) {
                total += plane[source].as_f64() * weights[slice * taps_per_filter + tap].as_f64();
            }
        }
        Scalar::Float(total)
    })
}

pub(super) fn pool(
    op: PoolOp,
    input: &Input,
    window: &Window,
    count: usize,
) -> Result<Vec<Scalar>> {
    let [_, _, height, width] = dims4(input)?;
    let places = window.output[0] * window.output[1];
    tabulate(count, |position| {
        let mut sources = taps(window, [height, width], position % places, false).map(|(_, at)| at);
        let values = sources.clone().map(|at| input.at(position / places * height * width + at));
        match op {
            PoolOp::Sum => reduce(ReduceOp::Sum, values.chain([Scalar::Float(0.0)])),
            PoolOp::Max => reduce(ReduceOp::Max, values.chain([Scalar::Float(f64::NEG_INFINITY)])),
            PoolOp::ArgMax => {
                let winner = reduce(ReduceOp::ArgMax, values).as_i64() as usize;
                Scalar::Int(sources.nth(winner).unwrap_or(0) as i64)
            }
        }
    })
}
