//! What is known of a tensor without computing it.

use fuel_core::{DType, Result, Shape, shape::Dim};

use crate::{Device, Tensor};

macro_rules! sizes_at_rank {
    ($($name:ident: $rank:literal -> $sizes:ty;)*) => {$(
        #[doc = concat!("The size of each axis, or an error unless the rank is ", $rank, ".")]
        #[track_caller]
        pub fn $name(&self) -> Result<$sizes> {
            self.shape().$name()
        }
    )*};
}

/// # Properties
impl Tensor {
    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.node.dtype()
    }

    /// Where the elements are, or will be.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &Shape {
        self.node.shape()
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        self.shape().dims()
    }

    /// The size of one axis.
    #[track_caller]
    pub fn dim<D: Dim>(&self, dim: D) -> Result<usize> {
        self.shape().dim(dim)
    }

    /// The position of `axis`, which counts from the end if it is negative.
    #[track_caller]
    pub fn normalize_axis(&self, axis: i64) -> Result<usize> {
        let distance = usize::try_from(axis.unsigned_abs()).unwrap_or(usize::MAX);
        match axis {
            0.. => distance.to_index(self.shape(), "normalize_axis"),
            _ => crate::D::Minus(distance).to_index(self.shape(), "normalize_axis"),
        }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().rank()
    }

    /// The number of elements.
    #[inline]
    pub fn elem_count(&self) -> usize {
        self.shape().elem_count()
    }

    sizes_at_rank! {
        dims0: 0 -> ();
        dims1: 1 -> usize;
        dims2: 2 -> (usize, usize);
        dims3: 3 -> (usize, usize, usize);
        dims4: 4 -> (usize, usize, usize, usize);
        dims5: 5 -> (usize, usize, usize, usize, usize);
    }
}
