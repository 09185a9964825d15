//! The encoder of `examples/src/bert.rs`, from burn's own layers.

use std::{fs, path::Path};

use anyhow::Result;
use burn::{
    module::Param,
    nn::{LayerNorm, LayerNormConfig, Linear},
    tensor::{
        activation::{gelu, softmax},
        module::embedding,
    },
};
use serde::Deserialize;

use crate::{
    engine::{Device, Floats, Ints, safetensors},
    workloads::{matrix, vector},
};

#[derive(Deserialize)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

pub struct Bert {
    heads: usize,
    /// Of tokens, segments and positions.
    tables: [Floats<2>; 3],
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    /// Queries, keys and values.
    projections: [Linear; 3],
    attention_output: (Linear, LayerNorm),
    expand: Linear,
    output: (Linear, LayerNorm),
}

impl Bert {
    pub fn load(folder: &Path, device: &Device) -> Result<Self> {
        let config: Config = serde_json::from_slice(&fs::read(folder.join("config.json"))?)?;
        let weights = safetensors::load(folder.join("model.safetensors"), device)?;
        let linear = |name: &str| -> Result<Linear> {
            // burn keeps a weight as `[inputs, outputs]`, in row-major order.
            let weight = matrix(&weights, &format!("{name}.weight"))?.transpose().into_data();
            Ok(Linear {
                weight: Param::from_tensor(Floats::from_data(weight, device)),
                bias: Some(Param::from_tensor(vector(&weights, &format!("{name}.bias"))?)),
            })
        };
        let norm = |name: &str| -> Result<LayerNorm> {
            let settings = LayerNormConfig::new(config.hidden_size);
            let mut norm = settings.with_epsilon(config.layer_norm_eps).init(device);
            norm.gamma = Param::from_tensor(vector(&weights, &format!("{name}.LayerNorm.weight"))?);
            norm.beta =
                Some(Param::from_tensor(vector(&weights, &format!("{name}.LayerNorm.bias"))?));
            Ok(norm)
        };
        let layer = |index| {
            let name = |part| format!("encoder.layer.{index}.{part}");
            let project = |part| linear(&format!("{}.{part}", name("attention.self")));
            let residual =
                |part| anyhow::Ok((linear(&format!("{}.dense", name(part)))?, norm(&name(part))?));
            Ok(Layer {
                projections: [project("query")?, project("key")?, project("value")?],
                attention_output: residual("attention.output")?,
                expand: linear(&name("intermediate.dense"))?,
                output: residual("output")?,
            })
        };
        let table = |name| matrix(&weights, &format!("embeddings.{name}_embeddings.weight"));
        Ok(Self {
            heads: config.num_attention_heads,
            tables: [table("word")?, table("token_type")?, table("position")?],
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    pub fn forward(&self, tokens: Ints<2>, segments: Ints<2>, mask: Ints<2>) -> Floats<3> {
        let [batch, length] = tokens.dims();
        let score_bias = ((-mask.float() + 1.) * f32::MIN).reshape([batch, 1, 1, length]);
        let [words, kinds, positions] = self.tables.clone();
        let positions = positions.narrow(0, 0, length).unsqueeze();
        let mut states =
            self.norm.forward(embedding(words, tokens) + embedding(kinds, segments) + positions);
        let width = states.dims()[2];
        let head_width = width / self.heads;
        for Layer { projections, attention_output, expand, output } in &self.layers {
            let [query, key, value] = projections.each_ref().map(|projection| {
                let projected = projection.forward(states.clone());
                projected.reshape([batch, length, self.heads, head_width]).swap_dims(1, 2)
            });
            let scores = query.matmul(key.transpose()) * (head_width as f32).sqrt().recip();
            let context = softmax(scores + score_bias.clone(), 3).matmul(value);
            let context = context.swap_dims(1, 2).reshape([batch, length, width]);
            let attended = attention_output.1.forward(attention_output.0.forward(context) + states);
            let expanded = gelu(expand.forward(attended.clone()));
            states = output.1.forward(output.0.forward(expanded) + attended);
        }
        states
    }
}
