//! Copies between ordinary host memory and the card, through pinned stages.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use fuel_core::Result;

use crate::{
    api::{
        context::CudaStream,
        memory::{DeviceMemory, Stage},
    },
    lock,
};

/// Many small stages let a loop upload its inputs without waiting for the card. A few large ones
/// let the host fill one while the card empties another.
pub(crate) struct Staging {
    small: Stages,
    large: Stages,
}

struct Stages {
    stream: Arc<CudaStream>,
    bytes: usize,
    most: usize,
    /// The least recently used comes first.
    kept: Mutex<VecDeque<Stage>>,
}

impl Staging {
    pub fn new(stream: &Arc<CudaStream>) -> Self {
        let stages =
            |bytes, most| Stages { stream: stream.clone(), bytes, most, kept: Mutex::default() };
        Self { small: stages(64 << 10, 64), large: stages(4 << 20, 4) }
    }

    /// Starts to copy `data` to `target`. It waits only if every stage is busy.
    pub fn upload(&self, data: &[u8], target: &DeviceMemory) -> Result<()> {
        let stages = self.stages_for(data.len());
        for (index, chunk) in data.chunks(stages.bytes).enumerate() {
            let mut stage = stages.take()?;
            stage.send(chunk, target, index * stages.bytes)?;
            stages.keep(stage);
        }
        Ok(())
    }

    /// Fills `destination` from `source`, from `offset` on.
    pub fn download(
        &self,
        source: &DeviceMemory,
        offset: usize,
        destination: &mut [u8],
    ) -> Result<()> {
        let stages = self.stages_for(destination.len());
        let finish = |(mut stage, chunk): (Stage, &mut [u8])| -> Result<()> {
            chunk.copy_from_slice(stage.contents(chunk.len())?);
            stages.keep(stage);
            Ok(())
        };
        let mut arriving = None;
        for (index, chunk) in destination.chunks_mut(stages.bytes).enumerate() {
            let mut stage = stages.take()?;
            stage.fetch(source, offset + index * stages.bytes, chunk.len())?;
            arriving.replace((stage, chunk)).map_or(Ok(()), finish)?;
        }
        arriving.map_or(Ok(()), finish)
    }

    fn stages_for(&self, bytes: usize) -> &Stages {
        if bytes <= self.small.bytes { &self.small } else { &self.large }
    }
}

impl Stages {
    fn take(&self) -> Result<Stage> {
        let mut kept = lock(&self.kept);
        let is_full = kept.len() >= self.most;
        let oldest = kept.pop_front_if(|oldest| is_full || oldest.is_idle());
        drop(kept);
        oldest.map_or_else(|| Stage::new(&self.stream, self.bytes), Ok)
    }

    fn keep(&self, stage: Stage) {
        lock(&self.kept).push_back(stage);
    }
}
