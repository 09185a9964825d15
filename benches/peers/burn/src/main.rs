//! burn's process in the comparison, on wgpu. It runs Fuel's own timing code.

mod bert;
mod engine;
#[path = "../../../src/protocol.rs"]
mod protocol;
#[path = "../../../src/worker.rs"]
mod worker;
mod workloads;

fn main() -> anyhow::Result<()> {
    worker::serve(&engine::device())
}
