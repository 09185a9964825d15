//! Models built on Fuel, shared by the example programs and the benchmarks.

pub mod bert;
pub mod cli;
pub mod decoders;
pub mod embedder;
pub mod model_files;
pub mod resnet;
pub mod sampler;
pub mod text_file;
pub mod tokenizer;
pub mod transformer;
