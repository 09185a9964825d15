//! Says what is in a picture, with a ResNet from timm.
//!
//! ```text
//! cargo run --release --example classify -- examples/tests/fixtures/cat.jpg
//! ```

mod picture;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fuel_examples::cli::{DeviceOption, exit_code, tell};
use fuel_examples::model_files::ModelFiles;
use fuel_examples::resnet::ResNet;
use fuel_tensor::nn::ops::softmax_last_dim;
use fuel_tensor::{DType, Module};
use serde::{Deserialize, Serialize};

/// timm's ImageNet models do not name their classes, and this one's `config.json` does.
const IMAGENET_NAMES_FROM: &str = "microsoft/resnet-50";
const IMAGENET_CLASSES: usize = 1000;

/// Prints the likeliest classes of a picture.
#[derive(Parser)]
#[command(name = "classify")]
struct Args {
    /// A JPEG, PNG, WebP, GIF or BMP file
    image: PathBuf,

    /// A timm ResNet's name on the Hugging Face Hub, or its folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,

    /// How many classes to print
    #[arg(long, default_value_t = 5)]
    top: usize,

    /// Print only a JSON array of objects with `class`, `name` and `probability`
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    device: DeviceOption,
}

#[derive(Deserialize)]
struct Config {
    architecture: String,
    num_classes: usize,
    label_names: Option<Vec<String>>,
    pretrained_cfg: picture::Preparation,
}

#[derive(Serialize)]
struct Guess {
    class: usize,
    name: String,
    probability: f32,
}

pub(crate) fn main() -> ExitCode {
    exit_code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let (picture, device) = (picture::read(&args.image)?, args.device.open()?);
    let load = || {
        let files = ModelFiles::open(&args.model)?;
        let config: Config = files.config()?;
        let weights = files.weights(DType::F32, &device)?;
        anyhow::Ok((ResNet::load(&config.architecture, config.num_classes, weights)?, config))
    };
    let (model, config) =
        load().with_context(|| format!("cannot load the model {}", args.model))?;

    let logits = model.forward(&config.pretrained_cfg.apply(&picture, &device)?)?.squeeze(0)?;
    let (chances, classes) =
        softmax_last_dim(&logits)?.topk(args.top.min(config.num_classes), 0)?;
    let (chances, classes) = (chances.to_vec1::<f32>()?, classes.to_vec1::<u32>()?);
    ensure!(
        chances.iter().all(|it| it.is_finite()),
        "the model gives NaN: its weights are damaged"
    );

    let mut names = class_names(config).unwrap_or_else(|error| {
        tell(&format!("warning: the classes go by number, as their names are missing: {error:#}"));
        HashMap::new()
    });
    let guesses = classes.into_iter().zip(chances).map(|(class, probability)| {
        let class = class as usize;
        Guess { class, name: names.remove(&class).unwrap_or(format!("class {class}")), probability }
    });
    let (guesses, mut out) = (guesses.collect::<Vec<_>>(), io::stdout().lock());
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&guesses)?)?);
    }
    for Guess { class, name, probability } in guesses {
        writeln!(out, "{:5.1}%  {class:4}  {name}", 100. * probability)?;
    }
    Ok(())
}

fn class_names(config: Config) -> Result<HashMap<usize, String>> {
    #[derive(Deserialize)]
    struct Named {
        id2label: HashMap<usize, String>,
    }
    if let Some(names) = config.label_names {
        return Ok(names.into_iter().enumerate().collect());
    }
    ensure!(config.num_classes == IMAGENET_CLASSES, "config.json has no label_names");
    Ok(ModelFiles::open(IMAGENET_NAMES_FROM)?.config::<Named>()?.id2label)
}
