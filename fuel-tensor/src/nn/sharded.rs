//! Gives each process of a tensor-parallel model its slice of each weight.

use super::{
    var_builder::{Backend, VarBuilderArgs},
    var_map::expect_shape,
};
use crate::{DType, Device, Error, Result, Shape, Tensor, safetensors::MmapedSafetensors};

/// Mapped files, from which each weight is taken as a [`Shard`] says.
pub struct ShardedSafeTensors(pub(crate) MmapedSafetensors);

/// A builder whose hints are [`Shard`]s.
pub type ShardedVarBuilder<'a> = VarBuilderArgs<'a, ShardedSafeTensors>;

/// One of several equal slices of a weight. The default is the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// The axis that is cut.
    pub dim: usize,
    /// Which slice, from 0.
    pub rank: usize,
    /// How many slices there are.
    pub world_size: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { dim: 0, rank: 0, world_size: 1 }
    }
}

impl Backend for ShardedSafeTensors {
    type Hints = Shard;

    /// The shape `s` is checked only of a whole weight.
    fn get(&self, s: Shape, name: &str, h: Shard, dtype: DType, dev: &Device) -> Result<Tensor> {
        let (Shard { dim, rank, world_size }, whole) = (h, self.0.load(name, &Device::Cpu)?);
        let slice = if world_size == 1 && rank == 0 {
            expect_shape(name, whole.shape(), &s)?;
            whole
        } else {
            let size = whole.dim(dim)?;
            if rank >= world_size || !size.is_multiple_of(world_size) {
                return Err(Error::Shape(format!(
                    "`{name}` of shape {} has no slice {rank} of {world_size} on axis {dim}",
                    whole.shape()
                )));
            }
            whole.narrow(dim, rank * (size / world_size), size / world_size)?
        };
        slice.to_device(dev)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.0.load(name, dev)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.contains(name)
    }
}
