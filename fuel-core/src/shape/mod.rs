//! Shapes, and the ways to name their axes.

mod axes;
mod hole;

use std::fmt;

use smallvec::SmallVec;

pub use axes::{D, Dim, Dims};
pub use hole::ShapeWithOneHole;

use crate::{Error, Result};

/// A short list of sizes, strides or axes, inline up to rank 4.
pub type Sizes = SmallVec<[usize; 4]>;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 16;

/// The most elements that a tensor may have, so that its size in bytes fits an `isize`.
pub const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// The size of each axis of a tensor.
#[derive(Eq, Default)]
pub struct Shape(Sizes);

/// `Sizes::from_slice`, without its call to `memcpy` for a few sizes.
#[inline(always)]
pub(crate) fn copy_sizes(sizes: &[usize]) -> Sizes {
    match sizes.len() {
        len @ ..=4 => Sizes::from_buf_and_len(
            std::array::from_fn(|at| sizes.get(at).copied().unwrap_or(0)),
            len,
        ),
        _ => Sizes::from_slice(sizes),
    }
}

// A loop is quicker than the call to `memcmp` that the derived one makes.
impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank() && self.0.iter().zip(&other.0).all(|(a, b)| a == b)
    }
}

impl std::hash::Hash for Shape {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_dims(&self.0)
    }
}

impl Shape {
    /// The shape with these sizes.
    #[inline]
    pub fn from_dims(dims: &[usize]) -> Self {
        Self(copy_sizes(dims))
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.0
    }

    /// The size of each axis.
    pub fn into_dims(self) -> Vec<usize> {
        self.0.into_vec()
    }

    /// The size of one axis.
    #[track_caller]
    pub fn dim<D: Dim>(&self, dim: D) -> Result<usize> {
        Ok(self.0[dim.to_index(self, "dim")?])
    }

    /// The number of elements, saturating at `usize::MAX`.
    #[inline]
    pub fn elem_count(&self) -> usize {
        element_count(&self.0)
    }

    /// This shape with more axes at the end.
    pub fn extend(mut self, additional_dims: &[usize]) -> Self {
        self.0.extend_from_slice(additional_dims);
        self
    }

    /// This shape with another size on one axis.
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn with_dim(mut self, axis: usize, size: usize) -> Self {
        self.0[axis] = size;
        self
    }

    /// The shape that both broadcast to, by NumPy's rules.
    pub fn broadcast_with(&self, other: &Self) -> Result<Self> {
        let (long, short) = if self.rank() >= other.rank() { (self, other) } else { (other, self) };
        let mut joined = long.clone();
        for (size, &other_size) in joined.0.iter_mut().rev().zip(short.0.iter().rev()) {
            if *size == 1 {
                *size = other_size;
            } else if other_size != 1 && other_size != *size {
                return Err(Error::Shape(format!("shapes do not broadcast: {self} and {other}")));
            }
        }
        Ok(joined)
    }

    /// [`broadcast_with`](Self::broadcast_with), naming `op` in the error.
    #[track_caller]
    pub fn broadcast_shape_binary_op(&self, rhs: &Self, op: &'static str) -> Result<Self> {
        let origin = crate::Origin::here(op);
        self.broadcast_with(rhs).map_err(|error| origin.blame(error))
    }

    /// Refuses a shape past [`MAX_RANK`] or [`MAX_ELEMENTS`].
    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        if self.rank() > MAX_RANK {
            let rank = self.rank();
            return Err(Error::Shape(format!("rank {rank} is over the limit of {MAX_RANK}")));
        }
        // Empty axes count as 1, so that strides and reduced shapes cannot overflow either.
        let extent = self.0.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
        if extent > MAX_ELEMENTS {
            return Err(Error::Shape(format!(
                "shape {self} is over the limit of {MAX_ELEMENTS} elements"
            )));
        }
        Ok(())
    }

    #[track_caller]
    fn exactly<const RANK: usize>(&self, op: &'static str) -> Result<[usize; RANK]> {
        let origin = crate::Origin::here(op);
        self.dims().try_into().map_err(|_| {
            origin.blame(Error::Shape(format!("expected rank {RANK}, got shape {self}")))
        })
    }

    /// Succeeds if the rank is 0.
    #[track_caller]
    pub fn dims0(&self) -> Result<()> {
        self.exactly::<0>("dims0").map(|_| ())
    }

    /// The size, if the rank is 1.
    #[track_caller]
    pub fn dims1(&self) -> Result<usize> {
        self.exactly("dims1").map(|[size]| size)
    }

    /// The sizes, if the rank is 2.
    #[track_caller]
    pub fn dims2(&self) -> Result<(usize, usize)> {
        self.exactly("dims2").map(Into::into)
    }

    /// The sizes, if the rank is 3.
    #[track_caller]
    pub fn dims3(&self) -> Result<(usize, usize, usize)> {
        self.exactly("dims3").map(Into::into)
    }

    /// The sizes, if the rank is 4.
    #[track_caller]
    pub fn dims4(&self) -> Result<(usize, usize, usize, usize)> {
        self.exactly("dims4").map(Into::into)
    }

    /// The sizes, if the rank is 5.
    #[track_caller]
    pub fn dims5(&self) -> Result<(usize, usize, usize, usize, usize)> {
        self.exactly("dims5").map(Into::into)
    }
}

/// The product of `dims`, saturating at `usize::MAX`.
#[inline]
pub fn element_count(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &size| count.saturating_mul(size))
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.dims())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        Self(sizes.into_iter().collect())
    }
}

macro_rules! shape_from {
    ($($(<const $rank:ident>)? |$value:ident: $type:ty| $dims:expr;)*) => {$(
        impl$(<const $rank: usize>)? From<$type> for Shape {
            #[inline]
            fn from($value: $type) -> Self {
                Self::from_dims($dims)
            }
        }
    )*};
}

shape_from! {
    |_unit: ()| &[];
    |size: usize| &[size];
    |dims: (usize,)| &<[usize; 1]>::from(dims);
    |dims: (usize, usize)| &<[usize; 2]>::from(dims);
    |dims: (usize, usize, usize)| &<[usize; 3]>::from(dims);
    |dims: (usize, usize, usize, usize)| &<[usize; 4]>::from(dims);
    |dims: (usize, usize, usize, usize, usize)| &<[usize; 5]>::from(dims);
    |dims: (usize, usize, usize, usize, usize, usize)| &<[usize; 6]>::from(dims);
    |dims: &[usize]| dims;
    |dims: Vec<usize>| &dims;
    |dims: &Vec<usize>| dims;
    |shape: &Shape| shape.dims();
    <const RANK> |dims: [usize; RANK]| &dims;
    <const RANK> |dims: &[usize; RANK]| dims;
}
