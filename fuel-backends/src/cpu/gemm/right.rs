//! Where the right side of a product comes from.

use std::{ops::Range, sync::Arc};

use fuel_core::{DType, Result, View, kernel::MatmulDims};
use pulp::Arch;

use super::{Matrices, Matrix, Number, Panels, STRIP, Widths};
use crate::cpu::{
    Context,
    buffer::{PackForm, PackKey},
    copy::Strided,
    lookahead::Area,
    memory::{Block, Shared},
    threads,
};

/// A batch of matrices that can be had a block at a time, as panels.
pub(in crate::cpu) trait RightSide<T>: Sync {
    /// A number that two batch indices share only if they have the same matrix.
    fn identity(&self, index: usize) -> usize;

    /// The rows `depth` and the `columns`, which start at a panel's edge, of matrix `index`.
    ///
    /// # Safety
    /// The block must be within the matrix, and `room` must have [`Panels::room`] for it.
    unsafe fn panels(
        &self,
        arch: Arch,
        index: usize,
        depth: Range<usize>,
        columns: Range<usize>,
        room: *mut T,
    ) -> Panels<T>;

    /// The memory that [`panels`](Self::panels) reads.
    fn area(&self, index: usize, depth: Range<usize>, columns: Range<usize>) -> Area;

    fn is_packed(&self) -> bool;
}

impl<T: Number> RightSide<T> for Matrices {
    fn identity(&self, index: usize) -> usize {
        self.get(index).at.start.addr()
    }

    unsafe fn panels(
        &self,
        arch: Arch,
        index: usize,
        depth: Range<usize>,
        columns: Range<usize>,
        room: *mut T,
    ) -> Panels<T> {
        let block = self.get(index).from(depth.start, columns.start);
        // SAFETY: passed on from the caller.
        unsafe { block.pack(arch, room, [depth.len(), columns.len()]) }
    }

    fn area(&self, index: usize, depth: Range<usize>, columns: Range<usize>) -> Area {
        self.get(index).from(depth.start, columns.start).area([depth.len(), columns.len()])
    }

    fn is_packed(&self) -> bool {
        false
    }
}

/// One matrix as panels in its stored dtype, kept with its buffer from one product to the next.
pub(super) struct StoredPack {
    block: Arc<Block>,
    dtype: DType,
    widths: Widths,
    pitch: usize,
    depth: usize,
    /// Whether the micro-kernel reads `BF16` as it is. For many rows it is widened once instead.
    stays_bf16: bool,
}

/// The most rows for which widening in each strip beats a pass of its own.
const MAX_ROWS_ON_BF16: usize = 4 * STRIP;

impl StoredPack {
    /// The pack of the launch's input 1, if that is used repeatedly. It must be one matrix, which
    /// `with_matrix` hands to the function that it is given, as `dtype`, if it has to be packed.
    pub fn of<T: Number>(
        context: &Context,
        dtype: DType,
        MatmulDims { batch, m, n, k }: MatmulDims,
        with_matrix: impl FnOnce(&mut dyn FnMut(&Matrices) -> Result<()>) -> Result<()>,
    ) -> Option<Self> {
        let (source, widths) = (&context.sources[1], Widths::of::<T>(context.arch));
        if !source.persistent {
            return None;
        }
        let (size, pitch) = (dtype.size_in_bytes(), Panels::<T>::pitch(widths, n));
        let view = View::new(source.view.axes().skip(source.view.rank() - 2), source.view.offset());
        let bytes = Panels::<T>::room(widths, [k, n]).checked_mul(size)?;
        let key = PackKey {
            view,
            panel_width: widths.panel,
            form: PackForm::Matrix { element_bytes: size },
        };
        let pack = |block: &mut Block, matrices: &Matrices| {
            let (start, grain) =
                (Shared::new(block.bytes_mut()), (1usize << 14).div_ceil(k * pitch));
            threads::share_runs(n.div_ceil(widths.panel), grain, |panels| {
                for panel in panels {
                    let (column, to) = (panel * widths.panel, start.at(panel * k * pitch * size));
                    let shape = [k, widths.panel.min(n - column)];
                    // SAFETY: the block has room for every panel, and each goes to one thread.
                    unsafe {
                        matrices.get(0).from(0, column).copy_to(context.arch, to, pitch, shape)
                    };
                }
                Ok(())
            })
        };
        let block =
            source.buffer.packed(key, bytes, |block| with_matrix(&mut |it| pack(block, it)))?;
        let stays_bf16 = dtype == DType::BF16 && batch * m <= MAX_ROWS_ON_BF16;
        Some(Self { block, dtype, widths, pitch, depth: k, stays_bf16 })
    }

    fn from(&self, row: usize, column: usize) -> Matrix {
        let at = Strided::row_major(self.block.bytes().as_ptr(), self.pitch);
        Matrix { at, dtype: self.dtype }.from(column / self.widths.panel * self.depth + row, 0)
    }
}

impl<T: Number> RightSide<T> for StoredPack {
    fn identity(&self, _: usize) -> usize {
        0
    }

    unsafe fn panels(
        &self,
        arch: Arch,
        _: usize,
        depth: Range<usize>,
        columns: Range<usize>,
        room: *mut T,
    ) -> Panels<T> {
        let Self { widths, pitch, .. } = *self;
        let start = self.from(depth.start, columns.start).at.start.cast();
        let stored = Panels {
            start,
            pitch,
            panel_stride: self.depth * pitch,
            columns: columns.len(),
            widths,
            is_bf16: self.stays_bf16,
        };
        if self.stays_bf16 || !self.dtype.is_half() {
            return stored;
        }
        let panel_stride = depth.len() * pitch;
        for (panel, column) in columns.step_by(widths.panel).enumerate() {
            // SAFETY: the panel is within the pack, and the caller vouches for the room.
            unsafe {
                self.from(depth.start, column).widen_to(
                    arch,
                    room.add(panel * panel_stride),
                    pitch,
                    [depth.len(), pitch],
                );
            }
        }
        Panels { start: room, panel_stride, ..stored }
    }

    fn area(&self, _: usize, depth: Range<usize>, columns: Range<usize>) -> Area {
        let row_bytes = self.pitch * self.dtype.size_in_bytes();
        Area {
            start: self.from(depth.start, columns.start).at.start,
            rows: columns.len().div_ceil(self.widths.panel),
            bytes: depth.len() * row_bytes,
            pitch: self.depth * row_bytes,
        }
    }

    fn is_packed(&self) -> bool {
        true
    }
}
