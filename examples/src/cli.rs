//! What the example programs do alike.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use fuel_tensor::{Device, DeviceLocation, Result};

/// The `--device` option.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct DeviceOption {
    /// Where to compute, such as `cpu`, `cuda:0` or `wgpu:0` [default: the best device available]
    #[arg(long)]
    device: Option<DeviceLocation>,
}

impl DeviceOption {
    /// The device that was asked for, or else the best.
    pub fn open(self) -> Result<Device> {
        self.device.map_or_else(|| Ok(Device::best_available()), Device::new)
    }
}

/// Reports a program's error, if it had one.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tell(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Writes to stderr. `eprintln!` would panic if that is a closed pipe.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
