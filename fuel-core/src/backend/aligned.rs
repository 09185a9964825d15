//! Host memory that kernels read quickly.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::HostData;
use crate::{Error, Result};

const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes that start on a cache line, and from 2 MiB up lie in huge pages where the system has them.
pub struct AlignedBytes {
    owner: Owner,
    start: usize,
    len: usize,
}

enum Owner {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl AlignedBytes {
    /// `len` zeros, or an error if there is no memory for them.
    pub fn zeroed(len: usize) -> Result<Self> {
        if len < HUGE_PAGE {
            let heap = HostData::zeroed_vec::<u8>(len + LINE)?;
            let start = heap.as_ptr().addr().wrapping_neg() % LINE;
            return Ok(Self { owner: Owner::Heap(heap), start, len });
        }
        let map = MmapMut::map_anon(len.saturating_add(HUGE_PAGE));
        let map = map.map_err(|_| Error::OutOfMemory { bytes: len })?;
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // Only a hint: the memory works the same if it is refused.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        Ok(Self { owner: Owner::Mapped(map), start, len })
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let all = match &self.owner {
            Owner::Heap(bytes) => &bytes[..],
            Owner::Mapped(map) => map,
        };
        &all[self.start..][..self.len]
    }
}

impl DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let all = match &mut self.owner {
            Owner::Heap(bytes) => &mut bytes[..],
            Owner::Mapped(map) => map,
        };
        &mut all[self.start..][..self.len]
    }
}

impl AsRef<[u8]> for AlignedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
