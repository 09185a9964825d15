//! Files in the safetensors format.
//!
//! Safe loaders copy each tensor into memory of its own. [`MmapedSafetensors`] maps the file and
//! copies nothing, and is `unsafe` for that reason.
//!
//! `I8` and `I16` entries load as `I32`, and `U16` as `U32`. An entry of any other dtype that Fuel
//! lacks is an error, which does not stop the others from being loaded by name.
//!
//! ```
//! use fuel_tensor::{Device, safetensors};
//!
//! let header = br#"{"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}"#;
//! let file = [&(header.len() as u64).to_le_bytes()[..], header, &[7, 9]].concat();
//! let tensors = safetensors::load_buffer(&file, &Device::cpu())?;
//! assert_eq!(tensors["x"].to_vec1::<u8>()?, [7, 9]);
//! # Ok::<(), fuel_tensor::Error>(())
//! ```

mod decode;
mod header;
mod in_memory;
mod mapped;
mod save;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

pub use decode::Load;
use header::Header;
pub use in_memory::{BufferedSafetensors, InMemory, SliceSafetensors};
pub use mapped::MmapedSafetensors;
pub use save::save;

use crate::{Device, Result, Tensor, lazy::Call};

/// Every tensor in a file, by name. The file is streamed, so memory holds its data only once.
#[track_caller]
pub fn load<P: AsRef<Path>>(filename: P, device: &Device) -> Result<HashMap<String, Tensor>> {
    let (call, path) = (Call::to("safetensors::load"), filename.as_ref());
    let tensors = open(path).and_then(|(file, len)| load_all(call, file, len, device));
    call.check(tensors.map_err(|error| error.with_path(path)))
}

/// Every tensor in the bytes of a file, by name.
#[track_caller]
pub fn load_buffer(data: &[u8], device: &Device) -> Result<HashMap<String, Tensor>> {
    let call = Call::to("safetensors::load_buffer");
    call.check(load_all(call, data, data.len() as u64, device))
}

/// The file and its length.
fn open(path: &Path) -> Result<(File, u64)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
    }
    Ok((file, metadata.len()))
}

fn load_all(
    call: Call,
    mut file: impl Read,
    len: u64,
    device: &Device,
) -> Result<HashMap<String, Tensor>> {
    let header = Header::read(&mut file, len)?;
    let load_next = |name: String| {
        let tensor = header.entry(&name)?.copy_from(call, &mut file, device)?;
        Ok((name, tensor))
    };
    header.names_in_file_order().into_iter().map(load_next).collect()
}
