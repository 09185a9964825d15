//! Scans. A long row is cut into chunks: their totals are scanned first, and then carried in.

use fuel_core::{
    DType,
    kernel::{Axis, ReduceOp, ScanOp},
};

use super::{
    THREADS, for_each_thread, groups_for,
    reduce::{Accumulator, Partial},
};
use crate::{
    access::{Access, Walk},
    arguments::{Arguments, Divisor, Word},
    code::{Code, Shared, Value},
    plan::{Array, Planner},
    variant::Emit,
};

/// The length of a chunk that one thread scans.
const SERIAL_CHUNK: usize = 64;
/// The elements that a workgroup scans at a time: four for each thread.
const TILE: u32 = 4 * THREADS;
/// About as many workgroups as a large GPU runs at once. With fewer rows, those are cut.
const FULL_GRID: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    op: ReduceOp,
    /// Whether a workgroup takes a chunk together, so that its loads along the row coalesce.
    together: bool,
    input: Access,
    output: Access,
    output_dtype: DType,
    /// Whether the output has just each chunk's total.
    totals_only: bool,
    /// The running totals of the chunks.
    carries: Option<Access>,
    len: Word,
    inner: Divisor,
    lanes: u32,
    chunk_len: Word,
    chunks_in_row: Divisor,
    chunks: Word,
}

pub(super) fn plan(planner: &mut Planner, op: ScanOp, input: &Array, output: &Array, axis: Axis) {
    let together = axis.inner == 1 && axis.len > SERIAL_CHUNK;
    let rows = input.view.count() / axis.len;
    let (chunk_len, walk) = match together {
        true => {
            let len = axis.len.div_ceil((FULL_GRID / rows).max(1));
            (len.max(2 * TILE as usize).next_multiple_of(TILE as usize), Walk::widest(axis.len))
        }
        false => (SERIAL_CHUNK, Walk::SINGLY),
    };
    let chunks_in_row = axis.len.div_ceil(chunk_len);
    let chunks = rows * chunks_in_row;
    let dispatch = |planner: &mut Planner, output: &Array, carries: Option<&Array>| {
        let (mut arguments, totals_only) =
            (Arguments::new(), chunks_in_row > 1 && carries.is_none());
        let scan = Scan {
            op: if op == ScanOp::Sum { ReduceOp::Sum } else { ReduceOp::Prod },
            together,
            input: arguments.read(input, walk),
            output: arguments.write(output, if totals_only { Walk::SINGLY } else { walk }),
            output_dtype: output.dtype,
            totals_only,
            carries: carries.map(|carries| arguments.read(carries, Walk::SINGLY)),
            len: arguments.word(axis.len),
            inner: arguments.divisor(axis.inner),
            lanes: walk.lanes,
            chunk_len: arguments.word(chunk_len),
            chunks_in_row: arguments.divisor(chunks_in_row),
            chunks: arguments.word(chunks),
        };
        planner.dispatch(scan, arguments, if together { chunks } else { groups_for(chunks) });
    };
    if chunks_in_row == 1 {
        return dispatch(planner, output, None);
    }
    let [totals, carries] = [(); 2].map(|()| planner.temporary(input.dtype.compute_type(), chunks));
    dispatch(planner, &totals, None);
    plan(planner, op, &totals, &carries, Axis { len: chunks_in_row, ..axis });
    dispatch(planner, output, Some(&carries));
}

impl Emit for Scan {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        match self.together {
            true => self.scan_chunk(code.group()),
            false => for_each_thread(code, self.chunks, |chunk| self.scan_chunk(chunk)),
        }
    }
}

impl Scan {
    fn scan_chunk<'c>(&self, chunk: Value<'c>) {
        let (code, dtype) = (chunk.code, chunk.code.dtype_of(self.input.port));
        let (rest, column) = self.inner.divide(chunk);
        let (outer, place) = self.chunks_in_row.divide(rest);
        let start = place * self.chunk_len;
        let end = (start + self.chunk_len).min(self.len);
        let total = Accumulator::new(code, self.op, dtype);
        if let Some(carries) = self.carries {
            code.when(place.is_true(), || {
                total.add(&[carries.get(chunk - self.inner.size())], start)
            });
        }
        let result = |total: &Accumulator<'c>| total.partial().value.round_to(self.output_dtype);
        if self.together {
            code.stride(start, end, TILE, |first| self.scan_tile(&total, outer, first));
        } else {
            code.stride(start, end, 1, |index| {
                let position = (outer * self.len + index) * self.inner.size() + column;
                total.add(&[self.input.get(position)], index);
                if !self.totals_only {
                    self.output.set(position, result(&total));
                }
            });
        }
        if self.totals_only {
            // A last chunk's total may count elements twice, but is carried nowhere.
            let is_leader = if self.together { code.thread() } else { code.index(0) }.equals(0);
            code.when(is_leader, || self.output.set(chunk, result(&total)));
        }
    }

    /// Scans the elements of `row` from `first` on, and adds them to `total`.
    fn scan_tile<'c>(&self, total: &Accumulator<'c>, row: Value<'c>, first: Value<'c>) {
        let (code, thread) = (row.code, row.code.thread());
        let (input, last) = (self.input.run(row), code.index(self.len) - self.lanes);
        let indices = (0..4).step_by(self.lanes as usize).map(|at| first + thread * 4 + at);
        let indices: Vec<_> = indices.collect();
        let mut running: Vec<_> = indices.iter().flat_map(|at| input.load(at.min(last))).collect();
        for at in 1..running.len() {
            running[at] = self.merge(running[at - 1], running[at]);
        }
        let totals = self.scan_workgroup(running[3]);
        let nothing = Partial::identity(code, self.op, totals.dtype).value;
        let before = thread.is_true().select(totals.get((thread - 1) % THREADS), nothing);
        if !self.totals_only {
            let (output, carry) = (self.output.run(row), total.partial().value);
            let finish =
                |&own| self.merge(carry, self.merge(before, own)).round_to(self.output_dtype);
            for (&index, own) in indices.iter().zip(running.chunks(self.lanes as usize)) {
                let results: Vec<_> = own.iter().map(finish).collect();
                code.when(index.below(self.len), || output.store(index, &results));
            }
        }
        total.add(&[totals.get(code.index(THREADS - 1))], first);
        code.barrier();
    }

    /// For each thread, the total of its `value` and those before, by Hillis and Steele's method.
    fn scan_workgroup<'c>(&self, value: Value<'c>) -> Shared<'c> {
        let (code, thread) = (value.code, value.code.thread());
        let (totals, running) = (code.shared_values(value.dtype, THREADS), value.variable());
        totals.set(thread, value);
        code.barrier();
        code.repeat(THREADS.ilog2(), |round| {
            let distance = code.index(1) << round;
            code.when(!thread.below(distance), || {
                running.set(self.merge(totals.get(thread - distance), running.get()));
            });
            code.barrier();
            totals.set(thread, running.get());
            code.barrier();
        });
        totals
    }

    fn merge<'c>(&self, earlier: Value<'c>, later: Value<'c>) -> Value<'c> {
        let [earlier, later] = [earlier, later].map(|value| Partial { value, index: None });
        earlier.merge(self.op, later).value
    }
}
