//! The kernels in which a thread finishes its own positions alone: map, gather and pool.

use fuel_core::{
    Result,
    kernel::{PoolOp, Window},
};

use super::{
    MIN_VECTOR_COUNT, THREADS,
    gather::Gather,
    is_unrolled,
    parts::{Merge, Parts},
    window::Pool,
};
use crate::{
    access::{Lanes, Walk},
    arguments::{Arguments, Divisor, Word},
    body::Body,
    code::{Code, Value},
    plan::{Job, Planner},
    variant::Emit,
};

/// The bytes that a thread must have under way from each operand to keep memory busy.
const BYTES_IN_FLIGHT: usize = 16;
const MOST_TURNS: usize = 4;
/// With fewer runs, a large GPU has a thread for each at once.
const MIN_TURNING_RUNS: usize = 1 << 18;
/// The neighbouring threads that take neighbouring runs of a [`Patch`].
const PATCH_WIDTH: u32 = 8;
const PATCH_HEIGHT: u32 = THREADS / PATCH_WIDTH;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Head {
    None,
    Gather(Gather),
    Pool(Pool),
    Merge(Merge),
}

/// A thread for each few runs of one or four positions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Map {
    head: Head,
    body: Body,
    runs: Word,
    turns: u32,
    patch: Option<Patch>,
}

/// Sees the runs as a matrix whose columns are dense in some operand, and gives each workgroup a
/// patch of it. A transposed operand and a plain one then both use whole cache lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Patch {
    rows: Word,
    columns: Word,
    /// The patches that cover a row.
    across: Divisor,
}

fn widest_walk(job: &Job<'_>) -> Walk {
    match job.count >= MIN_VECTOR_COUNT && job.count.is_multiple_of(4) {
        true => Walk::widest(4),
        false => Walk::SINGLY,
    }
}

/// How many positions apart the neighbours in memory are of an operand that lies across the others.
fn transposed_width(job: &Job<'_>) -> Option<usize> {
    job.inputs.iter().chain(&job.outputs).find_map(|array| {
        let view = array.view.coalesced();
        let axis = view.strides().iter().position(|&stride| stride == 1)?;
        let width: usize = view.dims()[axis + 1..].iter().product();
        let is_across = view.strides()[view.rank() - 1] > 1 && width >= PATCH_HEIGHT as usize;
        (is_across && job.count / width >= PATCH_HEIGHT as usize).then_some(width)
    })
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>) {
    let width = if is_unrolled(job) { transposed_width(job) } else { None };
    let walk =
        width.map_or(widest_walk(job), |width| Walk::widest(if width % 4 == 0 { 4 } else { 1 }));
    dispatch(planner, job, Arguments::new(), Head::None, walk, width);
}

pub(super) fn plan_gather(planner: &mut Planner, job: &Job<'_>, axis: usize) {
    let (mut arguments, walk) = (Arguments::new(), widest_walk(job));
    let head = Head::Gather(Gather::new(&mut arguments, job, axis, walk));
    dispatch(planner, job, arguments, head, walk, None);
}

pub(super) fn plan_pool(
    planner: &mut Planner,
    job: &Job<'_>,
    op: PoolOp,
    window: &Window,
) -> Result<()> {
    let mut arguments = Arguments::new();
    let head = Head::Pool(Pool::new(&mut arguments, &job.inputs[0], op, window)?);
    dispatch(planner, job, arguments, head, Walk::SINGLY, None);
    Ok(())
}

/// Runs the job's body on the head that `parts` add up to.
pub(super) fn plan_merge(planner: &mut Planner, job: &Job<'_>, parts: &Parts) {
    let mut arguments = Arguments::new();
    let walk = if parts.has_quads() { widest_walk(job) } else { Walk::SINGLY };
    let head = Head::Merge(parts.merge(&mut arguments, walk));
    dispatch(planner, job, arguments, head, walk, None);
}

fn dispatch(
    planner: &mut Planner,
    job: &Job<'_>,
    mut arguments: Arguments,
    head: Head,
    walk: Walk,
    transposed_width: Option<usize>,
) {
    let runs = job.count / walk.run;
    let turns = match head {
        Head::None | Head::Gather(_) if is_unrolled(job) && runs >= MIN_TURNING_RUNS => {
            let sizes = job.inputs.iter().chain(&job.outputs).map(|it| it.dtype.size_in_bytes());
            (BYTES_IN_FLIGHT / walk.run / sizes.max().unwrap_or(1)).clamp(1, MOST_TURNS) as u32
        }
        _ => 1,
    };
    let mut groups = runs.div_ceil((THREADS * turns) as usize);
    let patch = transposed_width.map(|width| {
        let (rows, columns) = (job.count / width, width / walk.run);
        let across = columns.div_ceil((PATCH_WIDTH * turns) as usize);
        groups = across * rows.div_ceil(PATCH_HEIGHT as usize);
        let [rows, columns] = [rows, columns].map(|size| arguments.word(size));
        Patch { rows, columns, across: arguments.divisor(across) }
    });
    let (body, runs) = (arguments.body(job, walk), arguments.word(runs));
    planner.dispatch(Map { head, body, runs, turns, patch }, arguments, groups);
}

impl Map {
    /// The thread's run in this turn, and whether there is such a run.
    fn place<'c>(&self, code: &'c Code<'c>, turn: u32) -> (Value<'c>, Value<'c>) {
        let Some(Patch { rows, columns, across }) = self.patch else {
            let run = (code.group() * self.turns + turn) * THREADS + code.thread();
            return (run, run.below(self.runs));
        };
        let (down, across) = across.divide(code.group());
        let row = down * PATCH_HEIGHT + code.thread() / PATCH_WIDTH;
        let column = (across * self.turns + turn) * PATCH_WIDTH + code.thread() % PATCH_WIDTH;
        (row * columns + column, row.below(rows) & column.below(columns))
    }
}

impl Emit for Map {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (first, any) = self.place(code, 0);
        code.when(any, || {
            // A turn past the end repeats the first, so that no branch comes between the loads.
            let places = (0..self.turns).map(|turn| {
                let (number, exists) = self.place(code, turn);
                let number = exists.select(number, first);
                (number, self.body.run(number), exists)
            });
            let (places, start) = (Vec::from_iter(places), code.index(0));
            let results = places.iter().map(|&(number, ref run, _)| {
                let head = match &self.head {
                    Head::None => Lanes::new(),
                    Head::Gather(gather) => gather.emit(number),
                    Head::Pool(pool) => Lanes::from_elem(pool.emit(number), 1),
                    Head::Merge(merge) => merge.emit(number),
                };
                let mut known = self.body.nothing_known();
                run.compute(start, &head, &mut known, |_| true);
                known
            });
            for ((_, run, exists), known) in places.iter().zip(Vec::from_iter(results)) {
                code.when(*exists, || run.store(start, &known));
            }
        });
    }
}
