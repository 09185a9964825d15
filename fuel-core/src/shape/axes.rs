//! Arguments that name axes.

use super::{Shape, Sizes};
use crate::{Error, Origin, Result};

/// An axis counted from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum D {
    /// The last axis.
    Minus1,
    /// The axis before the last.
    Minus2,
    /// The `n`th axis from the end, counting from 1.
    Minus(usize),
}

/// One axis: a `usize` from the front, or a [`D`] from the end.
pub trait Dim {
    /// The axis's position among `rank` axes, if there is such an axis.
    fn position(&self, rank: usize) -> Option<usize>;

    /// The axis as the caller wrote it, for error messages.
    fn describe(&self) -> String;

    /// The axis's position in `shape`.
    #[track_caller]
    fn to_index(&self, shape: &Shape, op: &'static str) -> Result<usize> {
        resolve(self, shape.rank(), shape, op)
    }

    /// The axis's position once it has been inserted into `shape`.
    #[track_caller]
    fn to_index_plus_one(&self, shape: &Shape, op: &'static str) -> Result<usize> {
        resolve(self, shape.rank() + 1, shape, op)
    }
}

#[track_caller]
#[inline]
fn resolve(
    dim: &(impl Dim + ?Sized),
    rank: usize,
    shape: &Shape,
    op: &'static str,
) -> Result<usize> {
    let origin = Origin::here(op);
    dim.position(rank).ok_or_else(|| {
        let problem = format!("axis {} is out of range for shape {shape}", dim.describe());
        origin.blame(Error::Shape(problem))
    })
}

impl Dim for usize {
    #[inline]
    fn position(&self, rank: usize) -> Option<usize> {
        (*self < rank).then_some(*self)
    }

    fn describe(&self) -> String {
        self.to_string()
    }
}

impl D {
    fn distance_from_end(self) -> usize {
        match self {
            Self::Minus1 => 1,
            Self::Minus2 => 2,
            Self::Minus(distance) => distance,
        }
    }
}

impl Dim for D {
    #[inline]
    fn position(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.distance_from_end())?.position(rank)
    }

    fn describe(&self) -> String {
        format!("-{}", self.distance_from_end())
    }
}

/// Several axes: one [`Dim`], a tuple of them, or a list of positions.
pub trait Dims: Sized {
    /// Each axis's position in `shape`, in the order given, repeats included.
    #[track_caller]
    fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes>;

    /// Each axis's position in `shape`, in the order given. Naming one twice is an error.
    #[track_caller]
    fn to_axes(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
        let axes = self.positions(shape, op)?;
        if let Some(repeat) = (1..axes.len()).find(|&at| axes[..at].contains(&axes[at])) {
            let problem = format!("axis {} is named twice in {axes:?}", axes[repeat]);
            return Err(Origin::here(op).blame(Error::Shape(problem)));
        }
        Ok(axes)
    }

    /// [`to_axes`](Self::to_axes) as a `Vec`.
    #[track_caller]
    fn to_indexes(self, shape: &Shape, op: &'static str) -> Result<Vec<usize>> {
        self.to_axes(shape, op).map(Sizes::into_vec)
    }
}

impl Dims for &[usize] {
    fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
        let mut axes = Sizes::new();
        for axis in self {
            axes.push(axis.to_index(shape, op)?);
        }
        Ok(axes)
    }
}

impl Dims for Vec<usize> {
    fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
        self.as_slice().positions(shape, op)
    }
}

impl<const COUNT: usize> Dims for [usize; COUNT] {
    fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
        self.as_slice().positions(shape, op)
    }
}

impl Dims for () {
    fn positions(self, _: &Shape, _: &'static str) -> Result<Sizes> {
        Ok(Sizes::new())
    }
}

impl<A: Dim> Dims for A {
    fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
        (self,).positions(shape, op)
    }
}

macro_rules! tuple_of_axes {
    ($($Axis:ident $field:tt),+) => {
        impl<$($Axis: Dim),+> Dims for ($($Axis,)+) {
            fn positions(self, shape: &Shape, op: &'static str) -> Result<Sizes> {
                Ok(Sizes::from_slice(&[$(self.$field.to_index(shape, op)?),+]))
            }
        }
    };
}

tuple_of_axes!(A 0);
tuple_of_axes!(A 0, B 1);
tuple_of_axes!(A 0, B 1, C 2);
tuple_of_axes!(A 0, B 1, C 2, E 3);
tuple_of_axes!(A 0, B 1, C 2, E 3, F 4);
tuple_of_axes!(A 0, B 1, C 2, E 3, F 4, G 5);
