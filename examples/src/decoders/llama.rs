//! Llama (Touvron et al., 2023), and the models that share its layout, such as SmolLM2.

use std::f32::consts::TAU;

use fuel_tensor::nn::kv_cache::KvCache;
use fuel_tensor::nn::rotary_emb::rope;
use fuel_tensor::nn::{self, Activation, Embedding, Linear, RmsNorm, VarBuilder};
use fuel_tensor::{DType, IndexOp, Module, Result, Tensor, bail};
use serde::Deserialize;

use super::{Decoder, attend, cached_tokens, empty_cache, split_heads};

/// The fields of a Hugging Face `config.json` that decide what the model computes.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    hidden_act: Activation,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    rope_theta: Option<f32>,
    #[serde(alias = "rope_scaling")]
    rope_parameters: Option<Rope>,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Rope {
    #[serde(alias = "type")]
    rope_type: Option<String>,
    rope_theta: Option<f32>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl Config {
    fn head_width(&self) -> usize {
        self.head_dim.or(self.hidden_size.checked_div(self.num_attention_heads)).unwrap_or(0)
    }

    /// The angle by which each pair of features turns from one position to the next.
    fn frequencies(&self) -> Result<Vec<f32>> {
        let (rope, width) = (self.rope_parameters.clone().unwrap_or_default(), self.head_width());
        let theta = rope.rope_theta.or(self.rope_theta).unwrap_or(1e4);
        let plain = (0..width).step_by(2).map(|at| theta.powf(at as f32 / width as f32).recip());
        // Llama 3 slows the long waves, keeps the short ones, and blends those between.
        let stretched = |frequency: f32| {
            let turns = rope.original_max_position_embeddings * frequency / TAU;
            let kept =
                (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
            let kept = kept.clamp(0., 1.);
            frequency * (kept + (1. - kept) / rope.factor)
        };
        match rope.rope_type.as_deref() {
            None | Some("default") => Ok(plain.collect()),
            Some("llama3") => Ok(plain.map(stretched).collect()),
            Some(other) => bail!("rope_type is `{other}`, and only `llama3` scaling is supported"),
        }
    }
}

/// The model with its language head.
pub struct Llama {
    tokens: Embedding,
    frequencies: Tensor,
    max_tokens: usize,
    blocks: Vec<Block>,
    norm: RmsNorm,
    head: Linear,
}

impl Llama {
    /// The model of `vb`'s weights.
    pub fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let Config { vocab_size, hidden_size, .. } = *config;
        let tokens = nn::embedding(vocab_size, hidden_size, vb.pp("model.embed_tokens"))?;
        let block = |index| Block::load(config, vb.pp("model.layers").pp(index));
        Ok(Self {
            frequencies: Tensor::new(config.frequencies()?, vb.device())?,
            max_tokens: config.max_position_embeddings,
            blocks: (0..config.num_hidden_layers).map(block).collect::<Result<_>>()?,
            norm: nn::rms_norm(hidden_size, config.rms_norm_eps, vb.pp("model.norm"))?,
            head: match config.tie_word_embeddings {
                true => Linear::new(tokens.embeddings().clone(), None),
                false => nn::linear_no_bias(hidden_size, vocab_size, vb.pp("lm_head"))?,
            },
            tokens,
        })
    }
}

impl Decoder for Llama {
    fn new_cache(&self) -> Vec<KvCache> {
        empty_cache(self.blocks.len())
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn next_logits(&self, ids: &Tensor, cache: &mut [KvCache]) -> Result<Tensor> {
        let (first, len) = (cached_tokens(cache) as u32, ids.dim(1)?);
        let positions =
            Tensor::arange(first, first + len as u32, ids.device())?.to_dtype(DType::F32)?;
        let angles = (positions.unsqueeze(1)? * &self.frequencies)?;
        let turn = [angles.cos()?, angles.sin()?];
        let mut x = self.tokens.forward(ids)?;
        for (block, cache) in self.blocks.iter().zip(cache) {
            x = block.forward(&x, &turn, cache)?;
        }
        x.i((.., len.saturating_sub(1)))?.apply(&self.norm)?.apply(&self.head)
    }
}

struct Block {
    attention_norm: RmsNorm,
    /// Queries, keys and values, each with its number of heads.
    projections: [(Linear, usize); 3],
    attention_output: Linear,
    mlp_norm: RmsNorm,
    gate: Linear,
    activation: Activation,
    up: Linear,
    down: Linear,
}

impl Block {
    fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let (heads, head_width) = (config.num_attention_heads, config.head_width());
        let shared_heads = config.num_key_value_heads.unwrap_or(heads);
        let norm = |name| nn::rms_norm(width, config.rms_norm_eps, vb.pp(name));
        let attention = |inputs, outputs, name| {
            nn::linear_b(inputs, outputs, config.attention_bias, vb.pp("self_attn").pp(name))
        };
        let project =
            |heads: usize, name| attention(width, heads * head_width, name).map(|it| (it, heads));
        let mlp = |inputs, outputs, name| {
            nn::linear_b(inputs, outputs, config.mlp_bias, vb.pp("mlp").pp(name))
        };
        Ok(Self {
            attention_norm: norm("input_layernorm")?,
            projections: [
                project(heads, "q_proj")?,
                project(shared_heads, "k_proj")?,
                project(shared_heads, "v_proj")?,
            ],
            attention_output: attention(heads * head_width, width, "o_proj")?,
            mlp_norm: norm("post_attention_layernorm")?,
            gate: mlp(width, inner, "gate_proj")?,
            activation: config.hidden_act,
            up: mlp(width, inner, "up_proj")?,
            down: mlp(inner, width, "down_proj")?,
        })
    }

    fn forward(&self, x: &Tensor, [cos, sin]: &[Tensor; 2], cache: &mut KvCache) -> Result<Tensor> {
        let normal = self.attention_norm.forward(x)?;
        let [query, key, value] = self
            .projections
            .each_ref()
            .map(|(linear, heads)| split_heads(&linear.forward(&normal)?, *heads));
        let turned = [rope(&query?, cos, sin)?, rope(&key?, cos, sin)?, value?];
        let x = (x + attend(turned, cache)?.apply(&self.attention_output))?;
        let normal = self.mlp_norm.forward(&x)?;
        let gated = (normal.apply(&self.gate)?.apply(&self.activation)? * normal.apply(&self.up))?;
        &x + self.down.forward(&gated)
    }
}
