//! Seeds and counters for random tensors.

use std::sync::Mutex;

use fuel_core::{Error, Result};

use crate::lock;

/// A seed, and a count of how much has been drawn from it.
///
/// A random op takes its share of the stream when it is recorded. Its values thus depend on the
/// seed and the order of calls, and not on the device, threads, fusion or the order of reads.
#[derive(Debug)]
pub struct RandomStream(Mutex<Option<Cursor>>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub seed: u64,
    pub counter: u64,
}

impl RandomStream {
    /// The stream that starts from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(Some(Cursor { seed, counter: 0 })))
    }

    /// A stream that takes its seed from the operating system when it first needs one.
    pub fn from_entropy() -> Self {
        Self(Mutex::new(None))
    }

    /// Starts again from `seed`.
    pub fn set_seed(&self, seed: u64) {
        *lock(&self.0) = Some(Cursor { seed, counter: 0 });
    }

    /// The seed that the stream started from.
    pub fn seed(&self) -> Result<u64> {
        Ok(self.reserve(0)?.seed)
    }

    /// Takes the next `blocks` Philox blocks, and says where they start.
    pub(crate) fn reserve(&self, blocks: u64) -> Result<Cursor> {
        let mut cursor = lock(&self.0);
        let start = match *cursor {
            Some(start) => start,
            None => Cursor { seed: getrandom::u64().map_err(Error::wrap)?, counter: 0 },
        };
        *cursor = Some(Cursor { counter: start.counter.wrapping_add(blocks), ..start });
        Ok(start)
    }
}
