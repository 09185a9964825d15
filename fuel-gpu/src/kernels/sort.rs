//! A stable merge sort of indices, in which every element finds its own place.
//!
//! The first dispatch ranks short blocks by counting. Each later one merges pairs of sorted blocks:
//! an element's new place is its old one, plus how many of the other block come before it.

use fuel_core::{DType, kernel::Axis};

use super::{THREADS, for_each_thread, groups_for};
use crate::{
    access::{Access, Walk},
    arguments::{Arguments, Divisor, Word},
    code::{Code, Value},
    plan::{Array, Planner},
    variant::Emit,
};

const FIRST_BLOCK: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sort {
    descending: bool,
    values: Access,
    /// The indices that sort each block, in all but the first dispatch.
    order: Option<Access>,
    output: Access,
    /// The length of a block: a power of two.
    block: Word,
    count: Word,
    len: Divisor,
    inner: Divisor,
}

pub(super) fn plan(
    planner: &mut Planner,
    values: &Array,
    output: &Array,
    axis: Axis,
    descending: bool,
) {
    let count = values.view.count();
    let merges = axis.len.div_ceil(FIRST_BLOCK).next_power_of_two().ilog2() as usize;
    let spares: Vec<_> = (0..merges.min(2)).map(|_| planner.temporary(DType::U32, count)).collect();
    for pass in 0..=merges {
        let mut arguments = Arguments::new();
        let result = if pass == merges { output } else { &spares[pass % 2] };
        let sort = Sort {
            descending,
            values: arguments.read(values, Walk::SINGLY),
            order: pass.checked_sub(1).map(|last| arguments.read(&spares[last % 2], Walk::SINGLY)),
            output: arguments.write(result, Walk::SINGLY),
            block: arguments.word(FIRST_BLOCK << pass.saturating_sub(1)),
            count: arguments.word(count),
            len: arguments.divisor(axis.len),
            inner: arguments.divisor(axis.inner),
        };
        planner.dispatch(sort, arguments, groups_for(count));
    }
}

/// The first of `start..end` for which `is_before` fails, given that it then fails for the rest.
pub(super) fn partition_point<'c>(
    start: Value<'c>,
    end: Value<'c>,
    is_before: impl FnOnce(Value<'c>) -> Value<'c>,
) -> Value<'c> {
    let (low, high) = (start.variable(), end.variable());
    start.code.repeat_while(
        || low.get().below(high.get()),
        || {
            let middle = (low.get() + high.get()) >> 1;
            let is_before = is_before(middle);
            low.set(is_before.select(middle + 1, low.get()));
            high.set(is_before.select(high.get(), middle));
        },
    );
    low.get()
}

impl Sort {
    fn precedes<'c>(&self, a: Value<'c>, b: Value<'c>) -> Value<'c> {
        let (a, b) = if self.descending { (b, a) } else { (a, b) };
        if a.dtype.is_float() { a.below(b) | (b.is_nan() & !a.is_nan()) } else { a.below(b) }
    }
}

impl Emit for Sort {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        for_each_thread(code, self.count, |position| {
            let (_, place) = self.len.divide(self.inner.divide(position).0);
            let first = position - place * self.inner.size();
            let at = |place: Value<'c>| first + place * self.inner.size();
            let index_at =
                |place: Value<'c>| self.order.map_or(place, |order| order.get(at(place)));
            let index = index_at(place);
            let value = self.values.get(at(index));
            let comes_first = |place: Value<'c>| {
                let other_index = index_at(place);
                let other = self.values.get(at(other_index));
                self.precedes(other, value)
                    | (!self.precedes(value, other) & other_index.below(index))
            };
            let within = place & (code.index(self.block) - 1);
            let (start, len) = (place - within, self.len.size());
            let sorted = if self.order.is_some() {
                let other = (start ^ self.block).min(len);
                let end = (other + self.block).min(len);
                start.min(other) + within + partition_point(other, end, comes_first) - other
            } else {
                let rank = start.variable();
                code.stride(start, (start + self.block).min(len), 1, |other| {
                    rank.set(rank.get() + comes_first(other).count(DType::U32));
                });
                rank.get()
            };
            self.output.set(at(sorted), index);
        });
    }
}
