//! Elementary functions that the compiler vectorises.
//!
//! Each is branch-free scalar code, so a plain loop over one becomes full-width vector code once
//! it is inlined into `pulp::Arch::dispatch`. Every operation is correctly rounded and fusion is
//! explicit, so all SIMD levels give the same bits, NaN payloads aside.
//!
//! To stay vectorisable they avoid tables, library calls and float-to-integer `as` casts, which
//! saturate. Clamps are comparisons rather than `min` and `max`: those drop NaN and cost more.
//!
//! Errors are in units in the last place (ULP) of the exact result. The bounds of the unary
//! `f32` functions hold for every input; those of [`pow`] and [`double`] come from samples.
//!
//! Outside [`double`], a polynomial is a minimax fit by Lawson's reweighted least squares. Each
//! `f32` coefficient, lowest first, is rounded before the rest are fitted again.

mod activation;
pub mod double;
mod exponential;
mod logarithm;
mod power;
#[cfg(test)]
mod tests;
mod trig;

pub use activation::{erf, gelu_erf, gelu_tanh, sigmoid, silu, tanh};
pub use exponential::{exp, exp_nonpositive, expm1};
pub use logarithm::{log, log1p};
pub use power::pow;
pub use trig::{cos_slice, sin_cos_turns, sin_slice};

/// Adding this to a value below 2²² in size rounds it to an integer, which is then also held in
/// the low bits of the sum.
const ROUND: f32 = (3 << 22) as f32;

/// The bias of an `f32` exponent field.
const BIAS: f32 = 127.0;

/// ln 2 − `f32::consts::LN_2`.
const LN_2_LOW: f32 = -1.9046542e-9;

/// Evaluates a polynomial whose coefficients are given lowest first.
#[inline(always)]
fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    let mut i = N - 1;
    while i > 0 {
        i = i.wrapping_sub(1);
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

/// The power of two whose exponent field is the integer in `rounded` (see [`ROUND`]). A field of
/// 0 gives zero and one of 255 infinity, so a clamp on the input is all that saturation takes.
#[inline(always)]
fn power_of_two(rounded: f32) -> f32 {
    f32::from_bits(rounded.to_bits() << 23)
}

/// The smaller of `x` and `limit`, keeping a NaN in `x`.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

/// The larger of `x` and `limit`, keeping a NaN in `x`.
#[inline(always)]
fn at_least(x: f32, limit: f32) -> f32 {
    if x < limit { limit } else { x }
}
