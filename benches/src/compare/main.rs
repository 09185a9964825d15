//! Times the same work in Fuel and its peers, and prints a Markdown table.

mod chart;
mod check;
mod contest;
mod limits;
mod peers;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use fuel_benches::{catalogue::WORKLOADS, rows::Row};
use fuel_tensor::{
    Device, DeviceLocation,
    backend::{CpuBackend, SimdLevel},
};

use contest::{Contestant, Field};
use limits::Limits;
use peers::Peer;
use report::Line;

/// Times the same work in Fuel and its peers, and prints a Markdown table.
///
/// The peers take turns, and their results are compared. The exit status is 1 if any of them
/// fails or disagrees.
#[derive(Parser)]
#[command(after_help = list_workloads())]
struct Args {
    /// Workloads to time, at their default sizes or at one given: `softmax,matmul:64x32x16`.
    /// `models` and `kernels` stand for all of those
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,

    /// Peers to time beside Fuel; `fuel` alone times none [default: all that run on the device]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,

    /// Where Fuel and its peers compute, such as `wgpu:0` or `cuda:0`
    #[arg(long, default_value = "cpu")]
    device: DeviceLocation,

    /// The vector instructions that Fuel's CPU uses, such as `avx2` [default: the widest]
    #[arg(long, conflicts_with = "device")]
    simd: Option<SimdLevel>,

    /// Compare the peak of resident memory, in place of the time (on Linux)
    #[arg(long)]
    memory: bool,

    /// Turns that each peer gets at each row
    #[arg(long, default_value = "7")]
    rounds: NonZeroUsize,

    /// Length of a turn, in milliseconds
    #[arg(long, default_value_t = 300)]
    turn_ms: u32,

    /// Threads for every peer [default: one for each processor]
    #[arg(long)]
    threads: Option<NonZeroUsize>,

    /// Rows that are prepared at once, each in its own processes. They are still timed one by one
    #[arg(long, default_value = "1", conflicts_with = "memory")]
    jobs: NonZeroUsize,

    /// A hub name or a folder, in place of the chosen rows' own model
    #[arg(long)]
    model: Option<String>,

    /// Also draw the model rows, in this SVG file
    #[arg(long, conflicts_with = "memory")]
    chart: Option<PathBuf>,

    /// An interpreter that has the Python peers [default: install them in
    /// benches/peers/python/.venv]
    #[arg(long, env = "FUEL_BENCH_PYTHON")]
    python: Option<PathBuf>,

    /// Be Fuel's process in a comparison
    #[arg(long, hide = true)]
    worker: bool,
}

fn list_workloads() -> String {
    let lines = WORKLOADS.iter().map(|w| format!("\n  {}:<{}>", w.name, w.axes.join(">x<")));
    format!("Workloads:{}", lines.collect::<String>())
}

fn main() -> ExitCode {
    run(Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: Args) -> Result<ExitCode> {
    if args.worker {
        let device = match args.simd {
            Some(level) => Device::custom(Arc::new(CpuBackend::with_simd(level)?)),
            None => Device::new(args.device)?,
        };
        return fuel_benches::worker::serve(&device).map(|()| ExitCode::SUCCESS);
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build of Fuel; pass --release to cargo");
    }
    let mut rows = if args.rows.is_empty() { Row::all() } else { Vec::new() };
    for choice in &args.rows {
        rows.extend(Row::select(choice)?);
    }
    let threads = args.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();

    if let Some(peer) = args.peers.iter().find(|peer| !peer.runs_on(args.device)) {
        bail!("{} is not compared on {}", peer.title(), args.device);
    }
    let is_chosen = |peer: &&Peer| match args.peers[..] {
        [] => peer.runs_on(args.device),
        _ => **peer == Peer::Fuel || args.peers.contains(peer),
    };
    let mut installer = peers::Installer::new(args.python.clone(), threads, args.device);
    let peers: Vec<_> = Peer::value_variants().iter().filter(is_chosen).copied().collect();
    let mut enter = |peer| Contestant::new(peer, installer.command(peer));
    let field = |_| Field {
        contestants: peers.iter().copied().map(&mut enter).collect(),
        judge: peers.iter().any(|peer| peer.is_python()).then(|| enter(Peer::Reference)),
    };
    let mut fields: Vec<_> = (0..args.jobs.get().min(rows.len())).map(field).collect();
    let has_limits =
        args.device.is_cpu() && !args.memory && args.model.is_none() && args.simd.is_none();
    let limits = has_limits.then(|| Limits::measure(threads)).transpose()?;

    let mut lines = Vec::new();
    for rows in rows.chunks(fields.len()) {
        let outcomes = match args.memory {
            true => vec![
                contest::weigh(&rows[0], &mut fields[0].contestants, &args)
                    .with_context(|| format!("cannot set up {}", rows[0]))?,
            ],
            false => contest::run(rows, &mut fields, &args)?,
        };
        for (row, outcomes) in rows.iter().cloned().zip(outcomes) {
            let work = (row.workload.work)(&row.sizes);
            let least_time = limits.as_ref().and_then(|limits| limits.least_time(work));
            lines.push(Line { row, outcomes, least_time });
        }
    }
    let mut contestants = fields.swap_remove(0).contestants;
    for others in fields {
        for (contestant, other) in contestants.iter_mut().zip(others.contestants) {
            contestant.version = contestant.version.take().or(other.version);
        }
    }
    report::write(&mut std::io::stdout(), &contestants, &lines, (threads, limits.as_ref()), &args)?;
    if let Some(path) = &args.chart {
        let models: Vec<_> = lines.iter().filter(|line| line.row.workload.is_model()).collect();
        chart::write(path, &contestants, &models)?;
    }
    let all_ran = lines.iter().flat_map(|line| &line.outcomes).all(Result::is_ok);
    Ok(if all_ran { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
