//! Prefetching that is spread through a computation.
//!
//! A core has few cache misses in flight, so a burst of prefetches stalls it just as the loads
//! would. Given a few at a time, memory for the next block arrives while this one is computed.

use arrayvec::ArrayVec;

use super::copy::Strided;

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

const MAX_AREAS: usize = 16;

/// What memory is wanted for. A line that is to be written must be taken from the other cores, and
/// stores that wait for that do so one after another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    Write,
}

/// `rows` stretches of `bytes`, each `pitch` after the one before. It need not be valid memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Area {
    pub start: *const u8,
    pub rows: usize,
    pub bytes: usize,
    pub pitch: usize,
}

impl Area {
    pub const NONE: Self = Self::run(std::ptr::null(), 0);

    pub const fn run(start: *const u8, bytes: usize) -> Self {
        Self { start, rows: 1, bytes, pitch: bytes }
    }

    /// Of a matrix whose elements have `size` bytes. It is empty unless they lie in stretches.
    #[inline]
    pub fn of(at: Strided, size: usize, [rows, columns]: [usize; 2]) -> Self {
        let (rows, len, pitch) = match (at.row_stride, at.column_stride) {
            (pitch, 1) => (rows, columns, pitch),
            (1, pitch) => (columns, rows, pitch),
            _ => return Self::NONE,
        };
        match pitch <= len {
            true => Self::run(at.start, (rows.saturating_sub(1) * pitch + len) * size),
            false => Self { start: at.start, rows, bytes: len * size, pitch: pitch * size },
        }
    }

    pub fn len(self) -> usize {
        self.rows * self.bytes
    }

    #[inline(always)]
    fn lines_in_row(self) -> usize {
        (self.start.addr() % LINE).wrapping_add(self.bytes).div_ceil(LINE)
    }

    /// Part `index` of `count` nearly equal ones.
    #[inline]
    pub fn part(self, index: usize, count: usize) -> Self {
        let cut = |len: usize| (index * len / count, (index + 1) * len / count);
        if self.rows < count {
            let (first, end) = cut(self.bytes);
            return Self { start: self.start.wrapping_add(first), bytes: end - first, ..self };
        }
        let (first, end) = cut(self.rows);
        Self { start: self.start.wrapping_add(first * self.pitch), rows: end - first, ..self }
    }
}

/// The memory that will be needed next, last first.
pub(super) struct Lookahead {
    areas: ArrayVec<(Area, Intent), MAX_AREAS>,
    /// What is left of the stretch in hand.
    next: *const u8,
    lines: usize,
    intent: Intent,
    lines_per_turn: usize,
}

impl Lookahead {
    pub fn new() -> Self {
        let (areas, next) = (ArrayVec::new(), std::ptr::null());
        Self { areas, next, lines: 0, intent: Intent::Read, lines_per_turn: 0 }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.areas.clear();
        self.lines_per_turn = 0;
    }

    #[inline]
    pub fn push(&mut self, area: Area, intent: Intent) {
        if area.len() > 0 {
            // What does not fit is just not fetched.
            let _ = self.areas.try_push((area, intent));
        }
    }

    /// Sets the pace at which the areas are done in `turns` turns.
    #[inline]
    pub fn spread_over(&mut self, turns: usize) {
        let lines = self.areas.iter().map(|(area, _)| area.rows * area.lines_in_row());
        (self.lines, self.lines_per_turn) = (0, lines.sum::<usize>().div_ceil(turns.max(1)));
    }

    #[inline(always)]
    pub fn turn(&mut self) {
        let mut wanted = self.lines_per_turn;
        while wanted > 0 {
            if self.lines == 0 {
                let Some((area, intent)) = self.areas.last_mut() else {
                    self.lines_per_turn = 0;
                    return;
                };
                (self.next, self.lines, self.intent) = (area.start, area.lines_in_row(), *intent);
                (area.start, area.rows) =
                    (area.start.wrapping_add(area.pitch), area.rows.wrapping_sub(1));
                if area.rows == 0 {
                    self.areas.pop();
                }
            }
            let (mut next, lines, intent) = (self.next, wanted.min(self.lines), self.intent);
            let end = next.wrapping_add(lines.wrapping_mul(LINE));
            while next != end {
                prefetch(next, intent);
                next = next.wrapping_add(LINE);
            }
            (self.next, self.lines) = (end, self.lines.wrapping_sub(lines));
            wanted = wanted.wrapping_sub(lines);
        }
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
