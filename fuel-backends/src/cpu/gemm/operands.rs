//! The matrices of a product, and their packed forms.

use std::{ops::Range, slice};

use fuel_core::{DType, View};
use pulp::Arch;

use super::{Number, STRIP, Strip, Widths, micro::Micro};
use crate::cpu::{
    Source,
    copy::{Strided, copy_matrix},
    halves,
    lookahead::{Area, Lookahead},
};

/// A batch of matrices with the same strides.
pub(in crate::cpu) struct Matrices {
    first: Matrix,
    /// Where each starts, in elements after the first.
    batch: View,
}

// SAFETY: it is only an address in an input, which nothing writes during a launch.
unsafe impl Sync for Matrices {}

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Matrix {
    pub at: Strided,
    pub dtype: DType,
}

impl Matrices {
    /// `view`, which has at least two axes, of `source`'s buffer.
    pub fn of(source: &Source, view: &View) -> Self {
        Self::new(source.buffer.bytes().as_ptr(), source.dtype, view)
    }

    pub fn new(memory: *const u8, dtype: DType, view: &View) -> Self {
        let (rank, strides) = (view.rank(), view.strides());
        let start = memory.wrapping_add(view.offset() * dtype.size_in_bytes());
        // An axis of size 1 has whichever stride suits the kernels best.
        let stride = |axis: usize| if view.dims()[axis] == 1 { 1 } else { strides[axis] };
        let first = Matrix { at: Strided::new(start, stride(rank - 2), stride(rank - 1)), dtype };
        Self { first, batch: View::new(view.axes().take(rank - 2), 0).coalesced() }
    }

    pub fn get(&self, index: usize) -> Matrix {
        let offset = self.batch.locate(index) * self.first.dtype.size_in_bytes();
        let at = Strided { start: self.first.at.start.wrapping_add(offset), ..self.first.at };
        Matrix { at, ..self.first }
    }

    /// Whether some matrices are the same one.
    #[cfg(target_arch = "x86_64")]
    pub fn has_repeats(&self) -> bool {
        self.batch.strides().contains(&0)
    }

    /// Whether every matrix is the same one.
    pub fn is_repeated(&self) -> bool {
        self.batch.span() == 1
    }
}

impl Matrix {
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { at: self.at.from(row, column, self.dtype.size_in_bytes()), ..self }
    }

    pub fn transposed(self) -> Self {
        Self { at: self.at.transposed(), ..self }
    }

    /// The memory of its first `shape` elements.
    pub fn area(self, shape: [usize; 2]) -> Area {
        Area::of(self.at, self.dtype.size_in_bytes(), shape)
    }

    /// Whether the micro-kernel can read rows where they lie.
    pub fn has_plain_rows(self) -> bool {
        self.at.column_stride == 1 && !self.dtype.is_half()
    }

    /// Copies `shape` elements to `to`, as they are stored, in rows `pitch` apart. The rest of each
    /// row becomes zero, since stale subnormals there would slow the micro-kernel down.
    ///
    /// # Safety
    /// The matrix must be that large, and `to` must have room for `shape[0] * pitch` elements.
    pub unsafe fn copy_to(self, arch: Arch, to: *mut u8, pitch: usize, shape: [usize; 2]) {
        let size = self.dtype.size_in_bytes();
        // SAFETY: passed on from the caller.
        unsafe {
            if shape[1] < pitch {
                to.write_bytes(0, shape[0] * pitch * size);
            }
            copy_matrix(arch, size, Strided::row_major(to, pitch), self.at, shape);
        }
    }

    /// [`copy_to`](Self::copy_to), but in the compute type `T`.
    ///
    /// # Safety
    /// As for `copy_to`.
    pub unsafe fn widen_to<T>(
        self,
        arch: Arch,
        to: *mut T,
        pitch: usize,
        [rows, columns]: [usize; 2],
    ) {
        const STAGE: usize = 4096;
        // SAFETY: every part is within the sizes that the caller vouches for, or within the stage.
        unsafe {
            if !self.dtype.is_half() {
                return self.copy_to(arch, to.cast(), pitch, [rows, columns]);
            }
            let widen = |from: *const u16, at: usize, len: usize| {
                let floats = slice::from_raw_parts_mut(to.cast::<f32>().add(at), len);
                halves::widen(arch, self.dtype, floats, slice::from_raw_parts(from, len));
            };
            if self.at.column_stride == 1 && self.at.row_stride == pitch && columns == pitch {
                return widen(self.at.start.cast(), 0, rows * pitch);
            }
            let mut stage = std::mem::MaybeUninit::<[u16; STAGE]>::uninit();
            let (stage, rows_at_once) = (stage.as_mut_ptr().cast::<u16>(), (STAGE / pitch).max(1));
            for row in (0..rows).step_by(rows_at_once) {
                let part_rows = rows_at_once.min(rows - row);
                for column in (0..pitch).step_by(STAGE) {
                    let part_pitch = STAGE.min(pitch - column);
                    let shape = [part_rows, part_pitch.min(columns.saturating_sub(column))];
                    self.from(row, column).copy_to(arch, stage.cast(), part_pitch, shape);
                    widen(stage, row * pitch + column, part_rows * part_pitch);
                }
            }
        }
    }

    /// The first `shape` elements as rows that the micro-kernel can read: where they lie if they
    /// can be, else copied to `room`.
    ///
    /// # Safety
    /// The matrix must be that large, and `room` too unless it [has plain rows](Self::has_plain_rows).
    pub unsafe fn rows<T>(self, arch: Arch, room: *mut T, shape: [usize; 2]) -> Rows<T> {
        if self.has_plain_rows() {
            return Rows { start: self.at.start.cast(), pitch: self.at.row_stride };
        }
        // SAFETY: passed on from the caller.
        unsafe { self.widen_to(arch, room, shape[1], shape) };
        Rows { start: room, pitch: shape[1] }
    }

    /// Packs the first `[depth, columns]` elements into `room`, of [`Panels::room`] elements.
    ///
    /// # Safety
    /// The matrix and `room` must be that large.
    pub unsafe fn pack<T: Number>(
        self,
        arch: Arch,
        room: *mut T,
        [depth, columns]: [usize; 2],
    ) -> Panels<T> {
        let widths = Widths::of::<T>(arch);
        let pitch = Panels::<T>::pitch(widths, columns);
        for (panel, column) in (0..columns).step_by(widths.panel).enumerate() {
            let shape = [depth, widths.panel.min(columns - column)];
            // SAFETY: passed on from the caller.
            unsafe {
                self.from(0, column).widen_to(arch, room.add(panel * depth * pitch), pitch, shape)
            };
        }
        Panels { start: room, pitch, panel_stride: depth * pitch, columns, widths, is_bf16: false }
    }
}

