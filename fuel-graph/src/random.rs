//! Seeds and counters for random tensors.

use std::{cell::RefCell, sync::Mutex};

use fuel_core::{Error, Result};

use crate::lock;

/// A seed, and a count of how much has been drawn from it.
///
/// A random op takes its share of the stream when it is recorded. Its values thus depend on the
/// seed and the order of calls, and not on the device, threads, fusion or the order of reads.
#[derive(Debug)]
pub struct RandomStream(Mutex<Option<Cursor>>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub seed: u64,
    pub counter: u64,
}

impl RandomStream {
    /// The stream that starts from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(Some(Cursor { seed, counter: 0 })))
    }

    /// A stream that takes its seed from the operating system when it first needs one.
    pub fn from_entropy() -> Self {
        Self(Mutex::new(None))
    }

    /// Starts again from `seed`.
    pub fn set_seed(&self, seed: u64) {
        self.resume(seed, 0);
    }

    /// The seed that the stream started from.
    pub fn seed(&self) -> Result<u64> {
        Ok(self.advance(0)?.seed)
    }

    /// How many blocks have been drawn since the seed was set.
    pub fn position(&self) -> Result<u64> {
        Ok(self.advance(0)?.counter)
    }

    /// Goes on from a [`seed`](Self::seed) and a [`position`](Self::position) that were saved.
    pub fn resume(&self, seed: u64, position: u64) {
        *lock(&self.0) = Some(Cursor { seed, counter: position });
    }

    /// Takes the next `blocks` Philox blocks, and says where they start.
    pub(crate) fn reserve(&self, blocks: u64) -> Result<Cursor> {
        TAPES.with_borrow_mut(|tapes| {
            let replaying = tapes.iter().rposition(|tape| tape.is_replay);
            let replayed = replaying.and_then(|at| tapes[at].cursors.pop());
            let start = replayed.map_or_else(|| self.advance(blocks), Ok)?;
            let listening = replaying.map_or(0, |at| at + 1);
            tapes[listening..].iter_mut().for_each(|tape| tape.cursors.push(start));
            Ok(start)
        })
    }

    fn advance(&self, blocks: u64) -> Result<Cursor> {
        let mut cursor = lock(&self.0);
        let start = match *cursor {
            Some(start) => start,
            None => Cursor { seed: getrandom::u64().map_err(Error::wrap)?, counter: 0 },
        };
        *cursor = Some(Cursor { counter: start.counter.wrapping_add(blocks), ..start });
        Ok(start)
    }
}

thread_local! {
    /// Innermost last.
    static TAPES: RefCell<Vec<DrawTape>> = const { RefCell::new(Vec::new()) };
}

/// The shares of any streams that some code took, so that it can be run again on the same values.
#[derive(Default)]
pub struct DrawTape {
    cursors: Vec<Cursor>,
    is_replay: bool,
}

impl DrawTape {
    /// Runs `code`, and notes this thread's draws.
    pub fn record<T>(code: impl FnOnce() -> T) -> (T, Self) {
        Self::default().during(code)
    }

    /// Runs `code`, whose draws repeat the noted ones and leave their streams where they are.
    pub fn replay<T>(&self, code: impl FnOnce() -> T) -> T {
        let cursors = self.cursors.iter().rev().copied().collect();
        Self { cursors, is_replay: true }.during(code).0
    }

    fn during<T>(self, code: impl FnOnce() -> T) -> (T, Self) {
        TAPES.with_borrow_mut(|tapes| tapes.push(self));
        let _loaded = scopeguard::guard((), |()| drop(TAPES.with_borrow_mut(Vec::pop)));
        let result = code();
        (
            result,
            TAPES.with_borrow_mut(|tapes| tapes.last_mut().map(std::mem::take)).unwrap_or_default(),
        )
    }
}
