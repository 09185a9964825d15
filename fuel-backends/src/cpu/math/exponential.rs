//! Exponentials, as eˣ = 2ⁿ·eʳ with n = round(x / ln 2).

use std::f32::consts::{LN_2, LOG2_E};

use super::{BIAS, LN_2_LOW, ROUND, at_least, horner, power_of_two};

/// eˣ, within 0.9 ULP.
///
/// The polynomial has degree 6 and fits eʳ on |r| ≤ ln 2 / 2, its first two terms fixed at 1 + r.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // The lower clamp gives n = −254, where both factors below are zero. Masked inputs thus never
    // underflow, which is slow on Intel.
    let (mantissa, rounded) = exp_parts(x.clamp(-176.0, 89.0), 2.0 * BIAS);
    // 2ⁿ goes in as two halves, to reach both the subnormals and the top binade.
    let first = (rounded.to_bits() << 22) & 0xff80_0000;
    let second = (rounded.to_bits() << 23).wrapping_sub(first);
    mantissa * f32::from_bits(first) * f32::from_bits(second)
}

/// eˣ for x ≤ 0 or NaN, in 11 operations. Results below the normal range may be zero.
///
/// Within 1.8 ULP for x ≥ −1 and 4.7 below. A one-word ln 2 causes the growth, which is a tenth of
/// what rounding `score − max` already costs a softmax. The polynomial has degree 5 and fits eʳ
/// on |r| ≤ ln 2 / 2, its constant term fixed at 1.
#[inline(always)]
pub fn exp_nonpositive(x: f32) -> f32 {
    // The clamp gives n = −127, whose scale is zero.
    let x = at_least(x, -88.0);
    let rounded = x.mul_add(LOG2_E, ROUND + BIAS);
    let r = (rounded - (ROUND + BIAS)).mul_add(-LN_2, x);
    horner(r, [1.0, 0.99999946, 0.49999145, 0.16668174, 0.041898537, 0.008262642])
        * power_of_two(rounded)
}

/// eˣ − 1, within 1.3 ULP.
///
/// The polynomial has degree 6 and fits eʳ − 1 on |r| ≤ ln 2 / 2, its first term fixed at r.
#[inline(always)]
pub fn expm1(x: f32) -> f32 {
    // Half the result is computed, since 2ⁿ itself overflows at n = 128.
    let doubled = 2.0 * scaled_expm1(x.clamp(-20.0, 89.0), -1);
    // Halving would lose a subnormal's last bit, and the sum loses the sign of zero.
    if x.abs() < f32::EPSILON / 4.0 { x } else { doubled }
}

/// Returns eʳ, and `ROUND + bias + n` for [`power_of_two`].
#[inline(always)]
pub(super) fn exp_parts(x: f32, bias: f32) -> (f32, f32) {
    let rounded = x.mul_add(LOG2_E, ROUND + bias);
    let n = rounded - (ROUND + bias);
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2, x));
    (horner(r, [1.0, 1.0, 0.4999999, 0.16666521, 0.041668896, 0.00836868, 0.001378896]), rounded)
}

/// (eˣ − 1)·2^`shift`, where 2^(n + `shift`) is a normal number.
#[inline(always)]
pub(super) fn scaled_expm1(x: f32, shift: i8) -> f32 {
    let offset = ROUND + BIAS + f32::from(shift);
    let rounded = x.mul_add(LOG2_E, offset);
    let n = rounded - offset;
    // r is exact; the low word of ln 2 joins the small terms instead of rounding it.
    let r = n.mul_add(-LN_2, x);
    let low = n * -LN_2_LOW;
    let series = horner(r, [0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646]);
    let tail = r.mul_add(r.mul_add(series, low), low);
    let scale = power_of_two(rounded);
    scale.mul_add(tail, scale.mul_add(r, scale - power_of_two(offset)))
}

/// Splits 2^(a·b) into 2ᶠ and `ROUND + bias + n`, without rounding the product.
///
/// The polynomial has degree 5 and fits 2ᶠ on |f| ≤ ½, its constant term fixed at 1.
#[inline(always)]
pub(super) fn exp2_parts(a: f32, b: f32, bias: f32) -> (f32, f32) {
    #[expect(clippy::approx_constant, reason = "a fitted value, near ln 2 but not equal to it")]
    const LINEAR: f32 = 0.693147;
    let rounded = a.mul_add(b, ROUND + bias);
    let f = a.mul_add(b, (ROUND + bias) - rounded);
    (horner(f, [1.0, LINEAR, 0.24022247, 0.055507112, 0.009671294, 0.0013269407]), rounded)
}
