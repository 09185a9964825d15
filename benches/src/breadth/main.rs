//! Times every op beside PyTorch eager, and prints a Markdown summary.

mod case;
mod table;
mod trial;

use std::{
    fmt::Write,
    path::PathBuf,
    process::Command,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fuel_benches::{
    figures::{duration, median},
    install,
    process::Process,
};
use fuel_tensor::Device;

use case::Scale;
use trial::{Bench, Timing};

/// A timing is listed if Fuel takes more than this many times as long as PyTorch.
const SLOW: f64 = 1.5;

/// Times every op on the CPU beside PyTorch eager: forward and backward, at three scales, on
/// contiguous and on transposed inputs.
#[derive(Parser)]
struct Args {
    /// Ops to time [default: all]
    #[arg(long, value_delimiter = ',')]
    ops: Vec<String>,

    /// Scales to time them at
    #[arg(long, value_delimiter = ',', default_value = "tiny,medium,large")]
    scales: Vec<Scale>,

    /// What the shapes and values are drawn from [default: the clock]
    #[arg(long)]
    seed: Option<u64>,

    /// Milliseconds that each engine gets for each timing
    #[arg(long, default_value_t = 20)]
    time_ms: u64,

    /// List every timing, and not just the slow ones
    #[arg(long)]
    all: bool,

    /// Time Fuel alone
    #[arg(long)]
    alone: bool,

    /// An interpreter that has PyTorch [default: install it in benches/peers/python/.venv]
    #[arg(long, env = "FUEL_BENCH_PYTHON")]
    python: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut cases = table::all();
    for op in &args.ops {
        ensure!(cases.iter().any(|case| case.op == op), "there is no op `{op}` in the table");
    }
    cases.retain(|case| args.ops.is_empty() || args.ops.iter().any(|op| op == case.op));
    let seed = args.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());

    let start_pytorch = || {
        let mut command = Command::new(args.python.clone().map_or_else(install::python, Ok)?);
        command.arg(install::peer_folder("python").join("breadth.py"));
        Process::start(command.env("OMP_NUM_THREADS", rayon::current_num_threads().to_string()))
    };
    let folder = tempfile::tempdir()?;
    let mut bench = Bench {
        pytorch: (!args.alone).then(start_pytorch).transpose()?,
        file: &folder.path().join("inputs.safetensors"),
        time: Duration::from_millis(args.time_ms),
    };
    let mut timings = Vec::new();
    for case in &cases {
        for &scale in &args.scales {
            // An op gets the same shapes whichever others are chosen.
            let own_seed =
                case.op.bytes().fold(seed, |seed, byte| seed.rotate_left(7) ^ byte as u64);
            Device::Cpu.set_seed(own_seed)?;
            timings.extend(
                bench.run(case, scale).with_context(|| format!("{} at {scale:?}", case.op))?,
            );
        }
    }
    println!("{} ops, seed {seed}.\n\n{}", cases.len(), report(timings, &args)?);
    Ok(())
}

fn report(mut timings: Vec<Timing>, args: &Args) -> Result<String> {
    let speedup = |timing: &Timing| Some(timing.pytorch? / timing.fuel);
    let is_slow = |timing: &Timing| speedup(timing).is_some_and(|ratio| ratio * SLOW < 1.);
    let mut text = format!(
        "| inputs | timings | median of PyTorch / Fuel | least | over {SLOW}× slower |\n\
         |---|---:|---:|---:|---:|\n"
    );
    for scale in args.scales.iter().copied().map(Some).chain([None]) {
        let chosen = || timings.iter().filter(|it| scale.is_none_or(|scale| it.scale == scale));
        let ratios: Vec<f64> = chosen().filter_map(speedup).collect();
        let Some(middle) = median(&ratios) else { continue };
        let name = scale.map_or("all".into(), |scale| format!("{scale:?}").to_lowercase());
        let (least, slow) =
            (ratios.iter().copied().fold(middle, f64::min), chosen().filter(|it| is_slow(it)));
        writeln!(
            text,
            "| {name} | {} | {middle:.2}× | {least:.2}× | {} |",
            ratios.len(),
            slow.count()
        )?;
    }

    timings.retain(|timing| args.all || args.alone || is_slow(timing));
    timings.sort_by(|a, b| speedup(a).unwrap_or(0.).total_cmp(&speedup(b).unwrap_or(0.)));
    text += "\n| op | first input | pass | Fuel | PyTorch | PyTorch / Fuel |\n|---|---|---|---:|---:|---:|\n";
    for timing @ Timing { op, dims, .. } in &timings {
        writeln!(
            text,
            "| {op} | {dims:?}{} | {} | {} | {} | {} |",
            if timing.is_transposed { " transposed" } else { "" },
            if timing.is_backward { "both" } else { "forward" },
            duration(timing.fuel),
            timing.pytorch.map_or("–".into(), duration),
            speedup(timing).map_or("–".into(), |ratio| format!("{ratio:.2}×")),
        )?;
    }
    Ok(text)
}
