//! Keeps freed device memory for reuse.

use std::{
    collections::BTreeMap,
    fmt, mem,
    ops::{Deref, RangeInclusive},
    sync::{Arc, Mutex},
};

use fuel_core::{Error, Result};

use crate::{
    api::{context::CudaStream, is_out_of_memory, memory::DeviceMemory},
    lock,
};

const SMALLEST_BLOCK: usize = 512;

/// The device memory of one stream.
///
/// A freed block is reused at once: all work on it is on the one stream, so its next user runs
/// after its last. The same requests in the same order get the same addresses, which spares a
/// replayed graph most updates.
pub struct MemoryPool {
    stream: Arc<CudaStream>,
    reuses: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By size, then address.
    idle: BTreeMap<(usize, u64), DeviceMemory>,
    stats: PoolStats,
}

/// What a [`MemoryPool`] holds and has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The bytes in blocks that are in use.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been.
    pub peak_bytes: usize,
    /// The bytes kept for reuse.
    pub idle_bytes: usize,
    /// Blocks that came from the driver.
    pub allocations: usize,
    /// Blocks that came from those kept.
    pub reuses: usize,
}

impl MemoryPool {
    /// Unless it `reuses` blocks, each is an allocation of the exact size, as memory checkers need.
    pub(crate) fn new(stream: &Arc<CudaStream>, reuses: bool) -> Arc<Self> {
        Arc::new(Self { stream: stream.clone(), reuses, state: Mutex::default() })
    }

    /// What the pool holds and has done.
    pub fn stats(&self) -> PoolStats {
        lock(&self.state).stats
    }

    /// Gives all idle memory back to the driver, and returns its bytes. It waits for the stream.
    pub fn trim(&self) -> usize {
        let mut state = lock(&self.state);
        let (idle, bytes) = (mem::take(&mut state.idle), mem::take(&mut state.stats.idle_bytes));
        drop(state);
        drop(idle);
        bytes
    }

    /// Makes a call that takes memory from the driver and not from the pool. If there is none, it
    /// trims the pool and calls once more.
    pub(crate) fn making_room<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match call() {
            Err(error) if is_out_of_memory(&error) => {
                self.trim();
                call()
            }
            other => other,
        }
    }

    /// The sizes of the used blocks that may serve a request for `bytes`.
    pub(crate) fn sizes_for(&self, bytes: usize) -> Option<RangeInclusive<usize>> {
        let size = size_class(bytes).filter(|_| self.reuses)?;
        Some(size..=size.saturating_add(size / 4))
    }

    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        let sizes = self.sizes_for(bytes);
        let memory = match sizes.clone().and_then(|sizes| self.reuse(sizes)) {
            Some(memory) => memory,
            None => self.allocate(sizes.map_or(bytes.max(1), |sizes| *sizes.start()), bytes)?,
        };
        let stats = &mut lock(&self.state).stats;
        stats.used_bytes += memory.bytes();
        stats.peak_bytes = stats.peak_bytes.max(stats.used_bytes);
        Ok(Block { memory: Some(memory), pool: self.clone() })
    }

    fn reuse(&self, sizes: RangeInclusive<usize>) -> Option<DeviceMemory> {
        let mut state = lock(&self.state);
        let (&key, _) = state.idle.range((*sizes.start(), 0)..=(*sizes.end(), u64::MAX)).next()?;
        state.stats.idle_bytes -= key.0;
        state.stats.reuses += 1;
        state.idle.remove(&key)
    }

    /// A new block of `size` bytes or, if memory is short, of just the bytes `needed`.
    fn allocate(&self, size: usize, needed: usize) -> Result<DeviceMemory> {
        // Checked only on a miss, so that a loop keeps its blocks however large they are.
        let PoolStats { idle_bytes, peak_bytes, .. } = self.stats();
        if idle_bytes > (self.stream.context.card.total_memory / 8).max(2 * peak_bytes) {
            self.trim();
        }
        let memory = match DeviceMemory::new(&self.stream, size) {
            Err(Error::OutOfMemory { .. }) => {
                self.trim();
                DeviceMemory::new(&self.stream, needed.max(1))
            }
            other => other,
        }?;
        lock(&self.state).stats.allocations += 1;
        Ok(memory)
    }

    fn give_back(&self, memory: DeviceMemory) {
        let mut state = lock(&self.state);
        state.stats.used_bytes -= memory.bytes();
        if self.reuses {
            state.stats.idle_bytes += memory.bytes();
            state.idle.insert((memory.bytes(), memory.address()), memory);
        }
    }
}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryPool").field(&self.stats()).finish()
    }
}

/// Eight sizes for each doubling, so that a tensor that grows a little finds its last block.
fn size_class(bytes: usize) -> Option<usize> {
    let bytes = bytes.max(SMALLEST_BLOCK);
    bytes.checked_next_multiple_of((1usize << (bytes.ilog2() - 3)).max(SMALLEST_BLOCK))
}

/// Memory that goes back to its pool when dropped.
pub(crate) struct Block {
    /// `None` only while it is dropped.
    memory: Option<DeviceMemory>,
    pool: Arc<MemoryPool>,
}

impl Block {
    pub fn pool(&self) -> &Arc<MemoryPool> {
        &self.pool
    }
}

impl Deref for Block {
    type Target = DeviceMemory;

    fn deref(&self) -> &DeviceMemory {
        self.memory.as_ref().expect("a block has its memory until it is dropped")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            self.pool.give_back(memory);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_wastes_at_most_an_eighth_of_a_large_block() {
        for bytes in (12..40).flat_map(|power| [1 << power, (1 << power) + 1, 3 << power]) {
            let size = size_class(bytes).unwrap();
            assert!(bytes <= size && size <= bytes + bytes / 8, "{bytes} takes {size}");
        }
        assert_eq!(size_class(0), Some(SMALLEST_BLOCK));
        assert_eq!(size_class(usize::MAX), None);
    }
}
