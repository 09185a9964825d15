//! Recording: each op checks its arguments and adds nodes, and computes nothing.
//!
//! Ops with an empty result, or on an empty axis, become constants here, so no kernel sees one.

pub(crate) mod budget;
mod cat;
mod combine;
mod elementwise;
mod indexing;
mod layout;
mod outside;
mod repeats;
mod sources;
mod views;
mod windows;

use std::sync::Arc;

use fuel_core::{DType, Error, Origin, Result, Scalar, Shape};

pub use elementwise::Term;

use crate::{
    Runtime, Value,
    node::{Inputs, Op, State},
};

/// Records the nodes of one public op on one device, and blames that op for any error.
///
/// The values given to it must belong to that device.
#[derive(Clone, Copy)]
pub struct Recorder<'a> {
    runtime: &'a Arc<Runtime>,
    origin: Origin,
}

impl<'a> Recorder<'a> {
    /// A recorder for the call `origin`.
    #[inline]
    pub fn new(runtime: &'a Arc<Runtime>, origin: Origin) -> Self {
        Self { runtime, origin }
    }

    /// The call that is being recorded.
    pub fn origin(self) -> Origin {
        self.origin
    }

    /// `result`, with any error blamed on the call.
    #[inline]
    pub fn check<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.origin.blame(error))
    }

    /// `error`, blamed on the call.
    pub fn refuse<T>(self, error: Error) -> Result<T> {
        Err(self.origin.blame(error))
    }

    /// The dtype of arithmetic on both dtypes, which must be the same but for `Bool` as `U8`.
    #[inline]
    fn common_dtype(self, a: DType, b: DType) -> Result<DType> {
        if arithmetic(a) != arithmetic(b) {
            return self.refuse(Error::DType(format!("dtypes differ: {a} and {b}")));
        }
        Ok(arithmetic(a))
    }

    fn expect_float(self, dtype: DType) -> Result<()> {
        if !dtype.is_float() {
            return self.refuse(Error::DType(format!("expected a float dtype, got {dtype}")));
        }
        Ok(())
    }

    /// A node that only other nodes' evaluation deals with.
    #[inline(always)]
    fn node(self, op: Op, shape: Shape, dtype: DType, inputs: Inputs) -> Value {
        Value::new(op, shape, dtype, self.origin, State::Pending(inputs))
    }

    /// A node that has to be computed, and so counts toward this thread's budget.
    #[inline(always)]
    fn work(self, op: Op, shape: Shape, dtype: DType, inputs: Inputs) -> Result<Value> {
        self.check(shape.check_limits())?;
        if shape.elem_count() == 0 {
            return self.constant(Scalar::Int(0), dtype, shape);
        }
        let value = self.node(op, shape, dtype, inputs);
        budget::charge(self.runtime, &value);
        Ok(value)
    }
}

fn arithmetic(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}
