//! Tensors that can be set, and that gradients are taken with respect to.

use std::{
    fmt,
    ops::Deref,
    sync::{Arc, Mutex},
};

use fuel_core::shape::ShapeWithOneHole;
use fuel_graph::Value;

use super::{
    record::{Edges, History, Record},
    snapshot,
};
use crate::{
    DType, Device, FloatDType, NdArray, Result, Shape, Tensor, WithDType, lazy::Call,
    tolerant::lock,
};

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
    /// The value that `own`, which is one of this slot's tensors, now has.
    pub(super) fn value_of(&self, own: &Tensor) -> Value {
        let stored = lock(&self.value).clone();
        let value = snapshot::read(self.record.number, stored);
        if value.dtype() == own.dtype() {
            return value;
        }
        let cast = self.record.call.record(&own.device, |graph| graph.cast(&value, own.dtype()));
        cast.expect("a cast refuses only a shape past the limits, which no value has").node
    }

    /// Returns the old value, so that it is dropped outside the lock.
    fn replace(&self, value: Value) -> Option<Value> {
        let value = snapshot::write(self.record.number, value)?;
        Some(std::mem::replace(&mut lock(&self.value), value))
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

    /// Its own tensor as `dtype`. Unlike [`to_dtype`](Tensor::to_dtype), which converts the present
    /// values, this follows every update. The gradient has the dtype that the `Var` is stored in.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, Var, bf16};
    /// let weight = Var::new(1f32, &Device::cpu())?;
    /// let half = weight.as_dtype(DType::BF16)?;
    /// weight.set(&(weight.as_tensor() * 3.)?)?;
    /// assert_eq!(half.to_scalar::<bf16>()?.to_f32(), 3.);
    /// assert_eq!(half.sqr()?.backward()?.get(&weight).unwrap().to_scalar::<f32>()?, 6.);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn as_dtype(&self, dtype: DType) -> Result<Tensor> {
        let shape_and_dtype = Tensor::untracked(self.0.node.clone(), self.device());
        let node = Call::to("as_dtype").cast(&shape_and_dtype, dtype)?.node;
        Ok(Tensor { node, ..self.0.clone() })
    }

    /// The same `Var` in the dtype that it is stored in, which one made of
    /// [`as_dtype`](Self::as_dtype) does not show.
    pub(crate) fn as_stored(&self) -> Self {
        let stored = self.record().and_then(|record| self.as_dtype(record.dtype).ok());
        stored.map_or_else(|| self.clone(), Self)
    }

    /// Its own tensor.
    pub fn into_inner(self) -> Tensor {
        self.0
    }

    /// Replaces the values with `src`'s, which must have the same shape, dtype and device. No
    /// gradient flows back through this, and `src` may be computed from the `Var` itself.
    #[track_caller]
    pub fn set(&self, src: &Tensor) -> Result<()> {
        let call = Call::to("set");
        call.expect_alike(self, src)?;
        if let Some(History::Variable(slot)) = &self.0.history {
            slot.replace(call.as_restored(&call.cast(&src.detach(), slot.record.dtype)?)?.node);
        }
        Ok(())
    }
}

impl Call {
    /// `x`'s values in row-major order, as a checkpoint restores them. The order of a sum can depend
    /// on the layout, and a resumed run must give the same bits.
    pub(crate) fn as_restored(self, x: &Tensor) -> Result<Tensor> {
        let x = x.detach();
        if x.node.view().is_contiguous() { Ok(x) } else { self.copy(&x) }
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
