//! The built-in sources of a [`VarBuilder`](super::VarBuilder).

use std::{borrow::Cow, collections::HashMap};

use super::{Init, VarBuilder, VarMap, var_builder::SimpleBackend};
use crate::{
    DType, Device, Error, Result, Shape, Tensor, Var,
    lazy::Call,
    near_matches::missing_tensor,
    npy::NpzTensors,
    safetensors::{InMemory, MmapedSafetensors},
};

impl SimpleBackend for HashMap<String, Tensor> {
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        let tensor = self.get(name).ok_or_else(|| missing_tensor(name, self.keys().cloned()))?;
        if tensor.is_variable() && tensor.device() == dev {
            // Any op would leave its later updates behind.
            return Var::from_tensor(tensor)?.as_dtype(dtype);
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

impl SimpleBackend for NpzTensors {
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.load(Call::to("get"), name)?.to_device(dev)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.contains(name)
    }
}

impl SimpleBackend for VarMap {
    fn get(&self, s: Shape, name: &str, hints: Init, dtype: DType, dev: &Device) -> Result<Tensor> {
        VarMap::get(self, s, name, hints, dtype, dev)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.existing(name, dtype, dev)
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

/// Turns the name that a model asks for into the one that its source has.
pub trait Renamer {
    /// The source's name for `v`.
    fn rename(&self, v: &str) -> Cow<'_, str>;
}

impl Renamer for Box<dyn Fn(&str) -> String + Sync + Send> {
    fn rename(&self, v: &str) -> Cow<'_, str> {
        self(v).into()
    }
}

/// A builder's weights under other names.
pub struct Rename<'a, R: Renamer> {
    inner: VarBuilder<'a>,
    renamer: R,
}

impl<'a, R: Renamer> Rename<'a, R> {
    /// The source that looks each name up in `inner`, under its prefix, as `renamer` gives it.
    pub fn new(inner: VarBuilder<'a>, renamer: R) -> Self {
        Self { inner, renamer }
    }

    fn inner(&self, dtype: DType, device: &Device) -> VarBuilder<'a> {
        self.inner.to_dtype(dtype).set_device(device.clone())
    }
}

impl<R: Renamer + Send + Sync> SimpleBackend for Rename<'_, R> {
    fn get(&self, s: Shape, name: &str, hints: Init, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.inner(dtype, dev).get_with_hints(s, &self.renamer.rename(name), hints)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.inner(dtype, dev).get_unchecked(&self.renamer.rename(name))
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.inner.contains_tensor(&self.renamer.rename(name))
    }
}
