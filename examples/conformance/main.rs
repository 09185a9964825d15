//! Checks a device against the reference interpreter, and prints the table.
//!
//! ```text
//! cargo run --release --example conformance -- wgpu:0
//! ```

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use fuel_tensor::{Device, DeviceLocation, Result, backend::conformance};

/// Checks a device against the reference interpreter. The exit status is 1 if a result is wrong.
#[derive(Parser)]
struct Args {
    /// The device, such as `cpu`, `cuda:0` or `wgpu:0`
    device: DeviceLocation,
}

fn main() -> Result<ExitCode> {
    let report = conformance::run(&Device::new(Args::parse().device)?);
    writeln!(io::stdout(), "{report}")?;
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
