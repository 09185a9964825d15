//! Functions that networks are made of. Each is one op, and so rounds to its dtype once.

use fuel_core::kernel::{
    BinaryOp::{Mul, Sub},
    CompareOp,
    ReduceOp::{Max, Sum},
    UnaryOp::{Exp, Recip, Silu},
};

// In candle, only the slow forms have gradients.
pub use self::{layer_norm as layer_norm_slow, rms_norm as rms_norm_slow};
use super::LayerNorm;
pub use super::{
    attention::sdpa,
    dropout::{Dropout, dropout},
    pixels::{pixel_shuffle, pixel_unshuffle, replication_pad2d},
};
use crate::{D, Error, Module, Result, Tensor, lazy::Call, shape::Dim};

/// `eˣ / Σ eˣ` along axis `dim`, without overflow. A row of only −∞ gives NaN.
///
/// ```
/// # use fuel_tensor::{D, Device, Tensor, nn::ops::softmax};
/// let scores = Tensor::new(&[1000f32, 1000., f32::NEG_INFINITY], &Device::cpu())?;
/// assert_eq!(softmax(&scores, D::Minus1)?.to_vec1::<f32>()?, [0.5, 0.5, 0.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn softmax<D: Dim>(xs: &Tensor, dim: D) -> Result<Tensor> {
    Call::to("softmax").softmax(xs, dim)
}

/// [`softmax`] along the last axis.
#[track_caller]
pub fn softmax_last_dim(xs: &Tensor) -> Result<Tensor> {
    Call::to("softmax_last_dim").softmax(xs, D::Minus1)
}

/// The logarithm of [`softmax`], finite even where that underflows.
#[track_caller]
pub fn log_softmax<D: Dim>(xs: &Tensor, d: D) -> Result<Tensor> {
    let call = Call::to("log_softmax");
    let axes = call.axes_to_reduce(xs, d)?;
    let y = call.below_maximum(xs, &axes, |x| {
        call.binary(Sub, x, &call.log_sum_exp_unshifted(x, &axes)?)
    })?;
    let rule = move |g: &Tensor, [y]: [&Tensor; 1]| g - y.exp()? * call.reduce(Sum, g, &axes);
    Ok(call.derive(&y).widened_by(xs, [&y], rule).finish())
}

/// [`LayerNorm`] with the weight `alpha` and the bias `beta`.
#[track_caller]
pub fn layer_norm(xs: &Tensor, alpha: &Tensor, beta: &Tensor, eps: f32) -> Result<Tensor> {
    LayerNorm::new(alpha.clone(), beta.clone(), eps.into()).forward(xs)
}

/// [`RmsNorm`](super::RmsNorm) with the weight `alpha`.
#[track_caller]
pub fn rms_norm(xs: &Tensor, alpha: &Tensor, eps: f32) -> Result<Tensor> {
    LayerNorm::rms_norm(alpha.clone(), eps.into()).forward(xs)
}

/// `1 / (1 + e⁻ˣ)`.
#[track_caller]
pub fn sigmoid(xs: &Tensor) -> Result<Tensor> {
    xs.sigmoid()
}

/// `x · sigmoid(x)`.
#[track_caller]
pub fn silu(xs: &Tensor) -> Result<Tensor> {
    xs.silu()
}

/// `x` where it is positive, else `x · negative_slope`.
#[track_caller]
pub fn leaky_relu(xs: &Tensor, negative_slope: f64) -> Result<Tensor> {
    let call = Call::to("leaky_relu");
    call.expect_float(xs)?;
    call.select(&call.compare(CompareOp::Gt, xs, 0.)?, xs, &call.binary(Mul, xs, negative_slope)?)
}

/// `gamma` times [`Tensor::elu`].
#[track_caller]
pub fn selu(xs: &Tensor, alpha: f32, gamma: f32) -> Result<Tensor> {
    Call::to("selu").formula(xs, |x| x.elu(alpha.into())? * f64::from(gamma))
}

/// `clamp(x, 0, 6)`.
#[track_caller]
pub fn relu6(xs: &Tensor) -> Result<Tensor> {
    Call::to("relu6").clamp(xs, 0, 6)
}

/// `relu6(x + 3) / 6`.
#[track_caller]
pub fn hard_sigmoid(xs: &Tensor) -> Result<Tensor> {
    Call::to("hard_sigmoid").formula(xs, |x| relu6(&(x + 3.)?)? / 6.)
}

/// `x · hard_sigmoid(x)`.
#[track_caller]
pub fn hard_swish(xs: &Tensor) -> Result<Tensor> {
    Call::to("hard_swish").formula(xs, |x| x * hard_sigmoid(x))
}

/// `log(1 + eˣ)`, without overflow.
#[track_caller]
pub fn softplus(xs: &Tensor) -> Result<Tensor> {
    let call = Call::to("softplus");
    let y = call.formula(&xs.detach(), |x| x.relu()? + x.abs()?.neg()?.exp()?.log1p())?;
    Ok(call.derive(&y).widened_by(xs, [xs], |g, [x]| g * x.sigmoid()).finish())
}

/// `x · tanh(softplus(x))`.
#[track_caller]
pub fn mish(xs: &Tensor) -> Result<Tensor> {
    Call::to("mish").formula(xs, |x| x * softplus(x)?.tanh())
}

/// [`silu`] of the first half of the last axis, times the second half.
#[track_caller]
pub fn swiglu(xs: &Tensor) -> Result<Tensor> {
    let call = Call::to("swiglu");
    let axis = call.axis(xs, D::Minus1)?;
    if !xs.dims()[axis].is_multiple_of(2) {
        return call.refuse(Error::Shape(format!("the last axis of {} is odd", xs.shape())));
    }
    let half = xs.dims()[axis] / 2;
    call.widened_float(xs, |x| {
        let gate = call.unary(Silu, &call.narrow(x, axis, 0, half)?)?;
        call.binary(Mul, &gate, &call.narrow(x, axis, half, half)?)
    })
}

/// The layer that passes its input through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity;

impl Identity {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

impl Module for Identity {
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        Ok(xs.unchanged())
    }
}

impl Call {
    /// The planner recognises this spelling in attention.
    fn softmax(self, x: &Tensor, dim: impl Dim) -> Result<Tensor> {
        let axes = self.axes_to_reduce(x, dim)?;
        let y = self.below_maximum(x, &axes, |shifted| {
            let weights = self.unary(Exp, shifted)?;
            self.binary(Mul, &weights, &self.unary(Recip, &self.reduce(Sum, &weights, &axes)?)?)
        })?;
        let rule =
            move |g: &Tensor, [y]: [&Tensor; 1]| y * (g - self.reduce(Sum, &(g * y)?, &axes));
        Ok(self.derive(&y).widened_by(x, [&y], rule).finish())
    }

    /// What `finish` makes of `x − max x` along `axes`, whose exponentials cannot overflow. The
    /// caller gives it its gradient.
    fn below_maximum(
        self,
        x: &Tensor,
        axes: &[usize],
        finish: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.widened_float(&x.detach(), |x| match x.elem_count() {
            0 => Ok(x.unchanged()),
            _ => finish(&self.centre(Max, x, axes)?),
        })
    }

    /// A function of floats that is written in public ops.
    fn formula(self, x: &Tensor, steps: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        self.as_one(|| self.widened_float(x, steps))
    }
}
