//! Drawing from a model's output.

use super::ops::softmax_last_dim;
use crate::{Result, Tensor, lazy::Call, shape::Dim};

/// The `U32` index along axis `dim`, drawn with the probabilities `softmax(logits / temperature)`
/// from the device's random stream. A temperature of 0 or less gives the greatest logit's.
#[track_caller]
pub fn gumbel_softmax<D: Dim>(logits: &Tensor, temperature: f64, dim: D) -> Result<Tensor> {
    let call = Call::to("gumbel_softmax");
    call.expect_float(logits)?;
    let axis = call.axis(logits, dim)?;
    call.as_one(|| {
        if temperature <= 0. {
            return logits.argmax(axis);
        }
        let order: Vec<_> = (0..logits.rank()).filter(|&it| it != axis).chain([axis]).collect();
        let rows = logits.detach().to_dtype(logits.dtype().compute_type())?.permute(order)?;
        softmax_last_dim(&(rows / temperature)?)?.categorical()
    })
}
