//! Ops that go by positions along one axis: gather, scatter, scan and sort.

use fuel_core::{
    DType, Error, Result,
    kernel::{Axis, Geometry, ScanOp, ScatterOp},
};
use smallvec::smallvec;

use super::{Recorder, arithmetic, layout};
use crate::{
    Value,
    node::{Head, Input, Inputs, Op},
};

impl Recorder<'_> {
    /// For each of `indices`, the element of `source` at the same coordinates, but with the index
    /// on `axis`. On the other axes `indices` may be shorter than `source`.
    pub fn gather(self, source: &Value, indices: &Value, axis: usize) -> Result<Value> {
        self.check_indices(source, indices, axis)?;
        let inputs: Inputs = smallvec![source.into(), indices.into()];
        if let Some(order) = layout::shared_order(&inputs) {
            return self.in_order(&order, |turn, places| {
                self.gather(&turn(source)?, &turn(indices)?, places[axis])
            });
        }
        let op = Op::Head(Head::Gather, Geometry::Indexed(axis));
        self.work(op, indices.shape().clone(), source.dtype(), inputs)
    }

    /// `base`, updated with each of `updates` at the element that [`gather`](Self::gather) would
    /// take for it.
    pub fn scatter(
        self,
        op: ScatterOp,
        base: &Value,
        indices: &Value,
        updates: &Value,
        axis: usize,
    ) -> Result<Value> {
        self.check_indices(base, indices, axis)?;
        let common = self.common_dtype(base.dtype(), updates.dtype())?;
        let keeps_dtype = op == ScatterOp::Set && base.dtype() == updates.dtype();
        let dtype = if keeps_dtype { base.dtype() } else { common };
        if indices.shape() != updates.shape() {
            let (a, b) = (indices.shape(), updates.shape());
            return self.refuse(Error::Shape(format!("indices {a} do not match the source {b}")));
        }
        if indices.shape().elem_count() == 0 {
            return self.cast(base, dtype);
        }
        let op = Op::Head(Head::Scatter(op), Geometry::Indexed(axis));
        let inputs =
            smallvec![Input::Value(self.stored_once(base)?), indices.into(), updates.into()];
        self.work(op, base.shape().clone(), dtype, inputs)
    }

    /// The running totals along `axis`, each including its own element.
    pub fn scan(self, op: ScanOp, value: &Value, axis: usize) -> Result<Value> {
        self.along(Head::Scan(op), value, axis, arithmetic(value.dtype()))
    }

    /// The `U32` indices that sort `value` along `axis`. Equal elements keep their order.
    pub fn arg_sort(self, value: &Value, axis: usize, descending: bool) -> Result<Value> {
        self.check_axis(value, axis)?;
        match self.check_indexable(value.shape().dims()[axis])? {
            1 => self.zero_indices(value),
            _ => self.along(Head::Sort { descending }, value, axis, DType::U32),
        }
    }

    /// `value`, or for a constant a view of one element, so that a head need not wait for them all.
    fn stored_once(self, value: &Value) -> Result<Value> {
        let Op::Constant(scalar) = *value.op() else { return Ok(value.clone()) };
        let one = self.copy(&self.constant(scalar, value.dtype(), ().into())?)?;
        self.broadcast(&one, value.shape())
    }

    fn along(self, head: Head, value: &Value, axis: usize, dtype: DType) -> Result<Value> {
        self.check_axis(value, axis)?;
        let geometry = Geometry::Along(Axis::of(value.shape().dims(), axis..axis + 1));
        self.work(Op::Head(head, geometry), value.shape().clone(), dtype, smallvec![value.into()])
    }

    pub(super) fn check_indexable(self, len: usize) -> Result<usize> {
        if len.saturating_sub(1) > u32::MAX as usize {
            return self
                .refuse(Error::Shape(format!("{len} elements are too many for u32 indices")));
        }
        Ok(len)
    }

    fn check_indices(self, indexed: &Value, indices: &Value, axis: usize) -> Result<()> {
        self.check_axis(indexed, axis)?;
        if indices.dtype().is_float() {
            let problem = format!("indices must be integers, got {}", indices.dtype());
            return self.refuse(Error::DType(problem));
        }
        let (from, to) = (indexed.shape(), indices.shape());
        let fits = |other: usize| other == axis || to.dims()[other] <= from.dims()[other];
        if from.rank() != to.rank()
            || !(0..from.rank()).all(fits)
            || (from.elem_count() == 0 && to.elem_count() != 0)
        {
            let problem = format!("indices of shape {to} do not fit axis {axis} of {from}");
            return self.refuse(Error::Shape(problem));
        }
        Ok(())
    }
}
