//! Rotary position embeddings, which turn pairs of features by an angle for each position.
//!
//! `cos` and `sin` are `[positions, depth / 2]`, or have a batch axis before those. Positions past
//! the input's are ignored. The result is rounded once.

use crate::{D, Error, Result, Tensor, lazy::Call};

#[derive(Clone, Copy)]
enum Pairs {
    Halves,
    Neighbours,
}

/// Turns `[batch, heads, positions, depth]`, pairing feature `i` with feature `i + depth / 2`.
///
/// ```
/// # use fuel_tensor::{Device, Tensor, nn::rotary_emb::rope};
/// let x = Tensor::new(&[1f32, 2.], &Device::cpu())?.reshape((1, 1, 1, 2))?;
/// let (cos, sin) = (Tensor::new(&[[0f32]], x.device())?, Tensor::new(&[[1f32]], x.device())?);
/// assert_eq!(rope(&x, &cos, &sin)?.flatten_all()?.to_vec1::<f32>()?, [-2., 1.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn rope(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    Call::to("rope").turn(xs, [cos, sin], Pairs::Halves, 2)
}

/// [`rope`], pairing feature `2i` with feature `2i + 1`.
#[track_caller]
pub fn rope_i(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    Call::to("rope_i").turn(xs, [cos, sin], Pairs::Neighbours, 2)
}

/// [`rope`] of `[batch, positions, heads, depth]`.
#[track_caller]
pub fn rope_thd(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    Call::to("rope_thd").turn(xs, [cos, sin], Pairs::Halves, 1)
}

// In candle, only the slow forms have gradients.
pub use self::{rope as rope_slow, rope_i as rope_i_slow};

impl Call {
    /// The positions are on axis `time` of `xs`, which is 1 or 2, and the heads on the other.
    fn turn(self, xs: &Tensor, tables: [&Tensor; 2], pairs: Pairs, time: usize) -> Result<Tensor> {
        self.expect_float(xs)?;
        self.as_one(|| {
            let (batch, first, second, depth) = xs.dims4()?;
            let (positions, half) = (xs.dims()[time], depth / 2);
            for table in tables {
                let (leading, size) = table.dims().split_last_chunk().unzip();
                if !(matches!(leading, Some([] | [1])) || leading == Some(&[batch]))
                    || !size.is_some_and(|&[rows, width]| rows >= positions && 2 * width == depth)
                {
                    let problem = format!("angles {} do not fit {}", table.shape(), xs.shape());
                    return Err(Error::Shape(problem));
                }
            }
            let x = xs.to_dtype(xs.dtype().compute_type())?;
            let (x, axis, len) = match pairs {
                Pairs::Halves => (x, 3, half),
                Pairs::Neighbours => (x.reshape((batch, first, second, half, 2))?, 4, 1),
            };
            let (a, b) = (x.narrow(axis, 0, len)?, x.narrow(axis, len, len)?);
            let [cos, sin] = tables.map(|table| {
                let used = self.widen_beside(xs, table)?.narrow(D::Minus2, 0, positions)?;
                let used = used.unsqueeze(D::Minus(time + 1))?;
                if axis == 4 { used.unsqueeze(D::Minus1)? } else { used }.broadcast_as(a.shape())
            });
            let (cos, sin) = (cos?, sin?);
            let turned = [(&a * &cos)? - (&b * &sin)?, (&a * &sin)? + (&b * &cos)?];
            let [a, b] = turned.map(|part| part?.to_dtype(xs.dtype()));
            Tensor::cat(&[a?, b?], axis)?.reshape(xs.shape())
        })
    }
}
