//! The way from a launch to the card: gathered, compiled together, and issued or replayed.

mod batch;
mod command;
mod replay;
mod stopwatch;

use std::sync::{Arc, Mutex};

use fuel_core::{Error, Result};

use crate::{
    CudaOptions,
    api::context::CudaStream,
    compile::Compiler,
    lock,
    memory::{Completion, MemoryPool},
};
use batch::Batch;
pub(crate) use batch::Memory;
pub(crate) use command::Command;
use replay::Replayer;
use stopwatch::Stopwatch;

/// A long evaluation goes out in parts, so that the card starts while the host carries on. The
/// first is short, since the card is idle until then.
const BATCH_LENGTHS: [usize; 4] = [16, 32, 64, 128];

/// All work for one stream.
pub(crate) struct Queue {
    pub stream: Arc<CudaStream>,
    pub pool: Arc<MemoryPool>,
    pub compiler: Compiler,
    /// Its lock also keeps the kernels of two products, which share a workspace, apart.
    replayer: Mutex<Replayer>,
}

impl Queue {
    pub fn new(
        stream: Arc<CudaStream>,
        pool: Arc<MemoryPool>,
        options: &CudaOptions,
    ) -> Result<Self> {
        let compiler = Compiler::new(&stream, &pool, options.cache_folder.clone())?;
        let replayer = Mutex::new(Replayer::new(&stream, &pool, options.graphs)?);
        Ok(Self { stream, pool, compiler, replayer })
    }

    /// Gathers the commands that `work` pushes, and issues them at the end of the outermost call.
    pub fn gather<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(_opened) = Batch::open(&self.pool) else { return work() };
        let outcome = work();
        let issued = self.flush();
        let lost = Batch::with(&self.pool, |batch| batch.lost.take()).flatten();
        outcome.and_then(|value| lost.map_or(issued, Err).map(|()| value))
    }

    /// Like [`gather`](Self::gather), but also issues them inside another call, since the caller
    /// goes on to publish their results to all threads.
    pub fn submit(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        // What is gathered already is the outer call's, which must not succeed if that fails.
        if let Err(error) = self.flush() {
            let told = Error::Device(error.to_string());
            Batch::with(&self.pool, |batch| batch.lost = Some(error));
            return Err(told);
        }
        self.gather(|| work().and(self.flush()))
    }

    /// Issues the commands that `work` pushes by themselves, and times them.
    pub fn timed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Stopwatch)> {
        self.gather(|| {
            self.flush()?;
            self.in_batch(|batch| batch.stopwatch = Some(Stopwatch::default()))?;
            let outcome = work().and_then(|value| self.flush().map(|()| value));
            let stopwatch = self.in_batch(|batch| batch.stopwatch.take())?;
            Ok((outcome?, stopwatch.unwrap_or_default()))
        })
    }

    /// Adds the commands of one launch, and the memory that they use, to the open batch.
    pub fn push<'a>(
        &self,
        commands: impl IntoIterator<Item = Command>,
        memory: impl IntoIterator<Item = &'a Memory>,
    ) -> Result<()> {
        let is_full = self.in_batch(|batch| {
            batch.commands.extend(commands);
            memory.into_iter().for_each(|memory| batch.hold(memory));
            batch.commands.len() >= BATCH_LENGTHS[batch.issued.min(BATCH_LENGTHS.len() - 1)]
        })?;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// The end of the open batch. Whatever may flush the batch must come before this.
    pub fn completion(&self) -> Result<Arc<Completion>> {
        self.in_batch(|batch| batch.completion.get_or_insert_default().clone())
    }

    /// Issues what this thread has gathered.
    pub fn flush(&self) -> Result<()> {
        let Some(mut batch) = Batch::take(&self.pool) else { return Ok(()) };
        let commands = std::mem::take(&mut batch.commands);
        let loaded = self.compiler.load(commands.iter().filter_map(Command::entry));
        let issued = loaded.and_then(|()| match (&mut batch.stopwatch, lock(&self.replayer)) {
            (Some(stopwatch), replayer) => stopwatch.time(&commands, &replayer, &self.stream),
            (None, mut replayer) => replayer.issue(batch.issued, commands),
        });
        if let Some(stopwatch) = batch.stopwatch.take() {
            self.in_batch(|open| open.stopwatch = Some(stopwatch))?;
        }
        let placed = batch.completion.take().map_or(Ok(()), |end| end.place(&self.stream));
        issued.and(placed)
    }

    /// Lets another library `issue` work, which must not land between the kernels of a product.
    pub fn issue_alone<T>(&self, issue: impl FnOnce() -> T) -> T {
        let _alone = lock(&self.replayer);
        issue()
    }

    /// Memory for a command to write. It may be a block that gathered commands still read.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let spare = self.pool.sizes_for(bytes).and_then(|sizes| {
            Batch::with(&self.pool, |batch| batch.reuse(|size| sizes.contains(&size)))?
        });
        spare.map_or_else(|| self.allocate_idle(bytes), |block| Ok(Memory(block, bytes)))
    }

    /// Memory that no gathered command uses, so that a copy may overtake them.
    pub fn allocate_idle(&self, bytes: usize) -> Result<Memory> {
        let block = match self.pool.take(bytes) {
            // The batch lets go of its spare blocks once it is issued.
            Err(Error::OutOfMemory { .. }) => self.flush().and_then(|()| self.pool.take(bytes)),
            other => other,
        }?;
        Ok(Memory(Arc::new(block), bytes))
    }

    /// How many graphs have been launched, and how many of their nodes updated first.
    pub fn replays_and_updates(&self) -> (usize, usize) {
        let replayer = lock(&self.replayer);
        (replayer.replays, replayer.updates)
    }

    fn in_batch<T>(&self, change: impl FnOnce(&mut Batch) -> T) -> Result<T> {
        let ending = || Error::Device("a thread that is ending cannot launch kernels".into());
        Batch::with(&self.pool, change).ok_or_else(ending)
    }
}
