//! Checks that data comes back from a device as it went in.

use super::{
    Layout,
    data::{Array, fine},
};
use crate::{
    DType, Result,
    backend::{DynBackendDevice, HostData},
    bail,
};

/// Bytes that start at an odd address, as a tensor in a mapped file may.
struct Misaligned(Vec<u8>);

impl AsRef<[u8]> for Misaligned {
    fn as_ref(&self) -> &[u8] {
        &self.0[1..]
    }
}

/// With [`Layout::Offset`], the source is misaligned and only its middle is read back.
pub(super) fn round_trip(
    backend: &dyn DynBackendDevice,
    dtype: DType,
    layout: Layout,
) -> Result<()> {
    let size = dtype.size_in_bytes();
    for count in [3, 7, 1025] {
        let mut bytes = vec![0; count * size];
        for (index, value) in Array::new(dtype, &[count], 0, fine).values.iter().enumerate() {
            value.write(&mut bytes, dtype, index);
        }
        let (data, margin) = match layout {
            Layout::Offset => (HostData::new(Misaligned([&[0], &bytes[..]].concat())), size),
            _ => (HostData::new(bytes.clone()), 0),
        };
        let buffer = backend.upload(dtype, data)?;
        let expected = &bytes[margin..bytes.len() - margin];
        let mut actual = vec![0; expected.len()];
        backend.download(&buffer, margin, &mut actual)?;
        if let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at]) {
            bail!(
                "byte {} of {} is {}, not {}",
                margin + at,
                bytes.len(),
                actual[at],
                expected[at]
            );
        }
    }
    backend.synchronize()
}
