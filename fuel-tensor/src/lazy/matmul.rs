//! Products of matrices and vectors.

use fuel_core::{
    Error, Result,
    kernel::{BinaryOp, ReduceOp},
};

use super::Call;
use crate::Tensor;

/// # Products
impl Tensor {
    /// The matrix product over the last two axes of each. The axes before them broadcast.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::cpu())?;
    /// assert_eq!(x.matmul(&x.t()?)?.to_vec2::<f32>()?, [[5., 11.], [11., 25.]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        Call::to("matmul").matmul(self, rhs)
    }

    /// The same as [`matmul`](Self::matmul), which broadcasts too.
    #[track_caller]
    pub fn broadcast_matmul(&self, rhs: &Self) -> Result<Self> {
        Call::to("broadcast_matmul").matmul(self, rhs)
    }

    /// The dot product of two vectors, as a 0-d tensor.
    #[track_caller]
    pub fn dot(&self, rhs: &Self) -> Result<Self> {
        let call = Call::to("dot");
        if self.rank() != 1 || self.shape() != rhs.shape() {
            return call.refuse(self.misfit("two vectors of one length", rhs));
        }
        let rhs = call.widen_beside(self, rhs)?;
        call.widened(self, |x| {
            call.reduce_all(ReduceOp::Sum, &call.binary(BinaryOp::Mul, x, &rhs)?)
        })
    }

    /// The product of an `[m, n]` matrix and an `[n]` vector.
    #[track_caller]
    pub fn mv(&self, rhs: &Self) -> Result<Self> {
        let call = Call::to("mv");
        match (self.dims(), rhs.dims()) {
            (&[m, n], &[len]) if n == len => {
                call.reshape(&call.matmul(self, &call.reshape(rhs, (n, 1))?)?, m)
            }
            _ => call.refuse(self.misfit("[m, n] and [n]", rhs)),
        }
    }

    fn misfit(&self, expected: &str, rhs: &Self) -> Error {
        Error::Shape(format!("expected {expected}, got {} and {}", self.shape(), rhs.shape()))
    }
}
