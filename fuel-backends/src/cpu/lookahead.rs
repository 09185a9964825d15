//! Prefetching that is spread through a computation.
//!
//! A core has few cache misses in flight, so a burst of prefetches stalls it just as the loads
//! would. Given a few at a time, memory for the next block arrives while this one is computed.

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

const MAX_RUNS: usize = 48;

/// What memory is wanted for. A line that is to be written must be taken from the other cores, and
/// stores that wait for that do so one after another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    Write,
}

#[derive(Clone, Copy)]
struct Run {
    start: *const u8,
    lines: usize,
    intent: Intent,
}

/// The runs of memory that will be needed next, last first.
pub(super) struct Lookahead {
    runs: [Run; MAX_RUNS],
    count: usize,
    lines_per_turn: usize,
}

impl Lookahead {
    pub fn new() -> Self {
        Self {
            runs: [Run { start: std::ptr::null(), lines: 0, intent: Intent::Read }; MAX_RUNS],
            count: 0,
            lines_per_turn: 0,
        }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Adds `bytes` at `start`, which need not be valid.
    #[inline]
    pub fn push(&mut self, start: *const u8, bytes: usize, intent: Intent) {
        if let Some(run) = self.runs.get_mut(self.count) {
            *run = Run { start, lines: (start.addr() % LINE + bytes).div_ceil(LINE), intent };
            self.count += 1;
        }
    }

    /// Sets the pace at which the runs are done in about `turns` turns.
    #[inline]
    pub fn spread_over(&mut self, turns: usize) {
        let lines: usize = self.runs[..self.count].iter().map(|run| run.lines).sum();
        self.lines_per_turn =
            lines.div_ceil(turns.saturating_sub(self.count).max(turns.div_ceil(2)).max(1));
    }

    #[inline(always)]
    pub fn turn(&mut self) {
        let Some(Run { start, lines: left, intent }) =
            self.runs.get_mut(self.count.wrapping_sub(1))
        else {
            return;
        };
        let lines = self.lines_per_turn.min(*left);
        for _ in 0..lines {
            prefetch(*start, *intent);
            *start = start.wrapping_add(LINE);
        }
        *left = left.wrapping_sub(lines);
        self.count = self.count.wrapping_sub(usize::from(*left == 0));
    }
}

/// Asks for the line at `address` to be brought to the second cache.
#[inline(always)]
pub(super) fn prefetch(address: *const u8, intent: Intent) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    macro_rules! hint {
        ($instruction:literal) => {
            std::arch::asm!($instruction, in(reg) address.addr(), options(nostack, nomem, preserves_flags))
        };
    }
    // SAFETY: a prefetch is a hint, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match intent {
            Intent::Read => hint!("prefetcht1 [{}]"),
            Intent::Write => hint!("prefetchw [{}]"),
        }
    }
    // SAFETY: a prefetch is a hint, and never faults.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        match intent {
            Intent::Read => hint!("prfm pldl2keep, [{}]"),
            Intent::Write => hint!("prfm pstl2keep, [{}]"),
        }
    }
    let _ = (address, intent);
}
