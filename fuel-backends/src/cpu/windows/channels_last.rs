//! Moves a block between planes and pixels, whose channels are neighbours and so fill vectors.

use std::ops::Range;

use fuel_core::Result;

use super::{
    Convolution,
    blocks::{Block, Writer},
    line::Layout,
};
use crate::cpu::{
    block::LANES,
    copy::{Strided, copy_matrix},
    gemm::{Float, Rows},
    lookahead::Lookahead,
    memory::Scratch,
};

/// About the most values that the epilogue gets at once.
const EPILOGUE: usize = 2048;

/// What a block reads of one group's planes, padded, as `[images, rows, columns, pitch]`.
pub(super) struct Pixels {
    pub layouts: [Layout; 2],
    pub pitch: usize,
    values: Scratch,
}

impl Pixels {
    /// `pitch` is at least the group's channels.
    pub fn read<T: Float>(
        conv: &Convolution<T>,
        group: usize,
        block: &Block,
        pitch: usize,
    ) -> Result<Self> {
        let (sizes, [down, across], arch) =
            (conv.sizes, conv.target.lines, conv.target.context.arch);
        let layouts = [down.in_order(block.rows.clone()), across.in_order(block.columns.clone())];
        let (plane_len, row_len) = (down.len * across.len, layouts[1].len().saturating_mul(pitch));
        let image_len = layouts[0].len().saturating_mul(row_len);
        let len = block.planes.len().saturating_mul(image_len);
        let mut values = Scratch::new::<T>(len)?;
        let is_full =
            |layout: &Layout| layout.stretches().map(|it| it.count).sum::<usize>() == layout.len();
        if pitch > sizes.channels || !layouts.iter().all(is_full) {
            values.slice()[..len].fill(T::zeroed());
        }
        for (index, image) in block.planes.clone().enumerate() {
            let planes =
                &conv.planes[(image * sizes.groups + group) * sizes.channels * plane_len..];
            for rows in layouts[0].stretches() {
                for columns in layouts[1].stretches() {
                    for row in 0..rows.count {
                        let at = index * image_len + (rows.at + row) * row_len + columns.at * pitch;
                        let first =
                            (rows.source + row * layouts[0].step) * across.len + columns.source;
                        let to = Strided::row_major(values.slice::<T>()[at..].as_mut_ptr(), pitch);
                        let from =
                            Strided::new(planes[first..].as_ptr(), layouts[1].step, plane_len);
                        let shape = [columns.count, sizes.channels];
                        // SAFETY: a stretch lies within the planes and within the copy.
                        unsafe { copy_matrix(arch, size_of::<T>(), to, from, shape) };
                    }
                }
            }
        }
        Ok(Self { layouts, pitch, values })
    }

    pub fn row_len(&self) -> usize {
        self.layouts[1].len() * self.pitch
    }

    /// Where tap 0 reads for an output, which counts from the block's first.
    pub fn first_tap<T>(&mut self, [image, row, column]: [usize; 3]) -> *const T {
        let [down, across] = self.layouts;
        let at = (image * down.len() + row * down.output_step) * self.row_len()
            + column * across.output_step * self.pitch;
        self.values.as_mut_ptr::<T>().wrapping_add(at)
    }
}

/// Takes blocks of pixels to the planes of the result.
pub(super) struct PixelWriter<'a, T> {
    conv: &'a Convolution<'a, T>,
    writer: Writer<'a, T>,
    planes: Scratch,
    capacity: usize,
}

impl<'a, T: Float> PixelWriter<'a, T> {
    /// For blocks that have up to `area` pixels of an image.
    pub fn new(conv: &'a Convolution<'a, T>, area: usize) -> Result<Self> {
        let capacity = EPILOGUE.max(LANES * area);
        let (writer, planes) = (Writer::new(&conv.target, capacity)?, Scratch::new::<T>(capacity)?);
        Ok(Self { conv, writer, planes, capacity })
    }

    /// The planes of `image` for `filters`, which count through all the groups.
    fn planes(&self, image: usize, filters: &Range<usize>) -> Range<usize> {
        let first = image * self.conv.sizes.groups * self.conv.sizes.filters;
        first + filters.start..first + filters.end
    }

    /// Adds to `ahead` the memory that [`write`](Self::write) will need.
    pub fn foresee(&self, block: &Block, filters: Range<usize>, ahead: &mut Lookahead) {
        for image in block.planes.clone().rev() {
            self.writer
                .foresee(&Block { planes: self.planes(image, &filters), ..block.clone() }, ahead);
        }
    }

    /// Writes `pixels`, which has a row of `filters` for each output of `block`.
    ///
    /// # Safety
    /// Those must be within the result, and be this thread's alone.
    pub unsafe fn write(&mut self, block: &Block, filters: Range<usize>, pixels: Rows<T>) {
        let (arch, planes) = (self.conv.target.context.arch, self.planes.as_mut_ptr::<T>());
        // Parts of rows are not neighbours in the result.
        let is_whole = block.columns.len() == self.conv.target.lines[1].outputs;
        let height = if is_whole { block.rows.len() } else { 1 };
        let area = height * block.columns.len();
        let (at_once, mut done) = (self.capacity / area / LANES * LANES, 0);
        for image in block.planes.clone() {
            for row in block.rows.clone().step_by(height) {
                for first in filters.clone().step_by(at_once) {
                    let some = first..filters.end.min(first + at_once);
                    let from = Strided::new(
                        pixels.from(done, first - filters.start).start,
                        1,
                        pixels.pitch,
                    );
                    let part = Block {
                        planes: self.planes(image, &some),
                        rows: row..row + height,
                        columns: block.columns.clone(),
                    };
                    // SAFETY: passed on from the caller, and the part fits the capacity.
                    unsafe {
                        copy_matrix(
                            arch,
                            size_of::<T>(),
                            Strided::row_major(planes, area),
                            from,
                            [some.len(), area],
                        );
                        self.writer.write(&part, planes);
                    }
                }
                done += area;
            }
        }
    }
}
