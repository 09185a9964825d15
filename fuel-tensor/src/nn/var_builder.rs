//! Finds a model's weights by name.

use std::{collections::HashMap, marker::PhantomData, path::Path, sync::Arc};

use super::{Init, VarMap, var_map::expect_shape, weight_sources::Zeros};
pub use super::{
    sharded::{Shard, ShardedSafeTensors, ShardedVarBuilder},
    weight_sources::{Rename, Renamer},
};
use crate::{
    DType, Device, Result, Shape, Tensor,
    lazy::Call,
    npy::NpzTensors,
    safetensors::{BufferedSafetensors, SliceSafetensors},
};

/// A source of weights, by their full names.
pub trait SimpleBackend: Send + Sync {
    /// The weight `name`, which must have the shape `s`. A source that creates weights overrides
    /// this, and starts them as `_hints` says.
    fn get(
        &self,
        s: Shape,
        name: &str,
        _hints: Init,
        dtype: DType,
        dev: &Device,
    ) -> Result<Tensor> {
        let found = self.get_unchecked(name, dtype, dev)?;
        expect_shape(name, found.shape(), &s).map(|()| found)
    }

    /// The weight `name`, whatever its shape.
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor>;

    /// Whether the source has the weight `name`.
    fn contains_tensor(&self, name: &str) -> bool;
}

/// A [`SimpleBackend`] that takes hints of its own kind.
pub trait Backend: Send + Sync {
    /// What a request says besides the shape and the name.
    type Hints: Default;

    /// The weight `name`, which must have the shape `s`.
    fn get(
        &self,
        s: Shape,
        name: &str,
        h: Self::Hints,
        dtype: DType,
        dev: &Device,
    ) -> Result<Tensor>;

    /// The weight `name`, whatever its shape.
    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor>;

    /// Whether the source has the weight `name`.
    fn contains_tensor(&self, name: &str) -> bool;
}

impl Backend for Box<dyn SimpleBackend + '_> {
    type Hints = Init;

    fn get(&self, s: Shape, name: &str, h: Init, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.as_ref().get(s, name, h, dtype, dev)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, dev: &Device) -> Result<Tensor> {
        self.as_ref().get_unchecked(name, dtype, dev)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.as_ref().contains_tensor(name)
    }
}

/// A source of weights, a place in the tree of their dotted names, and the dtype and device to give
/// them.
///
/// Every entry is converted to the builder's dtype, integers too: read those through
/// [`to_dtype`](VarBuilderArgs::to_dtype). A 16-bit weight asked for as `F32` stays 16 bits in memory.
///
/// ```
/// # use fuel_tensor::{DType, Device, Tensor, nn::VarBuilder};
/// let bias = Tensor::new(&[1f32, 2.], &Device::cpu())?;
/// let weights = [("layers.0.bias".to_owned(), bias)].into();
/// let root = VarBuilder::from_tensors(weights, DType::F32, &Device::cpu());
/// assert_eq!(root.pp("layers").pp(0).get(2, "bias")?.to_vec1::<f32>()?, [1., 2.]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
pub type VarBuilder<'a> = VarBuilderArgs<'a, Box<dyn SimpleBackend + 'a>>;

/// A [`VarBuilder`] over any [`Backend`].
pub struct VarBuilderArgs<'a, B: Backend> {
    source: Arc<B>,
    prefix: String,
    /// The dtype that weights are converted to.
    pub dtype: DType,
    device: Device,
    borrows: PhantomData<&'a ()>,
}

impl<B: Backend> Clone for VarBuilderArgs<'_, B> {
    fn clone(&self) -> Self {
        let (source, prefix) = (self.source.clone(), self.prefix.clone());
        Self {
            source,
            prefix,
            dtype: self.dtype,
            device: self.device.clone(),
            borrows: PhantomData,
        }
    }
}

impl<'a> VarBuilder<'a> {
    /// Weights from any source.
    pub fn from_backend(
        backend: Box<dyn SimpleBackend + 'a>,
        dtype: DType,
        device: Device,
    ) -> Self {
        Self::new_with_args(backend, dtype, &device)
    }

    /// Zeros, under every name.
    pub fn zeros(dtype: DType, dev: &Device) -> Self {
        Self::from_backend(Box::new(Zeros), dtype, dev.clone())
    }

    /// Weights from tensors by name.
    pub fn from_tensors(ts: HashMap<String, Tensor>, dtype: DType, dev: &Device) -> Self {
        Self::from_backend(Box::new(ts), dtype, dev.clone())
    }

    /// Trainable weights, which `varmap` creates when they are first asked for.
    pub fn from_varmap(varmap: &VarMap, dtype: DType, dev: &Device) -> Self {
        Self::from_backend(Box::new(varmap.clone()), dtype, dev.clone())
    }

    /// Weights read from an `.npz` file.
    #[track_caller]
    pub fn from_npz<P: AsRef<Path>>(p: P, dtype: DType, dev: &Device) -> Result<Self> {
        let file = Call::to("from_npz").check(NpzTensors::new(p))?;
        Ok(Self::from_backend(Box::new(file), dtype, dev.clone()))
    }

