//! A small GPT-style language model, to be trained from scratch.
//!
//! The training tests and the benchmarks compile this file too, the latter also against candle, so
//! it keeps to the API that both engines have.

use fuel_tensor::nn::{self, Embedding, Init, LayerNorm, Linear, VarBuilder};
use fuel_tensor::{D, DType, Module, Result, Tensor, bail};
use serde::{Deserialize, Serialize};

/// GPT-2's start for every matrix.
const INIT: Init = Init::Randn { mean: 0., stdev: 0.02 };

/// A model's sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// How many different tokens there are.
    pub vocabulary: usize,
    /// The most tokens that it reads at once.
    pub context: usize,
    /// The length of a token's vector.
    pub width: usize,
    /// Attention heads in a layer, which share the width.
    pub heads: usize,
    /// How many layers there are.
    pub layers: usize,
}

/// Predicts each token from those before it.
pub struct Transformer {
    tokens: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
    /// −∞ where a query would see a later key, and otherwise 0.
    mask: Tensor,
}

impl Transformer {
    /// The model of `vb`'s weights.
    pub fn new(config: Config, vb: VarBuilder) -> Result<Self> {
        let Config { vocabulary, context, width, heads, layers } = config;
        if heads == 0 || !width.is_multiple_of(heads) {
            bail!("a width of {width} cannot be shared by {heads} heads");
        }
        let table = |rows, name| vb.pp(name).get_with_hints((rows, width), "weight", INIT);
        let block = |index| Block::new(width, heads, vb.pp("blocks").pp(index));
        let is_visible = Tensor::tril2(context, DType::F32, vb.device())?;
        Ok(Self {
            tokens: Embedding::new(table(vocabulary, "tokens")?, width),
            positions: table(context, "positions")?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            norm: norm(width, vb.pp("norm"))?,
            head: Linear::new(table(vocabulary, "head")?, None),
            mask: is_visible.log()?.to_dtype(vb.dtype())?,
        })
    }

    /// The mean cross-entropy of each token but the first in `[batch, tokens + 1]` ids.
    pub fn loss(&self, ids: &Tensor) -> Result<Tensor> {
        let len = ids.dim(1)?.saturating_sub(1);
        let logits = self.forward(&ids.narrow(1, 0, len)?)?.to_dtype(DType::F32)?;
        nn::loss::cross_entropy(&logits.flatten_to(1)?, &ids.narrow(1, 1, len)?.flatten_all()?)
    }
}

impl Module for Transformer {
    /// From `[batch, tokens]` ids to the logits of each one's successor.
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let len = ids.dim(1)?;
        let mask = self.mask.narrow(0, 0, len)?.narrow(1, 0, len)?;
        let mut x = self.tokens.forward(ids)?.broadcast_add(&self.positions.narrow(0, 0, len)?)?;
        for block in &self.blocks {
            x = block.forward(&x, &mask)?;
        }
        x.apply(&self.norm)?.apply(&self.head)
    }
}

struct Block {
    heads: usize,
    attention_norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    mlp_norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(width: usize, heads: usize, vb: VarBuilder) -> Result<Self> {
        let linear = |inputs, outputs, name| -> Result<Linear> {
            let weight = vb.pp(name).get_with_hints((outputs, inputs), "weight", INIT)?;
            Ok(Linear::new(weight, Some(vb.pp(name).get(outputs, "bias")?)))
        };
        Ok(Self {
            heads,
            attention_norm: norm(width, vb.pp("attention_norm"))?,
            query: linear(width, width, "query")?,
            key: linear(width, width, "key")?,
            value: linear(width, width, "value")?,
            output: linear(width, width, "output")?,
            mlp_norm: norm(width, vb.pp("mlp_norm"))?,
            up: linear(width, 4 * width, "up")?,
            down: linear(4 * width, width, "down")?,
        })
    }

    fn forward(&self, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let x = (x + self.attend(&x.apply(&self.attention_norm)?, mask)?)?;
        &x + x.apply(&self.mlp_norm)?.apply(&self.up)?.gelu_erf()?.apply(&self.down)?
    }

    fn attend(&self, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let (batch, len, width) = x.dims3()?;
        let size = width / self.heads;
        let per_head = |linear: &Linear| {
            x.apply(linear)?.reshape((batch, len, self.heads, size))?.transpose(1, 2)?.contiguous()
        };
        let products = per_head(&self.query)?.matmul(&per_head(&self.key)?.t()?)?;
        let scores = (products * (size as f64).sqrt().recip())?.broadcast_add(mask)?;
        let mixed = nn::ops::softmax(&scores, D::Minus1)?.matmul(&per_head(&self.value)?)?;
        mixed.transpose(1, 2)?.reshape((batch, len, width))?.apply(&self.output)
    }
}

/// With a bias, candle's would have no gradient.
fn norm(width: usize, vb: VarBuilder) -> Result<LayerNorm> {
    nn::layer_norm_no_bias(width, 1e-5, vb)
}
