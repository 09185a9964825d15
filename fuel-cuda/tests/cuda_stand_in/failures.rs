//! Whatever fails, the caller gets an error or the right result, and nothing leaks.

use std::{
    ffi::{CStr, c_int},
    sync::Arc,
};

use fuel_cuda::{CudaBackend, CudaOptions};
use fuel_tensor::{CudaDevice, Device, Error, Result, Tensor};

use crate::{
    controls::*,
    tensors::{check_model, distance, model, noise, open, with_cublaslt},
};

/// Enough steps to launch directly, build a graph and update it, and then a copy between cards.
fn work(devices: &[Device; 2]) -> Result<()> {
    let mut kept = Vec::new();
    for seed in 0..4 {
        check_model(&devices[0], 20, 1.5, seed)?;
        // This moves the next step's buffers.
        kept.push(noise(seed, &[20, 16], &devices[0])?);
    }
    assert_eq!(distance(&kept[0].to_device(&devices[1])?, &kept[0])?, 0.);
    Ok(())
}

/// Opens both cards and works on them. After an error, the same devices must work.
fn attempt() -> Result<()> {
    let devices = [open(0, &with_cublaslt())?.1, open(1, &with_cublaslt())?.1];
    work(&devices).inspect_err(|_| work(&devices).unwrap())
}

