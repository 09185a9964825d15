//! Checks a device against the reference interpreter, and prints the table.
//!
//! ```text
//! cargo run --release --example conformance -- --device wgpu:0
//! ```

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use fuel_examples::cli::DeviceOption;
use fuel_tensor::{Result, backend::conformance};

/// Checks a device against the reference interpreter. The exit status is 1 if a result is wrong.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    device: DeviceOption,
}

fn main() -> Result<ExitCode> {
    let report = conformance::run(&Args::parse().device.open()?);
    writeln!(io::stdout(), "{report}")?;
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
