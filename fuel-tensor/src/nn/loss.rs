//! Losses. Each is the mean over its batch as a 0-d tensor, rounded once.

use super::ops::{log_softmax, softmax, softplus};
use crate::{DType, Error, Result, Tensor, lazy::Call};

/// The negative log-likelihood of the integer labels `target`, `[batch]`, under the
/// log-probabilities `inp`, `[batch, classes]`. A label out of range fails at the read.
#[track_caller]
pub fn nll(inp: &Tensor, target: &Tensor) -> Result<Tensor> {
    let call = Call::to("nll");
    call.expect_labels(inp, target)?;
    call.mean_of(inp, |x| x.gather(&target.unsqueeze(1)?, 1)?.neg())
}

/// [`nll`] of the [`log_softmax`] of the logits `inp`.
///
/// ```
/// # use fuel_tensor::{Device, Tensor, nn::loss::cross_entropy};
/// let logits = Tensor::new(&[[5f32, 5.]], &Device::cpu())?;
/// let label = Tensor::new(&[1u32], &Device::cpu())?;
/// assert_eq!(cross_entropy(&logits, &label)?.to_scalar::<f32>()?, 2f32.ln());
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(inp: &Tensor, target: &Tensor) -> Result<Tensor> {
    let call = Call::to("cross_entropy");
    call.expect_labels(inp, target)?;
    call.mean_of(inp, |logits| {
        let (x, labels) = (logits.detach(), target.unsqueeze(1)?);
        if x.elem_count() == 0 {
            return log_softmax(logits, 1)?.gather(&labels, 1);
        }
        // Only one logit of each row is picked, so neither pass stores the log-probabilities.
        let greatest = x.max_keepdim(1)?;
        let log_sum = call.log_sum_exp_unshifted(&(&x - &greatest)?, &[1])?;
        let losses = (log_sum - (x.gather(&labels, 1)? - greatest)?)?;
        let rule = move |g: &Tensor, [x, labels]: [&Tensor; 2]| {
            let classes = call.positions((1, x.dims()[1]), x.device())?.to_dtype(DType::U32)?;
            // Gathering checks the labels, for a program that never reads the loss.
            let labels = classes.gather(&labels.t()?, 1)?.t()?;
            (softmax(x, 1)? - classes.eq(&labels)?.to_dtype(x.dtype())?)? * g
        };
        Ok(call.derive(&losses).by(logits, [logits, &labels], rule).finish())
    })
}

/// The squared error.
#[track_caller]
pub fn mse(inp: &Tensor, target: &Tensor) -> Result<Tensor> {
    Call::to("mse").mean_of_pairs(inp, target, |x, target| (x - target)?.sqr())
}

/// The absolute error.
#[track_caller]
pub fn l1(inp: &Tensor, target: &Tensor) -> Result<Tensor> {
    Call::to("l1").mean_of_pairs(inp, target, |x, target| (x - target)?.abs())
}

/// Half the squared error up to an error of `delta`, and rising in a straight line from there.
#[track_caller]
pub fn huber(inp: &Tensor, target: &Tensor, delta: f64) -> Result<Tensor> {
    let call = Call::to("huber");
    if delta <= 0. || delta.is_nan() {
        return call.refuse(Error::Argument(format!("delta must be above 0, got {delta}")));
    }
    call.mean_of_pairs(inp, target, |x, target| {
        let error = (x - target)?;
        let slope = error.clamp(-delta, delta)?;
        (error - (&slope * 0.5)?)? * slope
    })
}

/// The cross-entropy of the probabilities `target` and the sigmoid of `inp`, without overflow.
#[track_caller]
pub fn binary_cross_entropy_with_logit(inp: &Tensor, target: &Tensor) -> Result<Tensor> {
    Call::to("binary_cross_entropy_with_logit")
        .mean_of_pairs(inp, target, |x, target| ((1. - target)? * x)? + softplus(&x.neg()?)?)
}

impl Call {
    fn expect_labels(self, x: &Tensor, labels: &Tensor) -> Result<()> {
        if x.rank() != 2 || labels.dims() != &x.dims()[..1] {
            let (x, labels) = (x.shape(), labels.shape());
            let problem = format!("expected [batch, classes] and [batch], got {x} and {labels}");
            return self.refuse(Error::Shape(problem));
        }
        Ok(())
    }

    fn mean_of(self, x: &Tensor, losses: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        self.as_one(|| self.widened_float(x, |x| losses(x)?.mean_all()))
    }

    /// Broadcasting is refused: `[n, 1]` against `[n]` would train on the wrong loss unnoticed.
    fn mean_of_pairs(
        self,
        x: &Tensor,
        target: &Tensor,
        losses: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.expect_alike(x, target)?;
        self.mean_of(x, |wide| losses(wide, &self.widen_beside(x, target)?))
    }
}
