//! Truth values, and what masks pick out.

use fuel_core::{
    DType, Error, Result, Scalar, Shape,
    backend::HostData,
    kernel::{BinaryOp, CompareOp, ReduceOp},
    shape::Sizes,
};

use super::Call;
use crate::{Tensor, scalar::TensorOrScalar};

/// # Logic
///
/// These take any dtype, count all but zero as true, and give `Bool`.
impl Tensor {
    /// Whether each element is false.
    #[track_caller]
    pub fn logical_not(&self) -> Result<Self> {
        Call::to("logical_not").compare(CompareOp::Eq, self, 0)
    }

    /// Whether both of each pair are true.
    #[track_caller]
    pub fn logical_and(&self, rhs: &Self) -> Result<Self> {
        let call = Call::to("logical_and");
        let lhs = call.truth(self)?;
        call.select(&lhs, &call.truth(rhs)?, &lhs)
    }

    /// Whether either of each pair is true.
    #[track_caller]
    pub fn logical_or(&self, rhs: &Self) -> Result<Self> {
        let call = Call::to("logical_or");
        let lhs = call.truth(self)?;
        call.select(&lhs, &lhs, &call.truth(rhs)?)
    }

    /// Whether just one of each pair is true.
    #[track_caller]
    pub fn logical_xor(&self, rhs: &Self) -> Result<Self> {
        let call = Call::to("logical_xor");
        call.compare(CompareOp::Ne, &call.truth(self)?, &call.truth(rhs)?)
    }

    /// Whether each element is NaN.
    #[track_caller]
    pub fn isnan(&self) -> Result<Self> {
        Call::to("isnan").compare(CompareOp::Ne, self, self)
    }

    /// Whether each element is +∞ or −∞.
    #[track_caller]
    pub fn isinf(&self) -> Result<Self> {
        Call::to("isinf").as_one(|| self.detach().abs()?.eq(f64::INFINITY))
    }

    /// Whether each element is neither NaN nor infinite.
    #[track_caller]
    pub fn isfinite(&self) -> Result<Self> {
        Call::to("isfinite").as_one(|| self.detach().abs()?.lt(f64::INFINITY))
    }

    /// Whether any element at all is true, as a 0-d tensor. See [`any`](Self::any).
    #[track_caller]
    pub fn any_true(&self) -> Result<Self> {
        Call::to("any_true").as_one(|| self.any((0..self.rank()).collect::<Vec<_>>()))
    }

    /// Whether every element is true, as a 0-d tensor. See [`all`](Self::all).
    #[track_caller]
    pub fn all_true(&self) -> Result<Self> {
        Call::to("all_true").as_one(|| self.all((0..self.rank()).collect::<Vec<_>>()))
    }
}

