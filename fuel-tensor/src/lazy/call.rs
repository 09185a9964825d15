//! The primitives that every public op is made of.

use fuel_core::{
    DType, Error, Origin, Result, Scalar, Shape, View,
    backend::HostData,
    kernel::{BinaryOp, CompareOp, ReduceOp, UnaryOp},
    shape::{Dim, Dims, Sizes},
};
use fuel_graph::{Input, Recorder, Value};
use smallvec::SmallVec;

use crate::{
    Device, Tensor,
    scalar::{self, Comparison, Operand, TensorOrScalar},
};

/// One call of a public op. Whatever is recorded through it is blamed on that op and the user's
/// line, however many helpers and closures lie between.
#[derive(Clone, Copy)]
pub(crate) struct Call(Origin);

/// Checks.
impl Call {
    #[track_caller]
    #[inline]
    pub fn to(op: &'static str) -> Self {
        Self(Origin::here(op))
    }

    pub fn origin(self) -> Origin {
        self.0
    }

    #[inline]
    pub fn check<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.0.blame(error))
    }

    pub fn refuse<T>(self, error: Error) -> Result<T> {
        Err(self.0.blame(error))
    }

    #[inline]
    pub fn axis(self, x: &Tensor, dim: impl Dim) -> Result<usize> {
        self.check(dim.to_index(x.shape(), self.0.op))
    }

    pub fn axes(self, x: &Tensor, dims: impl Dims) -> Result<Sizes> {
        self.check(dims.to_axes(x.shape(), self.0.op))
    }

    pub fn expect_float(self, x: &Tensor) -> Result<()> {
        match x.dtype() {
            dtype if dtype.is_float() => Ok(()),
            dtype => self.refuse(Error::DType(format!("expected a float dtype, got {dtype}"))),
        }
    }

    fn expect_same_device(self, a: &Tensor, b: &Tensor) -> Result<()> {
        if !a.device.same_device(&b.device) {
            return self.refuse(a.device.mismatch(&b.device));
        }
        Ok(())
    }
}

/// Primitives.
impl Call {
    #[inline]
    pub fn record(
        self,
        device: &Device,
        record: impl FnOnce(Recorder) -> Result<Value>,
    ) -> Result<Tensor> {
        let value = record(Recorder::new(device.runtime(), self.0))?;
        Ok(Tensor { value, device: device.clone() })
    }

    pub fn upload(self, data: HostData, dtype: DType, shape: Shape, on: &Device) -> Result<Tensor> {
        self.record(on, |graph| graph.upload(data, dtype, shape))
    }

    pub fn constant(
        self,
        value: Scalar,
        dtype: DType,
        shape: Shape,
        on: &Device,
    ) -> Result<Tensor> {
        self.record(on, |graph| graph.constant(value, dtype, shape))
    }

    /// 0, 1, 2 and so on in row-major order, as `I64`.
    pub fn positions(self, shape: impl Into<Shape>, on: &Device) -> Result<Tensor> {
        self.record(on, |graph| graph.positions(shape.into()))
    }

