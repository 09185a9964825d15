//! The keys and values of the tokens so far, for generating a token at a time.
//!
//! The growing caches use [`Tensor::cat`], which appends in place. The caches hold tensors, which
//! never change, so a clone is a snapshot that can go on by itself.

mod growing;
mod rotating;

pub use growing::{Cache, ConcatKvCache};
pub use rotating::RotatingCache;

use crate::{Device, Result, Tensor};

macro_rules! pair {
    ($(#[$doc:meta])* $Pair:ident of $Cache:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Pair {
            k: $Cache,
            v: $Cache,
        }

        impl $Pair {
            #[doc = concat!("Two of [`", stringify!($Cache), "::new`].")]
            pub fn new(dim: usize, max_seq_len: usize) -> Self {
                Self { k: $Cache::new(dim, max_seq_len), v: $Cache::new(dim, max_seq_len) }
            }

            /// The cache of keys.
            pub fn k_cache(&self) -> &$Cache {
                &self.k
            }

            /// The cache of values.
            pub fn v_cache(&self) -> &$Cache {
                &self.v
            }

            /// The cache of keys.
            pub fn k_cache_mut(&mut self) -> &mut $Cache {
                &mut self.k
            }

            /// The cache of values.
            pub fn v_cache_mut(&mut self) -> &mut $Cache {
                &mut self.v
            }

            /// The keys, if any were appended.
            pub fn k(&self) -> Result<Option<Tensor>> {
                self.k.current_data()
            }

            /// The values, if any were appended.
            pub fn v(&self) -> Result<Option<Tensor>> {
                self.v.current_data()
            }

            /// Adds to both, and gives the keys and values to attend to. An error changes neither.
            #[track_caller]
            pub fn append(&mut self, k: &Tensor, v: &Tensor) -> Result<(Tensor, Tensor)> {
                let mut next = self.clone();
                let both = (next.k.push(k)?, next.v.push(v)?);
                *self = next;
                Ok(both)
            }

            /// How many positions were appended since the last reset.
            pub fn current_seq_len(&self) -> usize {
                self.k.current_seq_len()
            }

            /// Forgets everything.
            pub fn reset(&mut self) {
                self.k.reset();
                self.v.reset();
            }
        }
    };
}

pair! {
    /// All the keys and values so far.
    ///
    /// ```
    /// # use fuel_tensor::{DType, Device, Tensor, nn::kv_cache::KvCache};
    /// let mut cache = KvCache::new(2, 512);
    /// let token = Tensor::ones((1, 4, 1, 8), DType::F32, &Device::cpu())?;
    /// cache.append(&token, &token)?;
    /// assert_eq!(cache.append(&token, &token)?.0.dims(), [1, 4, 2, 8]);
    /// # Ok::<(), fuel_tensor::Error>(())
    /// ```
    KvCache of Cache
}

pair! {
    /// The latest keys and values, for attention with a sliding window.
    RotatingKvCache of RotatingCache
}

impl RotatingKvCache {
    /// See [`RotatingCache::offset`].
    pub fn offset(&self) -> usize {
        self.k.offset()
    }

    /// See [`RotatingCache::positions`].
    pub fn positions(&self, seq_len: usize) -> Vec<usize> {
        self.k.positions(seq_len)
    }

    /// See [`RotatingCache::attn_mask`].
    #[track_caller]
    pub fn attn_mask(&self, seq_len: usize, device: &Device) -> Result<Option<Tensor>> {
        self.k.attn_mask(seq_len, device)
    }
}
