//! A launch's operand, addressed by position.

use fuel_core::{DType, View};
use pulp::Arch;

use super::copy::{Strided, copy_matrix};

const NEAR_BYTES: usize = 512 << 10;

/// A rectangle of positions: `rows` runs of `columns`, each `pitch` after the one before.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub start: usize,
    pub rows: usize,
    pub columns: usize,
    pub pitch: usize,
}

impl Region {
    pub fn run(start: usize, len: usize) -> Self {
        Self { start, rows: 1, columns: len, pitch: len }
    }

    pub fn new(start: usize, rows: usize, columns: usize, pitch: usize) -> Self {
        if columns == pitch {
            Self::run(start, rows * columns)
        } else {
            Self { start, rows, columns, pitch }
        }
    }

    pub fn len(self) -> usize {
        self.rows * self.columns
    }

    /// Each row's first position, and where the row starts when the region is packed.
    pub fn row_starts(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows).map(move |row| (self.start + row * self.pitch, row * self.columns))
    }
}

/// The memory and view of an operand. Threads share it, and write to different positions.
pub(super) struct Array {
    memory: *mut u8,
    pub dtype: DType,
    size: usize,
    is_contiguous: bool,
    /// With its axes merged.
    view: View,
    /// The size and stride of the last axis, then of the one before.
    last: (usize, usize),
    second_last: (usize, usize),
    /// Whether it is too large to be found in a core's own caches.
    pub is_far: bool,
}

// SAFETY: an `Array` is only an address; the functions that go through it are unsafe.
unsafe impl Sync for Array {}

impl Array {
    pub fn new(memory: *const u8, dtype: DType, view: &View) -> Self {
        let view = view.coalesced();
        let mut axes = view.axes().rev();
        let (last, second_last) = (axes.next().unwrap_or((1, 1)), axes.next().unwrap_or((1, 0)));
        drop(axes);
        let is_far = (view.span() - view.offset()) * dtype.size_in_bytes() > NEAR_BYTES;
        let (size, is_contiguous) = (dtype.size_in_bytes(), view.rank() <= 1 && last.1 == 1);
        Self {
            memory: memory.cast_mut(),
            dtype,
            size,
            is_contiguous,
            view,
            last,
            second_last,
            is_far,
        }
    }

    /// The length of the last axis, if memory runs along the axis before it.
    pub fn transposed_width(&self) -> Option<usize> {
        (self.last.1 > 1 && self.second_last.1 == 1).then_some(self.last.0)
    }

    /// The length of the stretches that [`run`](Self::run) can serve, unless there is just one.
    pub fn run_length(&self) -> Option<usize> {
        (self.view.rank() > 1 && self.last.1 <= 1).then_some(self.last.0)
    }

    /// Whether it is used where it lies, in stretches that the processor will see as streams.
    pub fn has_long_runs(&self) -> bool {
        self.last.1 <= 1 && (self.view.rank() <= 1 || self.last.0 >= 256)
    }

    /// The address of `position`, and its coordinates on the last two axes.
    #[inline]
    fn seek(&self, position: usize) -> (*mut u8, usize, usize) {
        let (offset, row, column) = match self.view.rank() {
            0 | 1 => (self.view.offset() + position * self.last.1, 0, position),
            2 => {
                let (row, column) = (position / self.last.0, position % self.last.0);
                (self.view.offset() + row * self.second_last.1 + column * self.last.1, row, column)
            }
            _ => {
                let row = position / self.last.0 % self.second_last.0;
                (self.view.locate(position), row, position % self.last.0)
            }
        };
        (self.memory.wrapping_add(offset * self.size), row, column)
    }

    /// The address and stride, 0 or 1, of a region that is one plain stretch of memory.
    #[inline(always)]
    pub fn run(&self, region: Region) -> Option<(*mut u8, usize)> {
        if self.is_contiguous && region.rows == 1 {
            let offset = (self.view.offset() + region.start) * self.size;
            return Some((self.memory.wrapping_add(offset), 1));
        }
        self.strided_run(region.start, region.rows, region.columns)
    }

    fn strided_run(&self, start: usize, rows: usize, columns: usize) -> Option<(*mut u8, usize)> {
        let is_constant = self.view.rank() == 1 && self.last.1 == 0;
        if self.last.1 > 1 || (rows > 1 && !is_constant) || columns > self.last.0 {
            return None;
        }
        let (address, _, column) = self.seek(start);
        (column + columns <= self.last.0).then_some((address, self.last.1))
    }

    /// Where `region` is, if it has the same strides throughout.
    #[inline]
    pub fn matrix(&self, region: Region) -> Option<Strided> {
        let ((width, column_stride), (height, row_stride)) = (self.last, self.second_last);
        let (address, row, column) = self.seek(region.start);
        if column + (region.rows - 1) * region.pitch + region.columns <= width {
            return Some(Strided::new(address, region.pitch * column_stride, column_stride));
        }
        let step = if region.pitch == width { 1 } else { region.pitch / width };
        let fits = step * width == region.pitch
            && column + region.columns <= width
            && row + (region.rows - 1) * step < height;
        fits.then(|| Strided::new(address, step * row_stride, column_stride))
    }

    /// Copies `region` to `packed`, as it is stored.
    ///
    /// # Safety
    /// The region must be within the view, and `packed` must have room for it.
    pub unsafe fn read(&self, arch: Arch, region: Region, packed: *mut u8) {
        let size = self.size;
        // SAFETY: the matrices tile the region.
        self.matrices(region, packed, |own, packed, shape| unsafe {
            copy_matrix(arch, size, packed, own, shape)
        });
    }

    /// Copies `packed`, in the stored dtype, to `region`.
    ///
    /// # Safety
    /// As for [`read`](Self::read), and this thread alone must be using the region.
    pub unsafe fn write(&self, arch: Arch, region: Region, packed: *const u8) {
        let size = self.size;
        // SAFETY: the matrices tile the region.
        self.matrices(region, packed, |own, packed, shape| unsafe {
            copy_matrix(arch, size, own, packed, shape)
        });
    }

    /// Cuts `region` into matrices, and gives each in this array and in `packed`, with its shape.
    #[inline]
    fn matrices(
        &self,
        region: Region,
        packed: *const u8,
        mut each: impl FnMut(Strided, Strided, [usize; 2]),
    ) {
        let ((width, column_stride), (height, row_stride)) = (self.last, self.second_last);
        let size = self.size;
        let mut matrix = |address: *mut u8, row_stride, at: usize, shape: [usize; 2]| {
            let packed = Strided::row_major(packed.wrapping_add(at * size), shape[1]);
            each(Strided::new(address, row_stride, column_stride), packed, shape);
        };
        if let Some(whole) = self.matrix(region) {
            return matrix(whole.start, whole.row_stride, 0, [region.rows, region.columns]);
        }
        for (start, packed_start) in region.row_starts() {
            let mut done = 0;
            while done < region.columns {
                let ((address, row, column), left) =
                    (self.seek(start + done), region.columns - done);
                let shape = match column == 0 && left >= width {
                    true => [(left / width).min(height - row), width],
                    false => [1, left.min(width - column)],
                };
                matrix(address, row_stride, packed_start + done, shape);
                done += shape[0] * shape[1];
            }
        }
    }
}
