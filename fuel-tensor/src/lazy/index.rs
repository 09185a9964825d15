//! Indexing with numbers, ranges and lists.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use fuel_core::{DType, Error, Result};

use super::{Call, scatter::span};
use crate::{Device, Tensor};

/// What to take from one axis.
#[derive(Debug)]
pub enum TensorIndexer {
    /// One entry, which removes the axis.
    Select(usize),
    /// The entries between two bounds.
    Narrow(Bound<usize>, Bound<usize>),
    /// The entries that a vector of integers lists.
    IndexSelect(Tensor),
    /// An index that could not be made, and why.
    Err(Error),
}

impl From<usize> for TensorIndexer {
    fn from(index: usize) -> Self {
        Self::Select(index)
    }
}

impl From<&Tensor> for TensorIndexer {
    fn from(indices: &Tensor) -> Self {
        Self::IndexSelect(indices.clone())
    }
}

impl From<&[u32]> for TensorIndexer {
    fn from(indices: &[u32]) -> Self {
        Tensor::new(indices, &Device::Cpu).map_or_else(Self::Err, Self::IndexSelect)
    }
}

impl From<Vec<u32>> for TensorIndexer {
    fn from(indices: Vec<u32>) -> Self {
        indices.as_slice().into()
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl From<$range> for TensorIndexer {
            fn from(range: $range) -> Self {
                Self::Narrow(range.start_bound().cloned(), range.end_bound().cloned())
            }
        }
    )*};
}

ranges!(RangeFull, Range<usize>, RangeFrom<usize>, RangeTo<usize>);
ranges!(RangeInclusive<usize>, RangeToInclusive<usize>);

/// Indexing, with one [`TensorIndexer`] for each leading axis.
///
/// ```
/// use fuel_tensor::{Device, IndexOp, Tensor};
///
/// let x = Tensor::new(&[[1u8, 2, 3], [4, 5, 6]], &Device::cpu())?;
/// assert_eq!(x.i(1)?.to_vec1::<u8>()?, [4, 5, 6]);
/// assert_eq!(x.i((.., 1..))?.to_vec2::<u8>()?, [[2, 3], [5, 6]]);
/// assert_eq!(x.i((0, vec![2, 0]))?.to_vec1::<u8>()?, [3, 1]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
pub trait IndexOp<T> {
    /// The part that `index` names. A range past the end of its axis is an error.
    fn i(&self, index: T) -> Result<Tensor>;
}

impl<T: Into<TensorIndexer>> IndexOp<T> for Tensor {
    #[track_caller]
    fn i(&self, index: T) -> Result<Tensor> {
        self.i((index,))
    }
}

macro_rules! tuple_of_indexers {
    ($($Index:ident $field:tt),+) => {
        impl<$($Index: Into<TensorIndexer>),+> IndexOp<($($Index,)+)> for Tensor {
            #[track_caller]
            fn i(&self, index: ($($Index,)+)) -> Result<Tensor> {
                Call::to("i").index(self, [$(index.$field.into()),+])
            }
        }
    };
}

tuple_of_indexers!(A 0);
tuple_of_indexers!(A 0, B 1);
tuple_of_indexers!(A 0, B 1, C 2);
tuple_of_indexers!(A 0, B 1, C 2, D 3);
tuple_of_indexers!(A 0, B 1, C 2, D 3, E 4);
tuple_of_indexers!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_of_indexers!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);

impl Call {
    fn index<const COUNT: usize>(
        self,
        x: &Tensor,
        indexers: [TensorIndexer; COUNT],
    ) -> Result<Tensor> {
        if COUNT > x.rank() {
            let problem = format!("{COUNT} indices are too many for shape {}", x.shape());
            return self.refuse(Error::Shape(problem));
        }
        // From the last axis, so that removing one renumbers none that is still to come.
        let mut indexers = indexers.into_iter().enumerate().rev();
        indexers.try_fold(x.clone(), |x, (axis, indexer)| self.index_axis(&x, axis, indexer))
    }

    fn index_axis(self, x: &Tensor, axis: usize, indexer: TensorIndexer) -> Result<Tensor> {
        match indexer {
            TensorIndexer::Select(index) => self.entry(x, axis, index),
            TensorIndexer::Narrow(start, end) => {
                let range = span(&(start, end), x.dims()[axis]);
                self.narrow(x, axis, range.start, range.len())
            }
            // NumPy would take it as a mask, so taking it as zeros and ones would mislead.
            TensorIndexer::IndexSelect(indices) if indices.dtype() == DType::Bool => {
                self.refuse(Error::DType("cannot index with a bool mask: use masked_select".into()))
            }
            TensorIndexer::IndexSelect(indices) => {
                self.index_select(x, &self.transfer(&indices, x.device())?, axis)
            }
            TensorIndexer::Err(error) => self.refuse(error),
        }
    }
}
