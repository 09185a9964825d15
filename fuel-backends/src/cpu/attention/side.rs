//! The keys or the values of a head, as the right side of a product.

use std::slice;

use fuel_core::Result;
use pulp::Arch;

use crate::cpu::{
    gemm::{self, Float, Matrix, Panels, Rows, STEPS_PER_TURN, STRIP, Widths, even_parts, vector},
    lookahead::{Area, Intent, Lookahead},
    memory::Scratch,
    simd::vectorized,
};

/// The tokens of a streamed matrix that are packed at once: whole panels, in the first cache.
const CHUNK: usize = 64;

/// The chunks between the one in use and the one being fetched.
const LEAD: usize = 2;

/// How a side is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// Where it lies, by one query.
    InPlace,
    /// Once, by a few queries. Memory sets the speed, so it is packed as it arrives.
    Streamed { token_axis: usize },
    /// From a pack that serves all the queries.
    Packed,
}

pub(super) struct Side<T> {
    shape: [usize; 2],
    reading: Reading,
    room: Scratch,
    packed: Option<(*mut u8, Panels<T>)>,
    /// Of the packed matrix, once it has been asked.
    is_finite: Option<bool>,
}

impl<T: Float> Side<T> {
    pub fn new(widths: Widths, shape: [usize; 2], reading: Reading) -> Result<Self> {
        let mut at_once = shape;
        match reading {
            Reading::InPlace => at_once = [0, 0],
            Reading::Streamed { token_axis } => at_once[token_axis] = CHUNK,
            Reading::Packed => {}
        }
        let room = Scratch::new::<T>(Panels::<T>::room(widths, at_once))?;
        Ok(Self { shape, reading, room, packed: None, is_finite: None })
    }

    /// Sets `rows` rows of `result`, which are padded to whole vectors, to `left × matrix`. Only the
    /// first `nonzero` columns of `left` may be other than zero.
    ///
    /// # Safety
    /// The three matrices must be that large.
    pub unsafe fn multiply(
        &mut self,
        arch: Arch,
        left: Rows<T>,
        [rows, nonzero]: [usize; 2],
        matrix: Matrix,
        result: Rows<T>,
        ahead: &mut Lookahead,
    ) {
        let [depth, columns] = self.shape;
        let product = Product { arch, left, rows, result };
        // SAFETY: passed on from the caller, and the room was made for this shape and reading.
        unsafe {
            match self.reading {
                Reading::InPlace => {
                    let results = slice::from_raw_parts_mut(result.start, columns);
                    vector::multiply(
                        arch,
                        slice::from_raw_parts(left.start, depth),
                        matrix,
                        results,
                    )
                }
                Reading::Streamed { token_axis } => self.stream(product, matrix, token_axis),
                Reading::Packed => {
                    let panels = self.pack(arch, matrix);
                    // Zero times an infinity is NaN, so only finite values can be passed over.
                    let end = if nonzero < depth && self.is_finite(arch, panels) {
                        nonzero
                    } else {
                        depth
                    };
                    product.add(panels, [0, 0], depth, end, ahead);
                }
            }
        }
    }

    unsafe fn stream(&mut self, product: Product<T>, matrix: Matrix, token_axis: usize) {
        let (whole, mut ahead) = (self.shape, Lookahead::new());
        let tokens = |first: usize, count: usize| {
            let (mut corner, mut shape) = ([0, 0], whole);
            corner[token_axis] = first;
            shape[token_axis] = count.min(whole[token_axis].saturating_sub(first));
            (corner, matrix.from(corner[0], corner[1]), shape)
        };
        let fetch = |ahead: &mut Lookahead, first, count, turns| {
            let (_, part, shape) = tokens(first, count);
            ahead.clear();
            ahead
                .push(if shape.contains(&0) { Area::NONE } else { part.area(shape) }, Intent::Read);
            ahead.spread_over(turns);
        };
        fetch(&mut ahead, 0, LEAD * CHUNK, 1);
        ahead.turn();
        for first in (0..whole[token_axis]).step_by(CHUNK) {
            let (corner, part, shape) = tokens(first, CHUNK);
            fetch(&mut ahead, first + LEAD * CHUNK, CHUNK, shape[0] / STEPS_PER_TURN);
            // SAFETY: the chunk is within the three matrices, and fits the room.
            unsafe {
                let panels = part.pack(product.arch, self.room.as_mut_ptr(), shape);
                product.add(panels, corner, shape[0], shape[0], &mut ahead);
            }
        }
    }

    unsafe fn pack(&mut self, arch: Arch, matrix: Matrix) -> Panels<T> {
        let panels = match self.packed {
            Some((start, panels)) if start == matrix.at.start => panels,
            _ => {
                self.is_finite = None;
                // SAFETY: the caller vouches for the matrix, and the room fits it.
                unsafe { matrix.pack(arch, self.room.as_mut_ptr(), self.shape) }
            }
        };
        self.packed = Some((matrix.at.start, panels));
        panels
    }

    fn is_finite(&mut self, arch: Arch, panels: Panels<T>) -> bool {
        let all = &self.room.slice::<T>()[..Panels::<T>::room(panels.widths, self.shape)];
        *self.is_finite.get_or_insert_with(|| {
            vectorized!(
                arch,
                all.iter().fold(true, |finite, &x| finite & (x * T::zeroed() == T::zeroed()))
            )
        })
    }
}

#[derive(Clone, Copy)]
struct Product<T> {
    arch: Arch,
    left: Rows<T>,
    rows: usize,
    result: Rows<T>,
}

impl<T: Float> Product<T> {
    /// Adds the terms of `panels`, which have `depth` rows of the right matrix from `corner` on, up
    /// to their row `end`.
    unsafe fn add(
        self,
        panels: Panels<T>,
        [row, column]: [usize; 2],
        depth: usize,
        end: usize,
        ahead: &mut Lookahead,
    ) {
        for part in even_parts(depth, gemm::MAX_DEPTH).take_while(|part| part.start < end) {
            let (terms, panels) =
                (row + part.start..row + end.min(part.end), panels.from(part.start));
            for strip in even_parts(self.rows, STRIP) {
                let (left, result) = (
                    self.left.from(strip.start, terms.start),
                    self.result.from(strip.start, column),
                );
                // SAFETY: the caller vouches for the three matrices.
                unsafe {
                    panels.multiply(self.arch, left, strip.len(), terms.clone(), result, ahead)
                };
            }
        }
    }
}
