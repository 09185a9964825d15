//! Sine and cosine, from the angle's nearest quarter turn n and the remainder r.
//!
//! The polynomials fit sin r with degree 7 and cos r with degree 8, their first terms fixed at r
//! and 1. They cover |r| ≤ 0.83 rather than π/4, since n can be one off for a large angle.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2};

use super::{ROUND, horner};

/// The largest |x| that [`sin`] and [`cos`] take: 2²⁰.
pub const TRIG_LIMIT: f32 = 1_048_576.0;

/// π/2 as a sum of three words.
const QUARTER_TURN: [f32; 3] = [FRAC_PI_2, -4.371139e-8, -1.7151245e-15];

/// sin x for |x| ≤ [`TRIG_LIMIT`], within 1.7 ULP. Larger finite angles need [`sin_slice`].
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    // Reducing x itself would lose the sign of zero.
    let (r, n) = reduce(x.abs());
    flip_sign(sin_in_quadrant(r, n), x.to_bits())
}

/// cos x for |x| ≤ [`TRIG_LIMIT`], within 1.9 ULP. Larger finite angles need [`cos_slice`].
#[inline(always)]
pub fn cos(x: f32) -> f32 {
    let (r, n) = reduce(x);
    sin_in_quadrant(r, n.wrapping_add(1))
}

/// Writes the sine of each of `xs`, of any size: [`sin`] up to [`TRIG_LIMIT`], `f32::sin` beyond.
#[inline(always)]
pub fn sin_slice(out: &mut [f32], xs: &[f32]) {
    let mut any_large = false;
    for (o, &x) in out.iter_mut().zip(xs) {
        *o = sin(x);
        any_large |= x.abs() > TRIG_LIMIT;
    }
    if any_large {
        repair(out, xs, f32::sin);
    }
}

/// Writes the cosine of each of `xs`, of any size: [`cos`] up to [`TRIG_LIMIT`], `f32::cos` beyond.
#[inline(always)]
pub fn cos_slice(out: &mut [f32], xs: &[f32]) {
    let mut any_large = false;
    for (o, &x) in out.iter_mut().zip(xs) {
        *o = cos(x);
        any_large |= x.abs() > TRIG_LIMIT;
    }
    if any_large {
        repair(out, xs, f32::cos);
    }
}

/// The sine and cosine of 2πu for u in [0, 1), each within 1.6 ULP.
#[inline(always)]
pub fn sin_cos_turns(u: f32) -> (f32, f32) {
    let rounded = u.mul_add(4.0, ROUND);
    let quarters = u.mul_add(4.0, ROUND - rounded);
    let r = quarters.mul_add(QUARTER_TURN[0], quarters * QUARTER_TURN[1]);
    let n = rounded.to_bits();
    (sin_in_quadrant(r, n), sin_in_quadrant(r, n.wrapping_add(1)))
}

#[cold]
fn repair(out: &mut [f32], xs: &[f32], exact: fn(f32) -> f32) {
    for (o, &x) in out.iter_mut().zip(xs) {
        if x.abs() > TRIG_LIMIT {
            *o = exact(x);
        }
    }
}

/// Returns r = x − n·π/2, and an integer whose low bits are n.
#[inline(always)]
fn reduce(x: f32) -> (f32, u32) {
    let rounded = x.mul_add(FRAC_2_PI, ROUND);
    let minus_n = ROUND - rounded;
    let [high, middle, low] = QUARTER_TURN;
    (minus_n.mul_add(low, minus_n.mul_add(middle, minus_n.mul_add(high, x))), rounded.to_bits())
}

/// sin(r + n·π/2).
#[inline(always)]
fn sin_in_quadrant(r: f32, n: u32) -> f32 {
    let square = r * r;
    let sine = (square * horner(square, [-0.1666665, 0.008331838, -0.00019473334])).mul_add(r, r);
    let cosine = horner(square, [1.0, -0.5, 0.041666638, -0.0013886951, 2.4392224e-5]);
    flip_sign(if n & 1 == 0 { sine } else { cosine }, n << 30)
}

/// Negates `x` if the top bit of `bits` is set.
#[inline(always)]
fn flip_sign(x: f32, bits: u32) -> f32 {
    f32::from_bits(x.to_bits() ^ (bits & (1 << 31)))
}
