//! Collectives between the buffers of several cards.

use std::{sync::Arc, thread};

use fuel_core::{Collective, Context, DType, Error, Result, backend::Buffer};

use crate::{
    CudaBackend,
    api::nccl::{Nccl, Rank},
};

/// One card's place in a group of cards that NCCL connects.
pub struct Communicator {
    /// `None` once a collective has been given up.
    rank: Option<Rank>,
    ranks: usize,
}

impl Communicator {
    /// Loads NCCL, or says how to get it.
    pub fn find_library() -> Result<()> {
        Nccl::load().map(drop)
    }

    /// The name of a new group, which one rank makes and passes to the others.
    pub fn new_id() -> Result<Vec<u8>> {
        Nccl::load()?.new_id()
    }

    /// Joins the group `id` with `backend`'s card, and waits until all `ranks` have.
    pub fn new(backend: &CudaBackend, id: &[u8], rank: usize, ranks: usize) -> Result<Self> {
        Ok(Self { rank: Some(Rank::join(&backend.queue.stream, id, rank, ranks)?), ranks })
    }

    /// Runs `collective` on rows of `len` elements, which `input` has from a byte offset on, after
    /// the backend's earlier work.
    ///
    /// `once_started` is called before the wait for the result. Its error, like any other, gives
    /// the collective up and ends the communicator.
    pub fn run(
        &mut self,
        backend: &CudaBackend,
        collective: Collective,
        (dtype, len): (DType, usize),
        (input, offset): (&Buffer, usize),
        output: &mut Buffer,
        once_started: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut rank = self.rank.take().context("an earlier collective was given up")?;
        if !Arc::ptr_eq(&rank.stream, &backend.queue.stream) {
            return Err(Error::Device("the communicator is of another CUDA device".into()));
        }
        let (passed, got) = collective.rows(self.ranks);
        let bytes = |rows: usize| rows.saturating_mul(len).saturating_mul(dtype.size_in_bytes());
        let (from, to) = (backend.own(input)?, backend.own(output)?);
        from.expect_len(offset.saturating_add(bytes(passed)))?;
        to.expect_len(bytes(got))?;

        backend.queue.flush()?;
        let addresses = (from.address() + offset as u64, to.address());
        backend.queue.issue_alone(|| rank.start(collective, (dtype, len), addresses))?;
        let end = rank.stream.mark()?;
        once_started()?;
        // A blocking wait would never hear of a rank that is lost.
        while !end.is_settled() {
            rank.check_progress()?;
            thread::yield_now();
        }
        end.wait()?;
        rank.check_progress()?;
        self.rank = Some(rank);
        Ok(())
    }
}
