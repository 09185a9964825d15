//! Runs one row in every peer: prepare, check the results, then take turns.

use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow};
use fuel_benches::memory::Baseline;
use fuel_benches::operands::write_task;
use fuel_benches::process::Process;
use fuel_benches::protocol::{Request, Task};
use fuel_benches::rows::{Expect, Row};
use fuel_tensor::{DType, Device, safetensors};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::Args;
use crate::check::{self, Output};
use crate::peers::Peer;

/// What was measured of a peer at one row, or why it failed.
pub type Outcome = Result<Figures>;

#[derive(Default)]
pub struct Figures {
    /// The seconds that each call took, or the bytes needed. None if it does not take the row.
    pub samples: Vec<f64>,
    /// The largest difference from the F64 result, as a share of the largest value.
    pub error: Option<f64>,
}

/// A peer and its process.
pub struct Contestant {
    pub peer: Peer,
    /// Known once the peer has prepared a row.
    pub version: Option<String>,
    command: Result<Command>,
    process: Option<Process>,
}

impl Contestant {
    pub fn new(peer: Peer, command: Result<Command>) -> Self {
        Self { peer, version: None, command, process: None }
    }

    /// A failure ends the process, so that the next row gets a sound one.
    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let command = self.command.as_mut().map_err(|error| anyhow!("{error:#}"))?;
        let mut process = self.process.take().map_or_else(|| Process::start(command), Ok)?;
        let answer = process.ask(request)?;
        self.process = Some(process);
        Ok(answer)
    }

    fn output(&mut self, folder: &Path) -> Result<Output> {
        let path = folder.join(format!("{}.safetensors", self.peer.title()));
        self.ask::<()>(&Request::Save { path: path.clone() })?;
        let tensors = safetensors::load(path, &Device::cpu())?;
        let output = tensors.get("output").context("it saved no output")?;
        let values = output.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
        Ok(Output { shape: output.dims().to_vec(), values })
    }
}

/// The processes that run one row at a time.
pub struct Field {
    pub contestants: Vec<Contestant>,
    /// Without one, the contestants are checked against each other.
    pub judge: Option<Contestant>,
}

/// For each row, an outcome for each contestant. Each row has a field: they prepare side by side,
/// and are then timed one by one.
pub fn run(rows: &[Row], fields: &mut [Field], args: &Args) -> Result<Vec<Vec<Outcome>>> {
    let write = |row: &Row| -> Result<_> {
        let folder = TempDir::new()?;
        let task = write_task(row, args.model.as_deref(), folder.path());
        Ok((task.with_context(|| format!("cannot set up {row}"))?, folder))
    };
    let tasks = rows.iter().map(write).collect::<Result<Vec<_>>>()?;
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let start = |((row, (task, folder)), field): ((_, &'_ (Task, TempDir)), _)| {
            let (task, folder) = (task.clone(), folder.path().to_owned());
            scope.spawn(move || prepare(row, field, &task, &folder))
        };
        let threads: Vec<_> = rows.iter().zip(&tasks).zip(&mut *fields).map(start).collect();
        threads.into_iter().map(|it| it.join().expect("preparing does not panic")).collect()
    });
    for ((row, field), outcomes) in rows.iter().zip(fields).zip(&mut outcomes) {
        time(row, &mut field.contestants, outcomes, args);
    }
    Ok(outcomes)
}

fn prepare(row: &Row, field: &mut Field, task: &Task, folder: &Path) -> Vec<Outcome> {
    let Field { contestants, judge } = field;
    let mut outcomes: Vec<Outcome> = contestants.iter().map(|_| Ok(Figures::default())).collect();
    let mut reference = None;
    if let Some(judge) = judge
        && let Err(error) = qualify(judge, row, task, folder, &mut reference)
    {
        eprintln!("{row}: {} failed: {error:#}", judge.peer.title());
    }
    // Fuel goes last, so that it is judged by a peer and never judges one.
    for index in (1..contestants.len()).chain([0]) {
        let contestant = &mut contestants[index];
        if !contestant.peer.takes(row) {
            continue;
        }
        eprintln!("{row}: preparing {}", contestant.peer.title());
        outcomes[index] = qualify(contestant, row, task, folder, &mut reference)
            .map(|error| Figures { samples: Vec::new(), error })
            .inspect_err(|error| eprintln!("{row}: {} failed: {error:#}", contestant.peer.title()));
    }
    outcomes
}

