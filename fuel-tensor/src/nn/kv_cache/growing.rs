//! Caches that keep everything.

use crate::{Result, Tensor, lazy::Call};

/// Tensors joined along one axis as they come. No gradient flows through it.
#[derive(Clone, Debug)]
pub struct Cache {
    data: Option<Tensor>,
    dim: usize,
    expected_len: usize,
}

impl Cache {
    /// An empty cache that grows along axis `dim`. `max_seq_len` neither limits it nor reserves
    /// any memory.
    pub fn new(dim: usize, max_seq_len: usize) -> Self {
        Self { data: None, dim, expected_len: max_seq_len }
    }

    /// The axis that it grows along.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The size of that axis.
    pub fn current_seq_len(&self) -> usize {
        self.data.iter().filter_map(|data| data.dims().get(self.dim)).sum()
    }

    /// The length that it was made with, or its own if that is greater.
    pub fn max_seq_len(&self) -> usize {
        self.expected_len.max(self.current_seq_len())
    }

    /// What has been appended, if anything has.
    pub fn all_data(&self) -> &Option<Tensor> {
        &self.data
    }

    /// The same as [`all_data`](Self::all_data).
    pub fn current_data(&self) -> Result<Option<Tensor>> {
        Ok(self.data.clone())
    }

    /// Adds `src` at the end.
    #[track_caller]
    pub fn append(&mut self, src: &Tensor) -> Result<()> {
        self.push(src).map(drop)
    }

    /// Forgets everything.
    pub fn reset(&mut self) {
        self.data = None;
    }

    #[track_caller]
    pub(super) fn push(&mut self, src: &Tensor) -> Result<Tensor> {
        let parts: Vec<_> = self.data.iter().chain([src]).map(Tensor::detach).collect();
        let joined = Call::to("append").as_one(|| Tensor::cat(&parts, self.dim))?;
        Ok(self.data.insert(joined).clone())
    }
}

/// The same as [`KvCache`](super::KvCache), but for the form of its methods.
#[derive(Clone, Debug)]
pub struct ConcatKvCache(super::KvCache);

impl ConcatKvCache {
    /// An empty cache that grows along axis `dim`.
    pub fn new(dim: usize) -> Self {
        Self(super::KvCache::new(dim, 0))
    }

    /// The axis that it grows along.
    pub fn dim(&self) -> usize {
        self.0.k.dim
    }

    /// The size of that axis.
    pub fn current_seq_len(&self) -> usize {
        self.0.current_seq_len()
    }

    /// Whether nothing was appended since the last reset.
    pub fn is_empty(&self) -> bool {
        self.k().is_none()
    }

    /// Adds to the keys and the values, and gives all of them.
    #[track_caller]
    pub fn append(&mut self, k: &Tensor, v: &Tensor) -> Result<(Tensor, Tensor)> {
        self.0.append(k, v)
    }

    /// Forgets everything.
    pub fn reset(&mut self) {
        self.0.reset();
    }

    /// The keys.
    pub fn k(&self) -> Option<&Tensor> {
        self.0.k.data.as_ref()
    }

    /// The values.
    pub fn v(&self) -> Option<&Tensor> {
        self.0.v.data.as_ref()
    }

    /// The keys, to be replaced.
    pub fn k_mut(&mut self) -> Option<&mut Tensor> {
        self.0.k.data.as_mut()
    }

    /// The values, to be replaced.
    pub fn v_mut(&mut self) -> Option<&mut Tensor> {
        self.0.v.data.as_mut()
    }

    /// The keys and the values.
    pub fn into_inner(self) -> Option<(Tensor, Tensor)> {
        self.0.k.data.zip(self.0.v.data)
    }
}
