//! Elementwise ops on several operands.

use fuel_core::{DType, Result, kernel::BinaryOp};

use super::Call;
use crate::{
    Tensor,
    op::CmpOp,
    scalar::{Operand, TensorOrScalar},
};

/// Defines each op and its `broadcast_*` twin.
macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident$(<$T:ident>)?($rhs:ty), $twin:ident => $how:ident($op:expr),)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name$(<$T: TensorOrScalar>)?(&self, rhs: $rhs) -> Result<Self> {
            Call::to(stringify!($name)).$how($op, self, rhs)
        }

        #[doc = concat!("The same as [`Self::", stringify!($name), "`], which broadcasts too.")]
        #[track_caller]
        pub fn $twin(&self, rhs: &Self) -> Result<Self> {
            Call::to(stringify!($twin)).$how($op, self, rhs)
        }
    )*};
}

/// # Arithmetic
///
/// Operands broadcast as in NumPy, and must have the same dtype. `+`, `-`, `*` and `/` also take
/// owned tensors, `Result`s and `f64`s. A number takes the dtype of the tensor beside it, and one
/// that an integer dtype cannot hold is an error.
///
/// ```
/// # use fuel_tensor::{Device, Tensor};
/// let column = Tensor::new(&[[10f32], [20.]], &Device::cpu())?;
/// let row = Tensor::new(&[1f32, 2.], &Device::cpu())?;
/// assert_eq!((&column * 2. + &row)?.to_vec2::<f32>()?, [[21., 22.], [41., 42.]]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
impl Tensor {
    methods! {
        /// `self + rhs`. Integers wrap.
        add(&Self), broadcast_add => binary(BinaryOp::Add),
        /// `self − rhs`. Integers wrap.
        sub(&Self), broadcast_sub => binary(BinaryOp::Sub),
        /// `self · rhs`. Integers wrap.
        mul(&Self), broadcast_mul => binary(BinaryOp::Mul),
        /// `self / rhs`. Integers round toward zero, and dividing one by zero fails at the read.
        div(&Self), broadcast_div => binary(BinaryOp::Div),
        /// `self` to the power `rhs`.
        pow(&Self), broadcast_pow => binary(BinaryOp::Pow),
        /// The lesser of each pair; NaN if either is.
        minimum<T>(T), broadcast_minimum => binary(BinaryOp::Min),
        /// The greater of each pair; NaN if either is.
        maximum<T>(T), broadcast_maximum => binary(BinaryOp::Max),
    }

    /// `self − ⌊self / rhs⌋ · rhs`, which has the sign of `rhs`, as Python's `%` does. For integers
    /// a divisor of zero fails at the read.
    ///
    /// It is computed in `F64` where the device has that, and is then exact for narrower floats up
    /// to a quotient of 2²⁹. Otherwise it can be off by one rounding of `self`.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[7i32, -7], &Device::cpu())?;
    /// assert_eq!(x.remainder(3)?.to_vec1::<i32>()?, [1, 2]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn remainder<T: TensorOrScalar>(&self, rhs: T) -> Result<Self> {
        let call = Call::to("remainder");
        let is_bool = self.dtype() == DType::Bool;
        let beside = if is_bool { &call.cast(self, DType::U8)? } else { self };
        let divisor = call.tensor_beside(beside, rhs.as_operand())?;
        call.as_one(|| {
            let dtype = (self.detach() + divisor.detach())?.dtype();
            let has_f64 = self.device.runtime().description().native_dtypes.contains(&DType::F64);
            let wide = if dtype.is_float() && has_f64 { DType::F64 } else { dtype.compute_type() };
            remainder(&self.to_dtype(wide)?, &divisor.to_dtype(wide)?)?.to_dtype(dtype)
        })
    }

    /// Each element raised to at least `min`, then lowered to at most `max`.
    #[track_caller]
    pub fn clamp<T1: TensorOrScalar, T2: TensorOrScalar>(&self, min: T1, max: T2) -> Result<Self> {
        Call::to("clamp").clamp(self, min, max)
    }
}

/// # Comparisons
///
/// They broadcast, and give `Bool`. A number is first rounded to a float tensor's dtype, as in
/// PyTorch. With an integer tensor it is compared exactly, whether or not that dtype can hold it.
///
/// ```
/// # use fuel_tensor::{Device, Tensor};
/// let x = Tensor::new(&[1i32, 2, 3], &Device::cpu())?;
/// assert_eq!(x.gt(1.5)?.where_cond(&x, &x.neg()?)?.to_vec1::<i32>()?, [-1, 2, 3]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
impl Tensor {
    methods! {
        /// `self == rhs`.
        eq<T>(T), broadcast_eq => compare(CmpOp::Eq),
        /// `self != rhs`, the only comparison that holds for NaN.
        ne<T>(T), broadcast_ne => compare(CmpOp::Ne),
        /// `self < rhs`.
        lt<T>(T), broadcast_lt => compare(CmpOp::Lt),
        /// `self <= rhs`.
        le<T>(T), broadcast_le => compare(CmpOp::Le),
        /// `self > rhs`.
        gt<T>(T), broadcast_gt => compare(CmpOp::Gt),
        /// `self >= rhs`.
        ge<T>(T), broadcast_ge => compare(CmpOp::Ge),
    }

    /// The comparison `op`.
    #[track_caller]
    pub fn cmp<T: TensorOrScalar>(&self, rhs: T, op: CmpOp) -> Result<Self> {
        Call::to("cmp").compare(op, self, rhs)
    }

    /// `on_true` where this tensor, of `Bool` or an integer dtype, is not zero; else `on_false`.
    #[track_caller]
    pub fn where_cond(&self, on_true: &Self, on_false: &Self) -> Result<Self> {
        Call::to("where_cond").select(self, on_true, on_false)
    }
}

fn remainder(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let quotient = (a.detach() / b.detach())?.floor()?;
    // Zero times an infinite divisor is NaN.
    let rest = quotient.eq(0)?.where_cond(a, &(a - (&quotient * b)?)?)?;
    // An integer quotient was rounded toward zero, and a float one perhaps up to a whole number.
    let is_opposite = rest.lt(0)?.ne(&b.lt(0)?)?.logical_and(&rest)?;
    is_opposite.where_cond(&(&rest + b)?, &rest)
}

impl Call {
    pub(crate) fn clamp(
        self,
        x: &Tensor,
        min: impl TensorOrScalar,
        max: impl TensorOrScalar,
    ) -> Result<Tensor> {
        let (min, max) = (min.as_operand(), max.as_operand());
        let raised = self.binary(BinaryOp::Max, x, min)?;
        let y = self.binary(BinaryOp::Min, &raised, max)?;
        let (true, Operand::Scalar(min), Operand::Scalar(max)) = (y.is_tracked(), min, max) else {
            return Ok(y);
        };
        // As in PyTorch, an element on a bound that is a number gets no gradient.
        let rule = move |g: &Tensor, [x]: [&Tensor; 1]| {
            self.select(&x.gt(min.as_f64())?.logical_and(&x.lt(max.as_f64())?)?, g, 0)
        };
        Ok(self.derive(&y).by(x, [x], rule).finish())
    }
}
