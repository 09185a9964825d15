//! The parts of a tiled product: panels of the factors in workgroup memory, and sums in registers.

use std::array;

use fuel_core::DType;

use super::factor::{Reader, transpose};
use crate::code::{Code, Quad, Shared, Value, Variable};

/// The depth that is staged at a time.
pub(crate) const DEPTH: u32 = 16;

/// Some lines of a factor in workgroup memory, as squares of four lines by four depths.
///
/// A square's quads lie as they do in the factor, so staging copies whole vectors, and the choice
/// of registers does the transposing.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'c> {
    pub memory: Shared<'c>,
    /// Its first quad in `memory`.
    pub offset: u32,
    /// A power of two, from 16 up.
    pub lines: u32,
    pub along_depth: bool,
}

/// Quads on their way from a factor to a panel.
pub(crate) struct Fetched<'c>(Shared<'c>, Vec<(Value<'c>, Quad<'c>)>);

impl Fetched<'_> {
    pub fn stage(self) {
        self.1.into_iter().for_each(|(slot, quad)| self.0.set_quad(slot, quad));
    }
}

impl<'c> Panel<'c> {
    /// The quads in a panel of `lines` lines and the usual depth.
    pub fn quads(lines: u32) -> u32 {
        lines * DEPTH / 4
    }

    /// Where quad `part` is of the square at these places, each counted in fours. Neighbouring
    /// squares have neighbouring slots, and the XOR spreads a line's depths over the banks.
    fn slot(self, line: Value<'c>, depth: Value<'c>, part: Value<'c>) -> Value<'c> {
        depth * self.lines + (line ^ (depth & 3)) + part * (self.lines / 4) + self.offset
    }

    /// Loads this thread's share of the panel that starts at `line` and `depth`. Neighbouring
    /// threads load neighbouring quads.
    pub fn fetch(
        self,
        from: Reader<'c>,
        line: Value<'c>,
        depth: Value<'c>,
        threads: u32,
    ) -> Fetched<'c> {
        let thread = line.code.thread();
        let quads = (0..Self::quads(self.lines)).step_by(threads as usize).map(|first| {
            let quad = thread + first;
            if self.along_depth {
                let (down, deep) = (quad / (DEPTH / 4), quad % (DEPTH / 4));
                (self.slot(down / 4, deep, down % 4), from.quad(line + down, depth + deep * 4))
            } else {
                let (deep, down) = (quad / (self.lines / 4), quad % (self.lines / 4));
                (self.slot(down, deep / 4, deep % 4), from.quad(line + down * 4, depth + deep))
            }
        });
        Fetched(self.memory, quads.collect())
    }

    /// Writes one line of a square of a panel that lies along depth.
    pub fn set_line(self, line: Value<'c>, depth: Value<'c>, part: Value<'c>, values: Quad<'c>) {
        self.memory.set_quad(self.slot(line, depth, part), values);
    }

    /// The lines of `count` squares at `depth`, spread evenly over the panel from square `first`.
    pub fn lines_at(self, first: Value<'c>, count: u32, depth: Value<'c>) -> Vec<Quad<'c>> {
        let square = |number: u32| {
            let start = self.slot(first + number * self.spacing(count), depth, first.code.index(0));
            let quads =
                array::from_fn(|part| self.memory.get_quad(start + part as u32 * (self.lines / 4)));
            if self.along_depth { quads } else { transpose(quads) }
        };
        (0..count).flat_map(square).collect()
    }

    /// The distance between a thread's `count` squares, which is also how many threads cover it.
    pub fn spacing(self, count: u32) -> u32 {
        self.lines / 4 / count
    }
}

/// A thread's block of the result, row after row.
pub(crate) struct Sums<'c> {
    pub all: Vec<Variable<'c>>,
    pub columns: usize,
}

impl<'c> Sums<'c> {
    pub fn new(code: &'c Code<'c>, dtype: DType, rows: u32, columns: u32) -> Self {
        let zero = code.zero(dtype);
        Self {
            all: (0..rows * columns).map(|_| zero.variable()).collect(),
            columns: columns as usize,
        }
    }

    /// Adds the products of four depths of each row and column.
    pub fn add(&self, rows: &[Quad<'c>], columns: &[Quad<'c>]) {
        for depth in 0..4 {
            for (sums, row) in self.all.chunks(self.columns).zip(rows) {
                for (sum, column) in sums.iter().zip(columns) {
                    sum.add_product(row[depth], column[depth]);
                }
            }
        }
    }
}
