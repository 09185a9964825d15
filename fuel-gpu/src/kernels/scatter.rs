//! Scatter, turned into a gather so that it needs no atomics and gives the same bits on every run.
//!
//! The indices are sorted. Each element of the result then searches them for its own updates, and
//! takes those in their original order.

use fuel_core::{
    DType, View,
    kernel::{Axis, ReduceOp, ScatterOp},
};

use super::{
    THREADS, for_each_thread,
    gather::check_index,
    groups_for,
    reduce::{Accumulator, Partial},
    sort::{self, partition_point},
};
use crate::{
    access::{Access, Walk},
    arguments::{Arguments, Divisor, PortId, Word},
    code::{Code, Value},
    plan::{Array, Job, Planner},
    variant::Emit,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scatter {
    op: ScatterOp,
    base: Access,
    output: Access,
    output_dtype: DType,
    count: Word,
    /// The result's axes, innermost first.
    axes: Vec<ResultAxis>,
    /// Which of them the indices select on.
    indexed: usize,
    /// The port and offset of the order, the indices and the updates.
    arrays: [(PortId, Word); 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ResultAxis {
    size: Divisor,
    /// The size of the same axis of the indices.
    updated: Word,
    /// In the order, the indices and the updates.
    strides: [Word; 3],
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>, op: ScatterOp, axis: usize) {
    let (base, indices, updates) = (&job.inputs[0], &job.inputs[1], &job.inputs[2]);
    let order = sorted(planner, indices, axis);
    let arrays = [&order, indices, updates];
    let mut arguments = Arguments::new();
    arguments.can_fault = true;
    let kept = (0..base.view.rank()).rev().filter(|&at| at == axis || base.view.dims()[at] > 1);
    let axes = kept.clone().map(|at| ResultAxis {
        size: arguments.divisor(base.view.dims()[at]),
        updated: arguments.word(indices.view.dims()[at]),
        strides: arrays.map(|array| arguments.word(array.view.strides()[at])),
    });
    let scatter = Scatter {
        op,
        axes: axes.collect(),
        indexed: kept.filter(|&at| at > axis).count(),
        base: arguments.read(base, Walk::SINGLY),
        output: arguments.write(&job.outputs[0], Walk::SINGLY),
        output_dtype: job.outputs[0].dtype,
        count: arguments.word(job.count),
        arrays: arrays
            .map(|it| (arguments.port(it, false, false), arguments.word(it.view.offset()))),
    };
    planner.dispatch(scatter, arguments, groups_for(job.count));
}

/// The order of `indices` along `axis`. A list that is repeated along other axes is sorted once.
fn sorted(planner: &mut Planner, indices: &Array, axis: usize) -> Array {
    let axes = indices.view.axes().enumerate();
    let distinct = axes.map(|(at, (size, by))| (if at != axis && by == 0 { 1 } else { size }, by));
    let distinct = indices.with_view(View::new(distinct, indices.view.offset()));
    let (dims, order) =
        (distinct.view.dims(), planner.temporary(DType::U32, distinct.view.count()));
    sort::plan(planner, &distinct, &order, Axis::of(dims, axis..axis + 1), false);
    let dense = View::contiguous(dims);
    order.with_view(View::new(
        dense.axes().map(|(size, by)| (size, if size == 1 { 0 } else { by })),
        0,
    ))
}

impl Emit for Scatter {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        for_each_thread(code, self.count, |position| {
            let ResultAxis { size, updated, strides } = self.axes[self.indexed];
            let mut starts = self.arrays.map(|(_, offset)| code.index(offset));
            let (mut rest, mut target, mut len) = (position, position, code.index(updated));
            for (at, axis) in self.axes.iter().enumerate() {
                let coordinate;
                (rest, coordinate) = axis.size.divide(rest);
                if at == self.indexed {
                    target = coordinate;
                } else {
                    len = coordinate.below(axis.updated).select(len, 0);
                    starts = [0, 1, 2].map(|it| starts[it] + coordinate * axis.strides[it]);
                }
            }
            let load =
                |it: usize, along| code.load(self.arrays[it].0, starts[it] + along * strides[it]);
            let load: &dyn Fn(usize, Value<'c>) -> Value<'c> = &load;
            let index = |rank| load(1, load(0, rank)).cast(DType::I64);
            let update = |rank| load(2, load(0, rank));

            // A bad index sorts to one end or the other.
            code.when(target.equals(0) & len.is_true(), || {
                for rank in [code.index(0), len - 1] {
                    check_index(index(rank), size.size());
                }
            });
            let target = target.cast(DType::I64);
            let is_own = |rank: Value<'c>| index(rank).equals(target);
            let first = partition_point(code.index(0), len, |rank| index(rank).below(target));
            let result = self.base.get(position).variable();
            code.when(first.below(len), || {
                code.when(is_own(first), || {
                    let end = partition_point(first + 1, len, is_own);
                    result.set(match self.op {
                        ScatterOp::Set => update(end - 1),
                        ScatterOp::Add => {
                            let base = Partial { value: result.get(), index: None };
                            let total = Accumulator::from(ReduceOp::Sum, base);
                            code.stride(first, end, 1, |rank| total.add(&[update(rank)], rank));
                            total.partial().value
                        }
                    });
                });
            });
            self.output.set(position, result.get().round_to(self.output_dtype));
        });
    }
}
