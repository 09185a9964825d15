//! Copies of a tensor with some of its elements replaced or added to.

use std::ops::{Bound, Range, RangeBounds};

use fuel_core::{Error, Result, kernel::ScatterOp, shape::Dim};

use super::Call;
use crate::Tensor;

/// # Scattering
///
/// Each gives a new tensor. Indices may have any integer dtype, and one that is negative or too
/// large fails at the read.
impl Tensor {
    /// With each element of `source` put where [`gather`](Self::gather) would take it from.
    /// `indexes` has `source`'s shape. Of several with one index, the last stays.
    #[track_caller]
    pub fn scatter<D: Dim>(&self, indexes: &Self, source: &Self, dim: D) -> Result<Self> {
        let call = Call::to("scatter");
        call.scatter(ScatterOp::Set, self, indexes, source, call.axis(self, dim)?)
    }

    /// [`scatter`](Self::scatter), adding to what is there.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, Tensor};
    /// let votes = Tensor::new(&[2u32, 0, 2], &Device::cpu())?;
    /// let none = Tensor::zeros(3, DType::U32, &Device::cpu())?;
    /// assert_eq!(none.scatter_add(&votes, &votes.ones_like()?, 0)?.to_vec1::<u32>()?, [1, 0, 2]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_add<D: Dim>(&self, indexes: &Self, source: &Self, dim: D) -> Result<Self> {
        let call = Call::to("scatter_add");
        call.scatter(ScatterOp::Add, self, indexes, source, call.axis(self, dim)?)
    }

    /// With entry `i` of `source`'s axis `dim` added to entry `indexes[i]` of this tensor's.
    #[track_caller]
    pub fn index_add<D: Dim>(&self, indexes: &Self, source: &Self, dim: D) -> Result<Self> {
        let call = Call::to("index_add");
        let (axis, shape) = (call.axis(self, dim)?, source.shape());
        if indexes.rank() != 1 || *shape != self.shape().clone().with_dim(axis, indexes.dims()[0]) {
            let (indexes, own) = (indexes.shape(), self.shape());
            return call.refuse(Error::Shape(format!(
                "source {shape} and indices {indexes} do not fit axis {axis} of {own}"
            )));
        }
        call.scatter(ScatterOp::Add, self, &call.spread_along(indexes, axis, shape)?, source, axis)
    }

    /// With `src` in place of the entries of axis `dim` from `start` on.
    #[track_caller]
    pub fn slice_scatter<D: Dim>(&self, src: &Self, dim: D, start: usize) -> Result<Self> {
        let call = Call::to("slice_scatter");
        call.splice(self, src, call.axis(self, dim)?, start)
    }

    /// [`slice_scatter`](Self::slice_scatter) on the first axis.
    #[track_caller]
    pub fn slice_scatter0(&self, src: &Self, start: usize) -> Result<Self> {
        let call = Call::to("slice_scatter0");
        call.splice(self, src, call.axis(self, 0)?, start)
    }

    /// With `src` in place of the block that has one of `ranges` on each axis.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, Tensor};
    /// let x = Tensor::zeros((2, 3), DType::U8, &Device::cpu())?;
    /// let block = Tensor::new(&[[7u8, 8]], &Device::cpu())?;
    /// assert_eq!(x.slice_assign(&[1..2, 0..2], &block)?.to_vec2::<u8>()?, [[0; 3], [7, 8, 0]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn slice_assign<D: RangeBounds<usize>>(&self, ranges: &[D], src: &Self) -> Result<Self> {
        let call = Call::to("slice_assign");
        let block: Vec<_> = ranges.iter().zip(self.dims()).map(|(r, &len)| span(r, len)).collect();
        let sizes = block.iter().map(Range::len);
        if ranges.len() != self.rank() || !sizes.eq(src.dims().iter().copied()) {
            let (count, own, src) = (ranges.len(), self.shape(), src.shape());
            return call.refuse(Error::Shape(format!(
                "source {src} does not fill the {count} ranges {block:?} of {own}"
            )));
        }
        if self.rank() == 0 {
            call.expect_alike(self, src)?;
        }
        // `slabs[axis]` is narrowed to the block on each axis before that one.
        let mut slabs = vec![self.unchanged()];
        for (axis, range) in block.iter().enumerate() {
            slabs.push(call.narrow(&slabs[axis], axis, range.start, range.len())?);
        }
        (0..self.rank()).rev().try_fold(src.unchanged(), |inner, axis| {
            call.splice(&slabs[axis], &inner, axis, block[axis].start)
        })
    }
}

/// The entries that `range` names on an axis of `len`. They may not all be there.
pub(super) fn span(range: &impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    start..end
}

impl Call {
    fn splice(self, x: &Tensor, part: &Tensor, axis: usize, start: usize) -> Result<Tensor> {
        let (len, size) = (part.dims().get(axis).copied().unwrap_or(0), x.dims()[axis]);
        if *part.shape() != x.shape().clone().with_dim(axis, len)
            || start.saturating_add(len) > size
        {
            let (part, own) = (part.shape(), x.shape());
            let problem =
                format!("source {part} does not fit axis {axis} of {own} from {start} on");
            return self.refuse(Error::Shape(problem));
        }
        let after = self.narrow(x, axis, start + len, size - start - len)?;
        self.cat(&[&self.narrow(x, axis, 0, start)?, part, &after], axis)
    }
}
