//! One thread's passes over its share of a row.

use fuel_core::kernel::{Expr, ReduceOp, Step};

use super::{Rows, Split};
use crate::{
    body::{Known, Run, can_fault},
    code::{Code, Value},
    kernels::reduce::{Accumulator, Partial},
};

pub(super) struct Reduction<'c> {
    pub step: usize,
    pub op: ReduceOp,
    pub of: usize,
    pub total: Accumulator<'c>,
}

/// A thread's share of the work.
pub(super) struct Worker<'c> {
    rows: &'c Rows,
    code: &'c Code<'c>,
    /// A team past the end stands at the last row and stores nothing, as it must reach the barriers.
    pub row: Value<'c>,
    is_active: Value<'c>,
    pub is_leader: Value<'c>,
    pub part: Value<'c>,
    member: Value<'c>,
    /// The row, if it is a run.
    run: Option<Run<'c>>,
    /// What is known of each turn of a row that is held.
    held: Vec<Known<'c>>,
}

impl<'c> Worker<'c> {
    pub fn new(rows: &'c Rows, code: &'c Code<'c>, has_parts: bool) -> Self {
        let (group, part) = match &rows.split {
            Some(split) if has_parts => split.parts.divide(code.group()),
            _ => (code.group(), code.index(0)),
        };
        let (team, member) = rows.team.place(code.thread());
        let row = group * rows.team.count() + team;
        let is_active = row.below(rows.rows);
        let (row, is_leader) = (row.min(code.index(rows.rows) - 1), is_active & member.equals(0));
        let run = rows.inner.is_none().then(|| rows.body.run(row));
        let held = vec![rows.body.nothing_known(); rows.turns as usize];
        Self { rows, code, row, is_active, is_leader, part, member, run, held }
    }

    /// Computes the `wanted` steps of the thread's elements from what is `known` of the row, and
    /// visits each with its run, its place in that and its index in the row. A team past the end
    /// visits none, unless it `repeats` the last row.
    pub fn pass(
        &mut self,
        repeats: bool,
        known: &Known<'c>,
        wanted: impl Fn(usize) -> bool,
        visit: impl Fn(&Run<'c>, [Value<'c>; 2], &Known<'c>),
    ) {
        let (code, &Rows { ref body, team, len, inner, ref split, turns, holds, .. }) =
            (self.code, self.rows);
        let start = (self.part * team.size + self.member) * body.lanes;
        let start = if repeats || holds { start } else { self.is_active.select(start, len) };
        let parts = split.as_ref().map_or(code.index(1), |split| code.index(split.parts.size()));
        let step = parts * (team.size * body.lanes);
        let column = inner.map(|inner| inner.divide(self.row));
        let take_turns = |first: Value<'c>, held: &mut [Known<'c>]| {
            // A turn past the end loads the last elements, so that no branch comes between loads.
            let places = (0..turns).map(|turn| {
                let index = first + step * turn;
                let inside = index.min(code.index(len) - body.lanes);
                let own = column.map(|(outer, _)| body.run(outer * len + inside));
                (own, column.map_or(inside, |(_, along)| along), index)
            });
            let places: Vec<_> = places.collect();
            let places = places.iter().filter_map(|(own, along, index)| {
                Some((own.as_ref().or(self.run.as_ref())?, [*along, *index]))
            });
            for ((run, [along, _]), held) in places.clone().zip(&mut *held) {
                let of_the_row = held.iter_mut().zip(known).filter(|(_, it)| !it.is_empty());
                of_the_row.for_each(|(held, known)| held.clone_from(known));
                run.compute(along, &[], held, &wanted);
            }
            for ((run, place), held) in places.zip(held) {
                let exists = place[1].below(len);
                let exists = if repeats { exists } else { exists & self.is_active };
                code.when(exists, || visit(run, place, held));
            }
        };
        if holds {
            return take_turns(start, &mut self.held);
        }
        code.stride(start, len, step * turns, |first| take_turns(first, &mut self.held.clone()));
    }

    pub fn take_elements(&mut self, known: &Known<'c>, reductions: &[Reduction<'c>]) {
        let Rows { body, holds, turns, .. } = self.rows;
        // The totals of no elements could raise a fault that no row has.
        let repeats = *holds || body.steps().iter().any(can_fault);
        // A later pass's loads would each start only when a reduction has ended.
        let loads_ahead = |step: &Step| {
            *holds && *turns == 1 && !step.per_row && matches!(step.expr, Expr::Load(_))
        };
        let wanted =
            |step| reductions.iter().any(|it| it.of == step) || loads_ahead(&body.steps()[step]);
        self.pass(repeats, known, wanted, |_, [_, index], known| {
            reductions.iter().for_each(|it| it.total.add(&known[it.of], index));
        });
    }

    pub fn take_parts(&self, split: &Split, reductions: &[Reduction<'c>]) {
        let first = self.row * split.parts.size();
        self.code.stride(self.member, split.parts.size(), self.rows.team.size, |part| {
            for Reduction { step, total, .. } in reductions {
                let (ports, load) =
                    (&split.partials[*step], |port| self.code.load(port, first + part));
                total.merge(Partial {
                    value: load(ports[0]),
                    index: ports.get(1).copied().map(load),
                });
            }
        });
    }

    pub fn leave_part(&self, split: &Split, step: usize, partial: Partial<'c>) {
        self.code.when(self.is_leader, || {
            let values = [partial.value].into_iter().chain(partial.index);
            for (&port, value) in split.partials[step].iter().zip(values) {
                self.code.store(port, self.row * split.parts.size() + self.part, value);
            }
        });
    }
}
