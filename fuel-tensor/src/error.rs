//! Errors, at the path where candle has them.

pub use fuel_core::{Context, Error, Result};
