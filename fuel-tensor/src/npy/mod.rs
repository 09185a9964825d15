//! NumPy's files: `.npy` for one array, and `.npz` for several by name.
//!
//! Every version, both byte orders and both element orders are read. Dtypes that Fuel lacks widen as
//! in [`safetensors`]. Files are replaced whole or not at all.
//!
//! ```
//! use fuel_tensor::{Device, Tensor};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("x.npy");
//! Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::cpu())?.write_npy(&path)?;
//! assert_eq!(Tensor::read_npy(&path)?.to_vec2::<f32>()?, [[1., 2.], [3., 4.]]);
//! # Ok::<(), fuel_tensor::Error>(())
//! ```

mod archive;
mod header;

use std::{
    io::{Read, Write},
    path::Path,
};

pub use archive::NpzTensors;
use fuel_core::backend::HostData;
use header::Header;

use crate::{Device, Result, Tensor, atomic_file, lazy::Call, safetensors};

/// # NumPy's files
impl Tensor {
    /// The array in an `.npy` file, on the CPU.
    #[track_caller]
    pub fn read_npy<T: AsRef<Path>>(path: T) -> Result<Self> {
        let (call, path) = (Call::to("read_npy"), path.as_ref());
        let array = safetensors::open(path).and_then(|(file, len)| call.read_array(file, len));
        call.check(array.map_err(|error| error.with_path(path)))
    }

    /// Computes this tensor and writes it as an `.npy` file. NumPy has no `BF16`.
    #[track_caller]
    pub fn write_npy<T: AsRef<Path>>(&self, path: T) -> Result<()> {
        let (call, array) = (Call::to("write_npy"), self.detach());
        array.eval()?;
        call.check(atomic_file::write(path.as_ref(), |file| call.write_array(&array, file)))
    }
}

impl Call {
    /// The array in the `len` bytes of `file`.
    fn read_array(self, mut file: impl Read, len: u64) -> Result<Tensor> {
        let header = Header::read(&mut file, len)?;
        let (data, dtype) = if header.is_big_endian {
            let mut bytes = HostData::zeroed_vec::<u8>(header.data_len)?;
            file.read_exact(&mut bytes)?;
            bytes.chunks_exact_mut(header.dtype.bitsize() / 8).for_each(<[u8]>::reverse);
            safetensors::decode(&bytes[..], header.data_len, header.dtype)?
        } else {
            safetensors::decode(&mut file, header.data_len, header.dtype)?
        };
        // An archive compares its checksum on reaching the end.
        std::io::copy(&mut file.take(1), &mut std::io::sink())?;
        if !header.is_fortran_order {
            return self.upload(data, dtype, header.shape, &Device::Cpu);
        }
        let axes: Vec<usize> = (0..header.shape.rank()).rev().collect();
        let stored = axes.iter().map(|&axis| header.shape.dims()[axis]).collect();
        self.upload(data, dtype, stored, &Device::Cpu)?.permute(axes)
    }

    fn write_array(self, array: &Tensor, mut file: impl Write) -> Result<()> {
        file.write_all(&header::encode(array.dtype(), array.dims())?)?;
        Ok(file.write_all(&self.download(array)?)?)
    }
}
