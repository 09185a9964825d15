//! The micro-kernel: a few rows of the left matrix times one panel of the right, in registers.

use bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};

use super::Number;
use crate::cpu::{block::LANES, halves::bf16_to_f32, lookahead::Lookahead};

/// The rows in a strip. With four vectors across, 24 of 32 registers accumulate; with two, 12 of 16.
pub(in crate::cpu) const STRIP: usize = 6;

/// The steps of the depth between two turns of prefetching.
pub(in crate::cpu) const STEPS_PER_TURN: usize = 8;

/// The sizes, in elements, that the micro-kernel has at one SIMD level.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Widths {
    pub vector: usize,
    pub panel: usize,
}

impl Widths {
    pub fn of<T: Number>(arch: Arch) -> Self {
        struct Measure<T>(std::marker::PhantomData<T>);

        impl<T: Number> WithSimd for Measure<T> {
            type Output = Widths;

            fn with_simd<S: Simd>(self, _: S) -> Widths {
                let vector = T::lanes::<S>();
                Widths { vector, panel: vector * S::REGISTER_COUNT / 8 }
            }
        }

        arch.dispatch(Measure::<T>(std::marker::PhantomData))
    }
}

/// Up to [`STRIP`] rows of the left matrix, each made of runs of `len` neighbours.
pub(in crate::cpu) struct Strip<'a, T> {
    pub starts: [*const T; STRIP],
    pub rows: usize,
    /// Where each run starts in a row, and in the rows of the right matrix.
    pub runs: &'a [[usize; 2]],
    pub len: usize,
}

/// `left × [depth, vectors]` into `result`. Pitches count elements.
#[derive(Clone, Copy)]
pub(super) struct Micro<'a, T> {
    pub left: &'a Strip<'a, T>,
    pub right: *const u8,
    /// Whether `right` has `BF16`, which is then widened in registers, and not `T`.
    pub is_bf16: bool,
    pub right_pitch: usize,
    pub panel_stride: usize,
    pub result: *mut T,
    pub result_pitch: usize,
    /// Across all the panels.
    pub vectors: usize,
    /// Whether to add to what `result` holds.
    pub accumulate: bool,
}

impl<T: Number> Micro<'_, T> {
    /// # Safety
    /// The three matrices must be as large as the fields say, in whole vectors, with at most
    /// [`STRIP`] rows.
    #[inline]
    pub unsafe fn run(&self, arch: Arch, ahead: &mut Lookahead) {
        if const { T::WIDENS_BF16 } && self.is_bf16 {
            return arch.dispatch(Checked::<T, true>(self, ahead));
        }
        arch.dispatch(Checked::<T, false>(self, ahead));
    }

    /// Multiplies by the first `VECTORS` vectors, and moves on to the next panel.
    #[inline(always)]
    unsafe fn panel<S: Simd, const BF16: bool, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        ahead: &mut Lookahead,
    ) {
        let mut totals = [[T::splat(simd, T::zeroed()); VECTORS]; ROWS];
        let Strip { starts, runs, len, .. } = *self.left;
        let size = if BF16 { size_of::<u16>() } else { size_of::<T>() };
        let row_bytes = self.right_pitch.wrapping_mul(size);
        // SAFETY: all offsets are within the sizes that the caller of `run` vouches for.
        unsafe {
            for &[mut at, first_row] in runs {
                let mut right = self.right.add(first_row.wrapping_mul(row_bytes));
                macro_rules! steps {
                    ($count:expr) => {
                        for _ in 0..$count {
                            let columns = read_row::<T, S, BF16, VECTORS>(right);
                            for row in 0..ROWS {
                                let factor = T::splat(simd, *starts[row].add(at));
                                for vector in 0..VECTORS {
                                    totals[row][vector] = T::mul_add(
                                        simd,
                                        factor,
                                        columns[vector],
                                        totals[row][vector],
                                    );
                                }
                            }
                            (at, right) = (at.wrapping_add(1), right.wrapping_add(row_bytes));
                        }
                    };
                }
                for _ in 0..len / STEPS_PER_TURN {
                    ahead.turn();
                    steps!(STEPS_PER_TURN);
                }
                steps!(len % STEPS_PER_TURN);
            }
            for (row, totals) in totals.into_iter().enumerate() {
                let result =
                    self.result.add(row.wrapping_mul(self.result_pitch)).cast::<T::Vector<S>>();
                for (vector, total) in totals.into_iter().enumerate() {
                    let result = result.add(vector);
                    result.write_unaligned(if self.accumulate {
                        T::add_vectors(simd, result.read_unaligned(), total)
                    } else {
                        total
                    });
                }
            }
        }
        self.right = self.right.wrapping_add(self.panel_stride.wrapping_mul(size));
        self.result = self.result.cast::<T::Vector<S>>().wrapping_add(VECTORS).cast();
        self.vectors = self.vectors.wrapping_sub(VECTORS);
    }

    #[inline(always)]
    unsafe fn panels<S: Simd, const BF16: bool, const ROWS: usize>(
        mut self,
        simd: S,
        ahead: &mut Lookahead,
    ) {
        loop {
            // SAFETY: passed on from the caller.
            unsafe {
                match self.vectors.min(S::REGISTER_COUNT / 8) {
                    0 => return,
                    1 => self.panel::<S, BF16, ROWS, 1>(simd, ahead),
                    2 => self.panel::<S, BF16, ROWS, 2>(simd, ahead),
                    3 => self.panel::<S, BF16, ROWS, 3>(simd, ahead),
                    _ => self.panel::<S, BF16, ROWS, 4>(simd, ahead),
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn read_row<T: Number, S: Simd, const BF16: bool, const VECTORS: usize>(
    row: *const u8,
) -> [T::Vector<S>; VECTORS] {
    // SAFETY: the caller vouches for as many elements as the vectors have.
    unsafe {
        if !BF16 {
            return row.cast::<[T::Vector<S>; VECTORS]>().read_unaligned();
        }
        let mut vectors = [T::Vector::<S>::zeroed(); VECTORS];
        for (index, vector) in vectors.iter_mut().enumerate() {
            let (mut bits, lanes) = ([0u16; LANES], T::lanes::<S>());
            bits.as_mut_ptr().copy_from_nonoverlapping(row.cast::<u16>().add(index * lanes), lanes);
            *vector = std::mem::transmute_copy(&bits.map(bf16_to_f32));
        }
        vectors
    }
}

/// Made only by [`Micro::run`], whose caller vouches for it.
struct Checked<'a, T, const BF16: bool>(&'a Micro<'a, T>, &'a mut Lookahead);

impl<T: Number, const BF16: bool> WithSimd for Checked<'_, T, BF16> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (micro, ahead) = (*self.0, self.1);
        // SAFETY: see the type's comment.
        unsafe {
            match micro.left.rows {
                6 => micro.panels::<S, BF16, 6>(simd, ahead),
                5 => micro.panels::<S, BF16, 5>(simd, ahead),
                4 => micro.panels::<S, BF16, 4>(simd, ahead),
                3 => micro.panels::<S, BF16, 3>(simd, ahead),
                2 => micro.panels::<S, BF16, 2>(simd, ahead),
                _ => micro.panels::<S, BF16, 1>(simd, ahead),
            }
        }
    }
}
