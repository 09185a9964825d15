//! Memory that ends at a page which may not be touched, so that an overrun crashes at once.
//!
//! With `FUEL_GUARD_PAGES` set, a debug build on Unix gives every buffer and scratch block such
//! memory, of the size asked for, rounded up to 8 bytes.

use std::{ops::Range, sync::LazyLock};

use fuel_core::{Result, backend::AlignedBytes};

/// The least that `AlignedBytes` maps.
const MAPPED: usize = 2 << 20;

/// A multiple of every page size.
const GUARD: usize = 64 << 10;

#[inline]
pub(super) fn is_on() -> bool {
    static IS_SET: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("FUEL_GUARD_PAGES").is_some());
    cfg!(all(unix, debug_assertions)) && *IS_SET
}

/// Memory whose last byte is followed by a guard page.
pub(super) struct Guarded {
    mapping: AlignedBytes,
    usable: Range<usize>,
}

impl Guarded {
    #[cfg_attr(not(unix), allow(unused_mut))]
    pub fn new(len: usize) -> Result<Self> {
        let len = len.next_multiple_of(align_of::<u64>());
        let end = len.next_multiple_of(GUARD);
        let mut mapping = AlignedBytes::zeroed(MAPPED.max(end + GUARD))?;
        #[cfg(unix)]
        // SAFETY: the pages are this mapping's own, and are unmapped with it.
        if unsafe { libc::mprotect(mapping[end..].as_mut_ptr().cast(), GUARD, libc::PROT_NONE) }
            != 0
        {
            return Err(std::io::Error::last_os_error().into());
        }
        Ok(Self { mapping, usable: end - len..end })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.mapping[self.usable.clone()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.mapping[self.usable.clone()]
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{fs::File, io::Read};

    /// The kernel refuses to write where the process may not.
    #[test]
    fn the_last_byte_can_be_written_and_the_next_cannot() {
        let super::Guarded { mapping: mut bytes, usable } = super::Guarded::new(1001).unwrap();
        let mut fill = |at: usize| File::open("/dev/zero").unwrap().read_exact(&mut bytes[at..=at]);
        assert!(fill(usable.end - 1).is_ok() && fill(usable.end).is_err());
    }
}
