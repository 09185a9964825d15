//! Trains a small transformer to write like a text file, a character at a time.
//!
//! ```text
//! cargo run --release --example train -- LICENSE-APACHE
//! ```

mod corpus;
mod plot;
mod run;
mod settings;

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fuel_examples::cli::{DeviceOption, exit_code, tell};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use corpus::Corpus;
use run::Run;
use settings::Settings;

/// Trains a small transformer to write like a text file, and prints a sample of what it writes.
#[derive(Parser)]
#[command(name = "train")]
struct Args {
    /// The text to learn
    file: PathBuf,

    /// The folder for checkpoint.safetensors and loss.svg
    #[arg(long, default_value = "train-output")]
    out: PathBuf,

    /// Go on from the checkpoint in that folder, with the settings that it has
    #[arg(long, conflicts_with = "Settings")]
    resume: bool,

    /// Steps between checkpoints
    #[arg(long, default_value = "100")]
    save_every: NonZeroU64,

    /// Save and stop after this step, to resume later
    #[arg(long)]
    stop_at: Option<u64>,

    /// Characters to write at the end
    #[arg(long, default_value_t = 300)]
    sample: usize,

    #[command(flatten)]
    device: DeviceOption,

    #[command(flatten, next_help_heading = "Settings of a new run")]
    settings: Settings,
}

pub(crate) fn main() -> ExitCode {
    exit_code(train(Args::parse()))
}

fn train(args: Args) -> Result<()> {
    let device = args.device.open()?;
    let corpus = Corpus::read(&args.file, &device)?;
    let (checkpoint, chart) = (args.out.join("checkpoint.safetensors"), args.out.join("loss.svg"));
    let shown = checkpoint.display();
    let mut run = if args.resume {
        ensure!(checkpoint.exists(), "there is no {shown} to resume: give its folder with --out");
        Run::resume(&checkpoint, corpus)?
    } else {
        ensure!(!checkpoint.exists(), "{shown} exists: pass --resume, or another --out");
        Run::start(args.settings, corpus)?
    };
    std::fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot create the folder {}", args.out.display()))?;
    tell(&format!("{run} on {}", device.location()));

    let total = run.planned_steps();
    let last = args.stop_at.map_or(total, |stop| stop.min(total));
    let bar = progress_bar(run.steps_taken(), total)?;
    while run.steps_taken() < last {
        let loss = run.step()?;
        let step = run.steps_taken();
        bar.set_position(step);
        bar.set_message(format!("loss {loss:.3}"));
        if step % args.save_every == 0 || step == last {
            let held_out = run.validate()?;
            run.save(&checkpoint)?;
            plot::write(run.losses(), &chart)?;
            bar.suspend(|| {
                tell(&format!("step {step}: loss {loss:.3}, on held-out text {held_out:.3}"))
            });
        }
    }
    drop(bar);
    if run.steps_taken() > 0 {
        tell(&format!(
            "{} of {total} steps are in {shown} and {}",
            run.steps_taken(),
            chart.display()
        ));
    }
    Ok(writeln!(io::stdout(), "{}", run.write(args.sample)?)?)
}

fn progress_bar(taken: u64, total: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("step {pos}/{len} {wide_bar} {msg} ({eta} left)")?;
    let bar = ProgressBar::new(total).with_style(style).with_position(taken);
    bar.reset_eta();
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