    pub fn view(self, x: &Tensor, rearrange: impl FnOnce(&View) -> Result<View>) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.view(&x.value, rearrange))
    }

    pub fn reshape(self, x: &Tensor, shape: impl Into<Shape>) -> Result<Tensor> {
        match shape.into() {
            shape if shape == *x.shape() => Ok(x.clone()),
            shape => self.record(&x.device, |graph| graph.reshape(&x.value, shape)),
        }
    }

    pub fn broadcast(self, x: &Tensor, shape: &Shape) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.broadcast(&x.value, shape))
    }

    pub fn cast(self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.cast(&x.value, dtype))
    }

    pub fn transfer(self, x: &Tensor, to: &Device) -> Result<Tensor> {
        self.record(to, |graph| graph.transfer(&x.value, x.device.runtime()))
    }

    pub fn unary(self, op: UnaryOp, x: &Tensor) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.unary(op, &x.value))
    }

    #[inline]
    pub fn binary(self, op: BinaryOp, a: &Tensor, b: impl TensorOrScalar) -> Result<Tensor> {
        let b = self.input_beside(a, b.as_operand())?;
        self.record(&a.device, |graph| graph.binary(op, (&a.value).into(), b))
    }

    /// [`binary`](Self::binary) with the number on the left.
    pub fn binary_from(self, op: BinaryOp, a: impl TensorOrScalar, b: &Tensor) -> Result<Tensor> {
        let a = self.input_beside(b, a.as_operand())?;
        self.record(&b.device, |graph| graph.binary(op, a, (&b.value).into()))
    }

    pub fn compare(self, op: CompareOp, a: &Tensor, b: impl TensorOrScalar) -> Result<Tensor> {
        let (op, b) = match b.as_operand() {
            Operand::Scalar(b) if a.dtype().is_int() => {
                match scalar::compare_integers(op, b, a.dtype()) {
                    Comparison::With(op, b) => (op, Operand::Scalar(b)),
                    // Not a constant, which would hide an error in `a`.
                    Comparison::Always(true) => (CompareOp::Eq, Operand::Tensor(a)),
                    Comparison::Always(false) => (CompareOp::Ne, Operand::Tensor(a)),
                }
            }
            b => (op, b),
        };
        let b = self.input_beside(a, b)?;
        self.record(&a.device, |graph| graph.compare(op, (&a.value).into(), b))
    }

    pub fn select(self, condition: &Tensor, a: &Tensor, b: impl TensorOrScalar) -> Result<Tensor> {
        self.expect_same_device(condition, a)?;
        let b = self.input_beside(a, b.as_operand())?;
        self.record(&a.device, |graph| graph.select(&condition.value, (&a.value).into(), b))
    }

    /// `op` over `axes`, which stay with size 1.
    pub fn reduce(self, op: ReduceOp, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.reduce(op, &x.value, axes))
    }

    pub fn matmul(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.expect_same_device(a, b)?;
        self.record(&a.device, |graph| graph.matmul(&a.value, &b.value))
    }

    pub fn gather(self, x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
        self.expect_same_device(x, indices)?;
        self.record(&x.device, |graph| graph.gather(&x.value, &indices.value, axis))
    }

    pub fn cat(self, parts: &[impl AsRef<Tensor>], axis: usize) -> Result<Tensor> {
        let first = self.first_of(parts)?;
        let mut values = SmallVec::<[&Value; 4]>::new();
        for part in parts.iter().map(AsRef::as_ref) {
            self.expect_same_device(first, part)?;
            values.push(&part.value);
        }
        self.record(&first.device, |graph| graph.cat(&values, axis))
    }

    pub fn first_of(self, tensors: &[impl AsRef<Tensor>]) -> Result<&Tensor> {
        match tensors.first() {
            Some(first) => Ok(first.as_ref()),
            None => self.refuse(Error::Argument("expected at least one tensor".into())),
        }
    }

    #[inline]
    fn input_beside(self, x: &Tensor, operand: Operand) -> Result<Input> {
        match operand {
            Operand::Tensor(other) => {
                self.expect_same_device(x, other)?;
                Ok((&other.value).into())
            }
            Operand::Scalar(number) if x.dtype().is_float() => Ok(Input::Scalar(number, x.dtype())),
            Operand::Scalar(number) => {
                let dtype = x.dtype().compute_type();
                Ok(Input::Scalar(self.check(scalar::held_exactly(number, dtype))?, dtype))
            }
        }
    }
}

/// Rounding once in an op of several steps.
impl Call {
    /// What `compute` makes of `x` in its compute type, rounded to `x`'s dtype at the end.
    #[inline]
    pub fn widened(
        self,
        x: &Tensor,
        compute: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if !x.dtype().is_half() {
            return compute(x);
        }
        self.cast(&compute(&self.cast(x, DType::F32)?)?, x.dtype())
    }

    /// [`widened`](Self::widened), for an op that takes only floats.
    #[inline]
    pub fn widened_float(
        self,
        x: &Tensor,
        compute: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.expect_float(x)?;
        self.widened(x, compute)
    }

    /// `other` in its compute type. Widening must not hide that its dtype differs from `x`'s.
    pub fn widen_beside(self, x: &Tensor, other: &Tensor) -> Result<Tensor> {
        match (x.dtype(), other.dtype()) {
            (a, b) if !a.is_half() && !b.is_half() => Ok(other.clone()),
            (a, b) if a == b => self.cast(other, DType::F32),
            (a, b) => self.refuse(Error::DType(format!("dtypes differ: {a} and {b}"))),
        }
    }
}
