//! Work that is past the size of one grid axis, one kernel's parameters or a 32-bit index.

use fuel_cuda::CudaOptions;
use fuel_tensor::{DType, Result, Tensor};

use crate::tensors::open;

#[test]
#[ignore = "needs a CUDA card"]
fn large_grids_reach_their_last_element() -> Result<()> {
    let (_, device) = open(0, &CudaOptions::default())?;
    let ones = (Tensor::from_vec(vec![0u8; 17_000_000], 17_000_000, &device)? + 1.)?;
    assert!(ones.to_vec1::<u8>()? == vec![1; 17_000_000]);
    let sums = Tensor::arange(0u32, 210_000, &device)?.reshape((70_000, 3))?.sum(1)?;
    let sums = sums.to_dtype(DType::I64)?.to_vec1::<i64>()?;
    assert!(sums.into_iter().eq((0..70_000).map(|row| 9 * row + 3)));
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_sum_of_many_strided_tensors_fits() -> Result<()> {
    let (_, device) = open(0, &CudaOptions::default())?;
    let term = |value: u32| Tensor::from_vec(vec![value; 64], [2; 6].as_slice(), &device);
    let mut total = term(0)?;
    for value in 1..=40 {
        total = (total + term(value)?.permute([5, 4, 3, 2, 1, 0].as_slice())?)?;
    }
    assert_eq!(total.flatten_all()?.to_vec1::<u32>()?, [820; 64]);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn too_many_elements_is_an_error_that_names_the_limit() -> Result<()> {
    let (_, device) = open(0, &CudaOptions::default())?;
    let huge = Tensor::arange(0f32, 32_768., &device)?.broadcast_as((65_537, 32_768))?;
    let error = huge.sum_all()?.eval().unwrap_err().to_string();
    assert!(error.contains("fewer than 2147483648"), "{error}");
    Ok(())
}