/// Rows of adjacent elements, `pitch` apart.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Rows<T> {
    pub start: *mut T,
    pub pitch: usize,
}

impl<T> Rows<T> {
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.pitch + column), ..self }
    }
}

/// The right side of a product, cut into panels of columns, each padded to whole vectors.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Panels<T> {
    pub start: *const T,
    /// The distance between a panel's rows.
    pub pitch: usize,
    pub panel_stride: usize,
    pub columns: usize,
    pub widths: Widths,
    /// Whether the elements are `BF16` and not `T`.
    pub is_bf16: bool,
}

impl<T: Number> Panels<T> {
    pub fn pitch(widths: Widths, columns: usize) -> usize {
        widths.panel.min(columns.next_multiple_of(widths.vector))
    }

    /// The elements that a packed `[depth, columns]` matrix takes.
    pub fn room(widths: Widths, [depth, columns]: [usize; 2]) -> usize {
        (columns.div_ceil(widths.panel) * Self::pitch(widths, columns)).saturating_mul(depth)
    }

    /// Multiplies up to [`STRIP`] `rows` of `left` by the `depth` rows of the panels, into
    /// `result`, or onto it unless `depth` starts at 0. Meanwhile it takes turns of `ahead`.
    ///
    /// # Safety
    /// `left` must have the columns `0..depth.len()`, and `result` the panels' in whole vectors.
    pub unsafe fn multiply(
        &self,
        arch: Arch,
        left: Rows<T>,
        rows: usize,
        depth: Range<usize>,
        result: Rows<T>,
        ahead: &mut Lookahead,
    ) {
        let starts = std::array::from_fn(|row| left.from(row, 0).start.cast_const());
        let strip = Strip { starts, rows, runs: &[[0, 0]], len: depth.len() };
        // SAFETY: passed on from the caller.
        unsafe { self.multiply_runs(arch, &strip, result, depth.start > 0, ahead) };
    }

    /// [`multiply`](Self::multiply), for rows in pieces.
    ///
    /// # Safety
    /// The runs must be within both matrices, and `result` as for `multiply`.
    #[inline]
    pub unsafe fn multiply_runs(
        &self,
        arch: Arch,
        left: &Strip<T>,
        result: Rows<T>,
        accumulate: bool,
        ahead: &mut Lookahead,
    ) {
        debug_assert!(left.rows <= STRIP);
        let micro = Micro {
            left,
            right: self.start.cast(),
            is_bf16: self.is_bf16,
            right_pitch: self.pitch,
            panel_stride: self.panel_stride,
            result: result.start,
            result_pitch: result.pitch,
            vectors: self.columns.div_ceil(self.widths.vector),
            accumulate,
        };
        // SAFETY: passed on from the caller.
        unsafe { micro.run(arch, ahead) };
    }

    /// The panels, of `T`, from row `row` on.
    pub fn from(self, row: usize) -> Self {
        debug_assert!(!self.is_bf16);
        Self { start: self.start.wrapping_add(row * self.pitch), ..self }
    }
}
