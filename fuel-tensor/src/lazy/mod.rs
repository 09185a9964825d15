//! The lazy [`Tensor`].

mod random;

use fuel_core::{Origin, Result};
use fuel_graph::{Recorder, Value};

use crate::Device;

/// An immutable array on a device. Ops record what to do, and reading does it.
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
        let value = record(Recorder::new(device.runtime(), Origin::here(op)))?;
        Ok(Self { value, device: device.clone() })
    }

    /// The node of `other`, which must be on this tensor's device.
    #[inline]
    pub(crate) fn operand<'a>(&self, other: &'a Self, recorder: Recorder) -> Result<&'a Value> {
        if !self.device.same_device(&other.device) {
            return recorder.refuse(self.device.mismatch(&other.device));
        }
        Ok(&other.value)
    }
}
