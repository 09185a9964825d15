//! Limits on gradients. Like any op they read nothing, so a step stays one plan.

use crate::{DType, Error, Result, Tensor, backprop::GradStore, lazy::Call};

/// What PyTorch adds to the norm before it divides.
const NORM_GUARD: f64 = 1e-6;

/// Scales all gradients by one factor, so that their joint Euclidean norm is at most `max_norm`.
/// Returns the norm that they had, in `F32` unless one is `F64`.
///
/// ```
/// # use fuel_tensor::{Device, Var, nn::optim::clip_grad_norm};
/// let x = Var::new(&[1.5f32, 2.], &Device::cpu())?;
/// let mut grads = x.sqr()?.backward()?;
/// assert_eq!(clip_grad_norm(&mut grads, 1.)?.to_scalar::<f32>()?, 5.);
/// assert!((grads.get(&x).unwrap().norm()?.to_scalar::<f32>()? - 1.).abs() < 1e-6);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn clip_grad_norm(grads: &mut GradStore, max_norm: f64) -> Result<Tensor> {
    let call = Call::to("clip_grad_norm");
    call.expect_setting("max_norm", max_norm, 0.0..)?;
    call.as_one(|| {
        let norm = joint_norm(grads)?;
        let factor = ((&norm + NORM_GUARD)?.recip()? * max_norm)?.minimum(1.)?;
        grads.map(|gradient| {
            call.widened(gradient, |wide| {
                wide * factor.to_device(wide.device())?.to_dtype(wide.dtype())
            })
        })?;
        Ok(norm)
    })
}

/// Clamps each element of each gradient to `±limit`.
#[track_caller]
pub fn clip_grad_value(grads: &mut GradStore, limit: f64) -> Result<()> {
    let call = Call::to("clip_grad_value");
    call.expect_setting("limit", limit, 0.0..)?;
    call.as_one(|| grads.map(|gradient| gradient.clamp(-limit, limit)))
}

fn joint_norm(grads: &GradStore) -> Result<Tensor> {
    let gradients: Vec<&Tensor> = grads.in_order().collect();
    let Some(first) = gradients.first() else {
        return Err(Error::Argument("there are no gradients: the loss depends on no Var".into()));
    };
    let is_double = gradients.iter().any(|gradient| gradient.dtype() == DType::F64);
    let dtype = if is_double { DType::F64 } else { DType::F32 };
    let mut total = Tensor::zeros((), dtype, first.device())?;
    for gradient in &gradients {
        total = (total + gradient.to_dtype(dtype)?.sqr()?.sum_all()?.to_device(first.device()))?;
    }
    total.sqrt()
}
