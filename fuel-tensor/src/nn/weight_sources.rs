//! The built-in sources of a [`VarBuilder`](super::VarBuilder).

use std::{collections::HashMap, sync::Arc};

use super::{Init, var_builder::SimpleBackend};
use crate::{
    DType, Device, Error, Result, Shape, Tensor,
    near_matches::missing_tensor,
    safetensors::{InMemory, MmapedSafetensors},
};

impl SimpleBackend for HashMap<String, Tensor> {
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        let tensor = self.get(name).ok_or_else(|| missing_tensor(name, self.keys().cloned()))?;
        if tensor.dtype() == dtype && tensor.device() == dev {
            // Any op would leave a `Var`'s later updates behind.
            return Ok(tensor.clone());
        }
        tensor.to_device(dev)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.contains_key(name)
    }
}

impl SimpleBackend for MmapedSafetensors {
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.load(name, dev)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.contains(name)
    }
}

impl<B: AsRef<[u8]> + Send + Sync> SimpleBackend for InMemory<B> {
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.load(name, dev)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.contains(name)
    }
}

pub(super) struct Zeros;

impl SimpleBackend for Zeros {
    fn get(&self, s: Shape, _: &str, _: Init, dtype: DType, dev: &Device) -> Result<Tensor> {
        Tensor::zeros(s, dtype, dev)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        Err(Error::Argument(format!("a source of zeros needs the shape of `{name}`")))
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

pub(super) struct Renamed<'a, F> {
    pub source: Arc<dyn SimpleBackend + 'a>,
    pub rename: F,
}

impl<F: Fn(&str) -> String + Send + Sync> SimpleBackend for Renamed<'_, F> {
    fn get(&self, s: Shape, name: &str, hints: Init, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.source.get(s, &(self.rename)(name), hints, dtype, dev)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.source.get_unchecked(&(self.rename)(name), dtype, dev)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.source.contains_tensor(&(self.rename)(name))
    }
}
