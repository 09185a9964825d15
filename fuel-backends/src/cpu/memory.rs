//! Pooled memory. A fresh page costs more than most kernels do, so freed blocks are kept.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
};

use fuel_core::{Error, Result, backend::AlignedBytes};

use super::{
    guard::{self, Guarded},
    host::MEMORY,
    lookahead::LINE,
    threads::lock,
};

/// The pool keeps twice the most that has been in use at once, within these bounds.
const RETAINED_BYTES: std::ops::RangeInclusive<usize> = 32 << 20..=2 << 30;

/// Sizes go up in four steps for each doubling, and a request may take an idle block of twice its size.
const STEPS_PER_DOUBLING: usize = 4;
const SPARE_STEPS: usize = STEPS_PER_DOUBLING;

static POOL: Mutex<Pool> = Mutex::new(Pool::new());

/// Initialised memory on a cache line's boundary. Dropping it returns it to the pool.
pub(super) struct Block(Option<Kind>);

enum Kind {
    Pooled(Allocation),
    /// Never reused, since it must end where its request does.
    Guarded(Guarded),
}

struct Allocation {
    bytes: AlignedBytes,
    class: usize,
}

struct Pool {
    /// By size class: when each block was returned, oldest first.
    idle: Vec<VecDeque<(u64, Allocation)>>,
    idle_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
    clock: u64,
}

fn class_bytes(class: usize) -> usize {
    ((STEPS_PER_DOUBLING + class % STEPS_PER_DOUBLING) * LINE) << (class / STEPS_PER_DOUBLING)
}

fn class_for(bytes: usize) -> usize {
    let last_line = bytes.div_ceil(LINE).max(STEPS_PER_DOUBLING) - 1;
    let Some(doublings) = (last_line / STEPS_PER_DOUBLING).checked_ilog2() else { return 0 };
    doublings as usize * STEPS_PER_DOUBLING + (last_line >> doublings) + 1 - STEPS_PER_DOUBLING
}

fn pool() -> MutexGuard<'static, Pool> {
    lock(&POOL)
}

/// Gives the idle blocks back to the system, and forgets the peak that they were kept for.
pub(super) fn release_idle() {
    let mut pool = pool();
    pool.peak_bytes = 0;
    let _evicted = pool.evict_down_to(0);
    // Other threads need not wait while the blocks are unmapped.
    drop(pool);
}

impl Block {
    /// At least `bytes` bytes, holding anything.
    pub fn new(bytes: usize) -> Result<Self> {
        if bytes > isize::MAX as usize / 2 {
            return Err(Error::OutOfMemory { bytes });
        }
        if guard::is_on() {
            return Ok(Self(Some(Kind::Guarded(Guarded::new(bytes)?))));
        }
        let class = class_for(bytes);
        if let Some(allocation) = pool().take(class) {
            return Ok(Self(Some(Kind::Pooled(allocation))));
        }
        // A block that is too large to keep need not fill its class.
        let len = if class_bytes(class) > *RETAINED_BYTES.end() {
            bytes.next_multiple_of(LINE)
        } else {
            class_bytes(class)
        };
        // The system grants more than it has, and kills the process that writes to all of it.
        let fresh = || {
            let has_room = pool().has_room_for(len);
            has_room.then(|| Allocation::new(class, len)).flatten()
        };
        let allocation = fresh().or_else(|| {
            release_idle();
            fresh()
        });
        let allocation = allocation.ok_or(Error::OutOfMemory { bytes })?;
        pool().note_use(len);
        Ok(Self(Some(Kind::Pooled(allocation))))
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Some(Kind::Pooled(allocation)) => &allocation.bytes,
            Some(Kind::Guarded(guarded)) => guarded.bytes(),
            None => &[],
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Some(Kind::Pooled(allocation)) => &mut allocation.bytes,
            Some(Kind::Guarded(guarded)) => guarded.bytes_mut(),
            None => &mut [],
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(Kind::Pooled(allocation)) = self.0.take() {
            // Evicted blocks are freed after the lock is released.
            let _evicted = pool().put(allocation);
        }
    }
}

impl Allocation {
    fn new(class: usize, len: usize) -> Option<Self> {
        Some(Self { bytes: AlignedBytes::zeroed(len).ok()?, class })
    }
}

impl Pool {
    const fn new() -> Self {
        Self { idle: Vec::new(), idle_bytes: 0, used_bytes: 0, peak_bytes: 0, clock: 0 }
    }

    fn take(&mut self, class: usize) -> Option<Allocation> {
        let mut fitting = self.idle.iter_mut().skip(class).take(1 + SPARE_STEPS);
        let (_, allocation) = fitting.find_map(VecDeque::pop_back)?;
        self.idle_bytes -= class_bytes(allocation.class);
        self.note_use(allocation.bytes.len());
        Some(allocation)
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let total = self.used_bytes + self.idle_bytes + bytes;
        MEMORY.is_none_or(|memory| total as u64 <= memory.ram + memory.swap)
    }

