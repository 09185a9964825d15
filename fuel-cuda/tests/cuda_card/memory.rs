//! The pool, and copies through pinned stages.

use fuel_cuda::CudaOptions;
use fuel_tensor::{DType, Error, Result, Tensor};

use crate::tensors::{check_model, open};

#[test]
#[ignore = "needs a CUDA card"]
fn a_loop_reuses_its_blocks_and_trimming_frees_them() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions { pooling: true, ..CudaOptions::default() })?;
    let pool = &backend.device().memory_pool;
    check_model(&device, 20, 1.5, 0)?;
    let first = pool.stats();
    (1..6).try_for_each(|seed| check_model(&device, 20, 1.5, seed))?;
    let last = pool.stats();
    assert_eq!((last.allocations, last.peak_bytes), (first.allocations, first.peak_bytes));
    assert!(last.reuses > first.reuses && last.used_bytes == 0 && last.idle_bytes > 0, "{last:?}");
    assert_eq!((pool.trim(), pool.stats().idle_bytes), (last.idle_bytes, 0));
    check_model(&device, 20, 1.5, 6)
}

#[test]
#[ignore = "needs a CUDA card"]
fn copies_of_more_stages_than_there_are_arrive_whole() -> Result<()> {
    let (_, device) = open(0, &CudaOptions::default())?;
    let large: Vec<u32> = (0..5_500_001).collect();
    let uploaded = Tensor::new(&large[..], &device)?;
    let small = (0..200u32).map(|first| Tensor::new([first, first + 1], &device));
    let small = small.collect::<Result<Vec<_>>>()?;
    assert!(uploaded.narrow(0, 3, large.len() - 3)?.to_vec1::<u32>()? == large[3..]);
    for (first, tensor) in (0u32..).zip(small) {
        assert_eq!(tensor.to_vec1::<u32>()?, [first, first + 1]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn more_than_the_card_has_is_an_error_that_it_survives() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions::default())?;
    let refused = device.as_dyn().allocate(DType::U8, backend.device().total_memory + 1);
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
    check_model(&device, 20, 1.5, 0)
}
