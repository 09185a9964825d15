//! The program as a graph to rewrite: common subexpressions are merged, and views become edges.

use fuel_core::{DType, kernel::Family};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Read;
use crate::{
    node::{Head, MapOp},
    program::{Arg, Code, Program, Reading, Want},
};

/// One vertex for each instruction, under the same index, and then any copies of those.
pub(super) struct Dag {
    pub vertices: Vec<Vertex>,
    pub representatives: Vec<usize>,
    pub user_families: Vec<Family>,
    /// What is wanted of each instruction itself. A vertex has the most that its duplicates have.
    wants: Vec<Want>,
    /// One for each vertex after the instructions.
    copies: Vec<Repeat>,
}

/// A vertex that computes what another does, later.
struct Repeat {
    original: usize,
    /// The instruction that it comes just before.
    before: usize,
}

#[derive(Clone)]
pub(super) struct Vertex {
    pub code: Code,
    pub dtype: DType,
    pub want: Want,
    pub operands: SmallVec<[Operand; 3]>,
    /// For a matmul that stands for a whole attention: the first product, then each op from there
    /// to the score. Its operands are the queries, keys and values, then those ops' other arrays.
    pub score: Vec<usize>,
    /// For such a matmul, all the other vertices that it stands for.
    pub interior: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Scalar(usize, DType),
    Array(Edge),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge {
    /// The vertex that computes the elements.
    pub source: usize,
    /// The view that they are read through, or else `source`.
    pub via: usize,
    pub reading: Reading,
}

impl Edge {
    pub fn read(self) -> Read {
        Read { buffer: self.source, via: self.via, is_channels_last: false }
    }
}

impl Vertex {
    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Array(edge) => Some(*edge),
            Operand::Scalar(..) => None,
        })
    }

    /// Whether it is a step of a kernel's body, as opposed to a head or no work at all.
    pub fn is_step(&self) -> bool {
        matches!(self.code, Code::Map(_) | Code::Reduce(..) | Code::Place)
    }

    pub fn is_head(&self) -> bool {
        matches!(self.code, Code::Matmul { .. } | Code::Head(..))
    }

    pub fn can_fault(&self) -> bool {
        match self.code {
            Code::Map(MapOp::Binary(op)) => op.can_fault(self.dtype),
            Code::Map(MapOp::Require(_)) | Code::Head(Head::Gather | Head::Scatter(_), _) => true,
            _ => false,
        }
    }
}

impl Dag {
    pub fn new(program: &Program) -> Self {
        let wants = program.instrs.iter().map(|instr| instr.want).collect();
        let user_families = program.user_families.clone();
        let (vertices, representatives, copies) = Default::default();
        let mut dag = Self { vertices, representatives, user_families, wants, copies };
        let mut first_seen = FxHashMap::default();
        for (index, instr) in program.instrs.iter().enumerate() {
            let args = program.args(index).iter().map(|&arg| match arg {
                Arg::Instr(at) => Arg::Instr(dag.representatives[at as usize] as u32),
                scalar => scalar,
            });
            let args: SmallVec<[Arg; 3]> = args.collect();
            let operands = args.iter().map(|&arg| dag.operand(arg)).collect();
            // With no arguments, nothing shows that two instructions have the same shape.
            let mergeable = program.fusing.is_on() && !args.is_empty() && instr.code != Code::Place;
            let representative = match mergeable {
                true => *first_seen.entry((instr.code, instr.dtype, args)).or_insert(index),
                false => index,
            };
            let (code, dtype) = (instr.code, instr.dtype);
            let (score, interior) = Default::default();
            dag.vertices.push(Vertex { code, dtype, want: Want::No, operands, score, interior });
            dag.representatives.push(representative);
            let want = &mut dag.vertices[representative].want;
            *want = instr.want.max(*want);
        }
        dag
    }

    fn operand(&self, arg: Arg) -> Operand {
        let via = match arg {
            Arg::Scalar(slot, dtype) => return Operand::Scalar(slot as usize, dtype),
            Arg::Instr(via) => via as usize,
        };
        let vertex = &self.vertices[via];
        Operand::Array(match (vertex.code, vertex.edges().next()) {
            (Code::View { reading, .. }, Some(base)) => Edge { source: base.source, via, reading },
            _ => Edge { source: via, via, reading: Reading::Whole },
        })
    }

    pub fn takes_epilogue(&self, vertex: usize) -> bool {
        match self.vertices[vertex].code {
            Code::Head(head, _) => head.family(&self.user_families).takes_epilogue(),
            _ => self.vertices[vertex].is_head(),
        }
    }

    /// Whether the vertex's edges are readings: a duplicate's and a view's are not.
    pub fn is_reader(&self, vertex: usize) -> bool {
        self.representatives[vertex] == vertex
            && !matches!(self.vertices[vertex].code, Code::View { .. })
    }

    /// How many edges leave each vertex.
    pub fn reader_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.vertices.len()];
        for reader in (0..self.vertices.len()).filter(|&index| self.is_reader(index)) {
            self.vertices[reader].edges().for_each(|edge| counts[edge.source] += 1);
        }
        counts
    }

    /// Adds a copy of `original`, to be computed just before the instruction `before`.
    pub fn copy_before(&mut self, original: usize, before: usize) -> usize {
        let copy = self.vertices.len();
        self.vertices.push(self.vertices[original].clone());
        self.representatives.push(copy);
        self.wants.push(Want::No);
        self.copies.push(Repeat { original, before });
        copy
    }

    /// The instruction that `vertex` is, or is a copy of.
    pub fn instr(&self, vertex: usize) -> usize {
        self.as_copy(vertex).map_or(vertex, |copy| copy.original)
    }

    /// A key by which every vertex sorts after those that it reads.
    pub fn turn(&self, vertex: usize) -> (usize, usize) {
        self.as_copy(vertex).map_or((vertex, usize::MAX), |copy| (copy.before, vertex))
    }

    fn as_copy(&self, vertex: usize) -> Option<&Repeat> {
        vertex.checked_sub(self.vertices.len() - self.copies.len()).map(|at| &self.copies[at])
    }

    /// Has `vertex` stored and published, as if it were held.
    pub fn hold(&mut self, vertex: usize) {
        if self.vertices[vertex].code != Code::Input {
            self.wants[vertex] = self.wants[vertex].max(Want::Held);
            self.vertices[vertex].want = self.vertices[vertex].want.max(Want::Held);
        }
    }

    /// Whether the instruction's node is ready once the plan has run.
    pub fn is_result(&self, instr: usize) -> bool {
        self.wants[instr] != Want::No && self.vertices[self.representatives[instr]].want != Want::No
    }
}
