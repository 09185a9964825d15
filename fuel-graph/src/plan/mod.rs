//! Planning: from a program to a list of kernels with buffer lifetimes.
//!
//! Each pass is linear in the program's length. `dag` removes common subexpressions, `recompute`
//! repeats cheap values for late readers, `attention` recognises attention, `fusion` groups what is
//! left and drops dead code, `lower` writes one kernel for each group, and `channels_last` lays out
//! the buffers between convolutions.

mod attention;
mod cache;
pub(crate) mod channels_last;
mod dag;
mod fusion;
mod lower;
mod recompute;

use std::sync::Arc;

use fuel_core::{Result, backend::CompiledKernel, kernel::Kernel};

pub(crate) use cache::Caches;

use crate::{
    Runtime,
    program::{Fusing, Id, Program},
};
use dag::Dag;

/// Kernels in the order to run them. A buffer goes by the index of the instruction that owns it.
pub(crate) struct Plan {
    pub tasks: Vec<Task>,
    /// For each instruction, the first that computes the same.
    pub representatives: Vec<usize>,
    /// The instructions to publish at the end; each has its representative's buffer.
    pub results: Vec<usize>,
    /// The instructions that are computed a second time. These get the next indices after the
    /// program's, and so buffers of their own.
    pub repeats: Vec<usize>,
}

/// One launch, in terms of a program's instructions.
pub(crate) struct Task {
    pub code: Arc<Compiled>,
    /// The op that the kernel is named after, whose shape gives its number of positions.
    pub lead: usize,
    /// The instructions and repeats that it computes, in order.
    pub ops: Vec<usize>,
    /// Whether the lead has one element for each row of the axis.
    pub lead_per_row: bool,
    pub axis: Option<Id>,
    /// For each step of the body, the op that it computes, or fetches an operand for.
    pub steps: Vec<usize>,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    /// Entries of the bindings' scalars.
    pub scalars: Vec<usize>,
    /// The one op in the kernel that can fault.
    pub fallible: Option<usize>,
    /// Buffers that nothing needs afterwards.
    pub frees: Vec<usize>,
}

/// A kernel, and what the backend made of it unless it declined.
pub(crate) struct Compiled {
    pub kernel: Kernel,
    pub native: Option<CompiledKernel>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Read {
    pub buffer: usize,
    /// The instruction whose view is read: the buffer's own, or a view of it.
    pub via: usize,
    /// Whether the buffer was written as [`Layout::ChannelsLast`].
    pub is_channels_last: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Write {
    pub buffer: usize,
    pub layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    RowMajor,
    /// Where this `Place` instruction says.
    Placed(usize),
    /// Where each element would be after a copy through this permuting view.
    Permuted(usize),
    ChannelsLast,
}

impl Plan {
    /// Plans `program` for the device of `runtime`.
    pub fn new(
        program: &Program,
        runtime: &Runtime,
        mut compile: impl FnMut(Kernel) -> Result<Arc<Compiled>>,
    ) -> Result<Self> {
        let max_operands = runtime.description().limits.max_operands;
        let simplified = || {
            let mut dag = Dag::new(program);
            if program.fusing.is_on() {
                recompute::insert_copies(&mut dag);
            }
            dag
        };
        let mut dag = simplified();
        if program.fusing == Fusing::All && attention::recognise(&mut dag, max_operands) {
            let plan = Self::of(dag, program, runtime, &mut compile)?;
            let declined = |task: &Task| task.code.native.is_none();
            let is_attention = |task: &&Task| !task.code.kernel.family.score().is_empty();
            if !plan.tasks.iter().filter(is_attention).any(declined) {
                return Ok(plan);
            }
            // The program as it was written is attention's decomposition.
            dag = simplified();
        }
        Self::of(dag, program, runtime, &mut compile)
    }

    fn of(
        mut dag: Dag,
        program: &Program,
        runtime: &Runtime,
        compile: &mut impl FnMut(Kernel) -> Result<Arc<Compiled>>,
    ) -> Result<Self> {
        let max_operands = runtime.description().limits.max_operands;
        let grouping = fusion::group(&mut dag, program.fusing.is_on(), max_operands);
        let lower = |group| lower::task(&dag, &grouping, group, &mut *compile);
        let mut tasks = grouping.in_order().map(lower).collect::<Result<Vec<_>>>()?;

        let results: Vec<usize> =
            (0..program.instrs.len()).filter(|&at| dag.is_result(at)).collect();
        let mut needed_later = vec![false; dag.vertices.len()];
        results.iter().for_each(|&result| needed_later[dag.representatives[result]] = true);
        if runtime.backend().prefers_channels_last() {
            channels_last::choose(&mut tasks, &needed_later);
        }
        for task in tasks.iter_mut().rev() {
            for read in &task.reads {
                if !std::mem::replace(&mut needed_later[read.buffer], true) {
                    task.frees.push(read.buffer);
                }
            }
        }
        let repeats = (program.instrs.len()..dag.vertices.len()).map(|at| dag.instr(at)).collect();
        Ok(Self { tasks, representatives: dag.representatives, results, repeats })
    }
}
