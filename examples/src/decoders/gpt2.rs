//! GPT-2 (Radford et al., 2019).

use fuel_tensor::nn::kv_cache::KvCache;
use fuel_tensor::nn::{self, Activation, Embedding, LayerNorm, Linear, VarBuilder};
use fuel_tensor::{IndexOp, Module, Result, Tensor, bail};
use serde::Deserialize;

use super::{Decoder, attend, cached_tokens, empty_cache, split_heads};

/// The fields of a Hugging Face `config.json` that decide what the model computes.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_layer: usize,
    n_head: usize,
    n_inner: Option<usize>,
    activation_function: Activation,
    layer_norm_epsilon: f64,
    scale_attn_weights: Option<bool>,
    #[serde(default)]
    scale_attn_by_inverse_layer_idx: bool,
    tie_word_embeddings: Option<bool>,
}

/// The model with its language head.
pub struct Gpt2 {
    tokens: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

impl Gpt2 {
    /// Takes the weights from a checkpoint with or without the `transformer` prefix.
    pub fn load(config: &Config, root: VarBuilder) -> Result<Self> {
        let Config { vocab_size, n_embd, n_head, .. } = *config;
        if config.scale_attn_weights == Some(false) || config.scale_attn_by_inverse_layer_idx {
            bail!("only the usual scaling of attention is supported");
        }
        if n_embd == 0 || !n_embd.is_multiple_of(n_head) {
            bail!("n_embd {n_embd} cannot be split among {n_head} heads");
        }
        let is_prefixed = root.contains_tensor("transformer.wte.weight");
        let vb = if is_prefixed { root.pp("transformer") } else { root.clone() };
        let tokens = nn::embedding(vocab_size, n_embd, vb.pp("wte"))?;
        let block = |index| Block::load(config, vb.pp("h").pp(index));
        Ok(Self {
            positions: vb.get((config.n_positions, n_embd), "wpe.weight")?,
            blocks: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            norm: nn::layer_norm(n_embd, config.layer_norm_epsilon, vb.pp("ln_f"))?,
            head: match config.tie_word_embeddings {
                Some(false) => nn::linear_no_bias(n_embd, vocab_size, root.pp("lm_head"))?,
                _ => Linear::new(tokens.embeddings().clone(), None),
            },
            tokens,
        })
    }
}

impl Decoder for Gpt2 {
    fn new_cache(&self) -> Vec<KvCache> {
        empty_cache(self.blocks.len())
    }

    fn max_tokens(&self) -> usize {
        self.positions.dims()[0]
    }

    fn next_logits(&self, ids: &Tensor, cache: &mut [KvCache]) -> Result<Tensor> {
        let len = ids.dim(1)?;
        let mut x =
            (self.tokens.forward(ids)? + self.positions.narrow(0, cached_tokens(cache), len)?)?;
        for (block, cache) in self.blocks.iter().zip(cache) {
            x = block.forward(&x, cache)?;
        }
        x.i((.., len.saturating_sub(1)))?.apply(&self.norm)?.apply(&self.head)
    }
}

struct Block {
    heads: usize,
    attention_norm: LayerNorm,
    /// Queries, keys and values, side by side.
    project: Linear,
    attention_output: Linear,
    mlp_norm: LayerNorm,
    up: Linear,
    activation: Activation,
    down: Linear,
}

impl Block {
    fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let (width, inner) = (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd));
        let norm = |name| nn::layer_norm(width, config.layer_norm_epsilon, vb.pp(name));
        // These checkpoints keep a weight as `[inputs, outputs]`.
        let linear = |inputs: usize, outputs: usize, name| -> Result<Linear> {
            let weight = vb.pp(name).get((inputs, outputs), "weight")?;
            Ok(Linear::new(weight.t()?, Some(vb.pp(name).get(outputs, "bias")?)))
        };
        Ok(Self {
            heads: config.n_head,
            attention_norm: norm("ln_1")?,
            project: linear(width, 3 * width, "attn.c_attn")?,
            attention_output: linear(width, width, "attn.c_proj")?,
            mlp_norm: norm("ln_2")?,
            up: linear(width, inner, "mlp.c_fc")?,
            activation: config.activation_function,
            down: linear(inner, width, "mlp.c_proj")?,
        })
    }

    fn forward(&self, x: &Tensor, cache: &mut KvCache) -> Result<Tensor> {
        let parts = x.apply(&self.attention_norm)?.apply(&self.project)?.chunk(3, 2)?;
        let [query, key, value] = [0, 1, 2].map(|part| split_heads(&parts[part], self.heads));
        let x = (x + attend([query?, key?, value?], cache)?.apply(&self.attention_output))?;
        &x + x.apply(&self.mlp_norm)?.apply(&self.up)?.apply(&self.activation)?.apply(&self.down)
    }
}
