//! The same elements in the same order, under other sizes.

use fuel_core::{
    Error, Result, Shape,
    shape::{Dim, ShapeWithOneHole, element_count},
};

use super::Call;
use crate::Tensor;

/// # Reshaping
///
/// These copy only where strides cannot express the result, and that copy fuses like any other op.
impl Tensor {
    /// The same elements under the shape `s`, in which one size may be `()`, to be inferred.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::arange(0u32, 6, &Device::cpu())?;
    /// assert_eq!(x.reshape((2, ()))?.to_vec2::<u32>()?, [[0, 1, 2], [3, 4, 5]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn reshape<S: ShapeWithOneHole>(&self, s: S) -> Result<Self> {
        let call = Call::to("reshape");
        call.reshape(self, call.check(s.into_shape(self.elem_count()))?)
    }

    /// Without the axis `dim` if its size is 1; else unchanged.
    #[track_caller]
    pub fn squeeze<D: Dim>(&self, dim: D) -> Result<Self> {
        let call = Call::to("squeeze");
        match call.axis(self, dim)? {
            axis if self.dims()[axis] == 1 => call.squeeze(self, &[axis]),
            _ => Ok(self.unchanged()),
        }
    }

    /// With a new axis of size 1, which is axis `dim` of the result.
    #[track_caller]
    pub fn unsqueeze<D: Dim>(&self, dim: D) -> Result<Self> {
        Call::to("unsqueeze").unsqueeze(self, dim.to_index_plus_one(self.shape(), "unsqueeze")?)
    }

    /// With the axes from `start_dim` to `end_dim`, inclusive, merged into one.
    #[track_caller]
    pub fn flatten<D1: Dim, D2: Dim>(&self, start_dim: D1, end_dim: D2) -> Result<Self> {
        Call::to("flatten").flatten(self, start_dim, end_dim)
    }

    /// With the axes up to `end_dim`, inclusive, merged into one.
    #[track_caller]
    pub fn flatten_to<D: Dim>(&self, end_dim: D) -> Result<Self> {
        Call::to("flatten_to").flatten(self, 0, end_dim)
    }

    /// With the axes from `start_dim` on merged into one.
    #[track_caller]
    pub fn flatten_from<D: Dim>(&self, start_dim: D) -> Result<Self> {
        Call::to("flatten_from").flatten(self, start_dim, crate::D::Minus1)
    }

    /// All the elements, as a vector.
    #[track_caller]
    pub fn flatten_all(&self) -> Result<Self> {
        Call::to("flatten_all").reshape(self, self.elem_count())
    }
}

impl Call {
    /// `x` without `axes`, which have size 1.
    pub(crate) fn squeeze(self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
        self.reshape(x, kept.map(|axis| x.dims()[axis]).collect::<Shape>())
    }

    pub(super) fn unsqueeze(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let (before, after) = x.dims().split_at(axis);
        self.reshape(x, Shape::from(before).extend(&[1]).extend(after))
    }

    fn flatten(self, x: &Tensor, first: impl Dim, last: impl Dim) -> Result<Tensor> {
        if x.rank() == 0 {
            return self.flatten(&self.reshape(x, 1)?, first, last);
        }
        let (first, last, dims) = (self.axis(x, first)?, self.axis(x, last)?, x.dims());
        if first > last {
            return self.refuse(Error::Shape(format!("axis {first} comes after axis {last}")));
        }
        let merged = element_count(&dims[first..=last]);
        self.reshape(x, Shape::from(&dims[..first]).extend(&[merged]).extend(&dims[last + 1..]))
    }
}
