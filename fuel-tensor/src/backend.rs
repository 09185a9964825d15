//! All that the author of a backend needs.

pub use fuel_backends::CpuBackend;
pub use fuel_core::{Scalar, View, backend::*, kernel::*, philox, reference};
