//! Elements picked by a tensor of indices.

use fuel_core::{Error, Result, Shape, shape::Dim};

use super::Call;
use crate::Tensor;

/// # Gathering
///
/// Indices may have any integer dtype. One that is negative or too large fails at the read.
impl Tensor {
    /// For each of `indexes`, the element at the same coordinates but with that index on axis `dim`.
    /// On the other axes `indexes` may be shorter than this tensor.
    #[track_caller]
    pub fn gather<D: Dim>(&self, indexes: &Self, dim: D) -> Result<Self> {
        let call = Call::to("gather");
        call.gather(self, indexes, call.axis(self, dim)?)
    }

    /// The entries of axis `dim` that the vector `indexes` lists.
    ///
    /// ```
    /// # use fuel_tensor::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2., 3.], [4., 5., 6.]], &Device::cpu())?;
    /// let columns = Tensor::new(&[2u32, 0], &Device::cpu())?;
    /// assert_eq!(x.index_select(&columns, 1)?.to_vec2::<f32>()?, [[3., 1.], [6., 4.]]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn index_select<D: Dim>(&self, indexes: &Self, dim: D) -> Result<Self> {
        Call::to("index_select").index_select(self, indexes, dim)
    }

    /// The row of this matrix for each of `ids`: the shape of `ids`, and then the row's length.
    #[track_caller]
    pub fn embedding(&self, ids: &Self) -> Result<Self> {
        Call::to("embedding").embedding(self, ids)
    }
}

impl Call {
    pub(super) fn index_select(
        self,
        x: &Tensor,
        indices: &Tensor,
        dim: impl Dim,
    ) -> Result<Tensor> {
        let axis = self.axis(x, dim)?;
        let &[count] = indices.dims() else {
            let problem = format!("indices must be a vector, got shape {}", indices.shape());
            return self.refuse(Error::Shape(problem));
        };
        let shape = x.shape().clone().with_dim(axis, count);
        self.gather(x, &self.spread_along(indices, axis, &shape)?, axis)
    }

    pub(crate) fn embedding(self, table: &Tensor, ids: &Tensor) -> Result<Tensor> {
        let (_, width) = self.check(table.dims2())?;
        let rows = self.index_select(table, &self.reshape(ids, ids.elem_count())?, 0)?;
        self.reshape(&rows, Shape::from(ids.dims()).extend(&[width]))
    }
}
