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
    code::{Code, Value},
    plan::{Array, Planner},
    variant::Emit,
};

/// The length of a chunk that one thread scans.
const SERIAL_CHUNK: u32 = 64;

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
    chunks_in_row: Divisor,
    chunks: Word,
}

pub(super) fn plan(planner: &mut Planner, op: ScanOp, input: &Array, output: &Array, axis: Axis) {
    let together = axis.inner == 1 && axis.len > SERIAL_CHUNK as usize;
    let chunks_in_row = axis.len.div_ceil(if together { THREADS } else { SERIAL_CHUNK } as usize);
    let chunks = input.view.count() / axis.len * chunks_in_row;
    let dispatch = |planner: &mut Planner, output: &Array, carries: Option<&Array>| {
        let mut arguments = Arguments::new();
        let scan = Scan {
            op: if op == ScanOp::Sum { ReduceOp::Sum } else { ReduceOp::Prod },
            together,
            input: arguments.read(input, Walk::SINGLY),
            output: arguments.write(output, Walk::SINGLY),
            output_dtype: output.dtype,
            totals_only: chunks_in_row > 1 && carries.is_none(),
            carries: carries.map(|carries| arguments.read(carries, Walk::SINGLY)),
            len: arguments.word(axis.len),
            inner: arguments.divisor(axis.inner),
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
        let chunk_len = if self.together { THREADS } else { SERIAL_CHUNK };
        let start = place * chunk_len;
        let end = (start + chunk_len).min(self.len);
        let position = |index: Value<'c>| (outer * self.len + index) * self.inner.size() + column;
        let total = Accumulator::new(code, self.op, dtype);
        if let Some(carries) = self.carries {
            code.when(place.is_true(), || {
                total.add(&[carries.get(chunk - self.inner.size())], start)
            });
        }
        let take = |value: Value<'c>, index: Value<'c>| {
            total.add(&[value], index);
            let result = || total.partial().value.round_to(self.output_dtype);
            match self.totals_only {
                true => code.when((index + 1).equals(end), || self.output.set(chunk, result())),
                false => self.output.set(position(index), result()),
            }
        };
        if self.together {
            let index = start + code.thread();
            let running = self.scan_workgroup(self.input.get(position(index.min(end - 1))));
            code.when(index.below(end), || take(running, index));
        } else {
            code.stride(start, end, 1, |index| take(self.input.get(position(index)), index));
        }
    }

    /// The total of `value` in this thread and those before it, by Hillis and Steele's method.
    fn scan_workgroup<'c>(&self, value: Value<'c>) -> Value<'c> {
        let (code, thread) = (value.code, value.code.thread());
        let (totals, running) = (code.shared_values(value.dtype, THREADS), value.variable());
        code.repeat(THREADS.ilog2(), |round| {
            let distance = code.index(1) << round;
            totals.set(thread, running.get());
            code.barrier();
            code.when(!thread.below(distance), || {
                let [earlier, own] = [totals.get(thread - distance), running.get()]
                    .map(|value| Partial { value, index: None });
                running.set(earlier.merge(self.op, own).value);
            });
            code.barrier();
        });
        running.get()
    }
}
