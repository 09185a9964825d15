//! From an entry's bytes to a tensor.

use std::io::Read;

use fuel_core::backend::HostData;
use safetensors::tensor::{Dtype, TensorView};

use super::header::Entry;
use crate::{
    DType, Device, Error, Result, Tensor, WithDType, f16,
    lazy::{Call, read_aligned},
};

const _: () = assert!(cfg!(target_endian = "little"), "entries are used without swapping bytes");

/// Something that can be copied into a tensor.
pub trait Load {
    /// The tensor, on `device`.
    fn load(&self, device: &Device) -> Result<Tensor>;
}

impl Load for TensorView<'_> {
    #[track_caller]
    fn load(&self, device: &Device) -> Result<Tensor> {
        let (call, bytes) = (Call::to("load"), self.data());
        let (data, dtype) = call.check(decode(bytes, bytes.len(), self.dtype()))?;
        call.upload(data, dtype, self.shape().into(), device)
    }
}

impl Entry<'_> {
    /// The tensor, copied from the next bytes of `source`.
    pub fn copy_from(&self, call: Call, source: impl Read, device: &Device) -> Result<Tensor> {
        self.upload(call, decode(source, self.bytes.len(), self.dtype), device)
    }

    /// The tensor, which keeps `bytes` unless its dtype has to be widened.
    pub fn share(&self, call: Call, bytes: HostData, device: &Device) -> Result<Tensor> {
        match same_dtype(self.dtype) {
            Some(dtype) => self.upload(call, Ok((bytes, dtype)), device),
            None => self.copy_from(call, &bytes[..], device),
        }
    }

    fn upload(&self, call: Call, data: Result<(HostData, DType)>, on: &Device) -> Result<Tensor> {
        let tensor = data.and_then(|(data, dtype)| call.upload(data, dtype, self.shape.into(), on));
        // The caller names the op, outside this context and the file's name.
        let cause = |error| if let Error::Op { cause, .. } = error { *cause } else { error };
        tensor.map_err(|error| cause(error).context(format_args!("tensor `{}`", self.name)))
    }
}

pub(crate) fn stored_dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 => Dtype::U8,
        DType::U32 => Dtype::U32,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::BF16 => Dtype::BF16,
        DType::F16 => Dtype::F16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

fn same_dtype(stored: Dtype) -> Option<DType> {
    DType::ALL.into_iter().find(|&dtype| stored_dtype(dtype) == stored)
}

/// The next `len` bytes of `source`, widened exactly if Fuel lacks their dtype.
pub(crate) fn decode(source: impl Read, len: usize, stored: Dtype) -> Result<(HostData, DType)> {
    match (same_dtype(stored), stored) {
        (Some(dtype), _) => Ok((read_aligned(source, len, dtype)?, dtype)),
        (None, Dtype::I8) => read_widened(source, len, |x: i8| Ok(i32::from(x))),
        (None, Dtype::I16) => read_widened(source, len, |x: i16| Ok(i32::from(x))),
        (None, Dtype::U16) => read_widened(source, len, |x: u16| Ok(u32::from(x))),
        (None, Dtype::U64) => read_widened(source, len, |x: u64| {
            i64::try_from(x).map_err(|_| Error::DType(format!("the U64 {x} does not fit in i64")))
        }),
        (None, Dtype::F8_E5M2) => {
            read_widened(source, len, |x: u8| Ok(f16::from_bits(u16::from(x) << 8)))
        }
        (None, Dtype::F8_E4M3) => read_widened(source, len, |x: u8| Ok(from_e4m3(x))),
        (None, _) => Err(Error::DType(format!("the dtype {stored} is not supported"))),
    }
}

/// Moved into an `F16`'s fields, the value is 2⁸ too small, as the exponents' biases are 7 and 15.
fn from_e4m3(bits: u8) -> f16 {
    match (u16::from(bits & 0x80), u16::from(bits & 0x7f)) {
        (_, 0x7f) => f16::NAN,
        (sign, size) => f16::from_f32(f16::from_bits(sign << 8 | size << 7).to_f32() * 256.),
    }
}

fn read_widened<Narrow: bytemuck::Pod, Wide: WithDType>(
    mut source: impl Read,
    len: usize,
    widen: impl Fn(Narrow) -> Result<Wide>,
) -> Result<(HostData, DType)> {
    let mut narrow = HostData::zeroed_vec::<Narrow>(len / size_of::<Narrow>())?;
    source.read_exact(bytemuck::cast_slice_mut(&mut narrow))?;
    let mut wide = HostData::empty_vec(narrow.len())?;
    narrow.into_iter().try_for_each(|element| widen(element).map(|element| wide.push(element)))?;
    Ok((HostData::from_vec(wide), Wide::DTYPE))
}
