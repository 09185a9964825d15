//! A model's trainable weights, by name.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::{Arc, Mutex},
};

use super::Init;
use crate::{
    DType, Device, Error, Result, Shape, Tensor, Var, lazy::Call, near_matches::missing_tensor,
    safetensors, tolerant::lock,
};

/// [`Var`]s by name, which are created when a layer first asks for them. Clones share the map.
///
/// ```
/// # use fuel_tensor::{DType, Device, nn::{self, VarBuilder, VarMap}};
/// let weights = VarMap::new();
/// let layer = nn::linear(4, 2, VarBuilder::from_varmap(&weights, DType::F32, &Device::cpu()))?;
/// assert_eq!(weights.all_vars()[1].id(), layer.weight().id());
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct VarMap {
    data: Arc<Mutex<HashMap<String, Var>>>,
    stored_dtype: Option<DType>,
}

impl VarMap {
    /// An empty map, which creates each weight in the dtype asked for.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty map that creates float weights as `dtype`. A layer that asks for another gets
    /// [a cast that follows each update](Var::as_dtype), which is mixed-precision training.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, nn::{self, VarBuilder, VarMap}};
    /// let weights = VarMap::stored_as(DType::F32);
    /// let layer = nn::linear(4, 2, VarBuilder::from_varmap(&weights, DType::BF16, &Device::cpu()))?;
    /// assert_eq!((weights.all_vars()[1].dtype(), layer.weight().dtype()), (DType::F32, DType::BF16));
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    pub fn stored_as(dtype: DType) -> Self {
        Self { stored_dtype: Some(dtype), ..Self::default() }
    }

    /// Every weight, in the order of their names.
    pub fn all_vars(&self) -> Vec<Var> {
        self.named_vars().into_values().collect()
    }

    /// Every weight, with its name.
    pub fn named_vars(&self) -> BTreeMap<String, Var> {
        lock(&self.data).iter().map(|(name, var)| (name.clone(), var.clone())).collect()
    }

    /// The map itself.
    pub fn data(&self) -> &Mutex<HashMap<String, Var>> {
        &self.data
    }

    /// The weight `path`, which is started as `init` says unless it exists.
    #[track_caller]
    pub fn get<S: Into<Shape>>(
        &self,
        shape: S,
        path: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let (call, shape) = (Call::to("VarMap::get"), shape.into());
        if !self.contains(path) {
            let stored = self.stored_dtype.filter(|_| dtype.is_float()).unwrap_or(dtype);
            // Recording may evaluate, which must not happen under the lock.
            let var = call.check(init.var(&shape, stored, device))?;
            lock(&self.data).entry(path.to_owned()).or_insert(var);
        }
        let weight = call.check(self.existing(path, dtype, device))?;
        call.check(expect_shape(path, weight.shape(), &shape))?;
        Ok(weight)
    }

    /// Sets the weight `name`. See [`set`](Self::set).
    #[track_caller]
    pub fn set_one<K: AsRef<str>, V: AsRef<Tensor>>(&mut self, name: K, value: V) -> Result<()> {
        Call::to("set_one").check(self.set([(name, value)].into_iter()))
    }

    /// Sets weights by name, converting each value to its weight's dtype and device. If a name is
    /// unknown or a shape differs, none is set.
    #[track_caller]
    pub fn set<I: Iterator<Item = (K, V)>, K: AsRef<str>, V: AsRef<Tensor>>(
        &mut self,
        iter: I,
    ) -> Result<()> {
        let call = Call::to("VarMap::set");
        let fit = |(name, value): (K, V)| {
            let var = self.var(name.as_ref())?;
            Ok((fitted(name.as_ref(), value.as_ref(), &var)?, var))
        };
        let updates: Vec<_> = call.check(iter.map(fit).collect())?;
        updates.iter().try_for_each(|(value, var)| var.set(value))
    }

    /// Writes every weight to a safetensors file. See [`safetensors::save`].
    #[track_caller]
    pub fn save<P: AsRef<Path>>(&self, path: P) -> Result<()> {
        let vars = self.named_vars();
        let tensors = vars.iter().map(|(name, var)| (name.as_str(), var.as_tensor()));
        Call::to("VarMap::save").save(tensors, None, path.as_ref())
    }

    /// Sets every weight from a safetensors file, whose other entries are ignored. If the file lacks
    /// a weight or has another shape for it, none is set.
    ///
    /// Build the model first: loading creates no weights, so an empty map is an error.
    #[track_caller]
    pub fn load<P: AsRef<Path>>(&mut self, path: P) -> Result<()> {
        let (call, path) = (Call::to("VarMap::load"), path.as_ref());
        let updates = safetensors::Reader::open(path).and_then(|file| self.read_from(call, &file));
        let updates = call.check(updates.map_err(|error| error.with_path(path)))?;
        updates.iter().try_for_each(|(var, value)| var.set(value))
    }

    /// Each weight, with the value that `file` has for it.
    pub(super) fn read_from(
        &self,
        call: Call,
        file: &safetensors::Reader,
    ) -> Result<Vec<(Var, Tensor)>> {
        let vars = self.named_vars();
        if vars.is_empty() {
            return Err(Error::Argument("the VarMap is empty: build the model first".into()));
        }
        let read = |(name, var): (String, Var)| {
            let value = fitted(&name, &file.load(call, &name, var.device())?, &var)?;
            Ok((var, value))
        };
        vars.into_iter().map(read).collect()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        lock(&self.data).contains_key(name)
    }

    /// The weight `name` as `dtype`, following its updates.
    pub(super) fn existing(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        let var = self.var(name)?;
        if var.device() != device {
            return Err(var.device().mismatch(device).context(format_args!("`{name}`")));
        }
        var.as_dtype(dtype)
    }

    fn var(&self, name: &str) -> Result<Var> {
        let vars = lock(&self.data);
        vars.get(name).cloned().ok_or_else(|| missing_tensor(name, vars.keys().cloned()))
    }
}

/// `value`, ready to be set in `var`.
fn fitted(name: &str, value: &Tensor, var: &Var) -> Result<Tensor> {
    expect_shape(name, value.shape(), var.shape())?;
    value.detach().to_device(var.device())?.to_dtype(var.dtype())
}

pub(super) fn expect_shape(name: &str, found: &Shape, wanted: &Shape) -> Result<()> {
    if found != wanted {
        return Err(Error::Shape(format!("`{name}` has shape {found}, not {wanted}")));
    }
    Ok(())
}
