//! One notation and one width for all the numbers of a printed tensor.

use fuel_core::{DType, Scalar};

/// The most decimals shown unless a precision is given.
const MAX_DECIMALS: usize = 4;

/// Magnitudes from here on are too long for fixed notation.
const LARGE: f64 = 1e8;

/// Magnitudes below this vanish in [`MAX_DECIMALS`] places.
const SMALL: f64 = 1e-4;

/// The text of each value, padded to the longest.
pub(super) fn format(values: &[Scalar], dtype: DType, precision: Option<usize>) -> Vec<String> {
    let texts: Vec<String> = match dtype {
        DType::Bool => values.iter().map(|value| value.is_true().to_string()).collect(),
        _ if dtype.is_int() => values.iter().map(|value| value.as_i64().to_string()).collect(),
        _ => floats(&values.iter().map(|value| value.as_f64()).collect::<Vec<_>>(), precision),
    };
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    texts.iter().map(|text| " ".repeat(width - text.len()) + text).collect()
}

fn floats(values: &[f64], precision: Option<usize>) -> Vec<String> {
    let magnitudes = || values.iter().map(|value| value.abs()).filter(|m| m.is_finite() && *m > 0.);
    let scientific = magnitudes().any(|m| m >= LARGE || (m < SMALL && precision.is_none()));
    let decimals = precision.unwrap_or_else(|| {
        let needed = |magnitude| {
            let (digits, _) = split(magnitude, MAX_DECIMALS, scientific);
            MAX_DECIMALS - (digits.len() - digits.trim_end_matches('0').len())
        };
        magnitudes().map(needed).max().unwrap_or(0)
    });
    let point = if decimals == 0 { "." } else { "" };
    let text = |&value: &f64| match value.is_finite() {
        true => match split(value, decimals, scientific) {
            (digits, Some(exponent)) => format!("{digits}{point}e{exponent:+03}"),
            (digits, None) => digits + point,
        },
        false => value.to_string().to_lowercase(),
    };
    values.iter().map(text).collect()
}

/// The digits of a finite `value`, and its exponent if the notation is scientific.
fn split(value: f64, decimals: usize, scientific: bool) -> (String, Option<i32>) {
    // An `f64` has no more digits than this, and Rust's formatting panics at the very largest.
    let decimals = decimals.min(1074);
    let text =
        if scientific { format!("{value:.decimals$e}") } else { format!("{value:.decimals$}") };
    match text.split_once('e') {
        Some((digits, exponent)) => (digits.to_owned(), exponent.parse().ok()),
        None => (text, None),
    }
}
