//! The BERT encoder (Devlin et al., 2018), in plain tensor ops.
//!
//! Nothing here asks for fusion: the engine finds the attention, the epilogues and the norms.

use fuel_tensor::nn::{self, Activation, Embedding, LayerNorm, Linear, VarBuilder};
use fuel_tensor::{D, DType, Module, Result, Tensor, bail};
use serde::Deserialize;

/// The fields of a Hugging Face `config.json` that decide what the model computes.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    /// Rows of the token table.
    pub vocab_size: usize,
    /// Width of a token's state.
    pub hidden_size: usize,
    /// Encoder layers.
    pub num_hidden_layers: usize,
    /// Attention heads, which share `hidden_size` equally.
    pub num_attention_heads: usize,
    /// Inner width of the feed-forward block.
    pub intermediate_size: usize,
    /// Activation of the feed-forward block.
    pub hidden_act: Activation,
    /// The most tokens that a sequence can have.
    pub max_position_embeddings: usize,
    /// Rows of the segment table.
    pub type_vocab_size: usize,
    /// Added to the variance in every norm. The first checkpoints leave it out.
    #[serde(default = "original_layer_norm_eps")]
    pub layer_norm_eps: f64,
    /// How positions are encoded. Only `absolute`, the default, is implemented.
    pub position_embedding_type: Option<String>,
    /// Whether attention is causal, which is not implemented.
    #[serde(default)]
    pub is_decoder: bool,
}

fn original_layer_norm_eps() -> f64 {
    1e-12
}

impl Config {
    fn check(&self) -> Result<()> {
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        if width == 0 || !width.is_multiple_of(heads) {
            bail!("hidden_size {width} cannot be split among {heads} attention heads");
        }
        if let Some(kind) = self.position_embedding_type.as_deref().filter(|&k| k != "absolute") {
            bail!("position_embedding_type is `{kind}`, and only `absolute` is supported");
        }
        if self.is_decoder {
            bail!("is_decoder is set, and only encoders are supported");
        }
        Ok(())
    }
}

/// A BERT encoder without its pooler or task head.
pub struct Bert {
    embeddings: Embeddings,
    layers: Vec<Layer>,
}

impl Bert {
    /// Takes the weights from a bare encoder's checkpoint, or from one with a task head.
    pub fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        config.check()?;
        let has_task_head = vb.contains_tensor("bert.embeddings.word_embeddings.weight");
        let vb = if has_task_head { vb.pp("bert") } else { vb };
        let embeddings = Embeddings::load(config, vb.pp("embeddings"))?;
        let layers = (0..config.num_hidden_layers)
            .map(|index| Layer::load(config, vb.pp("encoder.layer").pp(index)))
            .collect::<Result<_>>()?;
        Ok(Self { embeddings, layers })
    }

    /// The last layer's states, `[batch, tokens, hidden_size]`.
    ///
    /// The arguments are `[batch, tokens]`. `mask` is 1 at a token and 0 at padding.
    pub fn forward(&self, tokens: &Tensor, segments: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let (batch, length) = mask.dims2()?;
        let is_padding = mask.to_dtype(DType::F32)?.affine(-1., 1.)?;
        // The lowest finite value, since -inf times the zero at a real token is NaN.
        let score_bias = (is_padding * f64::from(f32::MIN))?.reshape((batch, 1, 1, length))?;

        let mut states = self.embeddings.forward(tokens, segments)?;
        for layer in &self.layers {
            states = layer.forward(&states, &score_bias)?;
        }
        Ok(states)
    }
}

struct Embeddings {
    tokens: Embedding,
    segments: Embedding,
    positions: Embedding,
    norm: LayerNorm,
}

impl Embeddings {
    fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let table = |rows, name| nn::embedding(rows, config.hidden_size, vb.pp(name));
        Ok(Self {
            tokens: table(config.vocab_size, "word_embeddings")?,
            segments: table(config.type_vocab_size, "token_type_embeddings")?,
            positions: table(config.max_position_embeddings, "position_embeddings")?,
            norm: nn::layer_norm(config.hidden_size, config.layer_norm_eps, vb.pp("LayerNorm"))?,
        })
    }

    fn forward(&self, tokens: &Tensor, segments: &Tensor) -> Result<Tensor> {
        let positions = self.positions.embeddings().narrow(0, 0, tokens.dim(1)?)?;
        let content = (self.tokens.forward(tokens)? + self.segments.forward(segments)?)?;
        self.norm.forward(&content.broadcast_add(&positions)?)
    }
}

struct Layer {
    attention: SelfAttention,
    attention_output: Residual,
    expand: Linear,
    activation: Activation,
    feed_forward_output: Residual,
}

impl Layer {
    fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        Ok(Self {
            attention: SelfAttention::load(config, vb.pp("attention.self"))?,
            attention_output: Residual::load(config, width, vb.pp("attention.output"))?,
            expand: nn::linear(width, inner, vb.pp("intermediate.dense"))?,
            activation: config.hidden_act,
            feed_forward_output: Residual::load(config, inner, vb.pp("output"))?,
        })
    }

    fn forward(&self, states: &Tensor, score_bias: &Tensor) -> Result<Tensor> {
        let context = self.attention.forward(states, score_bias)?;
        let attended = self.attention_output.forward(&context, states)?;
        let expanded = self.activation.forward(&self.expand.forward(&attended)?)?;
        self.feed_forward_output.forward(&expanded, &attended)
    }
}

struct SelfAttention {
    query: Linear,
    key: Linear,
    value: Linear,
    heads: usize,
}

impl SelfAttention {
    fn load(config: &Config, vb: VarBuilder) -> Result<Self> {
        let project = |name| nn::linear(config.hidden_size, config.hidden_size, vb.pp(name));
        Ok(Self {
            query: project("query")?,
            key: project("key")?,
            value: project("value")?,
            heads: config.num_attention_heads,
        })
    }

    fn forward(&self, states: &Tensor, score_bias: &Tensor) -> Result<Tensor> {
        let (batch, length, width) = states.dims3()?;
        let head_width = width / self.heads;
        let by_head = |projection: &Linear| {
            let projected = projection.forward(states)?;
            projected.reshape((batch, length, self.heads, head_width))?.transpose(1, 2)
        };
        let query = by_head(&self.query)?;
        let key = by_head(&self.key)?;
        let value = by_head(&self.value)?;

        let scores = (query.matmul(&key.t()?)? * (head_width as f64).sqrt().recip())?;
        let weights = nn::ops::softmax(&scores.broadcast_add(score_bias)?, D::Minus1)?;
        weights.matmul(&value)?.transpose(1, 2)?.reshape((batch, length, width))
    }
}

/// How both halves of a layer end: project, add the half's input, normalise.
struct Residual {
    project: Linear,
    norm: LayerNorm,
}

impl Residual {
    fn load(config: &Config, input_width: usize, vb: VarBuilder) -> Result<Self> {
        Ok(Self {
            project: nn::linear(input_width, config.hidden_size, vb.pp("dense"))?,
            norm: nn::layer_norm(config.hidden_size, config.layer_norm_eps, vb.pp("LayerNorm"))?,
        })
    }

    fn forward(&self, update: &Tensor, input: &Tensor) -> Result<Tensor> {
        self.norm.forward(&(self.project.forward(update)? + input)?)
    }
}
