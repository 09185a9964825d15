//! Pooled device memory.
//!
//! A dropped buffer is free at once, even if work on it is pending: all threads' work goes through
//! one [`Stream`](crate::stream::Stream) in order, so its next user comes after its last.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use fuel_core::{Error, Result};
use wgpu::BufferUsages;

use crate::{context::Context, lock};

/// The most that the pool keeps for later, unless the live buffers have at some time taken more.
const MIN_RETAINED_BYTES: u64 = 256 << 20;
const MAX_RETAINED_BUFFERS: usize = 1024;

/// Every buffer is whole entries of the widest array, four eight-byte elements.
const GRANULE: u64 = 32;

pub(crate) struct Pool {
    context: Arc<Context>,
    max_buffer_bytes: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The longest unused come first.
    free: VecDeque<(u64, wgpu::Buffer)>,
    free_bytes: u64,
    live_bytes: u64,
    peak_live_bytes: u64,
}

/// A buffer of this backend.
pub(crate) struct Memory {
    pub buffer: wgpu::Buffer,
    /// The bytes that were asked for.
    pub len: usize,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(context: Arc<Context>, max_buffer_bytes: u64) -> Arc<Self> {
        Arc::new(Self { context, max_buffer_bytes, state: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, len: usize) -> Result<Memory> {
        if len as u64 > self.max_buffer_bytes {
            let limit = format!("the adapter holds {} bytes a buffer", self.max_buffer_bytes);
            return Err(Error::OutOfMemory { bytes: len }.context(limit));
        }
        self.context.check()?;
        let size = size_class(len as u64).min(self.max_buffer_bytes);
        let reused = lock(&self.state).reuse(size);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = reused.map_or_else(|| self.context.buffer(size, usage), Ok)?;
        let mut state = lock(&self.state);
        state.live_bytes += size;
        state.peak_live_bytes = state.peak_live_bytes.max(state.live_bytes);
        Ok(Memory { buffer, len, pool: self.clone() })
    }

    /// Lets go of the free buffers. The driver gets each back once the work on it is over.
    pub fn trim(&self) {
        let mut state = lock(&self.state);
        state.free.clear();
        state.free_bytes = 0;
    }

    /// The bytes of all buffers, in use or free.
    pub fn reserved_bytes(&self) -> u64 {
        let state = lock(&self.state);
        state.live_bytes + state.free_bytes
    }
}

/// `bytes` rounded up by at most an eighth, so that a tensor that grows slowly finds old buffers.
fn size_class(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl State {
    fn reuse(&mut self, size: u64) -> Option<wgpu::Buffer> {
        let (_, buffer) = self.free.remove(self.free.iter().rposition(|free| free.0 == size)?)?;
        self.free_bytes -= size;
        Some(buffer)
    }
}

impl Memory {
    /// The bytes that a program may see.
    pub fn bound_len(&self) -> u64 {
        (self.len as u64).max(1).next_multiple_of(GRANULE)
    }

    pub fn is_from(&self, pool: &Arc<Pool>) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let (mut state, size) = (lock(&self.pool.state), self.buffer.size());
        state.free.push_back((size, self.buffer.clone()));
        state.live_bytes -= size;
        state.free_bytes += size;
        while (state.free_bytes > MIN_RETAINED_BYTES.max(state.peak_live_bytes - state.live_bytes)
            || state.free.len() > MAX_RETAINED_BUFFERS)
            && let Some((size, _)) = state.free.pop_front()
        {
            state.free_bytes -= size;
        }
    }
}