    /// Weights copied from the bytes of a safetensors file.
    #[track_caller]
    pub fn from_buffered_safetensors(data: Vec<u8>, dtype: DType, dev: &Device) -> Result<Self> {
        let file = Call::to("from_buffered_safetensors").check(BufferedSafetensors::new(data))?;
        Ok(Self::from_backend(Box::new(file), dtype, dev.clone()))
    }

    /// Weights copied from the borrowed bytes of a safetensors file.
    #[track_caller]
    pub fn from_slice_safetensors(data: &'a [u8], dtype: DType, dev: &Device) -> Result<Self> {
        let file = Call::to("from_slice_safetensors").check(SliceSafetensors::new(data))?;
        Ok(Self::from_backend(Box::new(file), dtype, dev.clone()))
    }

    /// This builder, passing each full name through `f` before looking it up.
    pub fn rename_f<F: Fn(&str) -> String + Sync + Send + 'static>(self, f: F) -> Self {
        self.rename(Box::new(f) as Box<dyn Fn(&str) -> String + Sync + Send>)
    }

    /// [`rename_f`](Self::rename_f), with a [`Renamer`].
    pub fn rename<R: Renamer + Send + Sync + 'a>(self, renamer: R) -> Self {
        Self { source: Arc::new(Box::new(Rename::new(self.root(), renamer))), ..self }
    }
}

impl<B: Backend> VarBuilderArgs<'_, B> {
    /// Weights from `backend`.
    pub fn new_with_args(backend: B, dtype: DType, dev: &Device) -> Self {
        let (source, prefix) = (Arc::new(backend), String::new());
        Self { source, prefix, dtype, device: dev.clone(), borrows: PhantomData }
    }

    /// What goes before the names asked for.
    pub fn prefix(&self) -> String {
        self.prefix.clone()
    }

    /// A builder with no prefix.
    pub fn root(&self) -> Self {
        self.set_prefix("")
    }

    /// A builder with `prefix` in place of this one's.
    pub fn set_prefix(&self, prefix: impl ToString) -> Self {
        Self { prefix: prefix.to_string(), ..self.clone() }
    }

    /// A builder one level further down, at `s`.
    pub fn push_prefix<S: ToString>(&self, s: S) -> Self {
        self.set_prefix(self.full_name(&s.to_string()))
    }

    /// [`push_prefix`](Self::push_prefix), for short.
    pub fn pp<S: ToString>(&self, s: S) -> Self {
        self.push_prefix(s)
    }

    /// The device that weights are put on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// This builder, putting weights on `device`.
    pub fn set_device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The dtype that weights are converted to.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// This builder, converting weights to `dtype`.
    pub fn set_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// A builder that converts weights to `dtype`.
    pub fn to_dtype(&self, dtype: DType) -> Self {
        self.clone().set_dtype(dtype)
    }

    /// Whether there is a weight `tensor_name` under the prefix.
    pub fn contains_tensor(&self, tensor_name: &str) -> bool {
        self.source.contains_tensor(&self.full_name(tensor_name))
    }

    /// The weight `name` under the prefix, which must have the shape `s`.
    #[track_caller]
    pub fn get<S: Into<Shape>>(&self, s: S, name: &str) -> Result<Tensor> {
        self.weight(Call::to("get"), s, name, B::Hints::default())
    }

    /// [`get`](Self::get), with how to start the weight if the source creates it.
    #[track_caller]
    pub fn get_with_hints<S: Into<Shape>>(
        &self,
        s: S,
        name: &str,
        hints: B::Hints,
    ) -> Result<Tensor> {
        self.weight(Call::to("get_with_hints"), s, name, hints)
    }

    /// [`get_with_hints`](Self::get_with_hints), as `dtype`.
    #[track_caller]
    pub fn get_with_hints_dtype<S: Into<Shape>>(
        &self,
        s: S,
        name: &str,
        hints: B::Hints,
        dtype: DType,
    ) -> Result<Tensor> {
        self.to_dtype(dtype).weight(Call::to("get_with_hints_dtype"), s, name, hints)
    }

    /// The weight `name` under the prefix, whatever its shape.
    #[track_caller]
    pub fn get_unchecked(&self, name: &str) -> Result<Tensor> {
        Call::to("get_unchecked").check(self.get_unchecked_dtype(name, self.dtype))
    }

    /// [`get_unchecked`](Self::get_unchecked), as `dtype`.
    #[track_caller]
    pub fn get_unchecked_dtype(&self, name: &str, dtype: DType) -> Result<Tensor> {
        let weight = self.source.get_unchecked(&self.full_name(name), dtype, &self.device);
        Call::to("get_unchecked_dtype").check(weight)
    }

    pub(super) fn weight(
        &self,
        call: Call,
        shape: impl Into<Shape>,
        name: &str,
        hints: B::Hints,
    ) -> Result<Tensor> {
        let name = self.full_name(name);
        call.check(self.source.get(shape.into(), &name, hints, self.dtype, &self.device))
    }

    fn full_name(&self, name: &str) -> String {
        match self.prefix.as_str() {
            "" => name.to_owned(),
            prefix => format!("{prefix}.{name}"),
        }
    }
}
