//! Activation functions as layers.

use serde::{Deserialize, Serialize};

use super::{Init, VarBuilder, ops};
use crate::{Module, Result, Tensor, lazy::Call};

/// An activation function. It deserialises from the names in Hugging Face's `config.json` files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// [`Tensor::gelu_erf`].
    #[default]
    #[serde(alias = "gelu_python")]
    Gelu,
    /// [`Tensor::gelu`], the approximation with `tanh`.
    #[serde(alias = "gelu_new", alias = "gelu_fast", alias = "gelu_accurate")]
    NewGelu,
    /// The same as `NewGelu`.
    #[serde(alias = "gelu_pytorch_tanh")]
    GeluPytorchTanh,
    /// [`Tensor::relu`].
    Relu,
    /// The square of ReLU.
    Relu2,
    /// [`ops::relu6`].
    Relu6,
    /// [`Tensor::silu`].
    Silu,
    /// The same as `Silu`.
    Swish,
    /// [`Tensor::sigmoid`].
    Sigmoid,
    /// [`ops::hard_sigmoid`].
    #[serde(alias = "hard_sigmoid")]
    HardSigmoid,
    /// [`ops::hard_swish`].
    #[serde(alias = "hard_swish")]
    HardSwish,
    /// [`ops::swiglu`], which halves the last axis.
    Swiglu,
    /// [`ops::mish`].
    Mish,
    /// [`Tensor::elu`] with this `alpha`.
    Elu(f64),
    /// [`ops::leaky_relu`] with this slope.
    #[serde(alias = "leaky_relu")]
    LeakyRelu(f64),
}

impl Module for Activation {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        match *self {
            Self::Gelu => xs.gelu_erf(),
            Self::NewGelu | Self::GeluPytorchTanh => xs.gelu(),
            Self::Relu => xs.relu(),
            Self::Relu2 => xs.relu()?.sqr(),
            Self::Relu6 => ops::relu6(xs),
            Self::Silu | Self::Swish => xs.silu(),
            Self::Sigmoid => xs.sigmoid(),
            Self::HardSigmoid => ops::hard_sigmoid(xs),
            Self::HardSwish => ops::hard_swish(xs),
            Self::Swiglu => ops::swiglu(xs),
            Self::Mish => ops::mish(xs),
            Self::Elu(alpha) => xs.elu(alpha),
            Self::LeakyRelu(slope) => ops::leaky_relu(xs, slope),
        }
    }
}

/// `x` where it is positive, else `x` times a learned slope.
#[derive(Clone, Debug)]
pub struct PReLU {
    weight: Tensor,
    is_scalar: bool,
}

impl PReLU {
    /// The layer with one slope if `is_scalar`, or else one for each channel on the second axis.
    pub fn new(weight: Tensor, is_scalar: bool) -> Self {
        Self { weight, is_scalar }
    }

    /// The slopes.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// Whether one slope serves all channels.
    pub fn is_scalar(&self) -> bool {
        self.is_scalar
    }
}

impl Module for PReLU {
    #[track_caller]
    fn forward(&self, xs: &Tensor) -> Result<Tensor> {
        let call = Call::to("prelu");
        call.expect_float(xs)?;
        call.as_one(|| {
            let slopes = match self.is_scalar {
                true => self.weight.reshape(())?,
                false => call.per_channel(&self.weight.flatten_all()?, xs)?,
            };
            xs.gt(0.)?.where_cond(xs, &(xs * slopes)?)
        })
    }
}

/// The layer of `vb`'s `weight`, which has `num_channels` slopes, or one for all if that is `None`.
#[track_caller]
pub fn prelu(num_channels: Option<usize>, vb: VarBuilder) -> Result<PReLU> {
    let slopes = num_channels.unwrap_or(1);
    let weight = vb.weight(Call::to("prelu"), slopes, "weight", Init::Const(0.25))?;
    Ok(PReLU::new(weight, num_channels.is_none()))
}
