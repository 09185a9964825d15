//! Logarithms, as ln x = n·ln 2 + ln(1 + f) with 1 + f in [√½, √2).

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use super::horner;

/// ln x, within 1.2 ULP.
///
/// The polynomial has degree 9 and fits ln(1 + f) on [√½ − 1, √2 − 1], its first term fixed at f.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    let (n, f) = split(x);
    with_limits(x, combine(n, f))
}

/// ln(1 + x), within 1.8 ULP, by the polynomial of [`log`].
#[inline(always)]
pub fn log1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    let n = exponent(sum);
    // f = x·2⁻ⁿ + (2⁻ⁿ − 1) keeps the bits of x that the sum rounds away. The cap keeps 2⁻ⁿ normal.
    let f = unscale(x, n) + (unscale(1.0, n.min(126)) - 1.0);
    let y = with_limits(sum, combine(n as f32, f));
    if x == 0.0 { x } else { y }
}

/// Returns n and f such that x = 2ⁿ·(1 + f) exactly, for positive finite x.
#[inline(always)]
pub(super) fn split(x: f32) -> (f32, f32) {
    let subnormal = x < f32::MIN_POSITIVE;
    let normal = if subnormal { x / f32::EPSILON } else { x };
    let n = exponent(normal);
    (n as f32 - if subnormal { 23.0 } else { 0.0 }, unscale(normal, n) - 1.0)
}

/// `y` where x is positive and finite, and otherwise the logarithm of x, which needs no base.
#[inline(always)]
pub(super) fn with_limits(x: f32, y: f32) -> f32 {
    // As a chain, these selects become one class test that takes a dozen integer operations.
    let positive = if x > f32::MAX { x } else { y };
    let other = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { positive } else { other }
}

/// The n that puts a normal x·2⁻ⁿ in [√½, √2).
#[inline(always)]
fn exponent(x: f32) -> i32 {
    x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23
}

/// x·2⁻ⁿ, where n is zero or both x and the result are normal.
#[inline(always)]
fn unscale(x: f32, n: i32) -> f32 {
    f32::from_bits(x.to_bits().wrapping_sub(n.cast_unsigned() << 23))
}

/// n·ln 2 + ln(1 + f).
#[inline(always)]
fn combine(n: f32, f: f32) -> f32 {
    const SERIES: [f32; 8] = [
        -0.4999999,
        0.33333945,
        -0.25001773,
        0.19962235,
        -0.16570395,
        0.149165,
        -0.14307174,
        0.08737681,
    ];
    n.mul_add(LN_2, (f * horner(f, SERIES)).mul_add(f, f))
}
