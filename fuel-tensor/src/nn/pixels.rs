//! Rearrangements of `[batch, channels, height, width]` images.

use crate::{Error, Result, Tensor, lazy::Call};

/// Makes each `upscale_factor²` channels into one, with that factor's square in place of a pixel.
#[track_caller]
pub fn pixel_shuffle(xs: &Tensor, upscale_factor: usize) -> Result<Tensor> {
    Call::to("pixel_shuffle").as_one(|| {
        let ((batch, channels, height, width), side) = (xs.dims4()?, upscale_factor);
        let channels = divide(channels, side.saturating_mul(side), "channels")?;
        let squares = xs.reshape((batch, channels, side, side, height, width))?;
        squares.permute([0, 1, 4, 2, 5, 3])?.reshape((batch, channels, height * side, width * side))
    })
}

/// Undoes [`pixel_shuffle`].
#[track_caller]
pub fn pixel_unshuffle(xs: &Tensor, downscale_factor: usize) -> Result<Tensor> {
    Call::to("pixel_unshuffle").as_one(|| {
        let ((batch, channels, height, width), side) = (xs.dims4()?, downscale_factor);
        let (height, width) = (divide(height, side, "rows")?, divide(width, side, "columns")?);
        let squares = xs.reshape((batch, channels, height, side, width, side))?;
        squares.permute([0, 1, 3, 5, 2, 4])?.reshape((batch, channels * side * side, height, width))
    })
}

/// With the pixels at each edge repeated `pad` more times.
#[track_caller]
pub fn replication_pad2d(xs: &Tensor, pad: usize) -> Result<Tensor> {
    let call = Call::to("replication_pad2d");
    call.expect_spatial(xs, 2)?;
    call.as_one(|| xs.pad_with_same(3, pad, pad)?.pad_with_same(2, pad, pad))
}

fn divide(count: usize, size: usize, what: &str) -> Result<usize> {
    let quotient = count.checked_div(size).filter(|_| count.is_multiple_of(size));
    quotient.ok_or_else(|| Error::Shape(format!("{count} {what} do not split into sets of {size}")))
}
