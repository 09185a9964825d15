//! Ops that go through an axis in order: sorting and running sums.

use fuel_core::{
    Error, Result,
    shape::{Dim, MAX_RANK},
};

use super::Call;
use crate::{D, Shape, Tensor};

/// From this many elements for each that `topk` takes, sorting them all is the slower way.
const MIN_SIFTING: usize = 128;

/// # Sorting and running sums
///
/// Sorts are stable, count NaN as the greatest value, and give `U32` indices.
impl Tensor {
    /// The values in order along axis `dim`, and the index that each came from.
    #[track_caller]
    pub fn sort<D: Dim>(&self, dim: D, descending: bool) -> Result<(Self, Self)> {
        Call::to("sort").first_sorted(self, dim, descending, None)
    }

    /// The indices of [`sort`](Self::sort).
    #[doc(alias = "argsort")]
    #[track_caller]
    pub fn arg_sort<D: Dim>(&self, dim: D, descending: bool) -> Result<Self> {
        let call = Call::to("arg_sort");
        call.along(self, dim, |x, axis| call.arg_sort(x, axis, descending))
    }

    /// [`sort`](Self::sort) along the last axis, ascending if `asc`.
    #[track_caller]
    pub fn sort_last_dim(&self, asc: bool) -> Result<(Self, Self)> {
        Call::to("sort_last_dim").first_sorted(self, D::Minus1, !asc, None)
    }

    /// [`arg_sort`](Self::arg_sort) along the last axis, ascending if `asc`.
    #[track_caller]
    pub fn arg_sort_last_dim(&self, asc: bool) -> Result<Self> {
        Call::to("arg_sort_last_dim").as_one(|| self.arg_sort(D::Minus1, !asc))
    }

    /// The `k` greatest values along axis `dim`, from the greatest down, and their indices.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let (values, indices) = Tensor::new(&[3f32, 9., 1., 7.], &Device::cpu())?.topk(2, 0)?;
    /// assert_eq!(values.to_vec1::<f32>()?, [9., 7.]);
    /// assert_eq!(indices.to_vec1::<u32>()?, [1, 3]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn topk<D: Dim>(&self, k: usize, dim: D) -> Result<(Self, Self)> {
        Call::to("topk").first_sorted(self, dim, true, Some(k))
    }

    /// The running sums along axis `dim`, each including its own element.
    #[track_caller]
    pub fn cumsum<D: Dim>(&self, dim: D) -> Result<Self> {
        let call = Call::to("cumsum");
        call.along(self, dim, |x, axis| call.cumsum(x, axis))
    }
}

impl Call {
    /// `op` of `x` and the axis `dim`. A 0-d tensor counts as a vector of one element.
    fn along(
        self,
        x: &Tensor,
        dim: impl Dim,
        op: impl FnOnce(&Tensor, usize) -> Result<Tensor>,
    ) -> Result<Tensor> {
        match self.axes_to_reduce(x, dim)?.first() {
            Some(&axis) => op(x, axis),
            None => self.reshape(&op(&self.reshape(x, 1)?, 0)?, ()),
        }
    }

    /// The first `count` values in sorted order, or all of them, and their indices.
    fn first_sorted(
        self,
        x: &Tensor,
        dim: impl Dim,
        descending: bool,
        count: Option<usize>,
    ) -> Result<(Tensor, Tensor)> {
        let axis = self.axes_to_reduce(x, dim)?.first().copied().unwrap_or(0);
        let indices = self.along(x, axis, |rows, axis| {
            let len = rows.dims()[axis];
            if let Some(count) = count.filter(|&count| count > len) {
                let problem = format!("cannot take {count} from axis {axis} of {}", x.shape());
                return self.refuse(Error::Shape(problem));
            }
            if let Some(count) = count.filter(|&count| count > 0 && len / count >= MIN_SIFTING)
                && rows.elem_count() > 0
                && rows.rank() < MAX_RANK
                && len <= u32::MAX as usize
            {
                return self.as_one(|| sifted_greatest(&rows.detach(), axis, count));
            }
            self.narrow(&self.arg_sort(rows, axis, descending)?, axis, 0, count.unwrap_or(len))
        })?;
        let values = if x.rank() == 0 { x.unchanged() } else { self.gather(x, &indices, axis)? };
        Ok((values, indices))
    }
}

/// The indices of the `count` greatest along `axis`. Those are in the `count` chunks with the
/// greatest maxima, or after the last whole chunk, so only these are sorted.
fn sifted_greatest(x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
    let (x, last) = (x.transpose(axis, D::Minus1)?, x.rank() - 1);
    let (leading, len) = (Shape::from(&x.dims()[..last]), x.dims()[last]);
    let chunk = (len / count).isqrt().next_multiple_of(16);
    let (whole, sized) = (len - len % chunk, |sizes: &[usize]| leading.clone().extend(sizes));
    let maxima =
        x.narrow(last, 0, whole)?.reshape(sized(&[whole / chunk, chunk]))?.max(D::Minus1)?;
    // Back in their own order, so that ties go to the earlier index.
    let chosen = maxima.arg_sort(last, true)?.narrow(last, 0, count)?.sort(last, false)?.0;
    let counting = |from: usize, to: usize| Tensor::arange(from as u32, to as u32, x.device());
    let members = ((chosen.unsqueeze(D::Minus1)? * chunk as f64)? + counting(0, chunk)?)?;
    let rest = counting(whole, len)?.broadcast_as(sized(&[len - whole]))?;
    let candidates = Tensor::cat(&[members.flatten_from(last)?, rest], last)?;
    let order = x.gather(&candidates, last)?.arg_sort(last, true)?.narrow(last, 0, count)?;
    candidates.gather(&order, last)?.transpose(axis, last)
}
