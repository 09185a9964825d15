//! Moves a block between planes and pixels, whose channels are neighbours and so fill vectors.

use std::ops::Range;

use fuel_core::Result;

use super::{
    Convolution,
    blocks::{Block, Writer},
    line::Layout,
};
use crate::cpu::{
    array::Region,
    block::LANES,
    copy::{Strided, copy_matrix},
    gemm::{Float, Rows, even_parts},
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
        let row_len = layouts[1].len().saturating_mul(pitch);
        let image_len = layouts[0].len().saturating_mul(row_len);
        let len = block.planes.len().saturating_mul(image_len);
        let mut values = Scratch::new::<T>(len)?;
        let (room, [_, channel_stride, _, column_stride]) =
            (&mut values.slice::<T>()[..len], conv.planes.strides());
        // Up to here the padding is in place.
        let mut padded = 0;
        for (index, image) in block.planes.clone().enumerate() {
            for rows in layouts[0].stretches() {
                for row in 0..rows.count {
                    for columns in layouts[1].stretches() {
                        let at = index * image_len + (rows.at + row) * row_len + columns.at * pitch;
                        let end = at + columns.count * pitch;
                        room[padded..if pitch > sizes.channels { end } else { at }]
                            .fill(T::zeroed());
                        padded = end;
                        let source_row = rows.source + row * layouts[0].step;
                        let first = [image, group * sizes.channels, source_row, columns.source];
                        let to = Strided::row_major(room[at..].as_mut_ptr(), pitch);
                        let from = Strided::new(
                            conv.planes.from(first).as_ptr(),
                            layouts[1].step * column_stride,
                            channel_stride,
                        );
                        let shape = [columns.count, sizes.channels];
                        // SAFETY: a stretch lies within the planes and within the copy.
                        unsafe { copy_matrix(arch, size_of::<T>(), to, from, shape) };
                    }
                }
            }
        }
        room[padded..].fill(T::zeroed());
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

/// Takes blocks of pixels to the result, and turns them unless that is channels-last too.
pub(super) struct PixelWriter<'a, T> {
    conv: &'a Convolution<'a, T>,
    writer: Writer<'a, T>,
    /// Room for what is turned.
    planes: Option<Scratch>,
    capacity: usize,
}

impl<'a, T: Float> PixelWriter<'a, T> {
    /// For blocks that have up to `area` pixels of an image.
    pub fn new(conv: &'a Convolution<'a, T>, area: usize) -> Result<Self> {
        let turns = conv.target.staged.is_some() || !conv.target.context.is_channels_last;
        let capacity = if turns { EPILOGUE.max(LANES * area) } else { EPILOGUE };
        let planes = turns.then(|| Scratch::new::<T>(capacity)).transpose()?;
        Ok(Self { conv, writer: Writer::new(&conv.target, capacity)?, planes, capacity })
    }

    /// The parts of `block` whose pixels are neighbours in the result: each one's image, first row
    /// and height.
    fn stretches(&self, block: &Block) -> impl DoubleEndedIterator<Item = [usize; 3]> + use<T> {
        let is_whole = block.columns.len() == self.conv.target.lines[1].outputs;
        let (rows, height) = (block.rows.clone(), if is_whole { block.rows.len() } else { 1 });
        let of_image =
            move |image| rows.clone().step_by(height).map(move |row| [image, row, height]);
        block.planes.clone().flat_map(of_image)
    }

    /// A stretch's planes for `filters`, which count through all the groups.
    fn planes(&self, block: &Block, stretch: [usize; 3], filters: &Range<usize>) -> Block {
        let [image, row, height] = stretch;
        let first = image * self.conv.sizes.groups * self.conv.sizes.filters;
        let planes = first + filters.start..first + filters.end;
        Block { planes, rows: row..row + height, columns: block.columns.clone() }
    }

    /// A stretch's positions for `filters`, with the channels last.
    fn pixels(&self, block: &Block, stretch: [usize; 3], filters: &Range<usize>) -> Region {
        let ([image, row, rows], [height, width]) = (stretch, self.conv.target.plane);
        let pitch = self.conv.sizes.groups * self.conv.sizes.filters;
        let start = ((image * height + row) * width + block.columns.start) * pitch + filters.start;
        Region { start, rows: rows * block.columns.len(), columns: filters.len(), pitch }
    }

    /// Adds to `ahead` the memory that [`write`](Self::write) will need.
    pub fn foresee(&self, block: &Block, filters: Range<usize>, ahead: &mut Lookahead) {
        for stretch in self.stretches(block).rev() {
            match self.planes {
                Some(_) => self.writer.foresee(&self.planes(block, stretch, &filters), ahead),
                None => self.writer.machine.foresee(self.pixels(block, stretch, &filters), ahead),
            }
        }
    }

    /// Writes `pixels`, which has a row of `filters` for each output of `block`, and which it may
    /// rearrange. There must be no more filters than [`EPILOGUE`].
    ///
    /// # Safety
    /// Those must be within the result, and be this thread's alone.
    pub unsafe fn write(&mut self, block: &Block, filters: Range<usize>, mut pixels: Rows<T>) {
        for stretch in self.stretches(block) {
            // SAFETY: passed on from the caller.
            unsafe {
                match self.planes.as_mut().map(Scratch::as_mut_ptr) {
                    Some(room) => self.write_turned(block, stretch, &filters, pixels, room),
                    None => self.write_pixels(self.pixels(block, stretch, &filters), pixels),
                }
            }
            pixels = pixels.from(stretch[2] * block.columns.len(), 0);
        }
    }

    unsafe fn write_pixels(&mut self, region: Region, pixels: Rows<T>) {
        let Region { start, rows, columns, pitch } = region;
        for some in even_parts(rows, self.capacity / columns) {
            let (first, values) = (start + some.start * pitch, pixels.from(some.start, 0));
            let shape = [some.len(), columns];
            // SAFETY: passed on from the caller, and the part fits the capacity.
            unsafe {
                self.writer.machine.run_matrix(first, shape, pitch, values.start, values.pitch)
            };
        }
    }

    unsafe fn write_turned(
        &mut self,
        block: &Block,
        stretch: [usize; 3],
        filters: &Range<usize>,
        pixels: Rows<T>,
        room: *mut T,
    ) {
        let (arch, area) = (self.conv.target.context.arch, stretch[2] * block.columns.len());
        let at_once = self.capacity / area / LANES * LANES;
        for first in filters.clone().step_by(at_once) {
            let some = first..filters.end.min(first + at_once);
            let from = Strided::new(pixels.from(0, first - filters.start).start, 1, pixels.pitch);
            let to = Strided::row_major(room, area);
            // SAFETY: passed on from the caller, and the part fits the capacity.
            unsafe {
                copy_matrix(arch, size_of::<T>(), to, from, [some.len(), area]);
                self.writer.write(&self.planes(block, stretch, &some), room);
            }
        }
    }
}
