//! Plain numbers as operands.

use fuel_core::{DType, Error, Result, Scalar, WithDType, kernel::CompareOp};

use crate::Tensor;

/// The other operand of an elementwise op.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A tensor, which broadcasts.
    Tensor(&'a Tensor),
    /// A number, which takes the dtype of the tensor beside it.
    Scalar(Scalar),
}

impl Operand<'_> {
    #[inline]
    pub(crate) fn is_tracked(self) -> bool {
        matches!(self, Self::Tensor(tensor) if tensor.is_tracked())
    }
}

/// A `&Tensor`, or a number of any element type.
pub trait TensorOrScalar {
    /// Which of the two this is.
    fn as_operand(&self) -> Operand<'_>;
}

impl TensorOrScalar for Operand<'_> {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        *self
    }
}

impl TensorOrScalar for &Tensor {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        Operand::Tensor(self)
    }
}

impl<T: WithDType> TensorOrScalar for T {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        Operand::Scalar(self.to_scalar())
    }
}

/// `number` in the integer type `dtype`, if that changes nothing.
pub(crate) fn as_integer(number: Scalar, dtype: DType) -> Option<i64> {
    let whole = match number {
        Scalar::Int(int) => int,
        Scalar::Float(float) if float.fract() == 0.0 => i64::try_from(float as i128).ok()?,
        Scalar::Float(_) => return None,
    };
    (Scalar::Int(whole).cast(dtype) == Scalar::Int(whole)).then_some(whole)
}

/// [`as_integer`], or an error that says what to do.
pub(crate) fn held_exactly(number: Scalar, dtype: DType) -> Result<Scalar> {
    as_integer(number, dtype).map(Scalar::Int).ok_or_else(|| {
        let number = match number {
            Scalar::Float(float) => format!("{float:?}"),
            Scalar::Int(int) => int.to_string(),
        };
        Error::DType(format!("{dtype} cannot hold {number}: convert the tensor with to_dtype"))
    })
}

/// A comparison of integers with a number, restated within their dtype.
pub(crate) enum Comparison {
    With(CompareOp, Scalar),
    Always(bool),
}

pub(crate) fn compare_integers(op: CompareOp, number: Scalar, dtype: DType) -> Comparison {
    use CompareOp::*;
    let dtype = dtype.compute_type();
    if as_integer(number, dtype).is_some() {
        return Comparison::With(op, number);
    }
    if number.is_nan() || matches!(op, Eq | Ne) {
        return Comparison::Always(op == Ne);
    }
    let asks_if_below = matches!(op, Lt | Le);
    let floor = Scalar::Float(number.as_f64().floor());
    match as_integer(floor, dtype) {
        Some(_) => Comparison::With(if asks_if_below { Le } else { Gt }, floor),
        // Past one end of the dtype's range, which includes 0.
        None => Comparison::Always(asks_if_below == (number.as_f64() > 0.0)),
    }
}
