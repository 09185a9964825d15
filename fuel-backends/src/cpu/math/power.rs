//! Powers, as 2^(y·log₂|x|) in `f64`, since y magnifies the logarithm's error.

use super::double::{BIAS, ROUND, horner, power_of_two};
use super::logarithm::{split, with_limits};

const LOG2_SERIES: [f64; 12] = [
    1.442695040939346,
    -0.7213475252132066,
    0.48089832072910554,
    -0.360672800547427,
    0.2885406435789036,
    -0.24050417410307068,
    0.20609625582108762,
    -0.179046952340345,
    0.15900150175793776,
    -0.15698226557899803,
    0.15485751145290072,
    -0.08634596569775382,
];

const EXP2_SERIES: [f64; 7] = [
    1.0,
    0.6931472028550822,
    0.24022647913626402,
    0.05550332471100138,
    0.009618437357837706,
    0.0013398874422211034,
    0.00015353361881655978,
];

/// xʸ, within 0.7 ULP, with the special cases of C99. A result that `f32` can hold is exact.
///
/// The polynomials fit log₂(1 + f) / f on [√½ − 1, √2 − 1] with degree 11, and 2ᶠ on |f| ≤ ½ with
/// degree 6.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    let base = x.abs();
    let (n, f) = split(base);
    let (n, f) = (f64::from(with_limits(base, n)), f64::from(f));
    let log2 = horner(f, LOG2_SERIES).mul_add(f, n);
    // The largest finite y acts as infinity does, and also makes (−1)^±∞ equal 1.
    let z = (f64::from(y.clamp(f32::MIN, f32::MAX)) * log2).clamp(-200.0, 200.0);
    let rounded = z + (ROUND + BIAS);
    let fraction = z - (rounded - (ROUND + BIAS));
    let size = (horner(fraction, EXP2_SERIES) * power_of_two(rounded)) as f32;

    let whole = y.trunc() == y;
    let odd = whole & ((0.5 * y).trunc() != 0.5 * y);
    let signed = if odd { size.copysign(x) } else { size };
    let real = if !whole & (x < 0.0) & (x > f32::NEG_INFINITY) { f32::NAN } else { signed };
    if (y == 0.0) | (x == 1.0) { 1.0 } else { real }
}
