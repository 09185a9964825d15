//! candle's process in the comparison. It runs Fuel's own workload and timing code.

mod engine;
#[path = "../../../src/protocol.rs"]
mod protocol;
#[path = "../../../src/worker.rs"]
mod worker;
#[path = "../../../src/workloads.rs"]
mod workloads;

fn main() -> anyhow::Result<()> {
    worker::serve(&engine::Device::Cpu)
}
