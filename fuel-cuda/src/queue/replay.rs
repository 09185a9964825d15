//! Issues batches of commands, as one CUDA graph if the same kernels have come before.
//!
//! The commands of every run are built afresh and compared with the graph's, and the nodes that
//! differ are updated. So whatever changes, be it an address, a scalar, a random counter, a length
//! or a grid, a replay does just what the commands would.

use std::sync::Arc;

use fuel_core::Result;
use rustc_hash::FxHashMap;

use super::Command;
use crate::{
    api::{
        context::CudaStream,
        graph::{Executable, Graph},
    },
    memory::MemoryPool,
};

/// Fewer commands go out as fast one by one.
const FEWEST_COMMANDS: usize = 4;
/// Building a graph costs several runs' worth of launches, so a batch must first repeat.
const RUNS_BEFORE_A_GRAPH: u32 = 2;
const MOST_GRAPHS: usize = 256;
const MOST_COUNTED: usize = 4096;

/// The kernels and products of a batch, in order, and then its place in its evaluation. Without
/// that, layers that are alike would take turns to update one graph.
type Signature = Vec<u128>;

pub(super) struct Replayer {
    stream: Arc<CudaStream>,
    pool: Arc<MemoryPool>,
    /// Where products are captured. `None` turns replay off.
    capture: Option<CudaStream>,
    /// How often each batch with no graph has run, or `None` if the driver refused its graph.
    runs: FxHashMap<Signature, Option<u32>>,
    graphs: FxHashMap<Signature, Replay>,
    pub replays: usize,
    pub updates: usize,
}

struct Replay {
    executable: Executable,
    /// What its nodes now do.
    commands: Vec<Command>,
    last_used: usize,
}

impl Replayer {
    pub fn new(
        stream: &Arc<CudaStream>,
        pool: &Arc<MemoryPool>,
        uses_graphs: bool,
    ) -> Result<Self> {
        let capture = uses_graphs.then(|| CudaStream::new(&stream.context)).transpose()?;
        let (runs, graphs) = Default::default();
        let (stream, pool) = (stream.clone(), pool.clone());
        Ok(Self { stream, pool, capture, runs, graphs, replays: 0, updates: 0 })
    }

    pub fn issue(&mut self, place: usize, commands: Vec<Command>) -> Result<()> {
        let stream = self.stream.clone();
        let _bound = stream.context.bind()?;
        if commands.len() >= FEWEST_COMMANDS {
            let signature: Signature =
                commands.iter().map(Command::identity).chain([place as u128]).collect();
            match self.prepare(&signature, &commands) {
                Ok(Some(executable)) => return self.launch(signature, executable, commands),
                Ok(None) => {}
                // Nothing has run yet, so the commands can still go out one by one.
                Err(error) => {
                    tracing::debug!(%error, "a batch of kernels runs without a graph");
                    self.runs.insert(signature, None);
                }
            }
        }
        self.issue_singly(&commands)
    }

    pub fn issue_singly(&self, commands: &[Command]) -> Result<()> {
        let _bound = self.stream.context.bind()?;
        commands.iter().try_for_each(|command| {
            let outcome = self.pool.making_room(|| command.issue(&self.stream));
            // Only here: a product that cannot be captured may still run on its own.
            if let (Err(error), Command::Product(product, _)) = (&outcome, command) {
                product.failed_with(error);
            }
            outcome
        })
    }

    /// A graph that does `commands`, if they deserve one.
    fn prepare(
        &mut self,
        signature: &Signature,
        commands: &[Command],
    ) -> Result<Option<Executable>> {
        let Some(capture) = &self.capture else { return Ok(None) };
        let captured = |command: &Command| Graph::capture(capture, || command.issue(capture));

        if let Some(Replay { mut executable, commands: last, .. }) = self.graphs.remove(signature) {
            let pairs = commands.iter().zip(&last).enumerate();
            for (node, (command, _)) in pairs.filter(|(_, (new, old))| new != old) {
                match command {
                    Command::Kernel(entry, with) => {
                        executable.set_kernel(node, entry.function()?, with)
                    }
                    Command::Product(..) => executable.set_graph(node, &captured(command)?),
                }?;
                self.updates += 1;
            }
            return Ok(Some(executable));
        }

        if self.runs.len() >= MOST_COUNTED {
            self.runs.clear();
        }
        let Some(runs) = self.runs.entry(signature.clone()).or_insert(Some(0)) else {
            return Ok(None);
        };
        *runs += 1;
        if *runs <= RUNS_BEFORE_A_GRAPH {
            return Ok(None);
        }
        self.runs.remove(signature);
        let mut graph = Graph::new(&self.stream.context)?;
        for command in commands {
            match command {
                Command::Kernel(entry, with) => graph.push_kernel(entry.function()?, with),
                Command::Product(..) => graph.push_graph(&captured(command)?),
            }?;
        }
        graph.instantiate().map(Some)
    }

    fn launch(
        &mut self,
        signature: Signature,
        mut executable: Executable,
        commands: Vec<Command>,
    ) -> Result<()> {
        self.pool.making_room(|| executable.launch(&self.stream))?;
        self.replays += 1;
        if self.graphs.len() >= MOST_GRAPHS {
            let oldest = self.graphs.values().map(|replay| replay.last_used).min();
            self.graphs.retain(|_, replay| Some(replay.last_used) != oldest);
        }
        self.graphs.insert(signature, Replay { executable, commands, last_used: self.replays });
        Ok(())
    }
}
