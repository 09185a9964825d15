//! Files in the safetensors format.
//!
//! Safe loaders copy each tensor into memory of its own. [`MmapedSafetensors`] maps the file and
//! copies nothing, and is `unsafe` for that reason.
//!
//! `I8` and `I16` entries load as `I32`, `U16` as `U32`, `U64` as `I64` if its values fit, and
//! `F8_E4M3` and `F8_E5M2` as `F16`. An entry of any other dtype that Fuel lacks is an error,
//! which does not stop the others from being loaded by name.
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
mod reader;
mod save;
mod shards;

use std::{collections::HashMap, path::Path};

pub use decode::Load;
pub(crate) use decode::{decode, stored_dtype};
use header::Header;
pub(crate) use header::expect_len;
pub use in_memory::{BufferedSafetensors, InMemory, SliceSafetensors};
pub use mapped::MmapedSafetensors;
pub(crate) use reader::{Reader, open};
pub use save::save;
pub use shards::{load_sharded, save_sharded, shard_paths};

use crate::{Device, Result, Tensor, lazy::Call};

/// Every tensor in a file, by name. The file is streamed, so memory holds its data only once.
#[track_caller]
pub fn load<P: AsRef<Path>>(filename: P, device: &Device) -> Result<HashMap<String, Tensor>> {
    Call::to("safetensors::load").load(filename.as_ref(), device)
}

/// Every tensor in the bytes of a file, by name.
#[track_caller]
pub fn load_buffer(data: &[u8], device: &Device) -> Result<HashMap<String, Tensor>> {
    let call = Call::to("safetensors::load_buffer");
    let file = call.check(SliceSafetensors::new(data))?;
    let load = |(name, _): (String, _)| file.load(&name, device).map(|tensor| (name, tensor));
    call.check(file.tensors().into_iter().map(load).collect())
}
