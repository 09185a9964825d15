//! Checks one op's result against the reference interpreter's.

use std::sync::{Arc, LazyLock};

use fuel_tensor::{
    DType, Device, Error, Result, Tensor,
    backend::{Scalar, reference::ReferenceBackend},
};

use super::ops::{
    Bound, DIVISION_EPSILONS_ON_GPU, FUNCTION_EPSILONS, FUNCTION_EPSILONS_ON_GPU, Op, SUM_EPSILONS,
};

static REFERENCE: LazyLock<Device> = LazyLock::new(|| {
    let device = Device::custom(Arc::new(ReferenceBackend::default()));
    device.set_fusion(false);
    device
});

/// A tensor's elements, or `None` if a fault spoiled it.
pub fn read(tensor: &Tensor) -> Option<Vec<Scalar>> {
    let flat = tensor.to_device(&REFERENCE).unwrap().flatten_all().unwrap();
    let elements: Result<Vec<_>> = match tensor.dtype().is_float() {
        true => flat
            .to_dtype(DType::F64)
            .unwrap()
            .to_vec1()
            .map(|all| all.into_iter().map(Scalar::Float).collect()),
        false => flat
            .to_dtype(DType::I64)
            .unwrap()
            .to_vec1()
            .map(|all| all.into_iter().map(Scalar::Int).collect()),
    };
    elements
        .inspect_err(|error| assert!(matches!(error.root_cause(), Error::Fault(_)), "{error}"))
        .ok()
}

pub fn same_bits(a: Scalar, b: Scalar) -> bool {
    (a.is_nan() && b.is_nan()) || (a == b && a.as_f64().to_bits() == b.as_f64().to_bits())
}

fn epsilon_and_least(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::BF16 => (half::bf16::EPSILON.into(), half::bf16::MIN_POSITIVE_SUBNORMAL.into()),
        DType::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE_SUBNORMAL.into()),
        DType::F32 => (f32::EPSILON.into(), f32::from_bits(1).into()),
        _ => (f64::EPSILON, f64::from_bits(1)),
    }
}

fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

/// `x` with zeros of the same sign for its subnormals.
fn flushed(x: &Tensor) -> Result<Tensor> {
    if !matches!(x.dtype(), DType::BF16 | DType::F32 | DType::F64) {
        return Ok(x.clone());
    }
    x.abs()?.lt(least_normal(x.dtype()))?.where_cond(&(x * 0.)?, x)
}

/// Checks `result`, which is `op` of `operands`, against the reference on the same operands.
pub fn check_against_reference(
    op: &Op,
    operands: &[Tensor],
    result: &Tensor,
) -> Result<(), String> {
    let is_gpu = result.device().is_gpu();
    let operands: Vec<_> = operands.iter().map(|x| x.to_device(&REFERENCE).unwrap()).collect();
    let (actual, expected) = match (read(result), Expected::of(op, &operands, is_gpu)) {
        (Some(actual), Some(expected)) => (actual, expected),
        (None, None) => return Ok(()),
        _ => return Err("only one of them faults".into()),
    };
    // Only a GPU may take subnormal operands as zeros.
    let without_subnormals = std::cell::LazyCell::new(|| {
        let operands: Vec<_> = operands.iter().map(|x| flushed(x).unwrap()).collect();
        Expected::of(op, &operands, is_gpu).unwrap()
    });
    for (index, &actual) in actual.iter().enumerate() {
        if !(expected.admits(index, actual) || is_gpu && without_subnormals.admits(index, actual)) {
            return Err(format!("element {index} is {actual:?}, not {:?}", expected.values[index]));
        }
    }
    Ok(())
}

/// The reference's result, and how far from it another may be.
struct Expected {
    values: Vec<Scalar>,
    dtype: DType,
    bound: Bound,
    /// What the error is in proportion to, besides the value itself.
    scales: Option<Vec<Scalar>>,
    epsilons: f64,
    is_gpu: bool,
}

impl Expected {
    fn of(op: &Op, operands: &[Tensor], is_gpu: bool) -> Option<Self> {
        let result = op.apply(operands, &REFERENCE).unwrap();
        let (values, dtype) = (read(&result)?, result.dtype());
        let bound = match op.bound() {
            Bound::Rounded if dtype.is_float() && is_gpu => Bound::Rounded,
            Bound::Rounded => Bound::Exact,
            bound if dtype.is_float() => bound,
            _ => Bound::Exact,
        };
        let size = |x: &Tensor| x.to_dtype(DType::F64).unwrap().abs().unwrap();
        let sizes: Vec<_> = operands.iter().map(size).collect();
        let of_sizes = || read(&op.apply(&sizes, &REFERENCE).unwrap());
        let function = if is_gpu { FUNCTION_EPSILONS_ON_GPU } else { FUNCTION_EPSILONS };
        let (scales, epsilons) = match bound {
            Bound::Exact | Bound::Equal => (None, 0.0),
            Bound::Rounded => (None, DIVISION_EPSILONS_ON_GPU),
            Bound::Function => (None, function),
            Bound::Tailed => (read(&sizes[0]), function),
            Bound::Sum => (of_sizes(), SUM_EPSILONS),
            Bound::Product => (of_sizes(), *operands[0].dims().last().unwrap() as f64),
        };
        Some(Self { values, dtype, bound, scales, epsilons, is_gpu })
    }

    fn admits(&self, index: usize, actual: Scalar) -> bool {
        let Self { dtype, bound, epsilons, is_gpu, .. } = *self;
        let (expected, stored) = (self.values[index], epsilon_and_least(dtype));
        let (epsilon, least) = epsilon_and_least(dtype.compute_type());
        let least = if is_gpu { least_normal(dtype) } else { least };
        let size = expected.as_f64().abs();
        let scale = self.scales.as_ref().map_or(size, |scales| scales[index].as_f64().max(size));
        // A half type may round to either neighbour of what was computed.
        let rounding = if dtype.is_half() { stored.0 * size + stored.1 } else { 0.0 };
        let allowed = epsilons * (epsilon * scale + least) + rounding;
        // The reference sums in `F64`, where terms that overflow `F32` may still cancel.
        let overflows = matches!(bound, Bound::Sum | Bound::Product) && scale > f32::MAX.into();
        let is_flushed = is_gpu && dtype.is_float() && size < least && actual.as_f64() == 0.0;
        let fits = match bound {
            Bound::Exact => is_flushed && size > 0.0,
            Bound::Equal => is_flushed || actual == expected,
            _ => {
                (overflows && scale.is_finite())
                    || (allowed.is_finite()
                        && (actual.as_f64() - expected.as_f64()).abs() <= allowed)
            }
        };
        fits || same_bits(actual, expected)
    }
}
