//! Elementwise ops. Operands broadcast as in NumPy, and dtypes never promote.

use fuel_core::{
    DType, Error, Requirement, Result, Scalar,
    kernel::{BinaryOp, CompareOp, UnaryOp},
};
use smallvec::smallvec;

use super::{Recorder, arithmetic};
use crate::{
    Input, Value,
    node::{Inputs, MapOp, Op},
};

impl Recorder<'_> {
    /// `op(value)`.
    pub fn unary(self, op: UnaryOp, value: &Value) -> Result<Value> {
        let dtype = value.dtype();
        if !op.takes(dtype) {
            self.expect_float(dtype)?;
        }
        self.map(MapOp::Unary(op), arithmetic(dtype), smallvec![value.into()])
    }

    /// `op(a, b)`. A scalar beside a half type is used in `F32`, not rounded to that type first.
    pub fn binary(self, op: BinaryOp, a: Input, b: Input) -> Result<Value> {
        let dtype = self.common_dtype(a.dtype(), b.dtype())?;
        let widened = |input| match input {
            Input::Scalar(scalar, _) => Input::Scalar(scalar, dtype.compute_type()),
            value => value,
        };
        self.map(MapOp::Binary(op), dtype, smallvec![widened(a), widened(b)])
    }

    /// Whether `op` holds, as `Bool`.
    pub fn compare(self, op: CompareOp, a: Input, b: Input) -> Result<Value> {
        self.common_dtype(a.dtype(), b.dtype())?;
        self.map(MapOp::Compare(op), DType::Bool, smallvec![a, b])
    }

    /// `a` where `condition`, of `Bool` or an integer dtype, is not zero; else `b`.
    pub fn select(self, condition: &Value, a: Input, b: Input) -> Result<Value> {
        let common = self.common_dtype(a.dtype(), b.dtype())?;
        let dtype = if a.dtype() == b.dtype() { a.dtype() } else { common };
        let condition = match condition.dtype() {
            DType::Bool | DType::U8 => condition.clone(),
            other if other.is_int() => self.cast(condition, DType::Bool)?,
            other => {
                let problem = format!("the condition must be bool or an integer, got {other}");
                return self.refuse(Error::DType(problem));
            }
        };
        self.map(MapOp::Select, dtype, smallvec![Input::Value(condition), a, b])
    }

    /// `value`, of integers or `Bool`, which fails when read unless all of `is_met` is true.
    pub fn require(self, value: &Value, is_met: &Value, requirement: Requirement) -> Result<Value> {
        let dtype = value.dtype();
        if dtype.is_float() {
            return self.refuse(Error::DType(format!("expected an integer dtype, got {dtype}")));
        }
        let is_met = self.cast(&self.cast(is_met, DType::Bool)?, dtype)?;
        self.map(MapOp::Require(requirement), dtype, smallvec![value.into(), Input::Value(is_met)])
    }

    /// `value` converted as [`Scalar::cast`] does. Widening a half type to `F32` is a view.
    pub fn cast(self, value: &Value, dtype: DType) -> Result<Value> {
        if dtype == value.dtype() {
            return Ok(value.clone());
        }
        let stored = value.base().dtype();
        match *value.op() {
            Op::Constant(scalar) => self.constant(scalar, dtype, value.shape().clone()),
            _ if dtype == stored || dtype == stored.compute_type() => {
                self.alias(value, value.view(), dtype)
            }
            _ => self.convert(value, dtype),
        }
    }

    /// `value` in a buffer of its own, so that it keeps no larger base alive.
    pub fn copy(self, value: &Value) -> Result<Value> {
        self.convert(value, value.dtype())
    }

    fn convert(self, value: &Value, dtype: DType) -> Result<Value> {
        self.work(Op::Map(MapOp::Cast), value.shape().clone(), dtype, smallvec![inlined(value)])
    }

    fn map(self, op: MapOp, dtype: DType, mut inputs: Inputs) -> Result<Value> {
        let mut shapes = inputs.iter().filter_map(|input| match input {
            Input::Value(value) => Some(value.shape()),
            Input::Scalar(..) => None,
        });
        let first = shapes.next().cloned().unwrap_or_default();
        let shape = self.check(shapes.try_fold(first, |shape, next| match shape == *next {
            true => Ok(shape),
            false => shape.broadcast_with(next),
        }))?;
        for input in &mut inputs {
            match input {
                Input::Scalar(scalar, dtype) => *scalar = Scalar::cast(*scalar, *dtype),
                Input::Value(value) if matches!(value.op(), Op::Constant(_)) => {
                    *input = inlined(value);
                }
                Input::Value(value) if *value.shape() != shape => {
                    *value = self.broadcast(value, &shape)?;
                }
                Input::Value(_) => {}
            }
        }
        self.work(Op::Map(op), shape, dtype, inputs)
    }
}

/// `value` as an operand of a kernel's body, where a constant needs no buffer.
pub(super) fn inlined(value: &Value) -> Input {
    match *value.op() {
        Op::Constant(scalar) => Input::Scalar(scalar, value.dtype()),
        _ => value.into(),
    }
}
