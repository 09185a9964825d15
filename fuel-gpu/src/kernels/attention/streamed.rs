//! Attention for few queries, as in decoding. A workgroup takes one or four, and each of its teams
//! takes its own keys straight from memory, with a softmax of its own. Those are merged at the end.

use std::array;

use fuel_core::{Result, kernel::AttentionDims};

use super::{Attention, Softmax, TEAM, crew::Crew};
use crate::{
    arguments::{Arguments, Divisor, PortId, Word},
    code::{Code, Quad, Value, Variable},
    kernels::{map, parts::Parts, product::Sums, shares::Shares},
    plan::{Job, Planner},
    variant::Emit,
};

/// The depths, or the columns, that a team loads together.
const SLICE: u32 = 4 * TEAM;
/// The loop over the depth is written out, so that its loads are under way together.
pub(super) const MOST_DEPTH: usize = 256;
/// About as many workgroups as a large GPU runs at once. With fewer, the keys are split.
const FULL_GRID: usize = 264;
/// Fewer keys than this in a part would not pay for merging the parts.
const MIN_PART_KEYS: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Streamed {
    attention: Attention,
    teams: u32,
    /// The slices that cover the depth.
    slices: u32,
    split: Option<Split>,
}

/// Cuts the keys into [`Parts`]. The grid covers the batch once for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Split {
    batch: Divisor,
    keys: Word,
    softmaxes: PortId,
}

pub(super) fn plan(
    planner: &mut Planner,
    job: &Job<'_>,
    dims @ AttentionDims { scores, output }: AttentionDims,
    columns: u32,
) -> Result<()> {
    let rows = if scores.m == 1 { 1 } else { 4 };
    // Their shares of a row must leave room in 16 KiB of workgroup memory.
    let is_broad = columns as usize * job.inputs[0].dtype.compute_type().size_in_bytes() > 256;
    let teams: u32 = if is_broad { 16 } else { 32 };
    let tiles = scores.batch * scores.m.div_ceil(rows) * output.n.div_ceil(columns as usize);
    let most_parts = (FULL_GRID / tiles).min(scores.n / MIN_PART_KEYS).max(1);
    let most_parts = if planner.spares_bindings { 1 } else { most_parts };
    let keys = scores.n.div_ceil(most_parts).max(1).next_multiple_of(4 * teams as usize);
    let count = scores.n.div_ceil(keys).max(1);
    let parts = (count > 1).then(|| Parts::new(planner, job, count, output.n));
    let storing = parts.as_ref().map(|parts| parts.filled_by(job));

    let (mut arguments, jobs) = (Arguments::new(), [job, storing.as_ref().unwrap_or(job)]);
    let (attention, groups) =
        Attention::new(planner, &mut arguments, jobs, dims, [rows as u32, columns])?;
    let split = parts.iter().flat_map(|parts| &parts.softmaxes).next().map(|softmaxes| Split {
        batch: arguments.divisor(scores.batch),
        keys: arguments.word(keys),
        softmaxes: arguments.port(softmaxes, false, true),
    });
    let slices = (scores.k as u32).div_ceil(SLICE);
    planner.dispatch(Streamed { attention, teams, slices, split }, arguments, groups * count);
    parts.inspect(|parts| map::plan_merge(planner, job, parts));
    Ok(())
}

impl Emit for Streamed {
    fn threads(&self) -> u32 {
        self.teams * TEAM
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (of, [rows, columns]) = (&self.attention, self.attention.grid.tile);
        let [entry, first_row, first_column] = of.grid.origin(code);
        let (batch, start, end) = match self.split {
            None => (entry, code.index(0), code.index(of.n)),
            Some(Split { batch, keys, .. }) => {
                let (part, batch) = batch.divide(entry);
                (batch, part * keys, ((part + 1) * keys).min(of.n))
            }
        };
        let [queries, keys, values] = [&of.queries, &of.keys, &of.values].map(|it| it.open(batch));
        let shares = Shares { blocks: TEAM, sharers: self.teams, lines: columns / SLICE };
        let (dtype, memory) = (queries.dtype(), code.shared_quads(queries.dtype(), shares.quads()));
        let crew = Crew { memory, subgroup_width: of.subgroup_width };
        let (team, member) = (code.thread() / TEAM, code.thread() % TEAM);

        let sums = Sums::new(code, dtype, rows, columns / TEAM);
        let softmaxes: Vec<_> = sums.all.chunks(sums.columns).map(Softmax::new).collect();
        code.stride(start, end, 4 * self.teams, |first_key| {
            let (key, products) = (first_key + team * 4, Sums::new(code, dtype, rows, 4));
            let own_columns = (0..columns).step_by(SLICE as usize);
            let own_columns = own_columns.map(|slice| first_column + member * 4 + slice);
            let values: Vec<_> =
                own_columns.flat_map(|first| values.block(first, 4, key)).collect();
            for slice in 0..self.slices {
                let depth = member * 4 + slice * SLICE;
                products.add(&queries.block(first_row, rows, depth), &keys.block(key, 4, depth));
            }
            let weights = (0..rows).zip(&softmaxes).zip(products.all.chunks(4));
            let weights = weights.map(|((row, softmax), own)| -> Quad<'c> {
                let products = crew.across_team(array::from_fn(|key| own[key].get()), |a, b| a + b);
                let scores = of.scores(&products, batch, first_row + row, key);
                let weights = softmax.weigh(&scores, softmax.greatest_with(&scores));
                array::from_fn(|key| weights[key])
            });
            sums.add(&Vec::from_iter(weights), &values);
        });

        let of_each_row = |part: fn(&Softmax<'_, 'c>) -> Variable<'c>| {
            array::from_fn(|row| part(&softmaxes[row % softmaxes.len()]).get())
        };
        let greatest =
            crew.across_teams(self.teams, of_each_row(|it| it.greatest), Value::or_greater);
        softmaxes.iter().zip(greatest).for_each(|(it, greatest)| drop(it.weigh(&[], greatest)));
        let totals = crew.across_teams(self.teams, of_each_row(|it| it.total), |a, b| a + b);
        let first_run = entry * of.epilogue.m;
        for (((row, softmax), greatest), total) in
            (0..rows).zip(&softmaxes).zip(greatest).zip(totals)
        {
            let Some(Split { softmaxes, .. }) = self.split else {
                softmax.divide(total);
                continue;
            };
            let (row, is_first) = (first_row + row, (first_column + code.thread()).equals(0));
            code.when(is_first & row.below(of.epilogue.m), || {
                code.store(softmaxes, (first_run + row) * 2, greatest);
                code.store(softmaxes, (first_run + row) * 2 + 1, total);
            });
        }
        Variable::take_turns(&sums.all, sums.columns, |row, sums| {
            let own = sums.chunks(4).map(|quad| array::from_fn(|lane| quad[lane].get()));
            shares.add_up(memory, [member, team], own, |[member, slice], sums| {
                let column = |_| first_column + member * 4 + slice * SLICE;
                of.epilogue.finish(
                    [first_run, first_row + row],
                    &sums.map(Value::variable),
                    column,
                );
            });
            code.barrier();
        });
    }
}