/// Fails each call to `function` in turn, and gives the errors that reached the caller.
fn errors_from(function: &CStr, status: c_int) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for successes in 0.. {
        let before = calls(function);
        without_leaks(|| {
            fail(function, successes, status);
            errors.extend(attempt().err());
            Ok(())
        })?;
        if calls(function) - before <= successes {
            assert!(successes > 0, "{function:?} is never called");
            break;
        }
    }
    Ok(errors)
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn any_allocation_may_fail() -> Result<()> {
    // The pool trims itself and asks again.
    assert!(errors_from(c"cuMemAlloc_v2", OUT_OF_MEMORY)?.is_empty());
    let errors = errors_from(c"cuMemHostAlloc", OUT_OF_MEMORY)?;
    assert!(!errors.is_empty());
    assert!(errors.iter().all(|error| matches!(error.root_cause(), Error::OutOfMemory { .. })));
    Ok(())
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_failed_launch_or_copy_is_an_error_that_names_the_call_and_the_line() -> Result<()> {
    for (function, status) in [
        (c"cuLaunchKernel", LAUNCH_OUT_OF_RESOURCES),
        (c"cuGraphLaunch", LAUNCH_OUT_OF_RESOURCES),
        (c"cublasLtMatmul", CUBLAS_EXECUTION_FAILED),
        (c"cuMemcpyDtoHAsync_v2", OUT_OF_MEMORY),
        (c"cuMemcpyPeerAsync", OUT_OF_MEMORY),
    ] {
        let errors = errors_from(function, status)?;
        assert!(!errors.is_empty(), "{function:?}");
        for error in errors.iter().map(Error::to_string) {
            assert!(
                error.contains(function.to_str().unwrap()) && error.contains(".rs:"),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn work_goes_on_without_a_graph_a_plan_or_a_link_that_is_refused() -> Result<()> {
    for (function, status) in [
        (c"cuGraphAddChildGraphNode", OUT_OF_MEMORY),
        (c"cuGraphInstantiateWithFlags", OUT_OF_MEMORY),
        (c"cuGraphExecKernelNodeSetParams_v2", OUT_OF_MEMORY),
        (c"cuGraphExecChildGraphNodeSetParams", OUT_OF_MEMORY),
        (c"cuCtxEnablePeerAccess", OUT_OF_MEMORY),
        (c"cublasLtCreate", CUBLAS_EXECUTION_FAILED),
        (c"cublasLtMatmulAlgoGetHeuristic", CUBLAS_EXECUTION_FAILED),
    ] {
        let errors = errors_from(function, status)?;
        assert!(errors.is_empty(), "{errors:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_full_card_leaves_a_tensor_pending_until_there_is_room() -> Result<()> {
    without_leaks(|| {
        let (_, device) = open(0, &CudaOptions::default())?;
        limit_memory(1 << 20);
        let (hog, wanted) =
            (noise(1, &[150_000], &device)?, Tensor::arange(0u32, 200_000, &device)?);
        let error = wanted.eval().unwrap_err();
        assert!(matches!(error.root_cause(), Error::OutOfMemory { bytes: 800_000 }), "{error}");
        // Its block goes to the pool, which must give it up.
        drop(hog);
        assert!(wanted.to_vec1::<u32>()?.into_iter().eq(0..200_000));
        Ok(())
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_crashed_kernel_fails_every_read_until_the_card_is_opened_again() -> Result<()> {
    without_leaks(|| {
        let (_, device) = open(0, &CudaOptions::default())?;
        let result = model(&device, 20, 1.5, 0)?;
        result.eval()?;
        break_card(0, ILLEGAL_ADDRESS);
        for error in [result.to_vec2::<f32>().unwrap_err(), device.synchronize().unwrap_err()] {
            assert!(error.to_string().contains("ILLEGAL_ADDRESS"), "{error}");
        }
        Ok(())
    })?;
    without_leaks(attempt)
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn the_last_handle_or_tensor_releases_the_card() -> Result<()> {
    without_leaks(|| {
        let (card, twin) = (CudaDevice::new(1)?, CudaDevice::new(1)?);
        assert_eq!((card.compute_capability, card.multiprocessor_count), ((7, 5), 4));
        drop(card);
        let tensor = noise(1, &[1 << 18], &open(1, &CudaOptions::default())?.1)?;
        assert_eq!(twin.get_free_memory()?, twin.total_memory - (1 << 20));
        let memory = format!("{} MiB free", (twin.total_memory >> 20) - 1);
        assert!(twin.properties_string().contains(&memory), "{}", twin.properties_string());
        drop(twin);
        assert!(live_objects() > 0);
        tensor.sum_all()?.eval()
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn evaluating_does_not_wait_for_the_card() -> Result<()> {
    without_leaks(|| {
        let (_, device) = open(0, &with_cublaslt())?;
        let waits =
            || [c"cuStreamSynchronize", c"cuEventSynchronize", c"cuCtxSynchronize"].map(calls);
        let (weight, mut x) = (noise(1, &[16, 16], &device)?, noise(2, &[20, 16], &device)?);
        let before = waits();
        for _ in 0..10 {
            x = x.matmul(&weight)?.tanh()?;
            x.eval()?;
        }
        assert_eq!(waits(), before);
        device.synchronize()?;
        assert_ne!(waits(), before);
        Ok(())
    })
}

/// Opens a card whose pool has one idle block of a mebibyte, which no small tensor takes.
fn with_an_idle_block() -> Result<(Arc<CudaBackend>, Device)> {
    let (backend, device) = open(0, &CudaOptions { cache_folder: None, ..with_cublaslt() })?;
    drop(noise(1, &[1 << 18], &device)?);
    assert_eq!(backend.device().memory_pool.stats().idle_bytes, 1 << 20);
    Ok((backend, device))
}

/// A pending product and a map after it, whose elements are all -2.
fn product(device: &Device) -> Result<Tensor> {
    let ones = Tensor::new([[1f32; 2]; 2], device)?;
    ones.matmul(&ones)?.neg()
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_call_that_runs_out_of_memory_trims_the_pool_and_is_made_once_more() -> Result<()> {
    for (function, status, has_fallback) in [
        (c"cuModuleLoadData", OUT_OF_MEMORY, false),
        (c"cuModuleGetFunction", OUT_OF_MEMORY, false),
        (c"cuLaunchKernel", OUT_OF_MEMORY, false),
        (c"cublasLtMatmul", CUBLAS_ALLOC_FAILED, false),
        (c"cublasLtCreate", CUBLAS_ALLOC_FAILED, true),
        (c"cublasLtMatmulAlgoGetHeuristic", CUBLAS_ALLOC_FAILED, true),
    ] {
        for failures in [1, 2] {
            without_leaks(|| {
                let (backend, device) = with_an_idle_block()?;
                let result = product(&device)?;
                fail_next(function, failures, status);
                let outcome = result.eval();
                assert_eq!(outcome.is_ok(), failures == 1 || has_fallback, "{function:?}");
                if let Err(error) = outcome {
                    assert!(matches!(error.root_cause(), Error::OutOfMemory { .. }), "{error}");
                }
                assert!(backend.device().memory_pool.stats().idle_bytes < 1 << 20, "{function:?}");
                assert_eq!(result.to_vec2::<f32>()?, [[-2.; 2]; 2]);
                // A want of memory does not rule cuBLASLt out for good.
                let before = backend.stats().cublaslt_calls;
                product(&device)?.eval()?;
                assert_eq!(backend.stats().cublaslt_calls, before + 1, "{function:?}");
                Ok(())
            })?;
        }
    }
    assert!(errors_from(c"cuGraphLaunch", OUT_OF_MEMORY)?.is_empty());
    Ok(())
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn idle_blocks_make_way_for_cublaslts_workspace() -> Result<()> {
    without_leaks(|| {
        let (backend, device) = with_an_idle_block()?;
        limit_memory(33 << 20);
        assert_eq!(product(&device)?.to_vec2::<f32>()?, [[-2.; 2]; 2]);
        assert_eq!(backend.stats().cublaslt_calls, 1);
        Ok(())
    })
}

#[test]
#[ignore = "needs the stand-in CUDA driver"]
fn a_product_that_cublaslt_fails_goes_to_the_generated_kernel_next() -> Result<()> {
    without_leaks(|| {
        let (_, device) = open(0, &with_cublaslt())?;
        let result = product(&device)?;
        fail_next(c"cublasLtMatmul", 100, CUBLAS_EXECUTION_FAILED);
        assert!(result.eval().unwrap_err().to_string().contains("cublasLtMatmul"));
        assert_eq!(result.to_vec2::<f32>()?, [[-2.; 2]; 2]);
        Ok(())
    })
}
