//! The lazy [`Tensor`], with a file for each family of ops.
//!
//! An op starts a `Call`, which remembers its name and the user's line, and builds its result from
//! the primitives in `call.rs`.

mod assemble;
mod binary;
mod call;
mod convert;
mod display;
mod from_host;
mod gather;
mod generate;
mod index;
mod matmul;
mod operators;
mod properties;
mod random;
mod read;
mod reduce;
mod reshape;
mod unary;
mod views;

use fuel_core::Result;
use fuel_graph::{Recorder, Value};

pub(crate) use call::Call;
pub(crate) use from_host::read_aligned;
pub use index::{IndexOp, TensorIndexer};
pub use read::eval;

use crate::Device;

/// An immutable array on a device. Ops record what to do, and reading does it.
///
/// Cloning one is cheap, and any thread may use it.
#[derive(Clone)]
pub struct Tensor {
    value: Value,
    device: Device,
}

impl Tensor {
    /// The tensor that the public op `op` records on `device`.
    #[track_caller]
    #[inline]
    pub(crate) fn record(
        op: &'static str,
        device: &Device,
        record: impl FnOnce(Recorder) -> Result<Value>,
    ) -> Result<Self> {
        Call::to(op).record(device, record)
    }
}

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}
