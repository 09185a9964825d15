//! `f64` functions, by the same methods as their `f32` namesakes.
//!
//! The polynomials interpolate their targets at Chebyshev nodes, in 50-digit arithmetic.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this to a value below 2⁵¹ in size rounds it to an integer, which is then also held in
/// the low bits of the sum.
pub(super) const ROUND: f64 = (3u64 << 51) as f64;

/// The bias of an `f64` exponent field.
pub(super) const BIAS: f64 = 1023.0;

/// ln 2 − `f64::consts::LN_2`.
const LN_2_LOW: f64 = 2.3190468138462996e-17;

const EXP_SERIES: [f64; 10] = [
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662404,
    0.008333333333330055,
    0.0013888888917258759,
    0.00019841269863088255,
    2.4801521225986432e-5,
    2.7557268406190795e-6,
    2.7620121717381933e-7,
    2.51004110820149e-8,
];

const ATANH_SERIES: [f64; 7] = [
    0.666666666666667,
    0.3999999999989945,
    0.28571428626001427,
    0.22222211130560726,
    0.18182889433757515,
    0.15331711346672997,
    0.14616576421644387,
];

/// eˣ, within 1.1 ULP.
///
/// The polynomial has degree 9 and fits (eʳ − 1 − r) / r² on |r| ≤ ln 2 / 2.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // The lower clamp gives n = −2046, where both halves of 2ⁿ are zero and nothing underflows.
    let (mantissa, rounded) = exp_parts(x.clamp(-1418.2, 710.0), 2.0 * BIAS);
    let first = (rounded.to_bits() >> 1) << 52;
    let second = (rounded.to_bits() << 52).wrapping_sub(first);
    mantissa * f64::from_bits(first) * f64::from_bits(second)
}

/// ln x, within 1.5 ULP.
///
/// With x = 2ⁿ·(1 + f) and s = f / (2 + f), ln(1 + f) is 2·atanh s. The polynomial has degree 6 in
/// s² and fits (2·atanh s − 2s) / s³ on |s| ≤ 3 − 2√2.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    let subnormal = x < f64::MIN_POSITIVE;
    let bits = (if subnormal { x / f64::EPSILON } else { x }).to_bits();
    // n stays biased and is converted through `ROUND`: AVX2 has no signed 64-bit shift or cast.
    let field = bits.wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let offset = if subnormal { ROUND + BIAS + 52.0 } else { ROUND + BIAS };
    let n = f64::from_bits(ROUND.to_bits() | field) - offset;
    let f = f64::from_bits(bits.wrapping_sub(field << 52).wrapping_add(1f64.to_bits())) - 1.0;

    let s = f / (2.0 + f);
    let square = s * s;
    // Writing 2s as f − s·f confines the division's error to the smaller term.
    let y = n.mul_add(LN_2, s.mul_add(square.mul_add(horner(square, ATANH_SERIES), -f), f));
    let positive = if x > f64::MAX { x } else { y };
    let other = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    if x > 0.0 { positive } else { other }
}

/// tanh x, within 3 ULP, as (e²ˣ − 1) / (e²ˣ + 1) by the polynomial of [`exp`].
#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let (r, rounded) = reduce(2.0 * x.abs().clamp(0.0, 20.0), BIAS);
    let scale = power_of_two(rounded);
    let grown = scale.mul_add((r * horner(r, EXP_SERIES)).mul_add(r, r), scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

/// 1 / (1 + e⁻ˣ), within 3 ULP, by the polynomial of [`exp`].
#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    // Both sides of eˣ / (1 + eˣ) carry a factor of 2⁶⁴, so that only the division can underflow.
    const SHIFTED_BIAS: f64 = BIAS + 64.0;
    // The lower clamp gives n = −1087, whose scale is zero.
    let (mantissa, rounded) = exp_parts(x.clamp(-753.5, 40.0), SHIFTED_BIAS);
    let numerator = mantissa * power_of_two(rounded);
    numerator / (numerator + power_of_two(ROUND + SHIFTED_BIAS))
}

/// Returns eʳ and `ROUND + bias + n`, where eˣ = 2ⁿ·eʳ.
#[inline(always)]
fn exp_parts(x: f64, bias: f64) -> (f64, f64) {
    let (r, rounded) = reduce(x, bias);
    (horner(r, EXP_SERIES).mul_add(r, 1.0).mul_add(r, 1.0), rounded)
}

/// Returns r = x − n·ln 2 and `ROUND + bias + n`.
#[inline(always)]
fn reduce(x: f64, bias: f64) -> (f64, f64) {
    let rounded = x.mul_add(LOG2_E, ROUND + bias);
    let n = rounded - (ROUND + bias);
    (n.mul_add(-LN_2_LOW, n.mul_add(-LN_2, x)), rounded)
}

/// Evaluates a polynomial whose coefficients are given lowest first.
#[inline(always)]
pub(super) fn horner<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    let mut i = N - 1;
    while i > 0 {
        i = i.wrapping_sub(1);
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

/// The power of two whose exponent field is the integer in `rounded` (see [`ROUND`]).
#[inline(always)]
pub(super) fn power_of_two(rounded: f64) -> f64 {
    f64::from_bits(rounded.to_bits() << 52)
}
