//! Models built on Fuel, shared by the example programs and the benchmarks.

pub mod bert;
pub mod embedder;
pub mod model_files;
