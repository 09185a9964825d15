//! The commands that a thread has gathered and not yet issued.
//!
//! Each thread has its own, so that its failures stay its own and its batches repeat exactly.

use std::{cell::RefCell, mem, ops::Deref, sync::Arc};

use fuel_core::{Error, Result};
use rustc_hash::FxHashMap;

use super::{Command, Stopwatch};
use crate::memory::{Block, Completion, MemoryPool};

thread_local! {
    /// Each under the address of its device's pool.
    static OPEN: RefCell<Vec<(usize, Batch)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Command>,
    /// The batches of this evaluation that came before it.
    pub issued: usize,
    /// Set if a command has a fault flag.
    pub completion: Option<Arc<Completion>>,
    /// Set while a launch is being timed.
    pub stopwatch: Option<Stopwatch>,
    /// Why earlier commands were not issued, if only a nested call has heard of it.
    pub lost: Option<Error>,
    /// What the commands use, by address. Back in the pool, another thread could write it first.
    held: FxHashMap<u64, Arc<Block>>,
    /// Held blocks that nothing else refers to. Later commands of this batch may reuse them.
    spare: Vec<Arc<Block>>,
}

impl Batch {
    /// What `change` makes of this thread's open batch for the device with `pool`, if it has one.
    pub fn with<T>(pool: &Arc<MemoryPool>, change: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let find = |open: &RefCell<Vec<(usize, Self)>>| {
            let mut open = open.try_borrow_mut().ok()?;
            let (_, batch) = open.iter_mut().find(|(key, _)| *key == Arc::as_ptr(pool).addr())?;
            Some(change(batch))
        };
        OPEN.try_with(find).ok().flatten()
    }

    /// Opens a batch until the guard is dropped. `None` if one is open already.
    pub fn open(pool: &Arc<MemoryPool>) -> Option<Opened> {
        if Self::with(pool, |_| ()).is_some() {
            return None;
        }
        let key = Arc::as_ptr(pool).addr();
        OPEN.try_with(|open| open.borrow_mut().push((key, Self::default()))).ok().map(|()| Opened)
    }

    /// Takes what this thread has gathered, and leaves its batch open and empty.
    pub fn take(pool: &Arc<MemoryPool>) -> Option<Self> {
        Self::with(pool, |open| {
            let mut taken = mem::take(open);
            open.lost = taken.lost.take();
            open.issued = taken.issued + usize::from(!taken.commands.is_empty());
            taken
        })
    }

    pub fn hold(&mut self, memory: &Memory) {
        self.held.entry(memory.address()).or_insert_with(|| memory.0.clone());
    }

    /// The smallest spare block whose size `fits`.
    pub fn reuse(&mut self, fits: impl Fn(usize) -> bool) -> Option<Arc<Block>> {
        let fitting = self.spare.iter().enumerate().filter(|(_, block)| fits(block.bytes()));
        let (index, _) = fitting.min_by_key(|(_, block)| block.bytes())?;
        Some(self.spare.swap_remove(index))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // It is still here only if a panic kept the batch from being issued.
        if let Some(completion) = &self.completion {
            completion.abandon();
        }
    }
}

/// Closes the batch that was opened last, also when its work panics.
pub(super) struct Opened;

impl Drop for Opened {
    fn drop(&mut self) {
        drop(OPEN.try_with(|open| open.borrow_mut().pop()));
    }
}

/// What a [`Buffer`](fuel_core::backend::Buffer) of this backend wraps.
pub(crate) struct Memory(pub(super) Arc<Block>, pub usize);

impl Memory {
    /// The bytes that were asked for. The block may have more.
    pub fn len(&self) -> usize {
        self.1
    }

    /// An error unless it has at least `bytes`.
    pub fn expect_len(&self, bytes: usize) -> Result<()> {
        if bytes > self.len() {
            return Err(Error::Argument("a copy reaches past a buffer's end".into()));
        }
        Ok(())
    }
}

impl Deref for Memory {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.0
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        Batch::with(self.pool(), |batch| {
            // A third owner is another thread's batch, which has yet to read the block.
            if batch.held.contains_key(&self.address()) && Arc::strong_count(&self.0) == 2 {
                batch.spare.push(self.0.clone());
            }
        });
    }
}
