//! Checks that a peer did the same work as the others.

use anyhow::{Result, ensure};

/// A share of the largest value. F32 in another order stays well under it, and BF16, F16 or TF32
/// arithmetic goes over.
pub const F32_TOLERANCE: f64 = 5e-5;
pub const HALF_TOLERANCE: f64 = 1e-2;

/// Standard errors that a sample's moments may be off by.
const STANDARD_ERRORS: f64 = 6.;

pub struct Output {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

pub fn finite(output: &Output) -> Result<()> {
    ensure!(output.values.iter().all(|value| value.is_finite()), "its result has NaN or infinity");
    Ok(())
}

/// The largest difference as a share of the largest value, which must be within `tolerance`.
pub fn same_values(output: &Output, expected: &Output, tolerance: f64) -> Result<f64> {
    ensure!(output.shape == expected.shape, "shape {:?}, not {:?}", output.shape, expected.shape);
    finite(output)?;
    let largest = expected.values.iter().map(|value| value.abs()).fold(0., f64::max);
    let differences = output.values.iter().zip(&expected.values).map(|(a, b)| (a - b).abs());
    let worst = differences.fold(0., f64::max);
    ensure!(worst <= tolerance * largest, "off by {worst:.1e} in values up to {largest:.1e}");
    Ok(worst / largest)
}

/// Each peer has its own generator, so only the distribution can be compared.
pub fn fresh_normals(first: &Output, second: &Output, count: usize) -> Result<()> {
    ensure!(first.shape == [count], "shape {:?}, not [{count}]", first.shape);
    ensure!(first.values != second.values, "two calls give the same random values");
    // The mean and variance of each power of a standard normal value.
    for (power, expected, variance) in [(1, 0., 1.), (2, 1., 2.), (4, 3., 96.)] {
        let sum: f64 = first.values.iter().map(|value| value.powi(power)).sum();
        let moment = sum / count as f64;
        ensure!(
            (moment - expected).abs() <= STANDARD_ERRORS * (variance / count as f64).sqrt(),
            "its values are not standard normal: moment {power} is {moment:.4}, not {expected}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fuel_tensor::{DType, Device, Tensor};

    use super::*;

    fn output(values: &[f64]) -> Output {
        Output { shape: vec![values.len()], values: values.to_vec() }
    }

    #[test]
    fn rounding_passes_and_lower_precision_does_not() {
        let expected = output(&[1., -2.]);
        assert!(same_values(&output(&[1.000_001, -2.]), &expected, F32_TOLERANCE).is_ok());
        for wrong in [&[1.001, -2.][..], &[f64::NAN, -2.], &[1.]] {
            assert!(same_values(&output(wrong), &expected, F32_TOLERANCE).is_err(), "{wrong:?}");
        }
    }

    #[test]
    fn random_values_must_be_normal_and_new() {
        const COUNT: usize = 10_000;
        let cpu = Device::cpu();
        cpu.set_seed(1).unwrap();
        let read = |tensor: fuel_tensor::Result<Tensor>| {
            output(&tensor.unwrap().to_dtype(DType::F64).unwrap().to_vec1().unwrap())
        };
        let [first, second] = [(); 2].map(|()| read(Tensor::randn(0f32, 1., COUNT, &cpu)));
        let unit_uniform = read(Tensor::rand(-3f32.sqrt(), 3f32.sqrt(), COUNT, &cpu));

        assert!(fresh_normals(&first, &second, COUNT).is_ok());
        assert!(fresh_normals(&first, &first, COUNT).is_err());
        assert!(fresh_normals(&unit_uniform, &second, COUNT).is_err());
    }
}