fn time(row: &Row, contestants: &mut [Contestant], outcomes: &mut [Outcome], args: &Args) {
    eprintln!("{row}: timing");
    let turn = Request::Time { seconds: f64::from(args.turn_ms) / 1e3 };
    for round in 0..args.rounds.get() {
        // A different peer starts each round, in case the machine's speed has a rhythm.
        for place in 0..contestants.len() {
            let index = (place + round) % contestants.len();
            let (Ok(figures), true) = (&mut outcomes[index], contestants[index].peer.takes(row))
            else {
                continue;
            };
            match contestants[index].ask::<Vec<f64>>(&turn) {
                Ok(more) => figures.samples.extend(more),
                Err(error) => outcomes[index] = Err(error),
            }
        }
    }
}

/// For each contestant, how far a new process's peak memory rises through loading and calling `row`.
pub fn weigh(row: &Row, contestants: &mut [Contestant], args: &Args) -> Result<Vec<Outcome>> {
    // The same work at tiny sizes comes first, so that libraries and threads do not count.
    // A model has no tiny size, and what loading it leaves in a pool would go uncounted.
    let tiny = match row.workload.model {
        Some(_) => Row::select("matmul:2x2x2")?.remove(0),
        None => Row { sizes: row.sizes.iter().map(|&size| size.min(2)).collect(), ..row.clone() },
    };
    let folders = [TempDir::new()?, TempDir::new()?];
    let tiny = Request::Prepare(write_task(&tiny, args.model.as_deref(), folders[0].path())?);
    let full = Request::Prepare(write_task(row, args.model.as_deref(), folders[1].path())?);
    let weigh = |contestant: &mut Contestant| {
        if !contestant.peer.takes(row) {
            return Ok(Figures::default());
        }
        eprintln!("{row}: weighing {}", contestant.peer.title());
        contestant.process = None;
        contestant.ask::<String>(&tiny)?;
        let baseline = Baseline::of(contestant.process.as_ref().context("no process")?.id())?;
        contestant.version = Some(contestant.ask(&full)?);
        contestant.ask::<Vec<f64>>(&Request::Time { seconds: f64::from(args.turn_ms) / 1e3 })?;
        Ok(Figures { samples: vec![baseline.growth()?], error: None })
    };
    Ok(contestants.iter_mut().map(weigh).collect())
}

/// Prepares a contestant and checks its result. The first with a result becomes the reference.
/// Returns its error, if the reference is in F64.
fn qualify(
    contestant: &mut Contestant,
    row: &Row,
    task: &Task,
    folder: &Path,
    reference: &mut Option<(Peer, Output)>,
) -> Result<Option<f64>> {
    contestant.version = Some(contestant.ask(&Request::Prepare(task.clone()))?);
    let output = contestant.output(folder)?;
    match (row.workload.expect, &reference) {
        (Expect::FreshNormals, _) => {
            check::fresh_normals(&output, &contestant.output(folder)?, row.sizes[0]).map(|()| None)
        }
        (expect, Some((peer, expected))) => {
            // llama.cpp rounds activations to the dtype of its weights.
            let tolerance = match (expect, contestant.peer) {
                (Expect::SameHalves, _) | (_, Peer::LlamaCpp) => check::HALF_TOLERANCE,
                _ => check::F32_TOLERANCE,
            };
            let error = check::same_values(&output, expected, tolerance)
                .with_context(|| format!("it disagrees with {}", peer.title()))?;
            Ok((*peer == Peer::Reference).then_some(error))
        }
        (_, None) => {
            check::finite(&output)?;
            *reference = Some((contestant.peer, output));
            Ok(None)
        }
    }
}
