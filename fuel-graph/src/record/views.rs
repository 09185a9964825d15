//! Views, which rearrange a value without copying it. A view of a view is one view.

use fuel_core::{DType, Error, Result, Scalar, Shape, View};

use super::Recorder;
use crate::{Value, node::Op};

impl Recorder<'_> {
    /// `value` seen through what `rearrange` makes of its present view.
    pub fn view(
        self,
        value: &Value,
        rearrange: impl FnOnce(&View) -> Result<View>,
    ) -> Result<Value> {
        let view = match value.op() {
            Op::View(own) => rearrange(own),
            _ => rearrange(&value.shape().into()),
        };
        self.alias(value, self.check(view)?, value.dtype())
    }

    /// `value` repeated to fill `shape`, by NumPy's rules.
    pub fn broadcast(self, value: &Value, shape: &Shape) -> Result<Value> {
        if value.shape() == shape {
            return Ok(value.clone());
        }
        self.view(value, |view| view.broadcast_to(shape.dims()))
    }

    /// The same elements in the same order, under `shape`.
    pub fn reshape(self, value: &Value, shape: Shape) -> Result<Value> {
        self.check(shape.check_limits())?;
        if shape.elem_count() != value.shape().elem_count() {
            let from = value.shape();
            return self.refuse(Error::Shape(format!("element counts differ: {from} to {shape}")));
        }
        match value.view().reshape(shape.dims()) {
            Some(view) => self.alias(value, view, value.dtype()),
            None => match self.reshape_without_gaps(value, &shape)? {
                Some(reshaped) => Ok(reshaped),
                None => self.alias(&self.copy(value)?, View::from(&shape), value.dtype()),
            },
        }
    }

    /// `view` of `value`'s base, as `dtype`: the base's own, or its compute type.
    pub(super) fn alias(self, value: &Value, view: View, dtype: DType) -> Result<Value> {
        let (base, shape) = (value.base(), Shape::from_dims(view.dims()));
        self.check(shape.check_limits())?;
        if view.span() > base.shape().elem_count() {
            return self.refuse(Error::Shape(format!("the view reaches outside {}", base.shape())));
        }
        match *base.op() {
            Op::Constant(scalar) => self.constant(scalar, dtype, shape),
            _ if shape.elem_count() == 0 => self.constant(Scalar::Int(0), dtype, shape),
            _ if shape == *base.shape() && dtype == base.dtype() && view.is_contiguous() => {
                Ok(base.clone())
            }
            _ => Ok(base.viewing(view, shape, dtype, self.origin)),
        }
    }
}
