//! Attention with an online softmax: a workgroup takes some queries through the keys a block at a
//! time, and rescales its sums whenever a row's greatest score grows. No score leaves it.

mod cores;
mod crew;
mod streamed;
mod tiled;

use fuel_core::{
    Error, Result,
    kernel::{AttentionDims, UnaryOp},
};

pub(crate) use cores::CoreAttention;
pub(crate) use streamed::Streamed;

use super::product::{Epilogue, Factor, Grid, Matrix};
use crate::{
    access::Walk,
    arguments::{Arguments, Word},
    body::{Body, can_fault},
    code::{Value, Variable},
    plan::{Job, Planner, within_limit},
};

/// The threads that share a query's columns of the result.
const TEAM: u32 = 8;
/// With fewer tiles of many queries than this, most of a large GPU would be idle.
const MIN_TILES: usize = 64;
/// Up to this many queries, a workgroup takes no tile of many.
const FEW_QUERIES: usize = 16;
/// Vector loads of a mask tie the variant to the number of keys, which pays from this many scores.
const MIN_VECTOR_SCORES: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attention {
    queries: Factor,
    keys: Factor,
    values: Factor,
    score: Body,
    epilogue: Epilogue,
    /// Tiles of the result. If a row of it takes several, each computes the scores.
    grid: Grid,
    n: Word,
    depth: Word,
    subgroup_width: u32,
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>) -> Result<()> {
    let [queries, keys, values] = [0, 1, 2].map(|input| job.inputs[input].view.dims());
    let dims @ AttentionDims { scores, output } = AttentionDims::of(queries, keys, values)
        .ok_or_else(|| Error::Argument("attention's operands do not fit together".into()))?;
    // These are the largest tiles that fit in 16 KiB of workgroup memory.
    let is_wide = job.inputs[0].dtype.size_in_bytes() == 8;
    let (rows, most_columns) = if is_wide { (32, 64) } else { (64, 128) };
    let columns = output.n.next_power_of_two().clamp(4 * TEAM as usize, most_columns) as u32;
    let cores =
        planner.tensor_core_dtype(&job.inputs[..3]).filter(|_| scores.k <= cores::MOST_DEPTH);
    let is_sparse = cores.is_none() && scores.batch * scores.m.div_ceil(rows as usize) < MIN_TILES;
    if (scores.m <= FEW_QUERIES || is_sparse) && scores.k <= streamed::MOST_DEPTH {
        return streamed::plan(planner, job, dims, columns);
    }
    let mut arguments = Arguments::new();
    let tile = [if scores.m <= FEW_QUERIES { 16 } else { rows }, columns];
    let (attention, groups) = Attention::new(planner, &mut arguments, [job; 2], dims, tile)?;
    match cores {
        Some(dtype) if tile[0] == cores::ROWS => {
            planner.dispatch(CoreAttention::new(attention, dtype, scores.k), arguments, groups)
        }
        _ => planner.dispatch(attention, arguments, groups),
    }
    Ok(())
}

