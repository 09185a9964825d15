//! The kernels in which a thread finishes its own positions alone: map, gather and pool.

use fuel_core::{
    Result,
    kernel::{PoolOp, Window},
};

use super::{MIN_VECTOR_COUNT, THREADS, for_each_thread, gather::Gather, groups_for, window::Pool};
use crate::{
    access::{Lanes, Walk},
    arguments::{Arguments, Word},
    body::Body,
    code::Code,
    plan::{Job, Planner},
    variant::Emit,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Head {
    None,
    Gather(Gather),
    Pool(Pool),
}

/// A thread for each run of one or four positions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Map {
    head: Head,
    body: Body,
    runs: Word,
}

fn widest_walk(job: &Job<'_>) -> Walk {
    match job.count >= MIN_VECTOR_COUNT && job.count.is_multiple_of(4) {
        true => Walk::widest(4),
        false => Walk::SINGLY,
    }
}

pub(super) fn plan(planner: &mut Planner, job: &Job<'_>) {
    dispatch(planner, job, Arguments::new(), Head::None, widest_walk(job));
}

pub(super) fn plan_gather(planner: &mut Planner, job: &Job<'_>, axis: usize) {
    let (mut arguments, walk) = (Arguments::new(), widest_walk(job));
    let head = Head::Gather(Gather::new(&mut arguments, job, axis, walk));
    dispatch(planner, job, arguments, head, walk);
}

pub(super) fn plan_pool(
    planner: &mut Planner,
    job: &Job<'_>,
    op: PoolOp,
    window: &Window,
) -> Result<()> {
    let mut arguments = Arguments::new();
    let head = Head::Pool(Pool::new(&mut arguments, &job.inputs[0], op, window)?);
    dispatch(planner, job, arguments, head, Walk::SINGLY);
    Ok(())
}

fn dispatch(
    planner: &mut Planner,
    job: &Job<'_>,
    mut arguments: Arguments,
    head: Head,
    walk: Walk,
) {
    let runs = job.count / walk.run;
    let map = Map { head, body: arguments.body(job, walk), runs: arguments.word(runs) };
    planner.dispatch(map, arguments, groups_for(runs));
}

impl Emit for Map {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        for_each_thread(code, self.runs, |run| {
            let head = match &self.head {
                Head::None => Lanes::new(),
                Head::Gather(gather) => gather.emit(run),
                Head::Pool(pool) => Lanes::from_elem(pool.emit(run), 1),
            };
            self.body.run(run).finish(code.index(0), &head);
        });
    }
}
