//! Scaled dot-product attention.

mod flash;

pub use flash::{AttnMask, flash_attn};
use fuel_core::kernel::CompareOp;

use super::ops::softmax_last_dim;
use crate::{D, Error, Result, Shape, Tensor, lazy::Call};

/// The settings of [`scaled_dot_product_attention`]. By default every query sees every key.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionConfig<'a> {
    /// It broadcasts to `[…, heads, queries, keys]`. Floats are added to the scores, and −∞ hides a
    /// key. `Bool` or integers hide a key where they are zero.
    pub mask: Option<&'a Tensor>,
    /// Whether later keys are hidden too. The last query lines up with the last key, which is what
    /// a KV cache needs.
    pub causal: bool,
    /// What multiplies the scores; `1 / √depth` by default.
    pub scale: Option<f64>,
    /// If set, the scaled scores become `cap · tanh(score / cap)` before the mask.
    pub softcap: Option<f64>,
}

/// `softmax(q · kᵀ · scale + mask) · v`, rounded once. The scores are never stored.
///
/// `q` is `[…, heads, queries, depth]`, `k` is `[…, kv_heads, keys, depth]` and `v` is
/// `[…, kv_heads, keys, width]`. Each key head serves `heads / kv_heads` query heads in a row, and
/// is not copied for them. A query whose keys are all hidden gives zeros.
///
/// ```
/// use fuel_tensor::nn::{AttentionConfig, scaled_dot_product_attention};
/// # use fuel_tensor::{DType, Device, Tensor};
///
/// let alike = Tensor::ones((2, 4), DType::F32, &Device::cpu())?;
/// let values = Tensor::new(&[[2f32], [4.]], &Device::cpu())?;
/// let causal = AttentionConfig { causal: true, ..Default::default() };
/// let mixed = scaled_dot_product_attention(&alike, &alike, &values, causal)?;
/// assert_eq!(mixed.to_vec2::<f32>()?, [[2.], [3.]]);
/// # Ok::<(), fuel_tensor::Error>(())
/// ```
#[track_caller]
pub fn scaled_dot_product_attention(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    config: AttentionConfig,
) -> Result<Tensor> {
    Call::to("scaled_dot_product_attention").attend(q, k, v, config)
}

/// [`scaled_dot_product_attention`] with candle's arguments. A `softcapping` of 1 means none.
#[track_caller]
pub fn sdpa(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    mask: Option<&Tensor>,
    do_causal: bool,
    scale: f32,
    softcapping: f32,
) -> Result<Tensor> {
    let softcap = (softcapping != 1.).then_some(softcapping.into());
    let config = AttentionConfig { mask, causal: do_causal, scale: Some(scale.into()), softcap };
    Call::to("sdpa").attend(q, k, v, config)
}

impl Call {
    fn attend(self, q: &Tensor, k: &Tensor, v: &Tensor, config: AttentionConfig) -> Result<Tensor> {
        let grouped = self.check(grouped_queries(q, k, v))?;
        let (k, v) = (self.widen_beside(q, k)?, self.widen_beside(q, v)?);
        let attend = |wide: &Tensor| {
            let last = q.rank() - 1;
            let per_query = |size: usize| q.shape().clone().with_dim(last, size);
            let products = wide.reshape(&grouped)?.matmul(&k.t()?)?;
            let scale = config.scale.unwrap_or((q.dims()[last].max(1) as f64).sqrt().recip());
            let mut scores = (products.reshape(per_query(k.dims()[last - 1]))? * scale)?;
            if let Some(cap) = config.softcap {
                scores = ((scores / cap)?.tanh()? * cap)?;
            }
            let (scores, is_blind) = self.hide(scores, q, config)?;
            let weights = softmax_last_dim(&scores)?.reshape(products.shape())?;
            let mixed = weights.matmul(&v)?.reshape(per_query(v.dims()[last]))?;
            match is_blind {
                Some(is_blind) => mixed.masked_fill(&is_blind, 0.),
                None => Ok(mixed),
            }
        };
        self.as_one(|| self.widened_float(q, attend))
    }

    /// The masked scores and, if there can be any, the queries that see no key. Those are left
    /// unmasked, as a softmax of only −∞ is NaN and so is its gradient.
    fn hide(
        self,
        scores: Tensor,
        q: &Tensor,
        config: AttentionConfig,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let (queries, keys) = (scores.dim(D::Minus2)?, scores.dim(D::Minus1)?);
        let (mut bias, mut is_seen) = (None, None);
        if let Some(mask) = config.mask {
            mask.detach().broadcast_as(scores.shape())?;
            if mask.dtype().is_float() {
                let is_wide = mask.dtype() == scores.dtype();
                bias = Some(if is_wide { mask.unchanged() } else { self.widen_beside(q, mask)? });
                is_seen = Some(mask.ne(f64::NEG_INFINITY)?);
            } else {
                is_seen = Some(self.mask(mask)?);
            }
        }
        if config.causal && queries > 1 {
            let lead = keys as i64 - queries as i64;
            let is_past = self.beside_diagonal(CompareOp::Le, [queries, keys], lead, q.device())?;
            is_seen = Some(is_seen.map_or(Ok(is_past.clone()), |it| it.logical_and(&is_past))?);
        }
        let Some(is_seen) = is_seen else { return Ok((scores, None)) };
        if config.mask.is_none() && keys >= queries {
            return Ok((self.select(&is_seen, &scores, f64::NEG_INFINITY)?, None));
        }
        let is_blind = is_seen.any_keepdim(D::Minus1)?.logical_not()?;
        let scores = match bias {
            Some(bias) => (scores + self.select(&is_seen, &bias, 0.)?)?,
            None => scores,
        };
        let masked = self.select(&is_seen.logical_or(&is_blind)?, &scores, f64::NEG_INFINITY)?;
        Ok((masked, Some(is_blind)))
    }
}

/// The shape of `q` with the heads that share keys as more queries of one head, so that the keys
/// are read once for all of them.
fn grouped_queries(q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Shape> {
    let misfit = || {
        let (q, k, v) = (q.shape(), k.shape(), v.shape());
        Error::Shape(format!("queries {q}, keys {k} and values {v} do not fit together"))
    };
    let split = |x: &'_ Tensor| {
        let (leading, &matrix) = x.dims().split_last_chunk::<2>().ok_or_else(misfit)?;
        let (&heads, batch) = leading.split_last().unwrap_or((&1, &[]));
        Ok::<_, Error>((Shape::from(batch), heads, matrix))
    };
    let (batch, heads, [queries, depth]) = split(q)?;
    let (k_batch, k_heads, [keys, k_depth]) = split(k)?;
    let (v_batch, v_heads, [values, _]) = split(v)?;
    let broadcasts = |other: &Shape| other.broadcast_with(&batch).is_ok_and(|both| both == batch);
    if [k.rank(), v.rank()] != [q.rank(); 2]
        || (k_depth, v_heads, values) != (depth, k_heads, keys)
        || !(heads.is_multiple_of(k_heads) && broadcasts(&k_batch) && broadcasts(&v_batch))
    {
        return Err(misfit());
    }
    if heads == k_heads {
        return Ok(q.shape().clone());
    }
    Ok(batch.extend(&[k_heads, heads / k_heads * queries, depth]))
}