impl Attention {
    /// The head of `job` with the body of `finishing`, and the workgroups that cover it.
    fn new(
        planner: &Planner,
        arguments: &mut Arguments,
        [job, finishing]: [&Job<'_>; 2],
        AttentionDims { scores, output }: AttentionDims,
        tile: [u32; 2],
    ) -> Result<(Self, usize)> {
        let (grid, groups) = Grid::new(arguments, output, tile);
        let walk = match scores.count() >= MIN_VECTOR_SCORES && scores.m > FEW_QUERIES {
            true => Walk::widest(scores.n),
            false => Walk { run: scores.n, lanes: 1 },
        };
        let attention = Self {
            queries: Matrix::rows(&job.inputs[0]).bind(arguments),
            keys: Matrix::columns(&job.inputs[1]).bind(arguments),
            values: Matrix::columns(&job.inputs[2]).bind(arguments),
            score: arguments.score(job, walk),
            epilogue: Epilogue::new(arguments, finishing, scores.m, output.n),
            grid,
            n: arguments.word(scores.n),
            depth: arguments.word(scores.k),
            subgroup_width: planner.target.subgroup_width,
        };
        if attention.score.counts_positions() {
            within_limit(scores.count())?;
        }
        Ok((attention, groups))
    }

    /// The scores of one query's products with neighbouring keys: −∞ past the keys.
    fn scores<'c>(
        &'c self,
        products: &[Value<'c>],
        batch: Value<'c>,
        row: Value<'c>,
        first_key: Value<'c>,
    ) -> Vec<Value<'c>> {
        let (code, m) = (batch.code, self.epilogue.m);
        let run = self.score.run(batch * m + row.min(code.index(m) - 1));
        let lanes = self.score.lanes;
        let nothing = code.float(f64::NEG_INFINITY, products[0].dtype);
        let scores = Vec::from_iter(products.iter().map(|_| nothing.variable()));
        let is_fallible = self.score.steps().iter().any(can_fault);
        let parts = products.chunks(lanes as usize).zip(scores.chunks(lanes as usize));
        for (key, (products, scores)) in (0u32..).map(|at| first_key + at * lanes).zip(parts) {
            let score = || {
                let results = run.finish(key.min(code.index(self.n) - lanes), products);
                scores.iter().zip(results).for_each(|(score, result)| score.set(result));
            };
            // With no branch between them, the loads of a mask are under way together.
            if is_fallible { code.when(row.below(m) & key.below(self.n), score) } else { score() }
        }
        code.when(code.index(self.n).below(first_key + scores.len() as u32), || {
            for (lane, score) in (0u32..).zip(&scores) {
                score.set((first_key + lane).below(self.n).select(score.get(), nothing));
            }
        });
        scores.into_iter().map(Variable::get).collect()
    }
}

/// One thread's share of one query's softmax.
struct Softmax<'s, 'c> {
    greatest: Variable<'c>,
    /// The sum of this thread's weights.
    total: Variable<'c>,
    /// The weighted values.
    sums: &'s [Variable<'c>],
}

impl<'s, 'c> Softmax<'s, 'c> {
    fn new(sums: &'s [Variable<'c>]) -> Self {
        let zero = sums[0].get();
        let greatest = zero.code.float(f64::NEG_INFINITY, zero.dtype).variable();
        Self { greatest, total: zero.variable(), sums }
    }

    /// A score that is NaN may be passed over, as its weight spoils the row anyway.
    fn greatest_with(&self, scores: &[Value<'c>]) -> Value<'c> {
        scores.iter().copied().fold(self.greatest.get(), Value::or_greater)
    }

    /// The weights of `scores`, after rescaling all so far to the row's new `greatest`.
    fn weigh(&self, scores: &[Value<'c>], greatest: Value<'c>) -> Vec<Value<'c>> {
        self.weigh_by(scores, greatest, |below| below.unary(UnaryOp::Exp))
    }

    /// [`weigh`](Self::weigh), where `exp` may give a fixed multiple of the power.
    fn weigh_by(
        &self,
        scores: &[Value<'c>],
        greatest: Value<'c>,
        exp: impl Fn(Value<'c>) -> Value<'c>,
    ) -> Vec<Value<'c>> {
        let shift = shift_for(greatest);
        greatest.code.when(self.greatest.get().below(greatest), || {
            let scale = (self.greatest.get() - shift).unary(UnaryOp::Exp);
            self.sums.iter().chain([&self.total]).for_each(|sum| sum.set(sum.get() * scale));
            self.greatest.set(greatest);
        });
        let weights: Vec<_> = scores.iter().map(|&score| exp(score - shift)).collect();
        let added = weights.iter().copied().reduce(|a, b| a + b);
        added.inspect(|&added| self.total.set(self.total.get() + added));
        weights
    }

    fn divide(&self, total: Value<'c>) {
        self.sums.iter().for_each(|sum| sum.set(sum.get() / total));
    }
}

/// What is taken from a row's scores. While they are all −∞ their weights are 0, and a row that
/// stays so ends as 0 / 0.
pub(super) fn shift_for(greatest: Value<'_>) -> Value<'_> {
    let float = |value| greatest.code.float(value, greatest.dtype);
    greatest.equals(float(f64::NEG_INFINITY)).select(float(0.0), greatest)
}
