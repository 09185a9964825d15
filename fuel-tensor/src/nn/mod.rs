//! Layers, and the weights that they are built from.
//!
//! ```
//! use fuel_tensor::nn::{self, Module, VarBuilder};
//! use fuel_tensor::{DType, Device, Tensor};
//!
//! let device = Device::cpu();
//! let weights = VarBuilder::zeros(DType::F32, &device);
//! let project = nn::linear(4, 2, weights.pp("project"))?;
//! let norm = nn::layer_norm(2, 1e-5, weights.pp("norm"))?;
//!
//! let batch = Tensor::ones((8, 4), DType::F32, &device)?;
//! assert_eq!(norm.forward(&project.forward(&batch)?.gelu()?)?.dims(), [8, 2]);
//! # Ok::<(), fuel_tensor::Error>(())
//! ```

pub mod activation;
pub mod embedding;
pub mod init;
pub mod layer_norm;
pub mod linear;
pub mod ops;
pub mod var_builder;
mod weight_sources;

pub use activation::Activation;
pub use embedding::{Embedding, embedding};
pub use init::Init;
pub use layer_norm::{
    LayerNorm, LayerNormConfig, RmsNorm, layer_norm, layer_norm_no_bias, rms_norm,
};
pub use linear::{Linear, linear, linear_b, linear_no_bias};
pub use var_builder::VarBuilder;

pub use crate::{Module, ModuleT};