/// # Masks
///
/// A mask is `Bool`, or integers of which all but zero count as true.
impl Tensor {
    /// With `value` where `mask`, which broadcasts to this tensor's shape, is true.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[1f32, f32::NAN, 3.], &Device::cpu())?;
    /// assert_eq!(x.masked_fill(&x.isnan()?, 0.)?.to_vec1::<f32>()?, [1., 0., 3.]);
    /// assert_eq!(x.masked_select(&x.gt(2.)?)?.to_vec1::<f32>()?, [3.]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn masked_fill<T: TensorOrScalar>(&self, mask: &Self, value: T) -> Result<Self> {
        let call = Call::to("masked_fill");
        let mask = call.broadcast(&call.mask(mask)?, self.shape())?;
        let filled = call.select(&call.compare(CompareOp::Eq, &mask, 0)?, self, value)?;
        call.cast(&call.broadcast(&filled, self.shape())?, self.dtype())
    }

    /// The elements where `mask` is true, as a vector in row-major order. The two broadcast.
    ///
    /// The result's length depends on the data, so this computes the mask and reads it.
    #[track_caller]
    pub fn masked_select(&self, mask: &Self) -> Result<Self> {
        let call = Call::to("masked_select");
        call.expect_same_device(self, mask)?;
        call.as_one(|| {
            let shape = self.shape().broadcast_with(mask.shape())?;
            let places = call.mask(mask)?.broadcast_as(&shape)?.flatten_all()?.nonzero()?;
            self.broadcast_as(shape)?.flatten_all()?.index_select(&places.flatten_all()?, 0)
        })
    }

    /// The coordinates of each element that is not zero, as `U32` rows in row-major order.
    ///
    /// The result's length depends on the data, so this computes the tensor and reads it.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Self> {
        let (call, dims) = (Call::to("nonzero"), self.dims());
        if dims.iter().any(|&size| size.saturating_sub(1) > u32::MAX as usize) {
            let problem = format!("shape {} is too large for u32 indices", self.shape());
            return call.refuse(Error::Shape(problem));
        }
        let truths = call.download::<u8>(&call.truth(self)?)?;
        let shape = Shape::from((truths.iter().map(|&it| usize::from(it)).sum(), dims.len()));
        // Each place is written, and is kept by moving on, so that no branch depends on the data.
        let mut rows = call.check(HostData::zeroed_vec::<u32>(shape.elem_count() + dims.len()))?;
        if let Some((&width @ 1.., outer)) = dims.split_last() {
            let (mut end, lines) = (0, fuel_core::View::contiguous(outer));
            for (line, truths) in truths.chunks(width).enumerate() {
                let start = end;
                for (column, &is_true) in truths.iter().enumerate() {
                    rows[end + outer.len()] = column as u32;
                    end += usize::from(is_true) * dims.len();
                }
                for (axis, (size, stride)) in lines.axes().enumerate() {
                    let index = (line / stride % size) as u32;
                    rows[start..end].chunks_exact_mut(dims.len()).for_each(|row| row[axis] = index);
                }
            }
        }
        rows.truncate(shape.elem_count());
        call.upload(HostData::from_vec(rows), DType::U32, shape, self.device())
    }

    /// Each matrix with zeros above its `diagonal`: 0 is the main one, and 1 the next above it.
    #[track_caller]
    pub fn tril(&self, diagonal: i64) -> Result<Self> {
        Call::to("tril").triangle(self, CompareOp::Le, diagonal)
    }

    /// Each matrix with zeros below its `diagonal`: 0 is the main one, and 1 the next above it.
    #[track_caller]
    pub fn triu(&self, diagonal: i64) -> Result<Self> {
        Call::to("triu").triangle(self, CompareOp::Ge, diagonal)
    }
}

impl Call {
    fn truth(self, x: &Tensor) -> Result<Tensor> {
        self.cast(x, DType::Bool)
    }

    pub(crate) fn mask(self, mask: &Tensor) -> Result<Tensor> {
        if mask.dtype().is_float() {
            let problem = format!("the mask must be bool or an integer, got {}", mask.dtype());
            return self.refuse(Error::DType(problem));
        }
        self.truth(mask)
    }

    /// `Max` for "any" or `Min` for "all", over `axes`, which stay with size 1.
    pub(super) fn quantify(self, op: ReduceOp, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        if x.elem_count() > 0 {
            return self.reduce(op, &self.truth(x)?, axes);
        }
        let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { 1 } else { size };
        let sizes: Sizes = x.dims().iter().enumerate().map(size).collect();
        let vacuous = Scalar::Int((op == ReduceOp::Min).into());
        self.constant(vacuous, DType::Bool, sizes.as_slice().into(), x.device())
    }

    /// Whether `column op row + diagonal` holds, at each place of a matrix.
    pub(crate) fn beside_diagonal(
        self,
        op: CompareOp,
        [rows, columns]: [usize; 2],
        diagonal: i64,
        on: &crate::Device,
    ) -> Result<Tensor> {
        // The CPU compares `F32` faster than `I64`, and up to here it counts exactly.
        let is_small = rows.saturating_add(columns) <= 1 << (f32::MANTISSA_DIGITS - 1);
        let counting = self.positions(rows.max(columns), on)?;
        let counting = if is_small { self.cast(&counting, DType::F32)? } else { counting };
        let row = self.reshape(&self.narrow(&counting, 0, 0, rows)?, (rows, 1))?;
        let column = self.narrow(&counting, 0, 0, columns)?;
        let diagonal = diagonal.clamp(-(rows as i64), columns as i64);
        let row = if diagonal == 0 { row } else { self.binary(BinaryOp::Add, &row, diagonal)? };
        self.compare(op, &column, &row)
    }

    fn triangle(self, x: &Tensor, op: CompareOp, diagonal: i64) -> Result<Tensor> {
        let Some(&matrix) = x.dims().last_chunk() else {
            let problem = format!("expected at least two axes, got shape {}", x.shape());
            return self.refuse(Error::Shape(problem));
        };
        let is_kept = self.beside_diagonal(op, matrix, diagonal, x.device())?;
        self.select(&is_kept, x, &self.constant_like(x, 0, ().into())?)
    }
}
