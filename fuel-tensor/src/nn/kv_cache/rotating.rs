//! A cache that keeps only the latest positions.

use crate::{DType, Device, Result, Tensor, lazy::Call};

/// A ring of `max_seq_len` slots along one axis, in which each new position replaces the oldest.
/// No gradient flows through it.
///
/// The slots are in candle's order, which [`positions`](Self::positions) gives. Once the ring is
/// full, each append copies it.
#[derive(Clone, Debug)]
pub struct RotatingCache {
    slots: Option<Tensor>,
    dim: usize,
    capacity: usize,
    next_slot: usize,
    appended: usize,
}

impl RotatingCache {
    /// An empty ring along axis `dim`.
    pub fn new(dim: usize, max_seq_len: usize) -> Self {
        Self { slots: None, dim, capacity: max_seq_len, next_slot: 0, appended: 0 }
    }

    /// The axis of the slots.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The slot that the next position takes.
    pub fn offset(&self) -> usize {
        self.next_slot
    }

    /// How many positions were appended since the last reset, including those now gone.
    pub fn current_seq_len(&self) -> usize {
        self.appended
    }

    /// The number of slots.
    pub fn max_seq_len(&self) -> usize {
        self.capacity
    }

    /// The slots in use, if anything was appended.
    pub fn all_data(&self) -> &Option<Tensor> {
        &self.slots
    }

    /// The same as [`all_data`](Self::all_data).
    pub fn current_data(&self) -> Result<Option<Tensor>> {
        Ok(self.slots.clone())
    }

    /// Forgets everything.
    pub fn reset(&mut self) {
        *self = Self::new(self.dim, self.capacity);
    }

    /// Adds `src`, and gives the slots in use; or `src` itself, if that alone fills them.
    #[track_caller]
    pub fn append(&mut self, src: &Tensor) -> Result<Tensor> {
        self.push(src)
    }

    #[track_caller]
    pub(super) fn push(&mut self, src: &Tensor) -> Result<Tensor> {
        Call::to("append").as_one(|| {
            let (src, dim, capacity) = (src.detach(), self.dim, self.capacity);
            let len = src.dim(dim)?;
            let (slots, next_slot) = if len >= capacity {
                (src.narrow(dim, len - capacity, capacity)?, 0)
            } else {
                let old = self.slots.clone().map_or_else(|| src.narrow(dim, 0, 0), Ok)?;
                let to_end = len.min(capacity - self.next_slot);
                let (used, wrapped) = (old.dim(dim)?, len - to_end);
                let resume = used.min(self.next_slot + to_end);
                let parts = [
                    src.narrow(dim, to_end, wrapped)?,
                    old.narrow(dim, wrapped, self.next_slot - wrapped)?,
                    src.narrow(dim, 0, to_end)?,
                    old.narrow(dim, resume, used - resume)?,
                ];
                (Tensor::cat(&parts, dim)?, (self.next_slot + len) % capacity)
            };
            (self.next_slot, self.appended) = (next_slot, self.appended.saturating_add(len));
            let slots = self.slots.insert(slots);
            Ok(if len >= capacity { src } else { slots.clone() })
        })
    }

    /// The position of each entry that appending `seq_len` more would give.
    pub fn positions(&self, seq_len: usize) -> Vec<usize> {
        self.entries_after(seq_len).collect()
    }

    fn entries_after(&self, len: usize) -> impl Iterator<Item = usize> {
        let end = self.appended.saturating_add(len);
        // The newest positions come first, up to the slot that will be next, and then the oldest.
        let (kept, newest) = match len >= self.capacity {
            true => (len, 0),
            false => (end.min(self.capacity), self.next_slot.saturating_add(len) % self.capacity),
        };
        (end - newest..end).chain(end - kept..end - newest)
    }

    /// For each of `seq_len` more queries, a `U8` 1 at each entry of the append that it must not
    /// see: those after it, or over `max_seq_len` before it. A single query needs no mask.
    #[track_caller]
    pub fn attn_mask(&self, seq_len: usize, device: &Device) -> Result<Option<Tensor>> {
        let call = Call::to("attn_mask");
        let mask = || {
            let queries = call.positions((seq_len, 1), device)?;
            let keys = self.entries_after(seq_len).map(|key| key as i64 - self.appended as i64);
            let age = (queries - Tensor::from_iter(keys, device)?)?;
            age.lt(0)?.logical_or(&age.gt(self.capacity as f64)?)?.to_dtype(DType::U8)
        };
        (seq_len != 1).then(|| call.as_one(mask)).transpose()
    }
}
