//! Rows: a team of threads passes over a row once for each level of reductions, and once to store.
//!
//! A row that fits is held in the team's registers. Otherwise later passes compute the elements
//! again from their loads, which are by then in cache. When rows are too few to fill a GPU, each is
//! cut into parts. Each pass is then a dispatch, which leaves its parts' reductions in temporaries
//! for the later ones to finish.

mod worker;

use fuel_core::{
    DType,
    kernel::{Axis, Expr, ReduceOp, Step},
};

use super::{
    MIN_UNROLLED_COUNT, MIN_VECTOR_COUNT, MOST_UNROLLED_STEPS, THREADS, is_unrolled,
    reduce::{Accumulator, Partial, Swaps, Team},
};
use crate::{
    access::{Lanes, Walk},
    arguments::{Arguments, Divisor, PortId, Word},
    body::{Body, can_fault},
    code::Code,
    plan::{Array, Job, Planner},
    variant::Emit,
};
use worker::{Reduction, Worker};

/// Up to this length, a thread takes a whole row.
const SHORT_ROW: usize = 16;
/// Up to this length, 32 threads take a row; beyond it, a workgroup does.
const MEDIUM_ROW: usize = 1024;
/// Up to this many rows, a medium row too takes a workgroup, which is done with it sooner.
const FEW_ROWS: usize = 256;
/// Up to this length, 8 threads take each of many rows.
const NARROW_ROW: usize = 128;
/// The most turns that a thread holds, and those that it takes at once of a longer row.
const HELD_TURNS: usize = 8;
const LOOPED_TURNS: usize = 4;
/// From this distance between a row's elements on, neighbouring threads take neighbouring rows.
const MIN_COLUMNS: usize = 16;
/// About as many workgroups as a large GPU runs at once.
const FULL_GRID: usize = 512;
/// A thread takes at least this many turns at a part, or cutting the row would not pay.
const MIN_TURNS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rows {
    body: Body,
    team: Team,
    rows: Word,
    len: Word,
    /// The distance between a row's elements, unless it is 1.
    inner: Option<Divisor>,
    split: Option<Split>,
    /// The turns that a thread takes at once, and whether those cover the row.
    turns: u32,
    holds: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Split {
    parts: Divisor,
    /// The level of the pass that this dispatch makes.
    level: usize,
    /// For each step that reduces by then, the `[rows, parts]` values, then indices if it has any.
    partials: Vec<Vec<PortId>>,
}

/// For each step, how many passes must be over before it can be computed.
fn levels(steps: &[Step]) -> Vec<usize> {
    let mut levels = Vec::with_capacity(steps.len());
    for step in steps {
        let operands = step.expr.operands().map(|at| levels[at]).max().unwrap_or(0);
        levels.push(operands + usize::from(matches!(step.expr, Expr::Reduce(..))));
    }
    levels
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>, Axis { len, inner }: Axis) {
    let (rows, is_unrolled) = (job.count / len, is_unrolled(job));
    // The team sets the order of a sum, so what is fused with the sum must not change it.
    let (size, spacing) = match len {
        _ if len <= SHORT_ROW => (1, 1),
        _ if inner >= MIN_COLUMNS => (8, THREADS / 8),
        _ if len <= NARROW_ROW && job.count >= MIN_UNROLLED_COUNT => (8, 1),
        _ if len <= NARROW_ROW || (len <= MEDIUM_ROW && rows > FEW_ROWS) => (32, 1),
        _ => (THREADS, 1),
    };
    let team = Team { size, spacing, subgroup_width: planner.target.subgroup_width };
    let has_quads = size == THREADS || (len >= 4 * size as usize && job.count >= MIN_VECTOR_COUNT);
    let walk = match inner {
        1 if has_quads => Walk::widest(len),
        1 => Walk { run: len, lanes: 1 },
        _ => Walk { run: inner, lanes: 1 },
    };
    let groups = rows.div_ceil(team.count() as usize);
    let all_turns = len.div_ceil((size * walk.lanes) as usize);
    let parts = (len / (size * walk.lanes) as usize / MIN_TURNS).min(FULL_GRID / groups);
    let holds = match is_unrolled {
        true => all_turns <= HELD_TURNS,
        false => all_turns == 1 && size == THREADS,
    };
    let has_short_body = job.kernel.body.len() <= MOST_UNROLLED_STEPS;
    let turns = match holds {
        true => all_turns.next_power_of_two(),
        false if is_unrolled || (size == THREADS && has_short_body) => LOOPED_TURNS,
        false => 1,
    };
    let describe = |arguments: &mut Arguments, split| Rows {
        body: arguments.body(job, walk),
        team,
        rows: arguments.word(rows),
        len: arguments.word(len),
        inner: (inner > 1).then(|| arguments.divisor(inner)),
        split,
        turns: turns as u32,
        holds,
    };
    if parts < 4 {
        let mut arguments = Arguments::new();
        return planner.dispatch(describe(&mut arguments, None), arguments, groups);
    }

    let (steps, levels) = (&job.kernel.body, levels(&job.kernel.body));
    let temporaries = steps.iter().map(|step| match step.expr {
        Expr::Reduce(op, a) => {
            let dtypes =
                [Some(steps[a].dtype.compute_type()), op.gives_index().then_some(DType::U32)];
            dtypes.into_iter().flatten().map(|it| planner.temporary(it, rows * parts)).collect()
        }
        _ => Vec::new(),
    });
    let temporaries: Vec<Vec<Array>> = temporaries.collect();
    let last = levels.iter().copied().max().unwrap_or(0);
    for level in 0..=last {
        let mut arguments = Arguments::new();
        let partials = temporaries.iter().zip(&levels).map(|(arrays, &ready)| {
            let arrays = arrays.iter().filter(|_| ready <= level + 1);
            arrays.map(|array| arguments.port(array, false, ready > level)).collect()
        });
        let partials = partials.collect();
        let split = Split { parts: arguments.divisor(parts), level, partials };
        let rows = describe(&mut arguments, Some(split));
        let parts = if level < last || rows.ends_with_a_pass() { parts } else { 1 };
        planner.dispatch(rows, arguments, groups * parts);
    }
}

impl Rows {
    /// Whether the last pass must compute `step`.
    fn is_for_last_pass(&self, index: usize) -> bool {
        let step = &self.body.steps()[index];
        !step.per_row && (self.body.outputs().contains(&index) || can_fault(step))
    }

    fn ends_with_a_pass(&self) -> bool {
        (0..self.body.steps().len()).any(|step| self.is_for_last_pass(step))
    }
}

impl Emit for Rows {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (steps, levels) = (self.body.steps(), levels(self.body.steps()));
        let last = levels.iter().copied().max().unwrap_or(0);
        let is_last = self.split.as_ref().is_none_or(|split| split.level == last);
        let mut worker = Worker::new(self, code, !is_last || self.ends_with_a_pass());
        let (row, zero) = (self.body.row(worker.row), code.index(0));
        let (mut known, mut swaps) = (self.body.nothing_known(), Swaps::default());
        for level in 0..=last {
            row.compute(zero, &[], &mut known, |at| steps[at].per_row && levels[at] == level);
            let reductions = steps.iter().enumerate().filter_map(|(step, it)| match it.expr {
                Expr::Reduce(op, of) if levels[step] == level + 1 => Some(Reduction {
                    step,
                    op,
                    of,
                    total: Accumulator::new(code, op, steps[of].dtype.compute_type()),
                }),
                _ => None,
            });
            let reductions: Vec<_> = reductions.collect();
            if reductions.is_empty() {
                break;
            }
            match &self.split {
                Some(split) if level < split.level => worker.take_parts(split, &reductions),
                _ => worker.take_elements(&known, &reductions),
            }
            let own_pass = self.split.as_ref().filter(|split| split.level == level);
            for Reduction { step, op, total, .. } in reductions {
                let Partial { value, index } = self.team.reduce(op, total.partial(), &mut swaps);
                if let Some(split) = own_pass {
                    worker.leave_part(split, step, Partial { value, index });
                    continue;
                }
                let result = match op {
                    ReduceOp::Mean => value / code.index(self.len).cast(value.dtype),
                    _ => index.unwrap_or(value),
                };
                known[step] = Lanes::from_elem(result.round_to(steps[step].dtype), 1);
            }
            if own_pass.is_some() {
                return;
            }
        }
        code.when(worker.is_leader & worker.part.equals(0), || row.store(zero, &known));
        if self.ends_with_a_pass() {
            let wanted = |step| self.is_for_last_pass(step);
            worker.pass(false, &known, wanted, |run, [along, _], known| run.store(along, known));
        }
    }
}
