//! Elementwise ops. Operands broadcast as in NumPy, and dtypes never promote.

use fuel_core::{
    DType, Error, Requirement, Result, Scalar, Shape,
    kernel::{BinaryOp, CompareOp, UnaryOp},
};
use smallvec::smallvec;

use super::{Recorder, arithmetic, layout};
use crate::{
    Value,
    node::{Input, Inputs, MapOp, Op},
};

/// An operand of an elementwise op.
#[derive(Clone, Copy)]
pub enum Term<'a> {
    /// An array.
    Value(&'a Value),
    /// The same number everywhere.
    Scalar(Scalar, DType),
}

impl<'a> Term<'a> {
    #[inline(always)]
    fn dtype(self) -> DType {
        match self {
            Self::Value(value) => value.dtype(),
            Self::Scalar(_, dtype) => dtype,
        }
    }

    #[inline(always)]
    fn shape(&self) -> Option<&'a Shape> {
        match self {
            Self::Value(value) => Some(value.shape()),
            Self::Scalar(..) => None,
        }
    }
}

impl<'a> From<&'a Value> for Term<'a> {
    #[inline(always)]
    fn from(value: &'a Value) -> Self {
        Self::Value(value)
    }
}

impl Recorder<'_> {
    /// `op(value)`.
    pub fn unary(self, op: UnaryOp, value: &Value) -> Result<Value> {
        let dtype = value.dtype();
        if !op.takes(dtype) {
            self.expect_float(dtype)?;
        }
        self.map(MapOp::Unary(op), arithmetic(dtype), [value.into()])
    }

    /// `op(a, b)`. A scalar beside a half type is used in `F32`, not rounded to that type first.
    #[inline(always)]
    pub fn binary(self, op: BinaryOp, a: Term, b: Term) -> Result<Value> {
        let dtype = self.common_dtype(a.dtype(), b.dtype())?;
        let widened = |term| match term {
            Term::Scalar(scalar, _) => Term::Scalar(scalar, dtype.compute_type()),
            Term::Value(value) => Term::Value(value),
        };
        self.map(MapOp::Binary(op), dtype, [widened(a), widened(b)])
    }

    /// Whether `op` holds, as `Bool`.
    pub fn compare(self, op: CompareOp, a: Term, b: Term) -> Result<Value> {
        self.common_dtype(a.dtype(), b.dtype())?;
        self.map(MapOp::Compare(op), DType::Bool, [a, b])
    }

    /// `a` where `condition`, of `Bool` or an integer dtype, is not zero; else `b`.
    pub fn select(self, condition: &Value, a: Term, b: Term) -> Result<Value> {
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
        self.map(MapOp::Select, dtype, [(&condition).into(), a, b])
    }

    /// `value`, of integers or `Bool`, which fails when read unless all of `is_met` is true.
    pub fn require(self, value: &Value, is_met: &Value, requirement: Requirement) -> Result<Value> {
        let dtype = value.dtype();
        if dtype.is_float() {
            return self.refuse(Error::DType(format!("expected an integer dtype, got {dtype}")));
        }
        let is_met = self.cast(&self.cast(is_met, DType::Bool)?, dtype)?;
        self.map(MapOp::Require(requirement), dtype, [value.into(), (&is_met).into()])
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
            _ => self.map(MapOp::Cast, dtype, [value.into()]),
        }
    }

    /// `value` in row-major order in a buffer of its own, so that it keeps no larger base alive.
    pub fn copy(self, value: &Value) -> Result<Value> {
        let (shape, dtype) = (value.shape().clone(), value.dtype());
        self.work(Op::Map(MapOp::Cast), shape, dtype, smallvec![inlined(value)])
    }

    #[inline(always)]
    fn map<const N: usize>(self, op: MapOp, dtype: DType, terms: [Term; N]) -> Result<Value> {
        let mut shapes = terms.iter().filter_map(Term::shape);
        let mut shape = shapes.next().cloned().unwrap_or_default();
        for other in shapes {
            if *other != shape {
                shape = self.check(shape.broadcast_with(other))?;
            }
        }
        let mut inputs = Inputs::new();
        for term in &terms {
            match *term {
                Term::Scalar(scalar, own) => inputs.push(Input::Scalar(scalar.cast(own), own)),
                Term::Value(value) if matches!(value.op(), Op::Constant(_)) => {
                    inputs.push(inlined(value));
                }
                Term::Value(value) if *value.shape() == shape => inputs.push(value.into()),
                Term::Value(value) => inputs.push(Input::Value(self.broadcast(value, &shape)?)),
            }
        }
        match layout::shared_order(&inputs) {
            Some(order) => self.map_in_order(op, &shape, dtype, inputs, &order),
            None => self.work(Op::Map(op), shape, dtype, inputs),
        }
    }

    #[inline(never)]
    fn map_in_order(
        self,
        op: MapOp,
        shape: &Shape,
        dtype: DType,
        mut inputs: Inputs,
        order: &[usize],
    ) -> Result<Value> {
        self.in_order(order, |turn, _| {
            for input in &mut inputs {
                if let Input::Value(value) = input {
                    *value = turn(value)?;
                }
            }
            let shape = order.iter().map(|&axis| shape.dims()[axis]).collect();
            self.work(Op::Map(op), shape, dtype, inputs)
        })
    }
}

/// `value` as an operand of a kernel's body, where a constant needs no buffer.
pub(super) fn inlined(value: &Value) -> Input {
    match *value.op() {
        Op::Constant(scalar) => Input::Scalar(scalar, value.dtype()),
        _ => value.into(),
    }
}
