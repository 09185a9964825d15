//! The primitives that every public op is made of. Each records a node and, if an input has a
//! gradient, the rule from `backprop/rules`.

use std::borrow::Cow;

use fuel_core::{
    DType, Error, Result, Scalar, Shape, View,
    backend::HostData,
    kernel::{BinaryOp, CompareOp, PoolOp, ReduceOp, ScanOp, ScatterOp, UnaryOp, Window},
};
use fuel_graph::{Recorder, Term, Value};
use smallvec::SmallVec;

use super::Call;
use crate::{
    Device, Tensor,
    scalar::{self, Comparison, Operand, TensorOrScalar},
};

impl Call {
    #[inline]
    pub fn record(
        self,
        device: &Device,
        record: impl FnOnce(Recorder) -> Result<Value>,
    ) -> Result<Tensor> {
        Ok(Tensor::untracked(record(Recorder::new(device.runtime(), self.origin()))?, device))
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

    pub fn view(self, x: &Tensor, rearrange: impl Fn(&View) -> Result<View>) -> Result<Tensor> {
        let y = self.record(&x.device, |graph| graph.view(&x.value(), &rearrange))?;
        Ok(if x.is_tracked() { self.derive_view(x, rearrange(&x.shape().into())?, &y) } else { y })
    }

    pub fn reshape(self, x: &Tensor, shape: impl Into<Shape>) -> Result<Tensor> {
        let shape = shape.into();
        if shape == *x.shape() {
            return Ok(x.unchanged());
        }
        let y = self.record(&x.device, |graph| graph.reshape(&x.value(), shape))?;
        if !x.is_tracked() {
            return Ok(y);
        }
        let shape = x.shape().clone();
        Ok(self.derive(&y).by(x, [], move |g, []| g.reshape(&shape)).finish())
    }

    pub fn broadcast(self, x: &Tensor, shape: &Shape) -> Result<Tensor> {
        Ok(self.passing_through(
            x,
            self.record(&x.device, |graph| graph.broadcast(&x.value(), shape))?,
        ))
    }

    pub fn cast(self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if dtype == x.dtype() {
            return Ok(x.unchanged());
        }
        Ok(self.passing_through(x, self.record(&x.device, |graph| graph.cast(&x.value(), dtype))?))
    }

    pub fn copy(self, x: &Tensor) -> Result<Tensor> {
        Ok(self.record(&x.device, |graph| graph.copy(&x.value()))?.with_gradient_of(x))
    }

    /// `y`, whose gradient is `x`'s once it is summed to `x`'s shape and rounded to its dtype.
    #[inline]
    fn passing_through(self, x: &Tensor, y: Tensor) -> Tensor {
        if x.is_tracked() { self.derive(&y).by(x, [], |g, []| Ok(g.clone())).finish() } else { y }
    }

    pub fn transfer(self, x: &Tensor, to: &Device) -> Result<Tensor> {
        let y = self.record(to, |graph| graph.transfer(&x.value(), x.device.runtime()))?;
        let from = x.device.clone();
        Ok(self.derive(&y).by(x, [], move |g, []| g.to_device(&from)).finish())
    }

    pub fn unary(self, op: UnaryOp, x: &Tensor) -> Result<Tensor> {
        let y = self.record(&x.device, |graph| graph.unary(op, &x.value()))?;
        Ok(if x.is_tracked() { self.derive_unary(op, x, &y) } else { y })
    }

    #[inline]
    pub fn binary(self, op: BinaryOp, a: &Tensor, b: impl TensorOrScalar) -> Result<Tensor> {
        self.combine(op, Operand::Tensor(a), b.as_operand(), a)
    }

    /// [`binary`](Self::binary) with the number on the left.
    pub fn binary_from(self, op: BinaryOp, a: impl TensorOrScalar, b: &Tensor) -> Result<Tensor> {
        self.combine(op, a.as_operand(), Operand::Tensor(b), b)
    }

    /// `op(a, b)`, of which one is `tensor`.
    #[inline(never)]
    fn combine(self, op: BinaryOp, a: Operand, b: Operand, tensor: &Tensor) -> Result<Tensor> {
        self.check_beside(tensor, a)?;
        self.check_beside(tensor, b)?;
        let y = self.record(&tensor.device, |graph| {
            graph.binary(op, term(tensor, a, &mut None), term(tensor, b, &mut None))
        })?;
        if a.is_tracked() || b.is_tracked() { self.derive_binary(op, a, b, &y) } else { Ok(y) }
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
        self.check_beside(a, b)?;
        self.record(&a.device, |graph| {
            graph.compare(op, Term::Value(&a.value()), term(a, b, &mut None))
        })
    }

    pub fn select(self, condition: &Tensor, a: &Tensor, b: impl TensorOrScalar) -> Result<Tensor> {
        self.expect_same_device(condition, a)?;
        let b = b.as_operand();
        self.check_beside(a, b)?;
        let y = self.record(&a.device, |graph| {
            graph.select(&condition.value(), Term::Value(&a.value()), term(a, b, &mut None))
        })?;
        Ok(if a.is_tracked() || b.is_tracked() {
            self.derive_select(condition, a, b, &y)
        } else {
            y
        })
    }

    /// `op` over `axes`, which stay with size 1.
    pub fn reduce(self, op: ReduceOp, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let y = self.record(&x.device, |graph| graph.reduce(op, &x.value(), axes))?;
        if x.is_tracked() { self.derive_reduce(op, x, axes, y) } else { Ok(y) }
    }

    pub fn matmul(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.expect_same_device(a, b)?;
        let y = self.record(&a.device, |graph| graph.matmul(&a.value(), &b.value()))?;
        Ok(if a.is_tracked() || b.is_tracked() { self.derive_matmul(a, b, &y) } else { y })
    }

    pub fn gather(self, x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
        self.expect_same_device(x, indices)?;
        let y = self.record(&x.device, |graph| graph.gather(&x.value(), &indices.value(), axis))?;
        Ok(if x.is_tracked() { self.derive_gather(x, indices, axis, &y) } else { y })
    }

    /// `base`, updated where [`gather`](Self::gather) would read. `indices` has `updates`' shape.
    pub fn scatter(
        self,
        op: ScatterOp,
        base: &Tensor,
        indices: &Tensor,
        updates: &Tensor,
        axis: usize,
    ) -> Result<Tensor> {
        self.expect_same_device(base, indices)?;
        self.expect_same_device(base, updates)?;
        let y = self.record(&base.device, |graph| {
            graph.scatter(op, &base.value(), &indices.value(), &updates.value(), axis)
        })?;
        Ok(self.derive_scatter(op, [base, indices, updates], axis, &y))
    }

    pub fn cumsum(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let y = self.record(&x.device, |graph| graph.scan(ScanOp::Sum, &x.value(), axis))?;
        Ok(self.derive_cumsum(x, axis, &y))
    }

    pub fn arg_sort(self, x: &Tensor, axis: usize, descending: bool) -> Result<Tensor> {
        self.record(&x.device, |graph| graph.arg_sort(&x.value(), axis, descending))
    }

    /// The convolution of `[batch, channels, height, width]` planes.
    pub fn conv(
        self,
        x: &Tensor,
        filters: &Tensor,
        window: Window,
        transposed: bool,
    ) -> Result<Tensor> {
        self.expect_same_device(x, filters)?;
        let y = self.record(&x.device, |graph| {
            graph.conv(&x.value(), &filters.value(), window, transposed)
        })?;
        Ok(self.derive_conv([x, filters], window, transposed, &y))
    }

    /// Each window of `[batch, channels, height, width]` planes, reduced. Padding takes no part.
    pub fn pool(self, op: PoolOp, x: &Tensor, window: Window) -> Result<Tensor> {
        let y = self.record(&x.device, |graph| graph.pool(op, &x.value(), window))?;
        self.derive_pool(op, x, window, &y)
    }

    pub fn cat(self, parts: &[impl AsRef<Tensor>], axis: usize) -> Result<Tensor> {
        let first = self.first_of(parts)?;
        parts.iter().try_for_each(|part| self.expect_same_device(first, part.as_ref()))?;
        let values: SmallVec<[_; 4]> = parts.iter().map(|part| part.as_ref().value()).collect();
        let values: SmallVec<[&Value; 4]> = values.iter().map(AsRef::as_ref).collect();
        let y = self.record(&first.device, |graph| graph.cat(&values, axis))?;
        Ok(self.derive_cat(parts, axis, &y))
    }

    pub fn first_of(self, tensors: &[impl AsRef<Tensor>]) -> Result<&Tensor> {
        match tensors.first() {
            Some(first) => Ok(first.as_ref()),
            None => self.refuse(Error::Argument("expected at least one tensor".into())),
        }
    }

    /// `operand` as a tensor. A number takes `x`'s dtype and device.
    pub fn tensor_beside(self, x: &Tensor, operand: Operand) -> Result<Tensor> {
        let number = match operand {
            Operand::Tensor(tensor) => return Ok(tensor.unchanged()),
            Operand::Scalar(number) if x.dtype().is_float() => number,
            Operand::Scalar(number) => self.check(scalar::held_exactly(number, x.dtype()))?,
        };
        self.constant(number, x.dtype(), ().into(), x.device())
    }

    #[inline(always)]
    fn check_beside(self, x: &Tensor, operand: Operand) -> Result<()> {
        match operand {
            Operand::Tensor(other) => self.expect_same_device(x, other),
            Operand::Scalar(_) if x.dtype().is_float() => Ok(()),
            Operand::Scalar(number) => {
                self.check(scalar::held_exactly(number, x.dtype().compute_type())).map(drop)
            }
        }
    }
}

/// `operand` as it enters an op with `x`. `room` keeps the value that a `Var` has now.
#[inline(always)]
fn term<'a, 'b>(
    x: &Tensor,
    operand: Operand<'a>,
    room: &'b mut Option<Cow<'a, Value>>,
) -> Term<'b> {
    match operand {
        Operand::Tensor(other) => Term::Value(room.insert(other.value())),
        Operand::Scalar(number) if x.dtype().is_float() => Term::Scalar(number, x.dtype()),
        Operand::Scalar(number) => Term::Scalar(number, x.dtype().compute_type()),
    }
}
