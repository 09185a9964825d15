//! One call of a public op: its checks, and who is blamed for its errors.

use std::cell::Cell;

use fuel_core::{
    DType, Error, Origin, Result,
    shape::{Dim, Dims, Sizes},
};

use crate::Tensor;

thread_local! {
    /// The call that is made of other public ops, while they run.
    static OUTER: Cell<Option<Call>> = const { Cell::new(None) };
}

/// One call of a public op. Whatever is recorded through it is blamed on that op and the user's
/// line, however many helpers and closures lie between.
#[derive(Clone, Copy)]
pub(crate) struct Call(Origin);

/// Checks.
impl Call {
    #[track_caller]
    #[inline]
    pub fn to(op: &'static str) -> Self {
        let own = Self(Origin::here(op));
        OUTER.get().unwrap_or(own)
    }

    /// Runs `steps`, whose public ops all count as this call. They must run no code of the user's.
    pub fn as_one<T>(self, steps: impl FnOnce() -> Result<T>) -> Result<T> {
        let _restore = scopeguard::guard(OUTER.replace(Some(self)), |outer| OUTER.set(outer));
        self.check(steps())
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

    /// Checks that the two have one shape, dtype and device.
    pub fn expect_alike(self, a: &Tensor, b: &Tensor) -> Result<()> {
        self.expect_same_device(a, b)?;
        if a.shape() != b.shape() {
            return self.refuse(Error::Shape(format!(
                "shapes differ: {} and {}",
                a.shape(),
                b.shape()
            )));
        }
        if a.dtype() != b.dtype() {
            return self.refuse(Error::DType(format!(
                "dtypes differ: {} and {}",
                a.dtype(),
                b.dtype()
            )));
        }
        Ok(())
    }

    #[inline]
    pub fn expect_same_device(self, a: &Tensor, b: &Tensor) -> Result<()> {
        if !a.device.same_device(&b.device) {
            return self.refuse(a.device.mismatch(&b.device));
        }
        Ok(())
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
