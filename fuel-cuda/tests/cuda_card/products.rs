//! Which way a product goes, and how accurate it is there.

use fuel_cuda::CudaOptions;
use fuel_tensor::{CudaDevice, D, DType, Device, Precision, Result, Tensor, nn::ops::softmax};

use crate::tensors::{distance, noise, open};

#[test]
#[ignore = "needs a CUDA card"]
fn f32_is_exact_unless_tf32_is_allowed() -> Result<()> {
    let (backend, device) = open(0, &CudaOptions::default())?;
    // The product with the identity is exact in F32, and TF32 rounds its factors.
    let (x, identity) = (noise(1, &[256, 256], &device)?, Tensor::eye(256, DType::F32, &device)?);
    let error = || distance(&x.matmul(&identity)?, &x);
    assert_eq!(error()?, 0.);

    device.set_precision(Precision::Tf32);
    assert_eq!(device.precision(), Precision::Tf32);
    let rounding = error()?;
    assert!(rounding < 8. / 1024., "{rounding}");
    assert!(rounding > 0. || backend.device().compute_capability < (8, 0));

    device.set_precision(Precision::Full);
    assert_eq!(error()?, 0.);
    assert_eq!((backend.stats().cublaslt_calls, backend.stats().cublaslt_plans), (3, 2));
    Ok(())
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_linear_layer_is_one_call_to_cublaslt_or_one_generated_kernel() -> Result<()> {
    let layer = |device: &Device| {
        let (x, weight) = (noise(1, &[2, 40, 96], device)?, noise(2, &[72, 96], device)?);
        x.broadcast_matmul(&weight.t()?)? + noise(3, &[72], device)?
    };
    let usual = CudaOptions::default();
    for (cublaslt_from, calls) in [(usual.cublaslt_from, 1), (None, 0)] {
        let (backend, device) = open(0, &CudaOptions { cublaslt_from, ..usual.clone() })?;
        assert!(distance(&layer(&device)?, &layer(&Device::Cpu)?)? < 1e-4);
        let stats = backend.stats();
        assert_eq!(stats.cublaslt_calls, calls);
        assert_eq!(stats.kernels_compiled + stats.kernels_read, 1 - calls);
    }
    Ok(())
}

/// Small whole numbers, whose products and sums no dtype rounds.
fn whole(seed: u64, dims: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let values = noise(seed, dims, &Device::Cpu)?.round()?.clamp(-2., 2.)?;
    values.to_dtype(dtype)?.to_device(device)
}

/// Each half type on the first card, and `F16` on the last, which on the stand-in is a Turing.
fn on_tensor_cores(work: impl Fn(DType, &Device) -> Result<Tensor>, ulps: f32) -> Result<()> {
    let options = CudaOptions { cublaslt_from: None, ..CudaOptions::default() };
    let last = CudaDevice::count()? - 1;
    for (id, dtype, bits) in [(0, DType::BF16, 8), (0, DType::F16, 11), (last, DType::F16, 11)] {
        let (_, device) = open(id, &options)?;
        let (actual, expected) = (work(dtype, &device)?, work(dtype, &Device::Cpu)?);
        let error = distance(&actual, &expected)?;
        assert!(error <= ulps * 0.5f32.powi(bits), "{dtype} on cuda:{id} is off by {error}");
    }
    Ok(())
}

/// The conformance suite's products are too small for these tiles.
#[test]
#[ignore = "needs a CUDA card"]
fn large_tiles_on_tensor_cores_are_exact() -> Result<()> {
    let product = |dtype, on: &Device| {
        let left = whole(1, &[24, 66, 40], dtype, on)?;
        left.matmul(&whole(2, &[24, 40, 132], dtype, on)?)
    };
    on_tensor_cores(product, 0.)
}

#[test]
#[ignore = "needs a CUDA card"]
fn wide_heads_on_tensor_cores_match_the_cpu() -> Result<()> {
    for head in [64, 128] {
        let attention = |dtype, on: &Device| {
            let [q, k, v] = [1, 2, 3].map(|seed| whole(seed, &[70, head], dtype, on));
            let scores = (q?.matmul(&k?.t()?)? / 16.)?;
            softmax(&scores, D::Minus1)?.matmul(&(v? / 2.)?)
        };
        // Results are at most 1, and the two may round to neighbours.
        on_tensor_cores(attention, 1.)?;
    }
    Ok(())
}
