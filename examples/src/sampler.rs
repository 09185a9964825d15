//! Chooses a token from a model's logits, on the model's device.

use fuel_tensor::nn::ops::softmax_last_dim;
use fuel_tensor::{D, RandomStream, Result, Tensor, bail};

/// How to choose.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Sampling {
    /// Divides the logits; 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.8)]
    pub temperature: f64,

    /// Draw from only this many of the likeliest tokens; 0 for all
    #[arg(long, default_value_t = 50)]
    pub top_k: usize,

    /// Draw from only the likeliest tokens that add up to this probability
    #[arg(long, default_value_t = 1.0)]
    pub top_p: f64,
}

impl Sampling {
    /// An error if a setting is out of its range.
    pub fn check(&self) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.temperature) {
            bail!("the temperature must be 0 or more, not {}", self.temperature);
        }
        if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            bail!("top-p must be above 0 and at most 1, not {}", self.top_p);
        }
        Ok(())
    }

    /// The `[batch, 1]` tokens for `[batch, vocabulary]` logits.
    pub fn choose(&self, logits: &Tensor, stream: &RandomStream) -> Result<Tensor> {
        if self.temperature == 0.0 {
            return logits.argmax_keepdim(D::Minus1);
        }
        let vocabulary = logits.dim(D::Minus1)?;
        let kept = if self.top_k == 0 { vocabulary } else { self.top_k.min(vocabulary) };
        let (likeliest, tokens) = logits.topk(kept, D::Minus1)?;
        let behind = (&likeliest - likeliest.narrow(D::Minus1, 0, 1))?;
        let chances =
            softmax_last_dim(&(behind / self.temperature.max(f32::MIN_POSITIVE.into()))?)?;
        let is_past_top_p = (chances.cumsum(D::Minus1)? - &chances)?.gt(self.top_p)?;
        let places = chances.masked_fill(&is_past_top_p, 0.)?.categorical_from(stream)?;
        tokens.gather(&places.unsqueeze(1)?, 1)
    }
}
