//! candle's process in the comparison. It runs Fuel's own workload and timing code.

// The model names Fuel, and gets candle.
extern crate self as fuel_tensor;
pub use engine::{D, DType, Module, Result, Tensor, bail, nn};

mod engine;
#[path = "../../../src/protocol.rs"]
mod protocol;
#[path = "../../../../examples/src/transformer.rs"]
pub mod transformer;
#[path = "../../../src/worker.rs"]
mod worker;
#[path = "../../../src/workloads.rs"]
mod workloads;

fn main() -> anyhow::Result<()> {
    worker::serve(&engine::Device::Cpu)
}
