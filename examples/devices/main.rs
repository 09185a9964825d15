//! Prints the devices that Fuel finds, the one that it would choose, and why.
//!
//! ```text
//! cargo run --example devices
//! ```

use std::io::{self, Write};

use fuel_tensor::{Device, DeviceCapabilities, DeviceType, Result};

fn main() -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "Found:")?;
    for device in DeviceCapabilities::probe_all() {
        writeln!(out, "  {device}")?;
    }

    writeln!(out, "\nBy kind:")?;
    for kind in DeviceType::all_variants() {
        match kind.probe_caps() {
            Some(device) => writeln!(out, "  {kind:<9} {}", device.location)?,
            None => writeln!(out, "  {kind:<9} not available")?,
        }
    }

    let (device, reason) = Device::best_available_with_reason()?;
    writeln!(out, "\nChosen: {}\nReason: {reason}", device.location())?;
    Ok(())
}
