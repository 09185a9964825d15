//! How near two sets of numbers must be.

use fuel_tensor::{DType, Result, bail};

#[derive(Clone, Copy)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
    /// Anything larger may be infinite.
    pub largest: f64,
}

/// The most that rounding to `dtype` changes a number by, relative to it.
fn unit_roundoff(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 2f64.powi(-8),
        DType::F16 => 2f64.powi(-11),
        _ => 0.,
    }
}

impl Tolerance {
    pub const EXACT: Self = Self { relative: 0., absolute: 0., largest: f64::INFINITY };

    /// For results from inputs of about 1. A half type gets one rounding more than `F32`, so an op
    /// that rounds twice fails.
    pub fn of_values(dtype: DType) -> Self {
        let largest = if dtype == DType::F16 { 65504. } else { f32::MAX.into() };
        match dtype {
            // The fixture has 11 digits.
            DType::F64 => Self { relative: 1e-10, absolute: 1e-12, ..Self::EXACT },
            _ if dtype.is_int() => Self::EXACT,
            _ => Self { relative: 4e-6 + unit_roundoff(dtype), absolute: 2e-6, largest },
        }
    }

    /// A gradient is a sum of terms, which are made from rounded results and are rounded again.
    pub fn of_gradient(dtype: DType, expected: &[f64]) -> Self {
        let finite = expected.iter().map(|it| it.abs()).filter(|it| it.is_finite());
        let (values, scale) = (Self::of_values(dtype), finite.fold(1., f64::max).min(16.));
        let absolute = (values.absolute + 2. * unit_roundoff(dtype)) * scale;
        Self { absolute, relative: 2. * values.relative, ..values }
    }

    pub fn check(self, what: &str, actual: &[f64], expected: &[f64]) -> Result<()> {
        if actual.len() != expected.len() {
            bail!("{what}: {} elements, expected {}", actual.len(), expected.len());
        }
        let agree = |(&actual, &expected): (&f64, &f64)| {
            actual == expected
                || (actual.is_nan() && expected.is_nan())
                || (expected.abs() > self.largest && actual == expected * f64::INFINITY)
                || (expected.is_finite()
                    && (actual - expected).abs() <= self.absolute + self.relative * expected.abs())
        };
        let wrong = actual.iter().zip(expected).enumerate().filter(|&(_, pair)| !agree(pair));
        let describe = |(at, (actual, expected))| format!("[{at}] {actual:?} for {expected:?}");
        match wrong.take(8).map(describe).collect::<Vec<_>>().as_slice() {
            [] => Ok(()),
            wrong => bail!("{what}: {}", wrong.join(", ")),
        }
    }
}
