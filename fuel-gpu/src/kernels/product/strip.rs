//! The parts of a product on tensor cores: strips of packed halves in workgroup memory, and each
//! thread's share of its subgroup's tiles.
//!
//! A dot product may take its depths in any order that both sides agree on, and a tile may stand
//! for any of the columns. So a thread takes eight neighbouring depths with one vector load, which
//! has no bank conflicts, and ends up with eight neighbouring columns of the result.

use fuel_core::DType;

use super::{Epilogue, Sums, factor::Reader};
use crate::code::{Code, Quad, Shared, Value, Variable};

/// The depths that four threads load together, and the columns that they hold together.
pub(crate) const SLICE: u32 = 32;

/// A thread's place in its workgroup.
#[derive(Clone, Copy)]
pub(crate) struct Seat<'c> {
    pub subgroup: Value<'c>,
    /// Which row of each eight it has.
    pub row: Value<'c>,
    /// Which eight of each [`SLICE`] it has.
    pub eighth: Value<'c>,
}

impl<'c> Seat<'c> {
    pub fn of(code: &'c Code<'c>) -> Self {
        let thread = code.thread();
        Self { subgroup: thread / 32, row: thread / 4 % 8, eighth: thread % 4 }
    }

    /// Finishes `sums`, this thread's share of the result from `origin`'s run, row and column on.
    pub fn finish(self, epilogue: &'c Epilogue, sums: &Sums<'c>, origin: [Value<'c>; 3]) {
        let [first_run, first_row, first_column] = origin;
        Variable::take_turns(&sums.all, sums.columns, |turn, sums| {
            epilogue.finish([first_run, first_row + turn * 8 + self.row], sums, |turn| {
                first_column + turn / 2 * SLICE + self.eighth * 8 + turn % 2 * 4
            });
        });
    }
}

/// Some slices of some lines of a factor in workgroup memory. Each quad holds eight depths.
#[derive(Clone, Copy)]
pub(crate) struct Strip<'c> {
    pub memory: Shared<'c>,
    /// Its first quad in `memory`.
    pub offset: u32,
    pub lines: u32,
    pub slices: u32,
    /// The half type that it holds.
    pub dtype: DType,
}

impl<'c> Strip<'c> {
    /// The quads in `slices` slices of `lines` lines.
    pub fn quads(lines: u32, slices: u32) -> u32 {
        lines * slices * 4
    }

    fn slot(self, line: Value<'c>, slice: Value<'c>, eighth: Value<'c>) -> Value<'c> {
        (slice * self.lines + line) * 4 + eighth + self.offset
    }

    /// Loads this thread's share of the strip that starts at `line` and `depth`, and gives what
    /// stages it.
    pub fn fetch(
        self,
        from: Reader<'c>,
        line: Value<'c>,
        depth: Value<'c>,
        threads: u32,
    ) -> impl FnOnce() + 'c {
        let (code, along_depth) = (line.code, from.factor.along_depth);
        let height = if !along_depth && from.factor.has_quads() { 4 } else { 1 };
        let (stacks, shares) = (self.lines / height, Self::quads(self.lines, self.slices) / height);
        let zero = code.zero(DType::U32);
        let fetched = (0..shares).step_by(threads as usize).map(|first| {
            let share = code.thread() + first;
            // Neighbouring threads load neighbouring elements, as far as the banks allow.
            let (stack, eighth) = match along_depth || height > 1 {
                true => (share / 4 % stacks, share % 4),
                false => (share % stacks, share / stacks % 4),
            };
            let (own_line, slice) = (stack * height, share / (stacks * 4));
            let quads: Vec<_> = (0..height).map(|_| [zero; 4].map(Value::variable)).collect();
            let exists =
                if first + threads > shares { share.below(shares) } else { zero.equals(0) };
            code.when(exists, || {
                let depth = depth + slice * SLICE + eighth * 8;
                let [early, late] =
                    [0, 4].map(|at| from.block(line + own_line, height, depth + at));
                for (quad, (early, late)) in quads.iter().zip(early.into_iter().zip(late)) {
                    let pairs = code.pack(self.dtype, &[early, late].concat());
                    quad.iter().zip(pairs).for_each(|(variable, pair)| variable.set(pair));
                }
            });
            (exists, self.slot(own_line, slice, eighth), quads)
        });
        let fetched: Vec<_> = fetched.collect();
        move || {
            for (exists, slot, quads) in fetched {
                code.when(exists, || {
                    for (line, quad) in (0..).zip(quads) {
                        self.memory.set_quad(slot + line * 4u32, quad.map(Variable::get));
                    }
                });
            }
        }
    }

    /// The thread's depths of one slice of its `count` rows, from line `first` on.
    pub fn rows(self, seat: Seat<'c>, first: Value<'c>, count: u32, slice: u32) -> Vec<Quad<'c>> {
        let start = self.slot(first + seat.row, first.code.index(slice), seat.eighth);
        (0..count).map(|row| self.memory.get_quad(start + row * 8 * 4)).collect()
    }

    /// Adds to `sums` the products of `rows` and one slice of the lines from `first` on. If there
    /// are more rows than `sums` has, they start again at its first.
    pub fn multiply(
        self,
        seat: Seat<'c>,
        first: Value<'c>,
        slice: u32,
        rows: &[Quad<'c>],
        sums: &Sums<'c>,
    ) {
        let code = first.code;
        // Column `c` of a slice's tile `t` is its line `c / 2 * 8 + t * 2 + c % 2`.
        let own_line = first + seat.row / 2 * 8 + seat.row % 2;
        let start = self.slot(own_line, code.index(slice), seat.eighth);
        for column in (0..sums.columns).step_by(2) {
            let line = column as u32 / 8 * SLICE + column as u32 % 8;
            let right = self.memory.get_quad(start + line * 4);
            for (rows, tile) in rows.chunks(2).zip(sums.all.chunks(2 * sums.columns).cycle()) {
                let sums = [0, 1, sums.columns, sums.columns + 1].map(|at| tile[column + at]);
                for [low, high] in [[0, 1], [2, 3]] {
                    let left = [rows[0][low], rows[1][low], rows[0][high], rows[1][high]];
                    code.multiply_tiles(self.dtype, sums, left, [right[low], right[high]]);
                }
            }
        }
    }
}
