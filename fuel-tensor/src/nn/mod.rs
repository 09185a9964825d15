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
pub mod attention;
pub mod batch_norm;
pub mod conv;
mod dropout;
pub mod embedding;
pub mod encoding;
pub mod func;
pub mod group_norm;
pub mod init;
pub mod kv_cache;
pub mod layer_norm;
pub mod linear;
pub mod loss;
mod normalize;
pub mod ops;
pub mod optim;
mod pixels;
pub mod rnn;
pub mod rotary_emb;
pub mod sampling;
pub mod sequential;
mod sharded;
pub mod var_builder;
pub mod var_map;
mod weight_sources;

pub use activation::{Activation, PReLU, prelu};
pub use attention::{AttentionConfig, scaled_dot_product_attention};
pub use batch_norm::{BatchNorm, BatchNormConfig, batch_norm};
pub use conv::*;
pub use dropout::Dropout;
pub use embedding::{Embedding, embedding};
pub use func::{Func, FuncT, func, func_t};
pub use group_norm::{GroupNorm, group_norm};
pub use init::Init;
pub use layer_norm::{
    LayerNorm, LayerNormConfig, RmsNorm, layer_norm, layer_norm_no_bias, rms_norm,
};
pub use linear::{Linear, linear, linear_b, linear_no_bias};
pub use optim::{AdamW, Optimizer, ParamsAdamW, SGD};
pub use rnn::{GRU, GRUConfig, LSTM, LSTMConfig, RNN, gru, lstm};
pub use sequential::{Sequential, seq};
pub use var_builder::VarBuilder;
pub use var_map::VarMap;

pub use crate::{Module, ModuleT};
