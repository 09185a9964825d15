//! Tensors that follow a rule, and take no memory until they must.

use fuel_core::{
    DType, Error, Result, Scalar, Shape, WithDType,
    kernel::{BinaryOp, CompareOp},
};

use super::Call;
use crate::{Device, Tensor, scalar::as_integer};

/// # Constants and ranges
impl Tensor {
    /// All zeros.
    #[track_caller]
    pub fn zeros<S: Into<Shape>>(shape: S, dtype: DType, device: &Device) -> Result<Self> {
        Call::to("zeros").constant(Scalar::Int(0), dtype, shape.into(), device)
    }

    /// All ones.
    #[track_caller]
    pub fn ones<S: Into<Shape>>(shape: S, dtype: DType, device: &Device) -> Result<Self> {
        Call::to("ones").constant(Scalar::Int(1), dtype, shape.into(), device)
    }

    /// `value` everywhere, in its own dtype.
    #[track_caller]
    pub fn full<D: WithDType, S: Into<Shape>>(value: D, shape: S, device: &Device) -> Result<Self> {
        Call::to("full").constant(value.into(), D::DTYPE, shape.into(), device)
    }

    /// Zeros with this tensor's shape, dtype and device.
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        Call::to("zeros_like").constant_like(self, 0, self.shape().clone())
    }

    /// Ones with this tensor's shape, dtype and device.
    #[track_caller]
    pub fn ones_like(&self) -> Result<Self> {
        Call::to("ones_like").constant_like(self, 1, self.shape().clone())
    }

    /// `start`, `start + 1` and so on, short of `end`.
    #[track_caller]
    pub fn arange<D: WithDType>(start: D, end: D, device: &Device) -> Result<Self> {
        Call::to("arange").range([start, end, D::from_f64(1.)].map(Into::into), D::DTYPE, device)
    }

    /// `start`, `start + step` and so on, short of `end`; empty if `step` leads away from it.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let countdown = Tensor::arange_step(5i64, 0, -2, &Device::cpu())?;
    /// assert_eq!(countdown.to_vec1::<i64>()?, [5, 3, 1]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn arange_step<D: WithDType>(start: D, end: D, step: D, device: &Device) -> Result<Self> {
        Call::to("arange_step").range([start, end, step].map(Into::into), D::DTYPE, device)
    }

    /// The `n` × `n` identity matrix.
    #[track_caller]
    pub fn eye(n: usize, dtype: DType, device: &Device) -> Result<Self> {
        Call::to("eye").column_versus_row(CompareOp::Eq, n, dtype, device)
    }

    /// An `n` × `n` matrix with ones on and below the diagonal, and zeros above.
    #[track_caller]
    pub fn tril2(n: usize, dtype: DType, device: &Device) -> Result<Self> {
        Call::to("tril2").column_versus_row(CompareOp::Le, n, dtype, device)
    }

    /// An `n` × `n` matrix with ones on and above the diagonal, and zeros below.
    #[track_caller]
    pub fn triu2(n: usize, dtype: DType, device: &Device) -> Result<Self> {
        Call::to("triu2").column_versus_row(CompareOp::Ge, n, dtype, device)
    }

    /// Each of the vectors `args`, broadcast over the grid that they span. Vector `i` runs along
    /// axis `i`, counted from the end with `xy_indexing`.
    #[track_caller]
    pub fn meshgrid<A: AsRef<Tensor>>(args: &[A], xy_indexing: bool) -> Result<Vec<Self>> {
        let call = Call::to("meshgrid");
        call.first_of(args)?;
        let axis_of = |index: usize| if xy_indexing { args.len() - 1 - index } else { index };
        let lengths = (0..args.len()).map(|axis| args[axis_of(axis)].as_ref().dims1());
        let grid: Shape = call.check(lengths.collect())?;
        let spread = |(index, vector): (usize, &A)| {
            call.spread_along(vector.as_ref(), axis_of(index), &grid)
        };
        args.iter().enumerate().map(spread).collect()
    }
}

impl Call {
    pub(crate) fn constant_like(self, x: &Tensor, value: i64, shape: Shape) -> Result<Tensor> {
        self.constant(Scalar::Int(value), x.dtype(), shape, x.device())
    }

    fn range(self, [start, end, step]: [Scalar; 3], dtype: DType, on: &Device) -> Result<Tensor> {
        let positions = self.positions(self.check(range_length(start, end, step))?, on)?;
        // Whole numbers stay exact in `I64`, and need no `F64`, which some devices lack.
        let values = match [start, end, step].map(|number| as_integer(number, DType::I64)) {
            [Some(0), Some(_), Some(1)] => positions,
            [Some(start), Some(_), Some(step)] => self.affine(&positions, step, start)?,
            _ => self.affine(&self.cast(&positions, DType::F64)?, step.as_f64(), start.as_f64())?,
        };
        self.cast(&values, dtype)
    }

    fn column_versus_row(
        self,
        op: CompareOp,
        n: usize,
        dtype: DType,
        on: &Device,
    ) -> Result<Tensor> {
        self.cast(&self.beside_diagonal(op, [n, n], 0, on)?, dtype)
    }

    /// `len − 1` down to 0.
    pub(super) fn countdown(self, len: usize, on: &Device) -> Result<Tensor> {
        self.binary_from(BinaryOp::Sub, len as i64 - 1, &self.positions(len, on)?)
    }
}

/// Saturates, which leaves refusing a huge range to the limit on shapes.
fn range_length(start: Scalar, end: Scalar, step: Scalar) -> Result<usize> {
    if !step.is_true() {
        return Err(Error::Argument("the step is zero".into()));
    }
    if let (Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)) = (start, end, step) {
        let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
        return Ok(distance.div_ceil(step.unsigned_abs()).try_into().unwrap_or(usize::MAX));
    }
    let [start, end, step] = [start, end, step].map(Scalar::as_f64);
    if ![start, end, step].iter().all(|number| number.is_finite()) {
        return Err(Error::Argument(format!("{start} to {end} by {step} is not a finite range")));
    }
    Ok(((end - start) / step).ceil() as usize)
}
