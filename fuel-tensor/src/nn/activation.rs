//! Activation functions chosen by name.

use serde::{Deserialize, Serialize};

use super::ops;
use crate::{Module, Result, Tensor};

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
    /// ReLU, capped at 6.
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
            Self::Relu6 => xs.clamp(0., 6.),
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
