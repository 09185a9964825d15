//! Attention under the name and layout of candle's CPU kernel.

use fuel_core::kernel::CompareOp;

use super::AttentionConfig;
use crate::{Error, Result, Tensor, WithDType, lazy::Call};

/// Which keys the queries of [`flash_attn`] see.
#[derive(Clone, Debug, Default)]
pub enum AttnMask {
    /// All of them.
    #[default]
    None,
    /// Query `i` sees the keys up to `i + kv_offset`.
    Causal {
        /// How many keys come before the first query's own.
        kv_offset: usize,
    },
    /// See [`AttentionConfig::mask`].
    Mask(Tensor),
}

impl AttnMask {
    /// Causal, with the first query at the first key.
    pub fn causal() -> Self {
        Self::causal_with_offset(0)
    }

    /// Causal, after `kv_offset` earlier keys.
    pub fn causal_with_offset(kv_offset: usize) -> Self {
        Self::Causal { kv_offset }
    }

    /// Whether it is [`Causal`](Self::Causal).
    pub fn is_causal(&self) -> bool {
        matches!(self, Self::Causal { .. })
    }

    /// The offset of a causal mask; 0 for the others.
    pub fn kv_offset(&self) -> usize {
        if let Self::Causal { kv_offset } = *self { kv_offset } else { 0 }
    }
}

/// [`scaled_dot_product_attention`](super::scaled_dot_product_attention) of inputs that are
/// `[batch, positions, heads, depth]`, giving `[batch, heads, positions, width]`.
///
/// It runs on any device and float dtype, so `T` is ignored. A `max_bias` above 0, for ALiBi, is an
/// error: put such a bias in the mask.
#[track_caller]
pub fn flash_attn<T: WithDType>(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    softmax_scale: f32,
    attn_mask: AttnMask,
    max_bias: Option<f32>,
    softcap: Option<f32>,
) -> Result<Tensor> {
    let call = Call::to("flash_attn");
    call.as_one(|| {
        if max_bias.is_some_and(|bias| bias > 0.) {
            return Err(Error::Argument("max_bias is not supported: pass ALiBi as a mask".into()));
        }
        let (queries, keys) = (q.dims4()?.1, k.dims4()?.1);
        let (mask, causal) = match attn_mask {
            AttnMask::None => (None, false),
            AttnMask::Mask(mask) => (Some(mask), false),
            AttnMask::Causal { kv_offset } if keys.checked_sub(queries) == Some(kv_offset) => {
                (None, true)
            }
            AttnMask::Causal { kv_offset } => {
                let lead = kv_offset.min(keys) as i64;
                (
                    Some(call.beside_diagonal(CompareOp::Le, [queries, keys], lead, q.device())?),
                    false,
                )
            }
        };
        let softcap = softcap.filter(|&cap| cap != 0.).map(f64::from);
        let scale = Some(softmax_scale.into());
        let config = AttentionConfig { mask: mask.as_ref(), causal, scale, softcap };
        call.attend(&q.transpose(1, 2)?, &k.transpose(1, 2)?, &v.transpose(1, 2)?, config)
    })
}
