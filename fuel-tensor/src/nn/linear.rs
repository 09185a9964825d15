//! The fully connected layer.

use fuel_core::{kernel::BinaryOp, shape::element_count};

use super::{Init, VarBuilder, init};
use crate::{Error, Module, Result, Shape, Tensor, lazy::Call};

/// `x · weightᵀ + bias` over the last axis of `x`, rounded once.
///
/// ```
/// # use fuel_tensor::{Device, Module, Tensor, nn::Linear};
/// let weight = Tensor::new(&[[1f32, 2.], [3., 4.], [5., 6.]], &Device::cpu())?;
/// let x = Tensor::new(&[[10f32, 1.]], &Device::cpu())?;
/// assert_eq!(Linear::new(weight, None).forward(&x)?.to_vec2::<f32>()?, [[12., 34., 56.]]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// The layer with this `[outputs, inputs]` weight and `[outputs]` bias.
    pub fn new(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self { weight, bias }
    }

    /// The `[outputs, inputs]` weight.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, if there is one.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    fn load(call: Call, inputs: usize, outputs: usize, bias: bool, vb: VarBuilder) -> Result<Self> {
        let weight = vb.weight(call, (outputs, inputs), "weight", init::DEFAULT_KAIMING_NORMAL)?;
        let bound = (inputs as f64).sqrt().recip();
        let bias_init = Init::Uniform { lo: -bound, up: bound };
        let bias = bias.then(|| vb.weight(call, outputs, "bias", bias_init)).transpose()?;
        Ok(Self { weight, bias })
    }
}

impl Module for Linear {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        let call = Call::to("linear");
        let Some(bias) = &self.bias else { return project(call, xs, &self.weight) };
        let (weight, bias) = (call.widen_beside(xs, &self.weight)?, call.widen_beside(xs, bias)?);
        call.widened(xs, |x| call.binary(BinaryOp::Add, &project(call, x, &weight)?, &bias))
    }
}

/// Folds the leading axes into the rows, as one large product is faster than a batch of small ones.
fn project(call: Call, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    match (x.dims().split_last(), weight.dims()) {
        (Some((&width, leading)), &[outputs, inputs]) if width == inputs => {
            let rows = call.reshape(x, (element_count(leading), inputs))?;
            let product = call.matmul(&rows, &call.transpose(weight, 0, 1)?)?;
            call.reshape(&product, Shape::from(leading).extend(&[outputs]))
        }
        _ => {
            let (x, weight) = (x.shape(), weight.shape());
            call.refuse(Error::Shape(format!("input {x} does not fit weight {weight}")))
        }
    }
}

/// The layer of `vb`'s `weight` and `bias`.
#[track_caller]
pub fn linear(in_dim: usize, out_dim: usize, vb: VarBuilder) -> Result<Linear> {
    Linear::load(Call::to("linear"), in_dim, out_dim, true, vb)
}

/// The layer of `vb`'s `weight`.
#[track_caller]
pub fn linear_no_bias(in_dim: usize, out_dim: usize, vb: VarBuilder) -> Result<Linear> {
    Linear::load(Call::to("linear_no_bias"), in_dim, out_dim, false, vb)
}

/// [`linear`] if `bias` is set, else [`linear_no_bias`].
#[track_caller]
pub fn linear_b(in_dim: usize, out_dim: usize, bias: bool, vb: VarBuilder) -> Result<Linear> {
    Linear::load(Call::to("linear_b"), in_dim, out_dim, bias, vb)
}
