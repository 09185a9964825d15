//! A user's CUDA source, in a batch with generated kernels.

use fuel_cuda::{CudaOptions, CudaStats};
use fuel_tensor::{DType, Result, Tensor, UserOp};

use crate::tensors::{open, values};

/// Evaluates `source` between two generated kernels, none of which is in a cache.
fn between_maps(source: &str) -> Result<(Vec<f32>, CudaStats)> {
    let (backend, device) = open(0, &CudaOptions { cache_folder: None, ..CudaOptions::default() })?;
    let squares = Tensor::new([1f32, 2.], &device)?.sqr()?;
    let result = UserOp::new("mine").cuda(source).apply(&[&squares], 2, DType::F32)?.neg()?;
    Ok((values(&result)?, backend.stats()))
}

#[test]
#[ignore = "needs a CUDA card"]
fn it_is_a_program_of_its_own() -> Result<()> {
    let (result, stats) = between_maps("return input0(i) + 1.f;")?;
    assert_eq!(result, [-2., -5.]);
    assert_eq!((stats.programs, stats.kernels_compiled), (2, 3));
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn its_syntax_error_names_it_and_not_the_last_op() {
    let error = between_maps("return no_such_thing;").unwrap_err().to_string();
    assert!(error.starts_with("mine: ") && error.contains("no_such_thing"), "{error}");
}
