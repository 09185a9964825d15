//! `CudaDevice`, and the cards as `Device`s.

use std::sync::Arc;

use fuel_cuda::CudaBackend;
use fuel_tensor::{CudaDevice, Device, DeviceLocation, Result};

use crate::tensors::check_model;

#[test]
#[ignore = "needs a CUDA card"]
fn each_card_is_detected_and_agrees_with_its_handle() -> Result<()> {
    CudaDevice::init()?;
    let count = CudaDevice::count()?;
    assert!(count > 0 && Device::cuda_available());
    for id in 0..count {
        let (card, device) = (CudaDevice::new(id)?, Device::new_cuda(id)?);
        assert!(Device::detect_all_devices().contains(&DeviceLocation::Cuda { device_id: id }));
        let described = device.capabilities();
        assert_eq!((card.id, &card.name), (id, &described.name));
        assert_eq!(described.memory_bytes, Some(card.total_memory as u64));
        assert_eq!(device.supports_bf16(), card.compute_capability >= (8, 0));
        assert_eq!(card.supports_bf16(), device.supports_bf16());
        assert!(card.has_tensor_cores() && card.supports_fp16());
        assert!((1..=card.total_memory).contains(&card.get_free_memory()?));
        assert!(card.properties_string().contains(&card.name));

        let backend = device.as_dyn().downcast_ref::<CudaBackend>().unwrap();
        assert!(Arc::ptr_eq(&card.memory_pool, &backend.device().memory_pool));
        device.set_strict(true);
        check_model(&device, 20, 1.5, 0)?;
        assert!(card.memory_pool.stats().peak_bytes > 0);
    }
    let error = CudaDevice::new(count).unwrap_err().to_string();
    assert!(error.contains(&format!("no cuda:{count}")), "{error}");
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn the_current_card_is_the_threads_own_and_tensors_leave_it_alone() -> Result<()> {
    let last = CudaDevice::new(CudaDevice::count()? - 1)?;
    last.set_current()?;
    check_model(&Device::new_cuda(0)?, 20, 1.5, 0)?;
    assert_eq!(CudaDevice::current()?.id, last.id);
    assert_eq!(std::thread::spawn(CudaDevice::current).join().unwrap()?.id, 0);
    CudaDevice::synchronize()
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_block_size_is_whole_warps_that_fit_in_shared_memory() -> Result<()> {
    let card = CudaDevice::new(0)?;
    assert_eq!((card.warp_size, card.shared_memory_per_block), (32, 48 << 10));
    let sizes = [64, 100, 1536, 4096, usize::MAX].map(|bytes| card.optimal_block_size(bytes));
    assert_eq!(sizes, [768, 480, 32, 12, 1]);
    assert_eq!(card.max_threads_per_multiprocessor % card.optimal_block_size(0), 0);
    Ok(())
}
