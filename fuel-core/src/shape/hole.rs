//! Shapes with one size left to be worked out.

use super::{Shape, element_count};
use crate::{Error, Result};

/// A shape in which one size may be `()`, to be inferred from the number of elements.
pub trait ShapeWithOneHole {
    /// The shape with its hole filled so that it has `el_count` elements.
    fn into_shape(self, el_count: usize) -> Result<Shape>;
}

impl<S: Into<Shape>> ShapeWithOneHole for S {
    fn into_shape(self, _: usize) -> Result<Shape> {
        Ok(self.into())
    }
}

fn fill_hole(before: &[usize], after: &[usize], count: usize) -> Result<Shape> {
    let known = element_count(before).saturating_mul(element_count(after));
    if known == 0 || !count.is_multiple_of(known) {
        return Err(Error::Shape(format!(
            "cannot infer the size between {before:?} and {after:?} from {count} elements"
        )));
    }
    Ok(Shape::from_dims(before).extend(&[count / known]).extend(after))
}

macro_rules! tuples_with_a_hole {
    ($($tuple:ty: [$($before:tt)*] [$($after:tt)*];)*) => {$(
        impl ShapeWithOneHole for $tuple {
            fn into_shape(self, el_count: usize) -> Result<Shape> {
                fill_hole(&[$(self.$before),*], &[$(self.$after),*], el_count)
            }
        }
    )*};
}

tuples_with_a_hole! {
    ((),): [] [];
    ((), usize): [] [1];
    (usize, ()): [0] [];
    ((), usize, usize): [] [1 2];
    (usize, (), usize): [0] [2];
    (usize, usize, ()): [0 1] [];
    ((), usize, usize, usize): [] [1 2 3];
    (usize, (), usize, usize): [0] [2 3];
    (usize, usize, (), usize): [0 1] [3];
    (usize, usize, usize, ()): [0 1 2] [];
    ((), usize, usize, usize, usize): [] [1 2 3 4];
    (usize, (), usize, usize, usize): [0] [2 3 4];
    (usize, usize, (), usize, usize): [0 1] [3 4];
    (usize, usize, usize, (), usize): [0 1 2] [4];
    (usize, usize, usize, usize, ()): [0 1 2 3] [];
}
