//! Benchmarks of Fuel and its peers.
//!
//! `cargo bench -p fuel-benches` times every row on every device, and
//! `cargo run --release -p fuel-benches` times them beside the peers.
//!
//! A new workload takes an entry in [`rows::WORKLOADS`], an arm in `workloads.rs`, which Fuel and
//! candle both compile, and a function in `peers/python/workloads.py`.

mod engine;
pub mod operands;
pub mod protocol;
pub mod rows;
pub mod worker;
mod workloads;
