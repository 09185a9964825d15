//! Labels as vectors.

use crate::{Error, Result, Tensor, WithDType, lazy::Call};

/// For each of the integer `indices`, `depth` elements on a new last axis: `on_value` at that index
/// and `off_value` elsewhere. An index of −1 gives only `off_value`, and any other that is out of
/// range fails at the read.
///
/// ```
/// # use fuel_tensor::{Device, Tensor, nn::encoding::one_hot};
/// let labels = Tensor::new(&[2i64, -1], &Device::cpu())?;
/// assert_eq!(one_hot(labels, 3, 1u8, 0)?.to_vec2::<u8>()?, [[0, 0, 1], [0, 0, 0]]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn one_hot<D: WithDType>(
    indices: Tensor,
    depth: usize,
    on_value: D,
    off_value: D,
) -> Result<Tensor> {
    Call::to("one_hot").as_one(|| {
        if indices.dtype().is_float() {
            return Err(Error::DType(format!("indices must be integers, got {}", indices.dtype())));
        }
        let (axis, device) = (indices.rank(), indices.device());
        let off = Tensor::full(off_value, indices.shape().clone().extend(&[depth]), device)?;
        let indices = indices.unsqueeze(axis)?;
        let is_absent = indices.eq(-1)?;
        let marks = Tensor::full(on_value, indices.shape(), device)?;
        let marks = marks.masked_fill(&is_absent, off_value)?;
        off.scatter(&indices.masked_fill(&is_absent, 0)?, &marks, axis)
    })
}
