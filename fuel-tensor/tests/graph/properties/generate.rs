//! Turns a list of random choices into a valid graph.

use fuel_tensor::{DType, Device, Tensor};

use super::ops::{BINARY, Op, REDUCTIONS, UNARY};

/// The most elements, or terms of a product, so that the reference interpreter keeps up.
const MAX_ELEMENTS: usize = 60_000;
const MAX_TERMS: usize = 1_000_000;

/// One move. The same moves on other sizes give a graph of the same form.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub kind: usize,
    /// How far back its operands are.
    pub back: [usize; 2],
    pub choice: usize,
    pub fate: Fate,
}

/// What becomes of a move's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Dropped,
    Held,
    EvaluatedAtOnce,
}

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<usize>,
    pub fate: Fate,
}

pub const KINDS: usize = 24;

pub fn graph(
    moves: &[Move],
    sizes: [usize; 3],
    first_dtype: DType,
    dtypes: [DType; 9],
) -> Vec<Node> {
    let mut builder =
        Builder { nodes: Vec::new(), probes: Vec::new(), device: crate::private_cpu(), dtypes };
    builder
        .push(Op::Data { dims: sizes.into(), dtype: first_dtype, seed: moves.len() as u64 }, &[]);
    for step in moves {
        // A move that does not suit its operands leaves at most some unused nodes.
        if let Some(result) = builder.make(step, sizes) {
            builder.nodes[result].fate = step.fate;
        }
    }
    builder.nodes.last_mut().expect("there is the first node").fate = Fate::Held;
    builder.nodes
}

struct Builder {
    nodes: Vec<Node>,
    /// The nodes as tensors that are never evaluated, for their shapes and dtypes.
    probes: Vec<Tensor>,
    device: Device,
    /// What it may cast to.
    dtypes: [DType; 9],
}

impl Builder {
    fn push(&mut self, op: Op, inputs: &[usize]) -> Option<usize> {
        if matches!(&op, Op::Data { dims, .. } if dims.iter().product::<usize>() > MAX_ELEMENTS) {
            return None;
        }
        let operands: Vec<_> = inputs.iter().map(|&input| self.probes[input].clone()).collect();
        let probe = op.apply(&operands, &self.device).ok()?;
        let terms = if matches!(op, Op::Matmul) { *operands[0].dims().last()? } else { 1 };
        (probe.elem_count() <= MAX_ELEMENTS && probe.elem_count() * terms <= MAX_TERMS).then(|| {
            self.probes.push(probe);
            self.nodes.push(Node { op, inputs: inputs.into(), fate: Fate::Dropped });
            self.nodes.len() - 1
        })
    }

    /// A node from `back` back that broadcasts with `x`, in its dtype.
    fn partner(&mut self, x: usize, back: usize) -> Option<usize> {
        let fits = |other: &usize| {
            self.probes[x].shape().broadcast_with(self.probes[*other].shape()).is_ok()
        };
        let other = (0..self.nodes.len()).rev().filter(fits).cycle().nth(back)?;
        self.push(Op::Cast(self.probes[x].dtype()), &[other])
    }

    fn make(&mut self, step: &Move, sizes: [usize; 3]) -> Option<usize> {
        let Move { kind, back, choice, .. } = *step;
        let x = self.nodes.len() - 1 - back[0] % self.nodes.len();
        let (mut dims, dtype) = (self.probes[x].dims().to_vec(), self.probes[x].dtype());
        let (axis, other_axis) =
            (choice / 64 % dims.len().max(1), choice / 512 % dims.len().max(1));
        let data = |dims| Op::Data { dims, dtype, seed: choice as u64 };
        let binary = Op::Binary(choice % BINARY.len());
        match kind {
            0..=3 => self.push(Op::Unary(choice % UNARY.len()), &[x]),
            4..=7 => {
                let y = self.partner(x, back[1])?;
                self.push(binary, &[x, y])
            }
            8 => {
                *dims.get_mut(axis)? = 1;
                let y = self.push(data(dims.split_off(other_axis)), &[])?;
                self.push(binary, &[y, x])
            }
            9 => self.push(Op::Scale([2.0, -1.0, 0.3, 0.0][choice % 4]), &[x]),
            10 => {
                let (y, condition) = (self.partner(x, back[1])?, self.partner(x, choice % 3)?);
                let condition = self.push(Op::Cast(DType::Bool), &[condition])?;
                self.push(Op::Select, &[condition, x, y])
            }
            11 => self.push(Op::Cast(*self.dtypes.get(choice % 14).unwrap_or(&DType::F32)), &[x]),
            12 => {
                let axes = if axis == other_axis { vec![axis] } else { vec![axis, other_axis] };
                self.push(Op::Reduce(choice % REDUCTIONS.len(), axes), &[x])
            }
            // The stuff of softmax and norms: a row's reduction, put back beside the row.
            13..=15 => {
                let axis = if kind == 13 { axis } else { dims.len().checked_sub(1)? };
                let mut reduced = self.push(Op::Reduce(choice / 16 % 3, vec![axis]), &[x])?;
                if back[1] % 2 == 1 {
                    reduced = self.push(Op::Unary(choice % UNARY.len()), &[reduced])?;
                }
                self.push(Op::Binary(choice % 6), &[x, reduced])
            }
            16 | 17 => {
                let (k, n) = (*dims.last()?, sizes[choice % 3]);
                let y = match choice / 4 % 3 {
                    0 => self.push(data(vec![k, n]), &[])?,
                    1 => self
                        .push(data(vec![n, k]), &[])
                        .and_then(|y| self.push(Op::Transpose(0, 1), &[y]))?,
                    _ => {
                        self.push(Op::Transpose(dims.len().checked_sub(2)?, dims.len() - 1), &[x])?
                    }
                };
                self.push(Op::Matmul, &[x, y])
            }
            18 => {
                let bound = dims.get(axis).copied().filter(|&size| size > 0)?;
                let indices =
                    Op::Indices { count: sizes[choice % 3], bound, faulty: choice % 16 == 0 };
                let indices = self.push(indices, &[])?;
                self.push(Op::IndexSelect(axis), &[x, indices])
            }
            19 => {
                let y = self.partner(x, back[1])?;
                self.push(Op::Cat(axis), &[x, y, x][..2 + choice % 2])
            }
            20 => self.push(Op::Transpose(axis, other_axis), &[x]),
            21 => {
                let size = *dims.get(axis)?;
                self.push(
                    Op::Narrow { axis, start: size / 3 * (choice % 2), len: size - size / 3 },
                    &[x],
                )
            }
            22 => {
                // Merges an axis with the one before it, perhaps after swapping two.
                let x = if choice % 2 == 0 {
                    self.push(Op::Transpose(0, other_axis), &[x])?
                } else {
                    x
                };
                let mut dims = self.probes[x].dims().to_vec();
                let before = axis.checked_sub(1)?;
                dims[before] *= dims.remove(axis);
                self.push(Op::Reshape(dims), &[x])
            }
            _ => match choice % 3 {
                0 => self.push(Op::Constant { dims, value: 1.5 }, &[]),
                1 => self.push(Op::Arange(dims), &[]),
                _ => self.push(Op::Broadcast([&[2], &dims[..]].concat()), &[x]),
            },
        }
    }
}
