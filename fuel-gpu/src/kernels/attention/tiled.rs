//! Attention for many queries: a workgroup stages a tile of them and a block of keys, and a team of
//! its threads scores four queries.

use std::array;

use super::{Attention, Softmax, TEAM, crew::Crew};
use crate::{
    code::{Code, Quad, Value, Variable},
    kernels::product::{DEPTH, Factor, Panel, Sums},
    variant::Emit,
};

/// The keys of a block. Each member of a team scores four.
const KEYS: u32 = 4 * TEAM;

impl Emit for Attention {
    fn threads(&self) -> u32 {
        self.grid.tile[0] / 4 * TEAM
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let ([rows, columns], threads) = (self.grid.tile, self.threads());
        let [batch, first_row, first_column] = self.grid.origin(code);
        let [queries, keys, values] =
            [&self.queries, &self.keys, &self.values].map(|it| it.open(batch));
        let (team, member) = (code.team(TEAM, self.subgroup_width), code.thread() % TEAM);
        let dtype = queries.dtype();
        let own_row = first_row + team * 4;

        // Queries and keys, the teams' exchanges, and values use the same memory in turn.
        let memory = code.shared_quads(dtype, Panel::quads(columns.max(rows + KEYS)));
        let crew = Crew { memory, subgroup_width: self.subgroup_width };
        let panel = |of: &Factor, offset, lines| Panel {
            memory,
            offset,
            lines,
            along_depth: of.along_depth,
        };
        let query_panel = panel(&self.queries, 0, rows);
        let key_panel = panel(&self.keys, Panel::quads(rows), KEYS);
        let value_panel = panel(&self.values, 0, columns);
        let weights = code.shared_quads(dtype, rows * KEYS / 4);
        let weights = Panel { memory: weights, offset: 0, lines: rows, along_depth: true };

        let sums = Sums::new(code, dtype, 4, columns / TEAM);
        let softmaxes: Vec<_> = sums.all.chunks(sums.columns).map(Softmax::new).collect();
        code.stride(0, self.n, KEYS, |first_key| {
            let scores = Sums::new(code, dtype, 4, 4);
            code.stride(0, self.depth, DEPTH, |depth| {
                query_panel.fetch(queries, first_row, depth, threads).stage();
                key_panel.fetch(keys, first_key, depth, threads).stage();
                code.barrier();
                code.unrolled(DEPTH / 4, |deep| {
                    scores.add(
                        &query_panel.lines_at(team, 1, deep),
                        &key_panel.lines_at(member, 1, deep),
                    );
                });
                code.barrier();
            });
            let scores: [_; 4] = array::from_fn(|row| {
                let products: Quad<'c> = array::from_fn(|key| scores.all[row * 4 + key].get());
                self.scores(&products, batch, own_row + row as u32, first_key + member * 4)
            });

            let own = array::from_fn(|row| softmaxes[row].greatest_with(&scores[row]));
            for (row, greatest) in crew.across_team(own, Value::or_greater).into_iter().enumerate()
            {
                let line = softmaxes[row].weigh(&scores[row], greatest);
                weights.set_line(
                    team,
                    member,
                    code.index(row as u32),
                    array::from_fn(|at| line[at]),
                );
            }

            code.stride(0, KEYS, DEPTH, |key| {
                value_panel.fetch(values, first_column, first_key + key, threads).stage();
                code.barrier();
                code.unrolled(DEPTH / 4, |deep| {
                    let columns = value_panel.lines_at(member, columns / KEYS, deep);
                    sums.add(&weights.lines_at(team, 1, key / 4 + deep), &columns);
                });
                code.barrier();
            });
        });

        let totals = array::from_fn(|row| softmaxes[row].total.get());
        let totals = crew.across_team(totals, |a, b| a + b);
        softmaxes.iter().zip(totals).for_each(|(softmax, total)| softmax.divide(total));
        Variable::take_turns(&sums.all, sums.columns, |row, sums| {
            let column = |turn: Value<'c>| first_column + member * 4 + turn * KEYS;
            self.epilogue.finish([batch * self.epilogue.m, own_row + row], sums, column);
        });
    }
}
