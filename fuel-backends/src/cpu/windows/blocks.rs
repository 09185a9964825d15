//! Cuts the outputs into blocks, and hands each finished one on.

use std::ops::Range;

use fuel_core::Result;

use super::line::Line;
use crate::cpu::{
    Context,
    array::Region,
    block::{Code, Machine},
    copy::{Strided, copy_matrix},
    gemm::part_size,
    lookahead::Lookahead,
    memory::Shared,
};

/// Some whole planes, some whole rows of one, or a part of one row.
#[derive(Clone, PartialEq)]
pub(super) struct Block {
    pub planes: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Block {
    pub fn area(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Blocks {
    whole: [usize; 3],
    /// Of the largest block.
    pub size: [usize; 3],
}

impl Blocks {
    /// Blocks of `[planes, rows, columns]` that have about `most` elements or fewer.
    pub fn new(whole @ [planes, rows, columns]: [usize; 3], most: usize) -> Self {
        let part = |len, inner: usize| part_size(len, most / inner, 1);
        let size = [part(planes, rows * columns), part(rows, columns), part(columns, 1)];
        Self { whole, size }
    }

    pub fn count(&self) -> usize {
        (0..3).map(|axis| self.whole[axis].div_ceil(self.size[axis])).product()
    }

    pub fn capacity(&self) -> usize {
        self.size.iter().product()
    }

    pub fn get(&self, mut index: usize) -> Block {
        let [columns, rows, planes] = [2, 1, 0].map(|axis| {
            let (size, count) = (self.size[axis], self.whole[axis].div_ceil(self.size[axis]));
            let start = index % count * size;
            index /= count;
            start..self.whole[axis].min(start + size)
        });
        Block { planes, rows, columns }
    }
}

/// The result of a launch, of which `lines` are the rows and columns being computed.
pub(super) struct Target<'a, T> {
    pub code: &'a Code,
    pub context: &'a Context<'a>,
    pub lines: [Line; 2],
    /// The size of the result's planes.
    pub plane: [usize; 2],
    /// The planes in which values wait for the epilogue, if they do.
    pub staged: Option<&'a Shared<T>>,
}

/// One thread's way to the [`Target`].
pub(super) struct Writer<'a, T> {
    target: &'a Target<'a, T>,
    pub machine: Machine<'a>,
}

impl<'a, T> Writer<'a, T> {
    /// For up to `capacity` values at a time.
    pub fn new(target: &'a Target<'a, T>, capacity: usize) -> Result<Self> {
        Ok(Self { target, machine: Machine::new(target.code, target.context, capacity)? })
    }

    /// Adds to `ahead` the memory that writing `block` will need.
    pub fn foresee(&self, block: &Block, ahead: &mut Lookahead) {
        if self.target.staged.is_none() {
            self.machine.foresee(self.region(block), ahead);
        }
    }

    fn region(&self, block: &Block) -> Region {
        let [height, width] = self.target.plane;
        let first = (block.planes.start * height + block.rows.start) * width + block.columns.start;
        Region {
            start: first,
            rows: block.planes.len(),
            columns: block.area(),
            pitch: height * width,
        }
    }

    /// Takes the values of `block`, which are packed, and which it may rearrange.
    ///
    /// # Safety
    /// The block must be within the target, fit the capacity, and be this thread's alone. `V` must
    /// be the head's type.
    pub unsafe fn write<V>(&mut self, block: &Block, values: *mut V) {
        let Target { context, lines: [down, across], plane: [height, width], .. } = *self.target;
        // SAFETY: passed on from the caller.
        unsafe {
            let Some(result) = self.target.staged else {
                let (first, shape) = (self.region(block).start, [block.planes.len(), block.area()]);
                return self.machine.run_matrix(first, shape, height * width, values, shape[1]);
            };
            let row = down.places.0 + block.rows.start * down.places.1;
            let column = across.places.0 + block.columns.start * across.places.1;
            for (index, plane) in block.planes.clone().enumerate() {
                let first = result.at((plane * height + row) * width + column);
                copy_matrix(
                    context.arch,
                    size_of::<T>(),
                    Strided::new(first, down.places.1 * width, across.places.1),
                    Strided::row_major(values.add(index * block.area()), block.columns.len()),
                    [block.rows.len(), block.columns.len()],
                );
            }
        }
    }
}
