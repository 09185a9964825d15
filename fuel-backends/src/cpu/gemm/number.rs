//! The types that products are computed in.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fuel_core::WithDType;
use pulp::Simd;

use crate::cpu::math;

/// A type that products are computed in.
pub(in crate::cpu) trait Number: Pod + Send + Sync {
    type Vector<S: Simd>: Pod;

    /// Whether it is the compute type of `BF16`.
    const WIDENS_BF16: bool = false;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn add_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;

    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        size_of::<Self::Vector<S>>() / size_of::<Self>()
    }
}

/// One that is a number by itself too.
pub(in crate::cpu) trait Element: Number {
    fn plus(self, other: Self) -> Self;
    fn times_plus(self, factor: Self, term: Self) -> Self;
}

pub(in crate::cpu) trait Float:
    Element + WithDType + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const NEG_INFINITY: Self;

    fn sub_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn exp_nonpositive(self) -> Self;
    fn recip(self) -> Self;
}

macro_rules! float {
    ($type:ty, $vector:ident, $splat:ident, $add:ident, $sub:ident, $mul:ident, $mul_add:ident, $exp:path) => {
        impl Float for $type {
            const NEG_INFINITY: Self = <$type>::NEG_INFINITY;

            #[inline(always)]
            fn sub_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }

            #[inline(always)]
            fn mul_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }

            #[inline(always)]
            fn exp_nonpositive(self) -> Self {
                $exp(self)
            }

            #[inline(always)]
            fn recip(self) -> Self {
                1.0 / self
            }
        }

        impl Number for $type {
            type Vector<S: Simd> = S::$vector;

            const WIDENS_BF16: bool = size_of::<Self>() == size_of::<f32>();

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn add_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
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
        }

        impl Element for $type {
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

float!(f32, f32s, splat_f32s, add_f32s, sub_f32s, mul_f32s, mul_add_e_f32s, math::exp_nonpositive);
float!(f64, f64s, splat_f64s, add_f64s, sub_f64s, mul_f64s, mul_add_e_f64s, math::double::exp);

impl Number for i64 {
    type Vector<S: Simd> = S::i64s;

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> S::i64s {
        simd.splat_i64s(value)
    }

    #[inline(always)]
    fn add_vectors<S: Simd>(simd: S, a: S::i64s, b: S::i64s) -> S::i64s {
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
}

impl Element for i64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self.wrapping_mul(factor).wrapping_add(term)
    }
}
