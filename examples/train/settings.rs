//! What a run is started with, and keeps.

use std::num::{NonZeroU64, NonZeroUsize};

use fuel_examples::transformer::Config;
use fuel_tensor::nn::optim::{Decay, Schedule};
use serde::{Deserialize, Serialize};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Settings {
    /// Steps in the whole run
    #[arg(long, default_value = "1000")]
    pub steps: NonZeroU64,

    /// Excerpts in a step
    #[arg(long, default_value = "16")]
    pub batch: NonZeroUsize,

    /// Characters in an excerpt
    #[arg(long, default_value = "64")]
    pub context: NonZeroUsize,

    /// The length of a character's vector
    #[arg(long, default_value = "128")]
    pub width: NonZeroUsize,

    /// Attention heads, which share the width
    #[arg(long, default_value = "4")]
    pub heads: NonZeroUsize,

    /// Transformer layers
    #[arg(long, default_value = "2")]
    pub layers: NonZeroUsize,

    /// The highest learning rate
    #[arg(long, default_value_t = 3e-3)]
    pub rate: f32,

    /// Compute in BF16, over F32 weights
    #[arg(long)]
    pub bf16: bool,

    /// The seed of the first weights and of the excerpts
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

impl Settings {
    pub fn model(&self, vocabulary: usize) -> Config {
        let [context, width, heads, layers] =
            [self.context, self.width, self.heads, self.layers].map(NonZeroUsize::get);
        Config { vocabulary, context, width, heads, layers }
    }

    /// A rise over a twentieth of the run, and then a fall to a tenth of the peak.
    pub fn schedule(&self) -> Schedule {
        let (peak, warmup) = (f64::from(self.rate), self.steps.get() / 20);
        let decay = Decay::Cosine { steps: self.steps.get() - warmup, floor: peak / 10. };
        Schedule { peak, warmup, decay }
    }
}
