//! Tensors that can be set, and that gradients are taken with respect to.

use std::{
    fmt,
    ops::Deref,
    sync::{Arc, Mutex, PoisonError},
};

use fuel_core::shape::ShapeWithOneHole;
use fuel_graph::Value;

use super::record::{Edges, History, Record};
use crate::{DType, Device, FloatDType, NdArray, Result, Shape, Tensor, WithDType, lazy::Call};

/// A slot that holds a tensor: a weight, say. It dereferences to its own [`Tensor`].
///
/// An op takes the value that the slot holds when the op is called. So a layer that holds the
/// tensor sees each update, and results made earlier, views and casts too, do not. Clones share
/// the slot.
///
/// ```
/// # use fuel_tensor::{Device, Var};
/// let x = Var::new(1f32, &Device::cpu())?;
/// let (own, doubled) = (x.as_tensor().clone(), (x.as_tensor() * 2.)?);
/// x.set(&(&own + 10.)?)?;
/// assert_eq!((own.to_scalar::<f32>()?, doubled.to_scalar::<f32>()?), (11., 2.));
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Var(Tensor);

pub(crate) struct Slot {
    value: Mutex<Value>,
    pub(super) record: Arc<Record>,
}

impl Slot {
    pub(super) fn value(&self) -> Value {
        self.value.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn replace(&self, value: Value) -> Value {
        std::mem::replace(&mut self.value.lock().unwrap_or_else(PoisonError::into_inner), value)
    }
}

impl Var {
    /// A new `Var` that starts with `t`'s values; or, if `t` is a `Var`'s own tensor, that `Var`.
    #[track_caller]
    pub fn from_tensor(t: &Tensor) -> Result<Self> {
        if t.is_variable() {
            return Ok(Self(t.clone()));
        }
        let record = Record::new(Call::to("Var"), &t.node, Edges::new());
        let slot = Slot { value: Mutex::new(t.node.clone()), record };
        // Its own node gives the shape and the dtype, and keeps no first value alive.
        Ok(Self(Tensor { history: Some(History::Variable(slot.into())), ..t.zeros_like()? }))
    }

    /// See [`Tensor::zeros`].
    #[track_caller]
    pub fn zeros<S: Into<Shape>>(shape: S, dtype: DType, device: &Device) -> Result<Self> {
        Self::from_tensor(&Tensor::zeros(shape, dtype, device)?)
    }

    /// See [`Tensor::ones`].
    #[track_caller]
    pub fn ones<S: Into<Shape>>(shape: S, dtype: DType, device: &Device) -> Result<Self> {
        Self::from_tensor(&Tensor::ones(shape, dtype, device)?)
    }

    /// See [`Tensor::rand`].
    #[track_caller]
    pub fn rand<S: Into<Shape>, T: FloatDType>(
        lo: T,
        up: T,
        s: S,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::rand(lo, up, s, device)?)
    }

    /// See [`Tensor::randn`].
    #[track_caller]
    pub fn randn<S: Into<Shape>, T: FloatDType>(
        mean: T,
        std: T,
        s: S,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::randn(mean, std, s, device)?)
    }

    /// [`rand`](Self::rand), with the dtype as an argument.
    #[track_caller]
    pub fn rand_f64<S: Into<Shape>>(
        lo: f64,
        up: f64,
        s: S,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::zeros(s, dtype, device)?.rand_like(lo, up)?)
    }

    /// [`randn`](Self::randn), with the dtype as an argument.
    #[track_caller]
    pub fn randn_f64<S: Into<Shape>>(
        mean: f64,
        std: f64,
        s: S,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::zeros(s, dtype, device)?.randn_like(mean, std)?)
    }

    /// See [`Tensor::new`].
    #[track_caller]
    pub fn new<A: NdArray>(array: A, device: &Device) -> Result<Self> {
        Self::from_tensor(&Tensor::new(array, device)?)
    }

    /// See [`Tensor::from_vec`].
    #[track_caller]
    pub fn from_vec<S: ShapeWithOneHole, D: WithDType>(
        data: Vec<D>,
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::from_vec(data, shape, device)?)
    }

    /// See [`Tensor::from_slice`].
    #[track_caller]
    pub fn from_slice<S: ShapeWithOneHole, D: WithDType>(
        array: &[D],
        shape: S,
        device: &Device,
    ) -> Result<Self> {
        Self::from_tensor(&Tensor::from_slice(array, shape, device)?)
    }

    /// Its own tensor, whose clones see every update.
    pub fn as_tensor(&self) -> &Tensor {
        &self.0
    }

    /// Its present values, with no gradient.
    pub fn as_detached_tensor(&self) -> Tensor {
        self.0.detach()
    }

    /// Its own tensor.
    pub fn into_inner(self) -> Tensor {
        self.0
    }

    /// Replaces the values with `src`'s, which must have the same shape, dtype and device. No
    /// gradient flows back through this, and `src` may be computed from the `Var` itself.
    #[track_caller]
    pub fn set(&self, src: &Tensor) -> Result<()> {
        Call::to("set").expect_alike(self, src)?;
        if let Some(History::Variable(slot)) = &self.0.history {
            slot.replace(src.value().into_owned());
        }
        Ok(())
    }
}

impl Deref for Var {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl AsRef<Tensor> for Var {
    fn as_ref(&self) -> &Tensor {
        &self.0
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
