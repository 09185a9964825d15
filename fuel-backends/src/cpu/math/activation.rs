//! S-shaped functions and the activations built on them.

use super::exponential::{exp_parts, exp2_parts, scaled_expm1};
use super::{BIAS, ROUND, at_most, horner, power_of_two};

/// From here up the sigmoid rounds to 1.
const SIGMOID_SATURATES: f32 = 20.0;

/// tanh x, within 2.7 ULP, as (e²ˣ − 1) / (e²ˣ + 1) by the polynomial of [`expm1`](super::expm1).
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let grown = scaled_expm1(2.0 * at_most(x.abs(), 10.0), 0);
    (grown / (grown + 2.0)).copysign(x)
}

/// 1 / (1 + e⁻ˣ), within 2.5 ULP, by the polynomial of [`exp`](super::exp).
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let (numerator, denominator) = sigmoid_fraction(x);
    numerator / denominator
}

/// x·sigmoid(x), within 3.4 ULP, by the polynomial of [`exp`](super::exp). NaN at −∞.
#[inline(always)]
pub fn silu(x: f32) -> f32 {
    let (numerator, denominator) = sigmoid_fraction(x);
    // Dividing last keeps full precision where the sigmoid alone is subnormal.
    let y = x * numerator / denominator;
    if x > SIGMOID_SATURATES { x } else { y }
}

/// eˣ and 1 + eˣ, both times 2⁶⁴ so that only the caller's division can underflow.
#[inline(always)]
fn sigmoid_fraction(x: f32) -> (f32, f32) {
    const SHIFTED_BIAS: f32 = BIAS + 64.0;
    // The lower clamp gives n = −191, whose scale is zero.
    let (mantissa, rounded) = exp_parts(x.clamp(-132.4, SIGMOID_SATURATES), SHIFTED_BIAS);
    let numerator = mantissa * power_of_two(rounded);
    (numerator, numerator + power_of_two(ROUND + SHIFTED_BIAS))
}

/// The error function, within 1.2 ULP.
///
/// One polynomial has degree 6 in x² and fits erf(x) / x − 1 on [0, 1]. The other has degree 5 and
/// fits log₂(erfc x) / x on [1, 4], weighted by the error that it causes in erf.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const NEAR: [f32; 7] = [
        0.12837917,
        -0.37612626,
        0.11283579,
        -0.026853347,
        0.005187162,
        -0.0007997853,
        7.806903e-5,
    ];
    const FAR: [f32; 6] =
        [-1.6280462, -0.91733235, -0.15162253, 0.032873407, -0.004592269, 0.00030322754];
    let a = at_most(x.abs(), 4.0);
    let near = a.mul_add(horner(a * a, NEAR), a);
    let (mantissa, rounded) = exp2_parts(a, horner(a, FAR), BIAS);
    let far = mantissa.mul_add(-power_of_two(rounded), 1.0);
    (if a < 1.0 { near } else { far }).copysign(x)
}

/// x·Φ(x), where Φ is the normal distribution function. NaN at −∞.
///
/// Within 3.8 ULP for x ≥ −1, and within 4e-8·|x| below, where it is never positive. The polynomial
/// has degree 7 and fits log₂(2Φ(−a)) / a on [0, 6], weighted by the error that it causes in
/// Φ(−a): relative up to a = 1 and absolute beyond.
#[inline(always)]
pub fn gelu_erf(x: f32) -> f32 {
    const SERIES: [f32; 8] = [
        -1.151106,
        -0.45919967,
        -0.05252727,
        0.0071173566,
        -0.00018674416,
        -0.0001613373,
        3.312204e-5,
        -2.2161992e-6,
    ];
    // The exponent keeps falling past the fitted range, and at the clamp the scale is zero.
    let a = at_most(x.abs(), 10.308);
    let (mantissa, rounded) = exp2_parts(a, horner(a, SERIES), BIAS - 1.0);
    let tail = mantissa * power_of_two(rounded);
    x * if x > 0.0 { 1.0 - tail } else { tail }
}

/// ½x·(1 + tanh u) with u = √(2/π)·(x + 0.044715x³). NaN at −∞.
///
/// Within 3 ULP for x ≥ −1, and within 4e-8·|x| below, where it is never positive. It is computed
/// as x / (1 + e⁻²ᵘ), with a polynomial of degree 5 that fits 2ᶠ on |f| ≤ ½.
#[inline(always)]
pub fn gelu_tanh(x: f32) -> f32 {
    // At the lower clamp the scale is infinite.
    let clamped = x.clamp(-10.061, 8.0);
    // −2u·log₂e / x.
    let slope = (clamped * clamped).mul_add(-0.10294324, -2.3022082);
    let (mantissa, rounded) = exp2_parts(clamped, slope, BIAS);
    x / mantissa.mul_add(power_of_two(rounded), 1.0)
}
