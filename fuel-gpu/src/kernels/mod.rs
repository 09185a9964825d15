//! The algorithms. Each file plans one, which picks its classes and lists its arguments, and then
//! emits it.

mod attention;
mod gather;
mod map;
mod parts;
mod product;
mod reduce;
mod rows;
mod scan;
mod scatter;
mod shares;
mod sort;
mod user;
mod window;

use fuel_core::{
    Error, Result,
    kernel::{Family, Geometry},
};

pub(crate) use attention::{Attention, CoreAttention, Streamed};
pub(crate) use map::Map;
pub(crate) use product::{CoreProduct, Thin, Tiled};
pub(crate) use rows::Rows;
pub(crate) use scan::Scan;
pub(crate) use scatter::Scatter;
pub(crate) use sort::Sort;
pub(crate) use user::User;

use crate::{
    arguments::Word,
    code::{Code, Value},
    plan::{Job, Planner},
};

/// The size of a workgroup, where the algorithm does not call for another.
const THREADS: u32 = 256;

/// Fewer positions than this cannot fill a GPU, so vector accesses would only add variants.
const MIN_VECTOR_COUNT: usize = 1024;

/// From this many positions on, a kernel is bound by memory and not by its start. A thread then
/// takes several *turns* at once, so that their loads are under way together.
const MIN_UNROLLED_COUNT: usize = 1 << 16;
/// A longer body has enough to do between its loads, and would be slow to compile several times.
const MOST_UNROLLED_STEPS: usize = 64;

fn is_unrolled(job: &Job<'_>) -> bool {
    job.count >= MIN_UNROLLED_COUNT && job.kernel.body.len() <= MOST_UNROLLED_STEPS
}

pub(crate) fn plan(planner: &mut Planner, job: &Job<'_>) -> Result<()> {
    match (&job.kernel.family, job.geometry) {
        (Family::Map, _) => map::plan(planner, job),
        (Family::Rows, &Geometry::Along(axis)) => rows::plan(planner, job, axis),
        (Family::Matmul, _) => product::plan_matmul(planner, job),
        (Family::Attention { .. }, _) => attention::plan(planner, job)?,
        (&Family::Conv { transposed }, Geometry::Window(window)) => {
            product::plan_conv(planner, job, window, transposed)?
        }
        (&Family::Pool(op), Geometry::Window(window)) => map::plan_pool(planner, job, op, window)?,
        (Family::Gather, &Geometry::Indexed(axis)) => map::plan_gather(planner, job, axis),
        (&Family::Scatter(op), &Geometry::Indexed(axis)) => scatter::plan(planner, job, op, axis),
        (&Family::Scan(op), &Geometry::Along(axis)) => {
            scan::plan(planner, op, &job.inputs[0], &job.outputs[0], axis)
        }
        (&Family::Sort { descending }, &Geometry::Along(axis)) => {
            sort::plan(planner, &job.inputs[0], &job.outputs[0], axis, descending)
        }
        (Family::User { code, .. }, _) => user::plan(planner, job, code),
        _ => return Err(Error::Argument("the launch does not fit its kernel".into())),
    }
    Ok(())
}

/// The workgroups that give each of `count` items a thread.
fn groups_for(count: usize) -> usize {
    count.div_ceil(THREADS as usize)
}

/// Runs `body` in each of the grid's first `count` threads, on the thread's number.
fn for_each_thread<'c>(code: &'c Code<'c>, count: Word, body: impl FnOnce(Value<'c>)) {
    let number = code.group() * THREADS + code.thread();
    code.when(number.below(count), || body(number));
}
