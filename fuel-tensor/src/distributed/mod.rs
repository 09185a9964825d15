//! Training across devices and machines. `docs/distributed.md` is the guide.
//!
//! ```
//! use fuel_tensor::distributed::{DataParallel, ProcessGroup};
//! use fuel_tensor::nn::{self, AdamW, VarBuilder, VarMap};
//! use fuel_tensor::{DType, Error, Module, Tensor};
//!
//! ProcessGroup::launch(|group| {
//!     let (device, weights) = (group.device(), VarMap::new());
//!     let model = nn::linear(1, 1, VarBuilder::from_varmap(&weights, DType::F32, device))?;
//!     let mut optimizer = DataParallel::new(group, &weights, |vars| AdamW::new_lr(vars, 0.1))?;
//!
//!     let batch = Tensor::arange(0f32, 10., device)?.unsqueeze(1)?;
//!     let own = group.shard(10);
//!     let x = batch.narrow(0, own.start, own.len())?;
//!     let loss = nn::loss::mse(&model.forward(&x)?, &(&x * 2.)?)?;
//!     optimizer.backward_step(&loss, own.len())
//! })?;
//! # Ok::<(), Error>(())
//! ```

mod buckets;
mod collectives;
#[cfg(feature = "mpi")]
mod cores;
mod data_parallel;
mod group;
mod launch;
mod launcher;
mod member;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
mod streams;
mod threads;
mod transport;
mod watchdog;

pub use collectives::ReduceOp;
pub use data_parallel::{Averaged, DataParallel};
pub use group::ProcessGroup;
pub(crate) use launcher::launched_rank;
pub use transport::Transport;
