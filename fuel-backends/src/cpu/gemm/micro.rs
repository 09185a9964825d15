//! The micro-kernel: a few rows of the left matrix times one panel of the right, in registers.

use pulp::{Arch, Simd, WithSimd};

use super::Number;
use crate::cpu::lookahead::Lookahead;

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
    pub right: *const T,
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
        arch.dispatch(Checked(self, ahead));
    }

    /// Multiplies by the first `VECTORS` vectors, and moves on to the next panel.
    #[inline(always)]
    unsafe fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        ahead: &mut Lookahead,
    ) {
        let mut totals = [[T::splat(simd, T::zeroed()); VECTORS]; ROWS];
        let Strip { starts, runs, len, .. } = *self.left;
        // SAFETY: all offsets are within the sizes that the caller of `run` vouches for.
        unsafe {
            for &[mut at, first_row] in runs {
                let mut right = self.right.add(first_row.wrapping_mul(self.right_pitch));
                macro_rules! steps {
                    ($count:expr) => {
                        for _ in 0..$count {
                            let columns = right.cast::<[T::Vector<S>; VECTORS]>().read_unaligned();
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
                            (at, right) =
                                (at.wrapping_add(1), right.wrapping_add(self.right_pitch));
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
        self.right = self.right.wrapping_add(self.panel_stride);
        self.result = self.result.cast::<T::Vector<S>>().wrapping_add(VECTORS).cast();
        self.vectors = self.vectors.wrapping_sub(VECTORS);
    }

    #[inline(always)]
    unsafe fn panels<S: Simd, const ROWS: usize>(mut self, simd: S, ahead: &mut Lookahead) {
        loop {
            // SAFETY: passed on from the caller.
            unsafe {
                match self.vectors.min(S::REGISTER_COUNT / 8) {
                    0 => return,
                    1 => self.panel::<S, ROWS, 1>(simd, ahead),
                    2 => self.panel::<S, ROWS, 2>(simd, ahead),
                    3 => self.panel::<S, ROWS, 3>(simd, ahead),
                    _ => self.panel::<S, ROWS, 4>(simd, ahead),
                }
            }
        }
    }
}

/// Made only by [`Micro::run`], whose caller vouches for it.
struct Checked<'a, T>(&'a Micro<'a, T>, &'a mut Lookahead);

impl<T: Number> WithSimd for Checked<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (micro, ahead) = (*self.0, self.1);
        // SAFETY: see the type's comment.
        unsafe {
            match micro.left.rows {
                6 => micro.panels::<S, 6>(simd, ahead),
                5 => micro.panels::<S, 5>(simd, ahead),
                4 => micro.panels::<S, 4>(simd, ahead),
                3 => micro.panels::<S, 3>(simd, ahead),
                2 => micro.panels::<S, 2>(simd, ahead),
                _ => micro.panels::<S, 1>(simd, ahead),
            }
        }
    }
}
