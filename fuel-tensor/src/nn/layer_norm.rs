//! Normalisation over the last axis.

use fuel_core::kernel::BinaryOp::{Add, Mul};

use super::{VarBuilder, init};
use crate::{D, Module, Result, Tensor, lazy::Call};

/// The settings of a [`LayerNorm`]. An `f64` converts to the default ones with that `eps`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNormConfig {
    /// Added to the variance; 1e-5 by default.
    pub eps: f64,
    /// Whether to subtract the mean, as by default. If not, this is an RMS norm.
    pub remove_mean: bool,
    /// Whether there is a bias, as by default. There is always a weight.
    pub affine: bool,
}

impl Default for LayerNormConfig {
    fn default() -> Self {
        1e-5.into()
    }
}

impl From<f64> for LayerNormConfig {
    fn from(eps: f64) -> Self {
        Self { eps, remove_mean: true, affine: true }
    }
}

/// `(x − mean) / √(variance + eps) · weight + bias` over the last axis, rounded once.
///
/// ```
/// # use fuel_tensor::{Device, Module, Tensor, nn::LayerNorm};
/// let norm = LayerNorm::new_no_bias(Tensor::new(&[1f32, 3.], &Device::cpu())?, 0.);
/// let x = Tensor::new(&[10f32, 14.], &Device::cpu())?;
/// assert_eq!(norm.forward(&x)?.to_vec1::<f32>()?, [-1., 3.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LayerNorm {
    weight: Tensor,
    bias: Option<Tensor>,
    remove_mean: bool,
    eps: f64,
}

impl LayerNorm {
    /// The norm with this weight and bias.
    pub fn new(weight: Tensor, bias: Tensor, eps: f64) -> Self {
        Self { bias: Some(bias), ..Self::new_no_bias(weight, eps) }
    }

    /// The norm with this weight and no bias.
    pub fn new_no_bias(weight: Tensor, eps: f64) -> Self {
        Self { weight, bias: None, remove_mean: true, eps }
    }

    /// The norm with this weight and no bias that leaves the mean in.
    pub fn rms_norm(weight: Tensor, eps: f64) -> Self {
        Self { remove_mean: false, ..Self::new_no_bias(weight, eps) }
    }

    /// The weight.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, if there is one.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// What is added to the variance.
    pub fn eps(&self) -> f64 {
        self.eps
    }

    /// Whether the mean is subtracted.
    pub fn remove_mean(&self) -> bool {
        self.remove_mean
    }

    fn load(call: Call, size: usize, config: LayerNormConfig, vb: VarBuilder) -> Result<Self> {
        // Checkpoints converted from TensorFlow have the older names.
        let parameter = |name, older_name, init| {
            let is_older = !vb.contains_tensor(name) && vb.contains_tensor(older_name);
            vb.weight(call, size, if is_older { older_name } else { name }, init)
        };
        let LayerNormConfig { eps, remove_mean, affine } = config;
        let weight = parameter("weight", "gamma", init::ONE)?;
        let bias = affine.then(|| parameter("bias", "beta", init::ZERO)).transpose()?;
        Ok(Self { weight, bias, remove_mean, eps })
    }
}

impl Module for LayerNorm {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        let call = Call::to(if self.remove_mean { "layer_norm" } else { "rms_norm" });
        let axis = [call.axis(xs, D::Minus1)?];
        call.widened_float(xs, |x| {
            let normal = call.normalize(x, &axis, self.remove_mean, self.eps)?.values;
            let scaled = call.binary(Mul, &normal, &call.widen_beside(xs, &self.weight)?)?;
            match &self.bias {
                Some(bias) => call.binary(Add, &scaled, &call.widen_beside(xs, bias)?),
                None => Ok(scaled),
            }
        })
    }
}

/// The norm of `vb`'s `weight` and `bias`, or else its `gamma` and `beta`.
#[track_caller]
pub fn layer_norm<C: Into<LayerNormConfig>>(
    size: usize,
    config: C,
    vb: VarBuilder,
) -> Result<LayerNorm> {
    LayerNorm::load(Call::to("layer_norm"), size, config.into(), vb)
}

/// [`layer_norm`] without a bias.
#[track_caller]
pub fn layer_norm_no_bias(size: usize, eps: f64, vb: VarBuilder) -> Result<LayerNorm> {
    let config = LayerNormConfig { eps, remove_mean: true, affine: false };
    LayerNorm::load(Call::to("layer_norm_no_bias"), size, config, vb)
}

/// `x / √(mean(x²) + eps) · weight` over the last axis, rounded once.
#[derive(Clone, Debug)]
pub struct RmsNorm(LayerNorm);

impl RmsNorm {
    /// The norm with this weight.
    pub fn new(weight: Tensor, eps: f64) -> Self {
        Self(LayerNorm::rms_norm(weight, eps))
    }

    /// The same norm, as a [`LayerNorm`] that leaves the mean in.
    pub fn into_inner(self) -> LayerNorm {
        self.0
    }

    /// The weight.
    pub fn weight(&self) -> &Tensor {
        self.0.weight()
    }

    /// What is added to the mean square.
    pub fn eps(&self) -> f64 {
        self.0.eps()
    }

    /// The same as `forward`. In candle, only this form has a gradient.
    #[track_caller]
    pub fn forward_diff(&self, xs: &Tensor) -> Result<Tensor> {
        self.forward(xs)
    }
}

impl Module for RmsNorm {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        self.0.forward(xs)
    }
}

/// The RMS norm of `vb`'s `weight`.
#[track_caller]
pub fn rms_norm(size: usize, eps: f64, vb: VarBuilder) -> Result<RmsNorm> {
    let config = LayerNormConfig { eps, remove_mean: false, affine: false };
    LayerNorm::load(Call::to("rms_norm"), size, config, vb).map(RmsNorm)
}
