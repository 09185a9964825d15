//! Ops whose result combines several elements or several values.

use std::sync::Weak;

use fuel_core::{
    DType, Error, Result, Scalar, Shape,
    kernel::{Axis, BinaryOp, CompareOp, ReduceOp, UserCode},
    shape::Sizes,
};
use smallvec::smallvec;

use super::{Recorder, Term, arithmetic, elementwise::inlined, layout};
use crate::{
    Value,
    node::{Input, Op},
};

/// Axes that are apart, as a batch norm's are, are reduced through a permuted view, which ends a
/// kernel. From these sizes on, the last ones are first reduced by themselves, which does not.
const MIN_ROW: usize = 32;
const MIN_STAGED: usize = 1 << 14;

impl Recorder<'_> {
    /// `op` over `axes`, which stay in the shape with size 1.
    pub fn reduce(self, op: ReduceOp, value: &Value, axes: &[usize]) -> Result<Value> {
        let (dims, input_dtype) = (value.shape().dims(), value.dtype());
        axes.iter().try_for_each(|&axis| self.check_axis(value, axis))?;
        let dtype = match op {
            ReduceOp::ArgMin | ReduceOp::ArgMax => DType::U32,
            ReduceOp::Min | ReduceOp::Max => input_dtype,
            ReduceOp::Mean => self.expect_float(input_dtype).map(|()| input_dtype)?,
            ReduceOp::Sum | ReduceOp::Prod => arithmetic(input_dtype),
        };
        let kept = |axis: &usize| !axes.contains(axis);
        let shape: Shape = (0..dims.len()).map(|at| if kept(&at) { dims[at] } else { 1 }).collect();
        let reduced: Sizes = (0..dims.len()).filter(|at| !kept(at) && dims[*at] != 1).collect();
        let len: usize = reduced.iter().map(|&axis| dims[axis]).product();
        if len <= 1 {
            return self.reduce_short_rows(op, value, len, dtype, shape);
        }
        if op.gives_index() {
            self.check_indexable(len)?;
        }
        // An index over several axes counts in their own order.
        if let Some(order) = layout::memory_order(value)
            && (reduced.len() == 1 || !op.gives_index())
        {
            return self.in_order(&order, |turn, places| {
                let axes: Sizes = reduced.iter().map(|&axis| places[axis]).collect();
                self.reduce(op, &turn(value)?, &axes)
            });
        }
        let span = reduced[0]..reduced[reduced.len() - 1] + 1;
        let spanned = Axis::of(dims, span);
        let last_kept = (0..dims.len()).rfind(|at| kept(at) && dims[*at] != 1);
        let (leading, trailing) =
            reduced.split_at(reduced.partition_point(|&at| Some(at) < last_kept));
        let row: usize = trailing.iter().map(|&axis| dims[axis]).product();
        if dtype.is_float()
            && !leading.is_empty()
            && row >= MIN_ROW
            && value.shape().elem_count() >= MIN_STAGED
        {
            let rows = self.reduce(op, &self.cast(value, dtype.compute_type())?, trailing)?;
            return self.cast(&self.reduce(op, &rows, leading)?, dtype);
        }
        let (input, axis) = if spanned.len == len && value.shape().elem_count() != 0 {
            (inlined(value), spanned)
        } else {
            let order: Sizes = (0..dims.len())
                .filter(kept)
                .chain((0..dims.len()).filter(|at| !kept(at)))
                .collect();
            (inlined(&self.permute(value, &order)?), Axis { len, inner: 1 })
        };
        self.work(Op::Reduce(op, axis), shape, dtype, smallvec![input])
    }

    /// Rows of no or one element need no reducing kernel.
    fn reduce_short_rows(
        self,
        op: ReduceOp,
        value: &Value,
        len: usize,
        dtype: DType,
        shape: Shape,
    ) -> Result<Value> {
        match (op, len) {
            (ReduceOp::Sum, 0) => self.constant(Scalar::Int(0), dtype, shape),
            (ReduceOp::ArgMin | ReduceOp::ArgMax, 1) => self.zero_indices(value),
            (ReduceOp::Prod, 0) => self.constant(Scalar::Int(1), dtype, shape),
            (ReduceOp::Mean, 0) => self.constant(Scalar::Float(f64::NAN), dtype, shape),
            (_, 0) => self
                .refuse(Error::Shape(format!("cannot reduce an empty axis of {}", value.shape()))),
            // A sum starts from +0.
            (ReduceOp::Sum | ReduceOp::Mean, _) => {
                self.binary(BinaryOp::Add, value.into(), Term::Scalar(Scalar::Int(0), dtype))
            }
            _ => self.cast(value, dtype),
        }
    }

    /// A `U32` zero for each element. Unlike a constant, it fails if `value` does.
    pub(super) fn zero_indices(self, value: &Value) -> Result<Value> {
        self.cast(&self.compare(CompareOp::Lt, value.into(), value.into())?, DType::U32)
    }

    /// The product of the last two axes of each, with the other axes broadcast.
    pub fn matmul(self, a: &Value, b: &Value) -> Result<Value> {
        let dtype = self.common_dtype(a.dtype(), b.dtype())?;
        let refuse = |problem: &str| {
            self.refuse(Error::Shape(format!("{problem}: {} @ {}", a.shape(), b.shape())))
        };
        let (Some((a_batch, &[m, k])), Some((b_batch, &[b_k, n]))) =
            (a.shape().dims().split_last_chunk(), b.shape().dims().split_last_chunk())
        else {
            return refuse("both operands need at least two axes");
        };
        if k != b_k {
            return refuse("inner sizes differ");
        }
        let Ok(batch) = Shape::from(a_batch).broadcast_with(&b_batch.into()) else {
            return refuse("batch sizes do not broadcast");
        };
        let shape = batch.clone().extend(&[m, n]);
        if k == 0 {
            return self.constant(Scalar::Int(0), dtype, shape);
        }
        if dtype.is_int() && dtype != DType::I64 {
            // Wrapping in `I64` and then narrowing wraps just as the narrow type does.
            let wide = self.matmul(&self.cast(a, DType::I64)?, &self.cast(b, DType::I64)?)?;
            return self.cast(&wide, dtype);
        }
        let a = self.broadcast(a, &batch.clone().extend(&[m, k]))?;
        let b = self.broadcast(b, &batch.extend(&[k, n]))?;
        let (a, b) = (self.without_repeating_copy(a)?, self.without_repeating_copy(b)?);
        self.work(Op::Matmul, shape, dtype, smallvec![Input::Value(a), Input::Value(b)])
    }

    /// What `code` makes of `inputs`.
    pub fn user(
        self,
        code: &UserCode,
        inputs: Vec<Value>,
        shape: Shape,
        dtype: DType,
    ) -> Result<Value> {
        let dense = inputs.into_iter().map(|input| {
            if input.shape().elem_count() == 0 && shape.elem_count() != 0 {
                return self
                    .refuse(Error::Shape(format!("an input of shape {} is empty", input.shape())));
            }
            let is_stored_so =
                input.view().is_contiguous() && input.base().dtype() == input.dtype();
            Ok(Input::Value(if is_stored_so { input } else { self.copy(&input)? }))
        });
        let inputs = dense.collect::<Result<_>>()?;
        let _host = code.host.as_ref().and_then(Weak::upgrade);
        self.work(Op::User { code: Box::new(code.clone()), _host }, shape, dtype, inputs)
    }

    pub(super) fn check_axis(self, value: &Value, axis: usize) -> Result<()> {
        if axis >= value.shape().rank() {
            let problem = format!("axis {axis} is out of range for shape {}", value.shape());
            return self.refuse(Error::Shape(problem));
        }
        Ok(())
    }
}