    fn note_use(&mut self, bytes: usize) {
        self.used_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
    }

    fn put(&mut self, allocation: Allocation) -> Vec<Allocation> {
        let (class, bytes) = (allocation.class, allocation.bytes.len());
        let limit = (2 * self.peak_bytes).clamp(*RETAINED_BYTES.start(), *RETAINED_BYTES.end());
        self.used_bytes -= bytes;
        if bytes > limit || bytes < class_bytes(class) {
            return vec![allocation];
        }
        if self.idle.len() <= class {
            self.idle.resize_with(class + 1, VecDeque::new);
        }
        self.clock += 1;
        self.idle[class].push_back((self.clock, allocation));
        self.idle_bytes += bytes;
        self.evict_down_to(limit)
    }

    /// Removes the blocks that have been idle longest.
    fn evict_down_to(&mut self, limit: usize) -> Vec<Allocation> {
        let mut evicted = Vec::new();
        let age = |blocks: &&mut VecDeque<(u64, Allocation)>| {
            blocks.front().map_or(u64::MAX, |front| front.0)
        };
        while self.idle_bytes > limit
            && let Some((_, oldest)) =
                self.idle.iter_mut().min_by_key(age).and_then(VecDeque::pop_front)
        {
            self.idle_bytes -= class_bytes(oldest.class);
            evicted.push(oldest);
        }
        evicted
    }
}

/// The largest scratch block that a thread keeps for itself.
const MAX_KEPT_SCRATCH: usize = 4 << 20;

thread_local! {
    /// Scratch stays with its thread, and so in that core's cache.
    static SCRATCH: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Working memory for one thread's share of a kernel.
pub(super) struct Scratch(Block);

impl Scratch {
    /// Room for `count` elements of `T`.
    pub fn new<T>(count: usize) -> Result<Self> {
        let bytes = count.saturating_mul(size_of::<T>());
        // The smallest that fits, or else the largest, which a new one then replaces.
        let take = |kept: &RefCell<Vec<Block>>| {
            let mut kept = kept.borrow_mut();
            let misfit = |at: &usize| {
                (kept[*at].bytes().len() < bytes, kept[*at].bytes().len().abs_diff(bytes))
            };
            (0..kept.len()).rev().min_by_key(misfit).map(|at| kept.remove(at))
        };
        match SCRATCH.try_with(take) {
            Ok(Some(block)) if block.bytes().len() >= bytes => Ok(Self(block)),
            _ => Block::new(bytes).map(Self),
        }
    }

    /// All of the room, which may be more than was asked for.
    pub fn slice<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.0.bytes_mut())
    }

    pub fn as_mut_ptr<T>(&mut self) -> *mut T {
        self.0.bytes_mut().as_mut_ptr().cast()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(Kind::Pooled(allocation)) = &self.0.0
            && allocation.bytes.len() <= MAX_KEPT_SCRATCH
        {
            let _ = SCRATCH.try_with(|kept| kept.borrow_mut().push(Block(self.0.0.take())));
        }
    }
}

/// A slice that threads write at once, each in parts of its own.
pub(super) struct Shared<T>(*mut T);

// SAFETY: it is only an address; writing through it is unsafe.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(values: &mut [T]) -> Self {
        Self(values.as_mut_ptr())
    }

    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }

    /// # Safety
    /// The part must be within the slice, which must outlive it, and no one else may be using it.
    pub unsafe fn slice<'a>(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: passed on from the caller.
        unsafe { std::slice::from_raw_parts_mut(self.at(start), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        for bytes in (0..20_000).chain((20..50).flat_map(|bits| [(1 << bits) - 1, (1 << bits) + 1]))
        {
            let class = class_for(bytes);
            assert!(class_bytes(class) >= bytes, "{bytes}");
            assert!(class == 0 || class_bytes(class - 1) < bytes, "{bytes}");
        }
    }

    #[test]
    fn the_pool_reuses_blocks_and_keeps_only_so_many() {
        let mut pool = Pool::new();
        let classes = class_for(1 << 20)..class_for(8 << 20) + 1;
        for class in classes.clone() {
            pool.note_use(class_bytes(class));
            pool.put(Allocation::new(class, class_bytes(class)).unwrap());
            assert!(pool.idle_bytes <= *RETAINED_BYTES.start());
        }
        assert!(pool.take(classes.start).is_none(), "the oldest is evicted");
        assert!(pool.take(classes.end - 1).is_some(), "the newest is kept");
    }
}
