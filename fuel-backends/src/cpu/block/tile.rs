//! The positions that one run of the code covers, and where an instruction's values for them are.

use super::reduce::BlockShape;
use crate::cpu::{
    array::{Array, Region},
    copy::Strided,
};

/// A line this long is worth a loop of its own, in which operands are used where they lie.
pub(in crate::cpu) const MIN_LINE: usize = 48;

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Tile {
    pub elements: Region,
    /// The same as lines, unless they are too short, and then as one row.
    pub lines: Region,
    /// In a rows kernel, the rows that the elements are in.
    pub rows: Region,
    /// In a rows kernel, how the elements make up those rows.
    pub shape: BlockShape,
    /// In a rows kernel, how far along its row the first element is.
    pub along: usize,
}

impl Tile {
    /// `rows` runs of `columns`, each `pitch` after the one before.
    #[inline]
    pub fn new(start: usize, shape: [usize; 2], pitch: usize) -> Self {
        Self::with_lines_from(MIN_LINE, start, shape, pitch)
    }

    /// [`new`](Self::new), with lines if they have at least `min_line` elements.
    #[inline]
    pub fn with_lines_from(
        min_line: usize,
        start: usize,
        [rows, columns]: [usize; 2],
        pitch: usize,
    ) -> Self {
        let elements = Region::new(start, rows, columns, pitch);
        let lines = match columns >= min_line {
            true => Region { start, rows, columns, pitch },
            false => Region::run(start, rows * columns),
        };
        Self { elements, lines, rows: elements, shape: [rows * columns, 1, 1], along: 0 }
    }

    #[inline]
    pub fn run(start: usize, len: usize) -> Self {
        Self::new(start, [1, len], len)
    }

    #[inline(always)]
    pub(super) fn place(&self, per_row: bool) -> Place<'_> {
        match per_row {
            true => Place { region: &self.rows, lines: &self.rows },
            false => Place { region: &self.elements, lines: &self.lines },
        }
    }
}

/// The positions of one instruction: a tile's elements, or its rows.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub region: &'a Region,
    pub lines: &'a Region,
}

impl Place<'_> {
    #[inline(always)]
    pub fn shape(self) -> [usize; 2] {
        [self.lines.rows, self.lines.columns]
    }

    /// Where `array` has these positions, if they can be used there.
    #[inline(always)]
    pub fn find(self, array: &Array) -> Option<Lanes> {
        if let Some((address, stride)) = array.run(*self.region) {
            return Some(Lanes::flat(address, stride == 0));
        }
        let at = (self.lines.rows > 1).then(|| array.matrix(*self.lines))??;
        let pitch = at.row_stride * array.dtype.size_in_bytes();
        (at.column_stride <= 1).then(|| Lanes::lined(at.start, at.column_stride == 0, pitch))
    }
}

/// Two words, so that it is passed in registers: a wide load of narrow stores would wait for every
/// earlier store, some of which are on their way to memory.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Lanes {
    pub address: *const u8,
    /// The pitch, above two flags.
    layout: usize,
}

// SAFETY: it is only an address; the functions that go through it are unsafe.
unsafe impl Sync for Lanes {}

impl Lanes {
    const UNIFORM: usize = 1;
    const LINED: usize = 2;

    #[inline(always)]
    pub fn flat(address: *const u8, uniform: bool) -> Self {
        Self { address, layout: usize::from(uniform) * Self::UNIFORM }
    }

    #[inline(always)]
    pub fn packed(address: *const u8) -> Self {
        Self::flat(address, false)
    }

    #[inline(always)]
    pub fn lined(address: *const u8, uniform: bool, pitch: usize) -> Self {
        Self { address, layout: pitch << 2 | Self::LINED | Self::flat(address, uniform).layout }
    }

    /// Whether one value stands for a whole line.
    #[inline(always)]
    pub fn is_uniform(self) -> bool {
        self.layout & Self::UNIFORM != 0
    }

    /// Whether the tile's lines have a pitch of their own. If not, the tile is as one line.
    #[inline(always)]
    pub fn is_lined(self) -> bool {
        self.layout & Self::LINED != 0
    }

    /// As lines of `len` elements of `size` bytes.
    #[inline(always)]
    pub fn matrix(self, size: usize, len: usize) -> Strided {
        let row_stride = self.pitch(len * size) >> size.trailing_zeros();
        Strided::new(self.address, row_stride, usize::from(!self.is_uniform()))
    }

    /// The bytes from one line to the next, where a packed line has `line_bytes`.
    #[inline(always)]
    pub fn pitch(self, line_bytes: usize) -> usize {
        if self.layout == 0 { line_bytes } else { self.layout >> 2 }
    }
}
