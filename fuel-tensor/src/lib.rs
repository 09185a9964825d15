//! Lazy, fused tensors with pluggable device backends.
//!
//! ```
//! use fuel_tensor::{DType, Device, Tensor};
//!
//! let zeros = Tensor::zeros((2, 3), DType::F32, &Device::cpu())?;
//! let sums = (zeros + 2.)?.sqr()?.sum(1)?; // Recorded, and not yet computed.
//! assert_eq!(sums.to_vec1::<f32>()?, [12., 12.]); // Fused and run by the read.
//! # Ok::<(), fuel_tensor::Error>(())
//! ```
//!
//! Names and signatures follow candle, and values follow PyTorch. Start at [`Tensor`].

mod atomic_file;
pub mod backend;
pub mod backprop;
pub mod conv;
mod device;
pub mod distributed;
pub mod error;
pub mod inspect;
pub mod lazy;
mod module;
mod near_matches;
pub mod nn;
pub mod npy;
pub mod op;
pub mod safetensors;
pub mod scalar;
pub mod streaming;
mod tolerant;
mod user_op;
pub mod utils;

pub use backprop::{TensorId, Var, no_grad};
pub use conv::ToUsize2;
pub use device::{Device, DeviceCapabilities, DeviceType};
#[cfg(feature = "cuda")]
pub use fuel_backends::cuda::CudaDevice;
pub use fuel_core::{
    Context, D, DType, Error, Fault, FloatDType, IntDType, NdArray, Requirement, Result, Shape,
    WithDType,
    backend::{DeviceLocation, Precision},
    bail, shape,
};
pub use fuel_graph::{Checking, Counters, RandomStream};
pub use half::{bf16, f16};
pub use inspect::explain;
pub use lazy::{IndexOp, Tensor, TensorIndexer, eval};
pub use module::{Module, ModuleT};
pub use streaming::{StreamTensor, StreamingBinOp, StreamingModule};
pub use user_op::UserOp;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
