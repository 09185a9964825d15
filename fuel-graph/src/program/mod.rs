//! A [`Program`] is pending nodes in a flat list, and all that the planner sees.
//!
//! A program has no sizes, strides, numbers or buffers: those go in its [`Bindings`]. It has only
//! the facts about them that fusion needs, such as "these two axes are alike". So it serves as the
//! plan cache's key, and one plan fits every size for which the same facts hold.

mod flatten;

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use fuel_core::{
    DType, Scalar,
    kernel::{Axis, Family, ReduceOp},
};

use crate::{
    Value,
    counters::Storage,
    faults::{Doubts, Failure},
    node::{Head, MapOp},
};

/// Instructions in an order in which each comes after its arguments.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Program {
    pub instrs: Vec<Instr>,
    args: Vec<Arg>,
    pub user_families: Vec<Family>,
    pub fusing: Fusing,
}

// Keys are compared whole, so a long one's hash need only sample it.
impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        const SAMPLES: usize = 16;
        (self.instrs.len(), self.args.len()).hash(state);
        let step = (self.instrs.len() / SAMPLES) | 1;
        for index in (0..self.instrs.len()).rev().step_by(step) {
            (self.instrs[index], self.args(index).last()).hash(state);
        }
    }
}

/// What the planner may put in one kernel.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Fusing {
    /// Each op is a kernel, and none is merged with its like.
    Nothing,
    /// Attention runs as it was written, so that a check can see each of its ops.
    AllButAttention,
    #[default]
    All,
}

impl Fusing {
    pub fn is_on(self) -> bool {
        self != Self::Nothing
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Instr {
    pub code: Code,
    pub dtype: DType,
    pub want: Want,
    /// Where its arguments end in `Program::args`, and the next instruction's start.
    args_end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    /// Not computed by this program.
    Input,
    /// Equal views have equal `id`s.
    View {
        id: Id,
        reading: Reading,
    },
    Map(MapOp),
    Reduce(ReduceOp, Id),
    /// Each size is given as the `Id` of a last axis that long.
    Matmul {
        m: Id,
        n: Id,
        k: Id,
    },
    /// Equal geometries have equal `Id`s.
    Head(Head, Id),
    Place,
    Cat,
}

/// Stands for a view, a geometry or an [`Axis`] by order of first appearance, so only equality shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(pub u32);

/// How a view goes through its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    /// Every element, in order.
    Whole,
    /// Each element is repeated along a row of this axis.
    Spread(Id),
    /// Every element once, in another order that keeps runs together.
    Permuted,
    /// Every element once, in an order that breaks runs up.
    Transposed,
    Other,
}

/// Why a value must be stored, if it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Want {
    No,
    /// Something outside the program refers to it, and may read it later.
    Held,
    /// It was asked for.
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arg {
    Instr(u32),
    /// An entry of `Bindings::scalars`.
    Scalar(u32, DType),
}

/// What a program stands for in one evaluation.
#[derive(Default)]
pub(crate) struct Bindings {
    /// One for each instruction.
    pub values: Vec<Bound>,
    pub scalars: Vec<Scalar>,
    /// By `Id`.
    pub axes: Vec<Axis>,
    /// Instructions that have failed.
    pub failures: Vec<(usize, Failure)>,
    /// Instructions that may yet turn out to have.
    pub doubts: Vec<(usize, Doubts)>,
    /// Inputs that are still on another device.
    pub transfers: Vec<Value>,
}

pub(crate) struct Bound {
    pub value: Value,
    pub storage: Option<Arc<Storage>>,
    /// Whether something outside the program refers to the value.
    pub held: bool,
    /// Whether `storage` is that of an earlier `Cat`, and not yet written by this evaluation.
    pub is_inherited: bool,
    inner_references: usize,
}

impl Bindings {
    /// Adds another entry for instruction `index`, with no buffer yet.
    pub fn repeat(&mut self, index: usize) {
        let value = self.values[index].value.clone();
        let (storage, held, is_inherited) = (None, false, false);
        self.values.push(Bound { value, storage, held, is_inherited, inner_references: 0 });
    }
}

impl Program {
    pub fn args(&self, index: usize) -> &[Arg] {
        let start = index.checked_sub(1).map_or(0, |before| self.instrs[before].args_end);
        &self.args[start as usize..self.instrs[index].args_end as usize]
    }
}
