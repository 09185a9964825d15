//! The table of op cases, with a file for each family.

mod constants;
mod elementwise;
mod indexing;
mod layers;
mod products;
mod reductions;
mod shapes;
mod windows;

use crate::case::Case;

pub fn families() -> [(&'static str, Vec<Case>); 8] {
    [
        ("Constants and ranges", constants::all()),
        ("Elementwise", elementwise::all()),
        ("Reductions and sorting", reductions::all()),
        ("Views, joins and padding", shapes::all()),
        ("Indexing and masks", indexing::all()),
        ("Products", products::all()),
        ("Convolution, pooling and resampling", windows::all()),
        ("Layers and losses", layers::all()),
    ]
}

/// What every file of the table uses.
mod prelude {
    pub use fuel_tensor::{D, DType, Tensor};

    pub(crate) use crate::case::cases;
    pub use crate::{
        case::{Case, Takes::*},
        inputs::*,
    };
}
