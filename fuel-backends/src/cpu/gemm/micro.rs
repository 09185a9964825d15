//! The micro-kernel: a few rows of the left matrix times one panel of the right, in registers.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

use crate::cpu::lookahead::Lookahead;

/// The rows in a strip. With four vectors across, 24 of 32 registers accumulate; with two, 12 of 16.
pub(in crate::cpu) const STRIP: usize = 6;

/// The steps of the depth between two turns of prefetching.
pub(super) const STEPS_PER_TURN: usize = 8;

/// A type that products are computed in.
pub(in crate::cpu) trait Number: Pod + Send + Sync {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn plus(self, other: Self) -> Self;
    fn times_plus(self, factor: Self, term: Self) -> Self;
}

macro_rules! float {
    ($type:ty, $vector:ident, $splat:ident, $add:ident, $mul_add:ident) => {
        impl Number for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn add<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(
                simd: S,
                a: S::$vector,
                b: S::$vector,
                c: S::$vector,
            ) -> S::$vector {
                simd.$mul_add(a, b, c)
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
        }
    };
}

float!(f32, f32s, splat_f32s, add_f32s, mul_add_e_f32s);
float!(f64, f64s, splat_f64s, add_f64s, mul_add_e_f64s);

impl Number for i64 {
    type Vector<S: Simd> = S::i64s;

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> S::i64s {
        simd.splat_i64s(value)
    }

    #[inline(always)]
    fn add<S: Simd>(simd: S, a: S::i64s, b: S::i64s) -> S::i64s {
        simd.add_i64s(a, b)
    }

    #[inline(always)]
    fn mul_add<S: Simd>(_: S, a: S::i64s, b: S::i64s, mut c: S::i64s) -> S::i64s {
        use bytemuck::{bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
        let factors = cast_slice::<_, i64>(bytes_of(&a)).iter().zip(cast_slice(bytes_of(&b)));
        for (total, (&a, &b)) in cast_slice_mut(bytes_of_mut(&mut c)).iter_mut().zip(factors) {
            *total = a.times_plus(b, *total);
        }
        c
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self.wrapping_mul(factor).wrapping_add(term)
    }
}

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
                let vector = size_of::<T::Vector<S>>() / size_of::<T>();
                Widths { vector, panel: vector * S::REGISTER_COUNT / 8 }
            }
        }

        arch.dispatch(Measure::<T>(std::marker::PhantomData))
    }
}

/// `[rows, depth] × [depth, vectors]` into `result`. Pitches count elements.
#[derive(Clone, Copy)]
pub(super) struct Micro<T> {
    pub left: *const T,
    pub left_pitch: usize,
    pub right: *const T,
    pub right_pitch: usize,
    pub panel_stride: usize,
    pub result: *mut T,
    pub result_pitch: usize,
    pub rows: usize,
    /// Across all the panels.
    pub vectors: usize,
    pub depth: usize,
    /// Whether to add to what `result` holds.
    pub accumulate: bool,
}

impl<T: Number> Micro<T> {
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
        let (mut left, mut right) = (self.left, self.right);
        // SAFETY: all offsets are within the sizes that the caller of `run` vouches for.
        unsafe {
            macro_rules! steps {
                ($count:expr) => {
                    for _ in 0..$count {
                        let columns = right.cast::<[T::Vector<S>; VECTORS]>().read_unaligned();
                        for row in 0..ROWS {
                            let factor =
                                T::splat(simd, *left.add(row.wrapping_mul(self.left_pitch)));
                            for vector in 0..VECTORS {
                                totals[row][vector] =
                                    T::mul_add(simd, factor, columns[vector], totals[row][vector]);
                            }
                        }
                        (left, right) =
                            (left.wrapping_add(1), right.wrapping_add(self.right_pitch));
                    }
                };
            }
            for _ in 0..self.depth / STEPS_PER_TURN {
                ahead.turn();
                steps!(STEPS_PER_TURN);
            }
            steps!(self.depth % STEPS_PER_TURN);
            for (row, totals) in totals.into_iter().enumerate() {
                let result =
                    self.result.add(row.wrapping_mul(self.result_pitch)).cast::<T::Vector<S>>();
                for (vector, total) in totals.into_iter().enumerate() {
                    let result = result.add(vector);
                    result.write_unaligned(if self.accumulate {
                        T::add(simd, result.read_unaligned(), total)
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
struct Checked<'a, T>(&'a Micro<T>, &'a mut Lookahead);

impl<T: Number> WithSimd for Checked<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (micro, ahead) = (*self.0, self.1);
        // SAFETY: see the type's comment.
        unsafe {
            match micro.rows {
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
