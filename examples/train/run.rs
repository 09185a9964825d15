//! A model in training.

use std::{fmt, path::Path};

use anyhow::{Context, Result, ensure};
use fuel_examples::transformer::Transformer;
use fuel_tensor::nn::optim::{Checkpoint, clip_grad_norm};
use fuel_tensor::nn::{AdamW, Optimizer, ParamsAdamW, VarBuilder, VarMap, ops::softmax_last_dim};
use fuel_tensor::{DType, IndexOp, Module, RandomStream, Tensor, no_grad};
use serde::{Deserialize, Serialize};

use super::corpus::{Corpus, excerpts};
use super::settings::Settings;

/// The key of the [`Record`] among a checkpoint's notes.
const RECORD: &str = "train";
const VALIDATION_BATCHES: usize = 4;
const TEMPERATURE: f64 = 0.8;

pub struct Run {
    corpus: Corpus,
    weights: VarMap,
    model: Transformer,
    optimizer: AdamW,
    record: Record,
}

/// What a checkpoint needs besides the tensors.
#[derive(Serialize, Deserialize)]
struct Record {
    settings: Settings,
    text_checksum: u32,
    losses: Losses,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Losses {
    /// One for each step.
    pub training: Vec<f32>,
    /// Each with the step that it came after.
    pub held_out: Vec<(u64, f32)>,
}

impl Run {
    pub fn start(settings: Settings, corpus: Corpus) -> Result<Self> {
        corpus.expect_excerpts(settings.context.get())?;
        let device = corpus.training.device();
        device.set_seed(settings.seed)?;

        let weights = VarMap::stored_as(DType::F32);
        let compute = if settings.bf16 { DType::BF16 } else { DType::F32 };
        let config = settings.model(corpus.alphabet.len());
        let model = Transformer::new(config, VarBuilder::from_varmap(&weights, compute, device))?;
        let lr = settings.rate.into();
        let params = ParamsAdamW { lr, beta2: 0.99, weight_decay: 0.1, ..ParamsAdamW::default() };
        let optimizer = AdamW::new(weights.all_vars(), params).context("bad --rate")?;
        let optimizer = optimizer.without_decay(|var| var.rank() < 2);

        let record = Record { settings, text_checksum: corpus.checksum, losses: Losses::default() };
        Ok(Self { corpus, weights, model, optimizer, record })
    }

    pub fn resume(path: &Path, corpus: Corpus) -> Result<Self> {
        let notes = Checkpoint::read(path)?.notes;
        let record: Record =
            (notes.get(RECORD).and_then(|json| serde_json::from_str(json).ok()))
                .with_context(|| format!("{} is another program's checkpoint", path.display()))?;
        ensure!(
            record.text_checksum == corpus.checksum,
            "{} was trained on another text than {}",
            path.display(),
            corpus.path.display()
        );
        let mut run = Self::start(record.settings.clone(), corpus)?;
        Checkpoint::restore(path, &run.weights, &mut run.optimizer)?;
        Ok(Self { record, ..run })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let notes = [(RECORD.to_owned(), serde_json::to_string(&self.record)?)].into();
        let checkpoint = Checkpoint { step: self.steps_taken(), notes };
        Ok(checkpoint.save(path, &self.weights, &self.optimizer)?)
    }

    /// Trains on one batch, and returns its loss.
    pub fn step(&mut self) -> Result<f32> {
        let step = self.steps_taken();
        let loss = self.loss(&self.corpus.training, None)?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 1.)?;
        self.optimizer.set_learning_rate(self.record.settings.schedule().at(step));
        self.optimizer.step_owned(gradients)?;

        let loss = finite(&loss, step + 1)?;
        self.record.losses.training.push(loss);
        Ok(loss)
    }

    /// Notes and returns the loss on held-out text. It has a stream of its own, so it takes the same
    /// excerpts each time and does not change those of training.
    pub fn validate(&mut self) -> Result<f32> {
        let (stream, step, mut mean) = (RandomStream::new(0), self.steps_taken(), 0.);
        for _ in 0..VALIDATION_BATCHES {
            let loss = no_grad(|| self.loss(&self.corpus.held_out, Some(&stream)))?;
            mean += finite(&loss, step)? / VALIDATION_BATCHES as f32;
        }
        self.record.losses.held_out.push((step, mean));
        Ok(mean)
    }

    /// The text's first character, and `count` more from the model.
    pub fn write(&self, count: usize) -> Result<String> {
        let Settings { context, seed, .. } = self.record.settings;
        let (stream, text) = (RandomStream::new(seed), &self.corpus.training);
        let mut ids = vec![text.i(0)?.to_scalar::<u32>()?];
        for _ in 0..count {
            let recent = &ids[ids.len().saturating_sub(context.get())..];
            let input = Tensor::from_slice(recent, (1, ()), text.device())?;
            let logits = no_grad(|| self.model.forward(&input))?.i((0, recent.len() - 1))?;
            let chances = softmax_last_dim(&(logits.to_dtype(DType::F32)? / TEMPERATURE)?)?;
            ids.push(chances.categorical_from(&stream)?.to_scalar()?);
        }
        Ok(ids.into_iter().map(|id| self.corpus.alphabet[id as usize]).collect())
    }

    pub fn steps_taken(&self) -> u64 {
        self.record.losses.training.len() as u64
    }

    pub fn planned_steps(&self) -> u64 {
        self.record.settings.steps.get()
    }

    pub fn losses(&self) -> &Losses {
        &self.record.losses
    }

    fn loss(&self, text: &Tensor, stream: Option<&RandomStream>) -> Result<Tensor> {
        let Settings { batch, context, .. } = self.record.settings;
        Ok(self.model.loss(&excerpts(text, batch.get(), context.get(), stream)?)?)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let weights: usize = self.weights.all_vars().iter().map(|var| var.elem_count()).sum();
        let (len, kinds) = (self.corpus.len(), self.corpus.alphabet.len());
        write!(f, "{len} characters of {kinds} kinds, {weights} weights")
    }
}

/// Stops a run that has diverged before it replaces its last good checkpoint.
fn finite(loss: &Tensor, step: u64) -> Result<f32> {
    let loss = loss.to_scalar::<f32>()?;
    ensure!(loss.is_finite(), "the loss is {loss} at step {step}: start again with a lower --rate");
    Ok(loss)
}
