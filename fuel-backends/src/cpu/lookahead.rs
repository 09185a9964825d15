//! Prefetching that is spread through a computation.
//!
//! A core has few cache misses in flight, so a burst of prefetches stalls it just as the loads
//! would. Given a few at a time, memory for the next block arrives while this one is computed.

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

const MAX_RUNS: usize = 32;

/// The runs of memory that will be needed next, last first.
pub(super) struct Lookahead {
    runs: [(*const u8, usize); MAX_RUNS],
    count: usize,
    lines_per_turn: usize,
}

impl Lookahead {
    pub fn new() -> Self {
        Self { runs: [(std::ptr::null(), 0); MAX_RUNS], count: 0, lines_per_turn: 0 }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Adds `bytes` at `start`, which need not be valid.
    #[inline]
    pub fn push(&mut self, start: *const u8, bytes: usize) {
        if let Some(run) = self.runs.get_mut(self.count) {
            *run = (start, (start.addr() % LINE + bytes).div_ceil(LINE));
            self.count += 1;
        }
    }

    /// Sets the pace at which the runs are done in about `turns` turns.
    #[inline]
    pub fn spread_over(&mut self, turns: usize) {
        let lines: usize = self.runs[..self.count].iter().map(|run| run.1).sum();
        self.lines_per_turn =
            lines.div_ceil(turns.saturating_sub(self.count).max(turns.div_ceil(2)).max(1));
    }

    #[inline(always)]
    pub fn turn(&mut self) {
        let Some((start, left)) = self.runs.get_mut(self.count.wrapping_sub(1)) else { return };
        let lines = self.lines_per_turn.min(*left);
        for _ in 0..lines {
            prefetch(*start);
            *start = start.wrapping_add(LINE);
        }
        *left = left.wrapping_sub(lines);
        self.count = self.count.wrapping_sub(usize::from(*left == 0));
    }
}

/// Asks for the line at `address` to be brought to the second cache.
#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is a hint, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    // SAFETY: a prefetch is a hint, and never faults.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
