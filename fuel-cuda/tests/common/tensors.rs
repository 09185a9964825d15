//! Backends that a test has to itself, and a small model to run on them.

use std::sync::Arc;

use fuel_cuda::{CudaBackend, CudaOptions};
use fuel_tensor::{
    D, DType, Device, RandomStream, Result, Tensor,
    nn::ops::{rms_norm, softmax},
};

/// The model's width.
pub const WIDTH: usize = 16;

/// A new backend on card `id`, and its device, in strict mode.
pub fn open(id: usize, options: &CudaOptions) -> Result<(Arc<CudaBackend>, Device)> {
    let backend = Arc::new(CudaBackend::with_options(id, options)?);
    let device = Device::custom(backend.clone());
    device.set_strict(true);
    Ok((backend, device))
}

/// The usual options, but with even the smallest products on cuBLASLt.
pub fn with_cublaslt() -> CudaOptions {
    CudaOptions { cublaslt_from: Some(0), ..CudaOptions::default() }
}

/// Normal values that depend on `seed` and the shape alone. They are drawn on the host.
pub fn noise(seed: u64, dims: &[usize], device: &Device) -> Result<Tensor> {
    let drawn = Tensor::randn_from(&RandomStream::new(seed), 0f32, 1., dims, &Device::Cpu)?;
    Tensor::from_vec(values(&drawn)?, dims, device)
}

/// A pending result with a gather, products, rows and maps behind it. Its length, scale and random
/// numbers are launch arguments.
pub fn model(device: &Device, length: usize, scale: f64, seed: u64) -> Result<Tensor> {
    let (table, weight) = (noise(1, &[50, WIDTH], device)?, noise(2, &[WIDTH, WIDTH], device)?);
    let (gain, stream) = (noise(3, &[WIDTH], device)?, RandomStream::new(seed));
    let mut x = table.embedding(&Tensor::arange(0, length as u32, device)?)?;
    for _ in 0..2 {
        let jitter = Tensor::rand_from(&stream, 0f32, 1., x.shape(), device)?;
        let projected = (rms_norm(&x, &gain, 1e-5)?.matmul(&weight)? + &gain)?.tanh()?;
        x = (softmax(&(projected * scale)?, D::Minus1)? + jitter)?;
    }
    Ok(x)
}

pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
}

/// The greatest difference between two tensors' elements. It is NaN if any difference is.
pub fn distance(actual: &Tensor, expected: &Tensor) -> Result<f32> {
    assert_eq!(actual.dims(), expected.dims());
    let differences = values(actual)?.into_iter().zip(values(expected)?);
    Ok(differences.map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or(0.))
}

/// Asserts that [`model`] gives on `device` what it gives on the CPU.
pub fn check_model(device: &Device, length: usize, scale: f64, seed: u64) -> Result<()> {
    let [actual, expected] = [device, &Device::Cpu].map(|on| model(on, length, scale, seed));
    let error = distance(&actual?, &expected?)?;
    assert!(error < 1e-5, "off by {error} at length {length}, scale {scale}, seed {seed}");
    Ok(())
}
